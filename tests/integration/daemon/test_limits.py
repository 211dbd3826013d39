"""Past a limit the refusal is quick and clear; and a bad client harms nobody else."""

import os
import random
import struct
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support import direct, wire
from support.harness import kernel, sanitizer_runtime, wait_until
from support.scripts import run_script

MIB = 1 << 20


def sparse(cache, name, size):
    path = cache.write(name, "")
    os.truncate(path, size)
    return path


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (["compile", "huge"], "limit of 64 MiB"),
        (["compile", "/dev/zero"], "limit of 64 MiB"),
        (["compile", "includes.cu"], "limit of 64 MiB"),
        (["compile", "k.cu", "--", *["-DX"] * 4097], "options are over the limit of 4096"),
        (["link", "huge"], "limit of 512 MiB"),
        (["link", *["k.cu"] * 4097], "link inputs are over the limit of 4096"),
    ],
    ids=["source", "endless source", "header", "options", "input", "inputs"],
)
def test_past_a_limit_under_a_cap_on_memory(cache, arguments, limit):
    sparse(cache, "huge", 4096 * MIB)
    cache.write("k.cu", kernel(1))
    cache.write("includes.cu", '#include "huge"\n')
    cache.start()
    cap = [] if sanitizer_runtime() else ["prlimit", f"--as={512 * MIB}"]
    command = [*cap, cache.bin / "cubinctl", arguments[0], "--arch", "90", *arguments[1:]]
    assert limit in cache.run(command, status=1).stderr
    assert cache.stats()["entries"] == 0


def test_too_many_headers_or_names(cache):
    script = """
for more in ({"headers": {f"{i}.h": "" for i in range(16385)}}, {"options": ["-D" + "x" * 2**20]}):
    try:
        cubind.compile("", arch="sm_90", **more)
    except cubind.Error as error:
        print(error)
"""
    lines = run_script(cache, script).splitlines()
    assert "16385 in-memory headers are over the limit of 16384" in lines[0]
    assert "an option of 1048578 bytes is over the limit of 1 MiB" in lines[1]


def test_large_requests_within_the_limits_work(cache):
    headers = 3000
    for i in range(headers):
        cache.write(f"inc/{i}.h", f"+ {i}\n")
    cache.write("inc/big.h", "// padding\n" * (8 * MIB // 11))
    includes = "".join(f"#include <{name}.h>\n" for name in [*range(headers), "big"])
    cache.write("k.cu", "// padding\n" * (4 * MIB // 11) + kernel(f"0\n{includes}"))
    expected = direct.compile_source(kernel(sum(range(headers))), "k.cu").cubin
    options = ["-Iinc", *(f"-DOPTION_{i}" for i in range(2000))]
    for origin in ("compiled", "cache"):
        assert cache.compile("k.cu", *options) == (expected, origin)


def healthy(cache):
    with wire.Peer(cache.socket) as peer:
        answer = peer.ask(wire.compile_frame(kernel(1)))
    return answer.cubin == direct.compile_source(kernel(1), "k.cu").cubin


def test_the_daemon_checks_the_limits_itself(cache):
    cache.start()
    with wire.Peer(cache.socket) as peer:
        assert "4096" in peer.ask(wire.compile_frame("", *["-DX"] * 4097)).message
        assert (
            peer.send(struct.pack("<II", wire.COMPILE, 0xFFFFFFFF)).answer().failure == wire.LIMIT
        )
        assert peer.is_closed()
    with wire.Peer(cache.socket, greet=False) as peer:
        assert peer.send(struct.pack("<II", wire.HELLO, MIB)).answer().failure == wire.LIMIT
    assert healthy(cache)


def test_mangled_conversations(cache):
    daemon, rng = cache.start(), random.Random(4)
    files = {"v.h": "#define V 1"}
    request = wire.compile_frame('#include "v.h"\n' + kernel("V"))
    with wire.Peer(cache.socket, files) as peer:
        peer.ask(request)
        stamp = peer.stamp("v.h")
    frames = [
        request,
        wire.field(wire.STAMPS, wire.field(wire.STAMP_ARRAY, stamp * 2)),
        wire.field(wire.CONTENTS, wire.field(wire.FILE, stamp + b"#define V 1")),
        wire.field(wire.COMMAND, wire.field(wire.NAME, "show") + wire.field(wire.ARGUMENT, "ab")),
        wire.field(wire.COMMAND, wire.field(wire.NAME, "ls") + wire.field(wire.ARGUMENT, "0")),
        wire.field(wire.BYPASSED, wire.field(14, 3)),
    ]
    library_at = request.index(b"/")
    for _ in range(400):
        with wire.Peer(cache.socket) as peer, suppress(ConnectionError):
            for frame in [request] * rng.randrange(2) + rng.choices(frames, k=3):
                data = bytearray(frame)
                at = rng.randrange(len(data))
                # The path of the library is left alone: the daemon would go and look there.
                if rng.random() < 0.6 and not (
                    frame is request and library_at <= at < request.index(b"\0", library_at)
                ):
                    data[at] = rng.randrange(256)
                peer.send(data)
                peer.socket.settimeout(0.002)
                with suppress(TimeoutError, wire.socket.timeout):
                    peer.socket.recv(65536)
    assert healthy(cache) and cache.pid() == daemon.pid
    wait_until(lambda: cache.counts("connections", "running", "queued") == (1, 0, 0))


def test_slow_half_open_and_never_reading_clients(cache):
    cache.start()
    large = wire.link_frame(wire.ptx_storing(1, bytes(range(256)) * 2000))
    with ExitStack() as stack:

        def peer(**more):
            return stack.enter_context(wire.Peer(cache.socket, **more))

        cubin = peer().ask(large).cubin
        for _ in range(20):
            peer(greet=False)
            peer().send(large[:1000])
            peer().send(large)
        piling = peer().send(large)
        with suppress(ConnectionError):
            for _ in range(50):
                piling.send(large)
        assert piling.is_closed()

        slow, small = peer(), wire.compile_frame(kernel(1))
        for at in range(len(small)):
            slow.send(small[at : at + 1])
        assert slow.answer().origin == "compiled"
        assert healthy(cache) and peer().ask(large).cubin == cubin


def test_running_out_of_descriptors(cache):
    daemon = cache.start("--workers", "2", wrapper=["prlimit", "--nofile=128"])
    descriptors = Path(f"/proc/{daemon.pid}/fd")
    assert healthy(cache)
    wait_until(lambda: cache.stats()["connections"] == 1)
    before = len(list(descriptors.iterdir()))
    with ExitStack() as stack:
        for _ in range(400):
            stack.enter_context(wire.Peer(cache.socket, greet=False))
        cache.write("k.cu", kernel(2))
        assert [cache.compile("k.cu")[1] for _ in range(2)] == ["compiled", "cache"]
        assert cache.stats()["entries"] == 2
    wait_until(lambda: len(list(descriptors.iterdir())) <= before)
