"""Input that hangs or kills a compiler fails that request alone, and is not stored."""

import os
import random
import re
import signal
import time
from pathlib import Path

import pytest
from support import direct, sources, wire
from support.harness import SAXPY, children, kernel, wait_until

TIME = ("time limit of 0.7 s", "--compile-timeout", "CUBIND_COMPILE_TIMEOUT")
MEMORY = ("memory limit is 400 MiB", "--compile-memory", "CUBIND_COMPILE_MEMORY")
BRIEF, SMALL = ["--compile-timeout", "0.7"], ["--compile-memory", "400m"]


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        (sources.ENDLESS_MACROS, BRIEF, TIME),
        (sources.ENDLESS_TEMPLATES, BRIEF, TIME),
        (sources.ENDLESS_INLINES, BRIEF, TIME),
        (sources.ARGUMENT_BOMB, SMALL, ("ran out of memory", *MEMORY)),
        (sources.HUGE_ARRAY, SMALL, ("ran out of memory", *MEMORY)),
        (sources.DEEP_NESTING, SMALL, ("crashed", "stack limit (ulimit -s)")),
    ],
    ids=["macros", "templates", "inlines", "argument bomb", "huge array", "deep nesting"],
)
def test_a_fault_names_the_limit_and_its_setting(cache, source, flags, words):
    daemon = cache.start(*flags, wrapper=["prlimit", f"--stack={8 << 20}"])
    cache.write("good.cu", SAXPY)
    cache.write("bad.cu", source)
    said = cache.ctl("compile", "bad.cu", "--arch", "sm_90", status=1).stderr
    assert all(word in said for word in words), said
    assert cache.counts("entries", "worker_failures") == (0, 1)
    assert cache.compile("good.cu") == (direct.compile_source(SAXPY, "good.cu").cubin, "compiled")
    assert cache.pid() == daemon.pid


def test_loading_the_compiler_does_not_count_against_the_time_limit(cache):
    cache.start("--compile-timeout", "1")
    with wire.Peer(cache.socket) as peer:
        peer.send(wire.compile_frame(SAXPY))
        (template,) = wait_until(lambda: children(cache.pid()))
        os.kill(template, signal.SIGSTOP)
        loading = not children(template)
        time.sleep(1.5 if loading else 0)
        os.kill(template, signal.SIGCONT)
        assert peer.answer().cubin == direct.compile_source(SAXPY, "k.cu").cubin


def test_waiters_share_a_time_out_instead_of_each_meeting_it(cache):
    cache.start("--compile-timeout", "1")
    frame = wire.compile_frame(sources.ENDLESS_MACROS)
    with wire.Peer(cache.socket) as first, wire.Peer(cache.socket) as second:
        question = first.hold(frame)
        second.send(frame)
        first.reply(*question)
        assert first.answer().failure == second.answer().failure == wire.TIMED_OUT
    assert cache.stats()["compiles"] == 1


def test_damaged_cubins_never_take_down_more_than_their_link(cache):
    daemon = cache.start("--compile-timeout", "2", "--compile-memory", "1G")
    whole, rng = direct.compile_source(SAXPY, "k.cu", "-rdc=true").cubin, random.Random(1)
    crashes = 0
    for _ in range(16):
        damaged = bytearray(whole)
        for _ in range(40):
            damaged[rng.randrange(64, len(whole))] = rng.randrange(256)
        cache.write("bad.cubin", bytes(damaged))
        entries = cache.stats()["entries"]
        done = cache.ctl("link", "bad.cubin", "--arch", "sm_90", status=None)
        assert done.returncode in (0, 1)
        if "crashed" in done.stderr:
            crashes += 1
            assert "damaged input" in done.stderr and cache.stats()["entries"] == entries
    assert crashes and cache.pid() == daemon.pid


def test_ptx_without_a_nul_is_read_only_to_its_end(cache):
    ptx = wire.ptx_storing(1).rstrip()
    cache.write("k.ptx", ptx)
    assert cache.link(["k.ptx"]) == (direct.link([ptx]).cubin, "compiled")


def test_a_debug_compile_does_not_change_the_next(cache):
    cache.start("--workers", "1")
    cache.write("k.cu", SAXPY)
    cache.compile("k.cu", "-G")
    assert cache.compile("k.cu") == (direct.compile_source(SAXPY, "k.cu").cubin, "compiled")


def test_a_fifo_is_not_opened_for_the_daemon(cache):
    """Checking a stored trace against a FIFO must not block; then NVRTC has it, as it would."""
    cache.write("k.cu", '#include "v.h"\n' + kernel("V"))
    cache.write("v.h", "#define V 1\n")
    cache.compile("k.cu")
    (cache.work / "v.h").unlink()
    os.mkfifo(cache.work / "v.h")
    client = cache.spawn_compile("k.cu")
    wait_until(lambda: cache.stats()["bypassed_file"])
    assert cache.counts("running", "entries") == (0, 1)
    client.kill()
    client.communicate()


def test_a_worker_has_a_filter_no_files_and_none_of_the_daemons_variables(cache):
    cache.start(env={"SECRET": "hunter2"})
    with wire.Peer(cache.socket) as peer:
        peer.hold(wire.compile_frame(SAXPY))
        worker = Path(f"/proc/{cache.workers()[0]}")
        assert re.search(r"NoNewPrivs:\s+1\nSeccomp:\s+2", (worker / "status").read_text())
        assert b"hunter2" not in (worker / "environ").read_bytes()
        opened = [os.readlink(fd).split(":")[0] for fd in (worker / "fd").iterdir()]
        assert set(opened) == {"/dev/null", "pipe", "socket"} and opened.count("socket") == 1
        assert "libcuda" not in (worker / "maps").read_text()
