"""What earlier releases stored opens whole, and a peer of another release fails no compile."""

import ctypes
import hashlib
import json
import struct

import pytest
from support import direct, dropin, programs, sharing, stored, wire
from support.harness import ROOT, WHEELS, kernel, wait_until

KINDS = ["compile"] * 3 + ["nvcc", "ptxas", "hostcc", "triton", "triton-file"]


@pytest.fixture(params=["store", "import", "bundle", "remote"])
def opened(request, cache):
    """Gives the cache the entries of commit 3f6155b, and returns the origin of a hit on them."""
    bundle = stored.SECOND / "app.bundle"
    if request.param == "store":
        stored.restore(cache, stored.SECOND)
    elif request.param == "import":
        cache.ctl("import", bundle)
    elif request.param == "bundle":
        cache.start("--bundle", bundle, "--trust-key", stored.SECOND / "signer.pub")
    else:
        cache.start(*stored.fill_remote(request.getfixturevalue("make_redis")(), stored.SECOND))
    return request.param if request.param in ("bundle", "remote") else "cache"


@pytest.mark.matrix
def test_only_the_sound_entries_are_served(cache, opened):
    flags = stored.toolkit_flags()
    cache.write("plain.cu", kernel(1))
    want = direct.compile_source(kernel(1), "plain.cu", toolkit=WHEELS["13.5"]).cubin
    assert cache.compile("plain.cu", flags=flags) == (want, opened)

    cache.write("src/asserts.cu", kernel("1; assert(p[1])"))
    code, origin = cache.compile("src/asserts.cu", flags=flags)
    assert origin == "compiled" and b"/cubind/" not in code
    cache.write("dated.cu", kernel("__DATE__[*p]"))
    assert b"Jan  1 1970" not in cache.compile("dated.cu", flags=flags)[0]

    command = [programs.tool("nvcc"), "-ptx", "plain.cu"]
    env = {"NVCC_TOKEN": "hunter2"}
    programs.expect_plain_result("miss", cache, command, output="plain.ptx", env=env)
    assert cache.stats()["corrupt"] == 0


@pytest.mark.parametrize("opened", ["store", "import"], indirect=True)
def test_every_entry_is_listed_shown_and_exported(cache, opened):
    entries = cache.entries()
    assert sorted(entry["kind"] for entry in entries) == sorted(KINDS)
    for entry in entries:
        shown = cache.ctl("show", entry["id"]).stdout
        assert entry["name"] in shown and "hunter2" not in shown
    assert cache.ctl("verify").stdout.startswith("8 entries checked, 0 damaged")
    cache.ctl("export", "again.bundle")
    again = json.loads(cache.ctl("ls", "--json", "again.bundle").stdout)
    assert {entry["key"] for entry in again} == {entry["key"] for entry in entries}


def test_records_are_built_again(cache):
    flags = stored.toolkit_flags()
    assert cache.ctl("prewarm", stored.FIRST / "app.record", *flags).stdout.startswith("1 built")
    done = cache.ctl("prewarm", stored.SECOND / "app.record", *flags, status=1)
    assert done.stdout.startswith("1 built, 1 already cached, 6 failed")
    assert "dated.cu for sm_90:\n    it uses the date" in done.stderr
    cache.write("plain.cu", kernel(1))
    assert cache.compile("plain.cu", flags=flags)[1] == "cache"


def test_a_client_of_an_earlier_protocol_is_told_so(cache):
    cache.start()
    with wire.Peer(cache.socket, greet=False) as peer:
        answer = peer.ask(wire.field(wire.HELLO, wire.field(wire.VERSION, 1)))
        assert answer.failure == wire.INVALID and "version" in answer.message
        assert peer.is_closed()


# Greets as version 1 of the protocol, and prints whatever else it is sent. It ends on "stop".
EARLIER_DAEMON = """
    import os, socketserver, struct, sys
    from support import wire

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while len(header := self.rfile.read(8)) == 8:
                tag, size = struct.unpack("<II", header)
                body = dict(wire.fields(self.rfile.read(size)))
                if tag == wire.HELLO:
                    self.wfile.write(wire.field(wire.HELLO, wire.field(wire.VERSION, 1)))
                    continue
                print(body.get(wire.NAME, tag), flush=True)
                self.wfile.write(wire.field(wire.REPLY, b""))
                os._exit(0)

    socketserver.ThreadingUnixStreamServer(sys.argv[1], Handler).serve_forever()
"""


def test_beside_a_daemon_of_an_earlier_protocol(cache):
    cache.dir.mkdir(mode=0o700)
    daemon = cache.popen(
        dropin.python(EARLIER_DAEMON, cache.socket), env={"PYTHONPATH": ROOT / "tests"}
    )
    wait_until(cache.pid)
    cache.write("k.cu", kernel(1))
    want = direct.compile_source(kernel(1), "k.cu").cubin
    assert cache.compile("k.cu")[0] == want
    script = "from support import direct\n"
    script += f"print(direct.compile_source({kernel(1)!r}, 'k.cu').cubin)"
    assert dropin.run(cache, dropin.python(script)).stdout == f"{want}\n"
    cache.run([cache.bin / "cubinctl", *programs.cubin_command()])
    assert (cache.work / "k.cubin").read_bytes().startswith(b"\x7fELF")
    assert "`cubinctl stop`" in cache.ctl("stats", status=1).stderr
    cache.ctl("stop")
    assert daemon.communicate()[0] == repr(b"stop\0") + "\n"


def as_of_an_earlier_release(entry):
    """Its result does not say whether the code uses its paths: that field gets an unknown tag."""
    zstd, start = ctypes.CDLL("libzstd.so.1"), sharing.MARK_SIZE + 64
    frame, room = entry[start:-96], ctypes.create_string_buffer(1 << 20)
    size = zstd.ZSTD_decompress(room, len(room), frame, len(frame))
    plain = bytearray(room.raw[:size])
    assert struct.unpack_from("<II", plain, size - 16) == (13, 8)
    struct.pack_into("<I", plain, size - 16, 999)
    size = zstd.ZSTD_compress(room, len(room), bytes(plain), size, 1)
    covered = entry[:start] + room.raw[:size]
    return covered + hashlib.sha256(covered).digest() + entry[-64:]


@pytest.mark.parametrize(("value", "origin"), [("sizeof(__FILE__)", "compiled"), ("7", "bundle")])
def test_an_old_entry_whose_header_computes_with_its_path(cache, make_cache, value, origin):
    header = cache.write("include/v.h", f"const int V = {value};")
    cache.write("k.cu", "#include <v.h>\n" + kernel("V"))
    want, _ = cache.compile("k.cu", f"-I{header.parent}")
    assert want == direct.compile_file("k.cu", f"-I{header.parent}", cwd=cache.work).cubin
    cache.ctl("export", "new.bundle")
    with_virtual_paths = bytes.fromhex(cache.entries()[0]["key"])
    entries = sharing.bundle_entries((cache.work / "new.bundle").read_bytes())
    old = [as_of_an_earlier_release(each) for each in entries if with_virtual_paths in each]
    node = make_cache("node")
    node.start("--bundle", cache.write("old.bundle", sharing.make_bundle(old)))
    assert node.compile("k.cu", f"-I{header.parent}") == (want, origin)
