"""The ways in which a hit is made faster: each gives what a direct compile gives."""

import os
import socket
import time
from pathlib import Path

import pytest
from support import direct, wire
from support.direct import cubin_of
from support.harness import kernel, wait_until
from support.scripts import run_script
from support.sources import filled_table

LARGE = filled_table(20_000)
HEADERS = [f"{i}.h" for i in range(20)]
INCLUDES = "".join(f"#include <{name}>\n" for name in HEADERS)


def cubin_for(source):
    return direct.compile_source(source, "k.cu").cubin


def sealed_results(cache):
    fds = Path(f"/proc/{cache.pid()}/fd").iterdir()
    return sum("cubind-result" in os.path.realpath(fd) for fd in fds)


@pytest.mark.parametrize("without", ["", "descriptor,hot,poll"])
@pytest.mark.parametrize("words", [20_000, 250_000], ids=["copied", "mapped"])
def test_a_large_result_outlives_its_entry_and_the_daemon(make_cache, words, without):
    cache = make_cache(CUBIND_WITHOUT=without)
    cache.write("want", cubin_for(filled_table(words)))
    script = """
        import subprocess
        def descriptors(pid):
            return [os.path.realpath(fd) for fd in pathlib.Path(f"/proc/{pid}/fd").iterdir()]
        results = [cubind.compile(sys.argv[1], name="k.cu", arch="sm_90") for _ in range(50)]
        print(sum("cubind-result" in each for each in descriptors(sys.argv[3])))
        assert not any("cubind-result" in each for each in descriptors("self"))
        for command in "clear", "stop":
            subprocess.run([sys.argv[2], command], check=True, capture_output=True)
        assert {result.cubin for result in results} == {open("want", "rb").read()}
        del results
        assert "cubind-result" not in open("/proc/self/maps").read()
    """
    arguments = filled_table(words), cache.bin / "cubinctl", cache.start().pid
    assert run_script(cache, script, *arguments) == ("0\n" if without else "1\n")


def test_a_passed_result_is_sealed_and_goes_with_its_entry(cache):
    cache.start()
    with wire.Peer(cache.socket) as peer:
        frame = wire.compile_frame(LARGE, flags=wire.TAKES_SEALED)
        assert peer.ask(frame).cubin == cubin_for(LARGE)
        message, (fd,), _, _ = socket.recv_fds(peer.send(frame).socket, 4096, 1)
        size = wire.number(dict(wire.fields(message[8:]))[wire.SEALED])
        assert cubin_for(LARGE) in os.pread(fd, size, 0) and os.fstat(fd).st_size == size
        for change in (lambda: os.pwrite(fd, b"x", 0), lambda: os.ftruncate(fd, 0)):
            with pytest.raises(PermissionError):
                change()
        os.close(fd)
        assert peer.ask(wire.compile_frame(LARGE)).cubin == cubin_for(LARGE)
    cache.ctl("clear")
    wait_until(lambda: not sealed_results(cache))


def test_a_client_with_no_descriptor_to_spare_gets_the_bytes(cache):
    script = """
        import resource
        def hit():
            return cubind.compile(sys.argv[1], arch="sm_90")
        first, _ = hit(), hit()
        before = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, before[1]))
        again = hit()
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
        assert (again.cubin, again.origin) == (first.cubin, "cache")
    """
    run_script(cache, script, LARGE)
    assert sealed_results(cache) == 1


def test_hot_entries_outlast_a_pause_and_come_back_from_the_store(make_cache):
    hot, plain = make_cache(), make_cache("plain", CUBIND_WITHOUT="hot")
    hot.write("k.cu", LARGE)
    for cache in hot, plain:
        cache.compile("k.cu")
        cache.stop()
        assert [cache.compile("k.cu") for _ in range(2)] == [(cubin_for(LARGE), "cache")] * 2
    assert sealed_results(hot) == sealed_results(plain) == 1
    wait_until(lambda: not sealed_results(plain), timeout=60)
    assert sealed_results(hot) == 1


def look_up(peer, *sources, flags=0):
    """The cubins that one round trip finds, with None for the rest and ... between parts."""
    requests = [dict(wire.fields(wire.compile_frame(s)[8:]))[wire.REQUEST] for s in sources]
    body = b"".join(wire.field(wire.REQUEST, request) for request in requests)
    peer.send(wire.field(wire.LOOKUP, wire.field(wire.FLAGS, flags) + body))
    found = []
    while True:
        tag, reply = peer.receive()
        assert tag == wire.FOUND
        for tag, value in wire.fields(reply):
            if tag == wire.OUTCOME:
                found[-1] = dict(wire.fields(value))[18][:-1]
            else:
                found.append(... if tag == wire.MORE else None)
        if wire.MORE not in dict(wire.fields(reply)):
            return found


def test_a_lookup_finds_only_what_needs_no_check(cache):
    sources = [kernel(1), '#include "v.h"\n' + kernel("V"), kernel("nothing"), kernel(2)]
    cache.start()
    with wire.Peer(cache.socket, {"v.h": "#define V 1\n"}) as peer:
        for source in sources:
            peer.ask(wire.compile_frame(source))
        found = look_up(peer, kernel(3), *sources)
        assert found == [None, cubin_of(1), None, None, cubin_of(2)]
        assert cache.counts("hits", "compiles") == (2, 4)
        assert len(look_up(peer, *[kernel(1)] * 300)) == 256
        found = look_up(peer, *[kernel(1), kernel(3), kernel(2)] * 50, flags=wire.TAKES_PARTS)
        assert ... in found
        assert [each for each in found if each is not ...] == [cubin_of(1), None, cubin_of(2)] * 50
        junk = wire.field(wire.REQUEST, b"junk") + b"\x03"
        assert peer.send(wire.field(wire.LOOKUP, junk)).receive()[0] == wire.FOUND


@pytest.mark.parametrize("without", ["", "batch"])
def test_many_hits_in_one_call_are_what_they_are_one_by_one(make_cache, without):
    cache = make_cache(CUBIND_WITHOUT=without)
    cache.write("v.h", "#define V 1\n")
    cache.write("want", cubin_of(0))
    script = f"""
        from cubind import Request
        def whole(result):
            if isinstance(result, Exception):
                return str(result)
            return result.cubin, result.ptx, result.log, result.arch, result.lowered_names
        def one(request):
            try:
                return cubind.compile(request, arch="sm_90")
            except cubind.Error as error:
                return error
        def sockets():
            fds = pathlib.Path("/proc/self/fd").iterdir()
            return sum("socket" in os.path.realpath(fd) for fd in fds)

        plain = [Request({kernel("%d")!r} % i, name="k.cu") for i in range(3)]
        template = "template <int N> __global__ void t() {{ int unused; }}"
        others = [
            Request(template, name="some/where.cu", name_expressions=["t<1>"]),
            Request('#include "v.h"\\n' + {kernel("V")!r}),
            Request("wrong"),
            Request({filled_table(100_000)!r}),
            Request("// " + "long" * 600_000 + "\\n" + SAXPY),
        ]
        want = [whole(one(request)) for request in plain + others]
        assert want[0][0] == open("want", "rb").read() and "some/where.cu" in want[3][2]
        before = sockets()
        got = cubind.compile_many(plain * 100, arch="sm_90")
        assert list(map(whole, got)) == want[:3] * 100
        assert {{result.origin for result in got}} == {{"cache"}}
        assert sys.argv[1] or sockets() == before
        got = cubind.compile_many((plain + others) * 2, arch="sm_90", return_exceptions=True)
        assert list(map(whole, got)) == want * 2
    """
    run_script(cache, script, without)
    assert cache.counts("compiles", "hits") == (8, 316)


@pytest.mark.parametrize("without", ["", "plan"])
def test_a_trace_that_the_client_keeps_misses_no_change(make_cache, without):
    cache = make_cache(CUBIND_WITHOUT=without)
    for value, tree in enumerate(("one", "two"), 1):
        for name in HEADERS:
            cache.write(f"{tree}/{name}", f"#define V {value}\n" if name == "7.h" else "")
    for value in range(1, 5):
        cache.write(f"want{value}", cubin_of(value))
    time.sleep(2.6)  # until their stamps are believed
    script = f"""
        def expect(value, tree="one", skip=0):
            source = "".join({INCLUDES!r}.splitlines(True)[skip:]) + {kernel("V")!r}
            options = ["-Ia", "-I" + tree]
            for _ in range(4):
                got = cubind.compile(source, name="k.cu", arch="sm_90", options=options)
                assert got.cubin == open(f"want{{value}}", "rb").read()
        expect(1)
        expect(2, "two")
        for skip in (*range(6), 0):
            expect(1, skip=skip)

        before = os.stat("one/7.h")
        pathlib.Path("one/7.h").write_text("#define V 3\\n")
        os.utime("one/7.h", ns=(before.st_atime_ns, before.st_mtime_ns))
        expect(3)
        expect(2, "two")
        os.mkdir("a")
        pathlib.Path("a/7.h").write_text("#define V 4\\n")
        expect(4, "two")
        os.unlink("a/7.h")
        expect(2, "two")
        os.unlink("two/9.h")
        with raises(cubind.Error, "9.h"):
            expect(2, "two")
    """
    run_script(cache, script)


def test_a_trace_is_sent_once_and_unchanged_is_believed_only_after_it_held(cache):
    def ask(value, flags=wire.KEEPS_PLANS):
        tag, body = peer.send(
            wire.compile_frame(INCLUDES + kernel(value), "-I/", flags=flags)
        ).receive()
        assert tag == wire.STAT
        paths = b"".join(wire.field(t, v) for t, v in wire.fields(body) if t == wire.PATH)
        return paths, {t: wire.number(v) for t, v in wire.fields(body) if t != wire.PATH}

    unchanged = wire.field(wire.STAMPS, wire.field(wire.UNCHANGED, 1))
    files = dict.fromkeys(HEADERS, "")
    cache.start()
    with wire.Peer(cache.socket, files, stamp_flags=0) as peer:
        for value in 1, 2:
            peer.ask(wire.compile_frame(INCLUDES + kernel(value), "-I/"))
        paths, plan = ask(1)
        assert plan == {wire.PLAN: 1, wire.UNCHANGED: 0}
        peer.reply(wire.STAT, paths)
        assert peer.answer().cubin == cubin_of(1)
        assert ask(2) == (b"", {wire.PLAN: 1, wire.UNCHANGED: 1})
        assert peer.send(unchanged).answer().cubin == cubin_of(2)
        assert ask(1, flags=0) == (paths, {})

    with wire.Peer(cache.socket, files, stamp_flags=0) as peer:
        assert ask(1)[0] == paths
        assert peer.send(unchanged).is_closed()


def test_batches_and_plans_can_be_turned_off(cache):
    frame = wire.compile_frame(INCLUDES + kernel(1), "-I/", flags=wire.KEEPS_PLANS)
    cache.start("--without", "batch,plan")
    with wire.Peer(cache.socket, dict.fromkeys(HEADERS, ""), stamp_flags=0) as peer:
        peer.ask(wire.compile_frame(kernel(1)))
        assert look_up(peer, kernel(1)) == []
        peer.ask(frame)
        tag, question = peer.send(frame).receive()
        assert tag == wire.STAT and {tag for tag, _ in wire.fields(question)} == {wire.PATH}
