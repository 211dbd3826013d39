"""Many clients at once: one compile for a crowd, and nobody stranded."""

import os
import signal
from contextlib import ExitStack

import pytest
from support import sources, wire
from support.direct import cubin_of
from support.harness import children, is_running, kernel, wait_until

USES_V = '#include "v.h"\n' + kernel("V")


def test_128_clients_race_to_start_one_daemon_and_one_compile(cache):
    cache.write("k.cu", kernel(7))
    read_end, write_end = os.pipe()
    crowd = [
        cache.spawn_compile("k.cu", pass_fds=[write_end], env={"CUBIND_TIMEOUT": 30})
        for _ in range(128)
    ]
    os.close(write_end)
    results = [cache.finish(process) for process in crowd]
    assert {code for code, _ in results} == {cubin_of(7)}
    assert [origin for _, origin in results].count("compiled") == 1
    stats = cache.stats()
    assert (stats["compiles"], stats["hits"] + stats["coalesced"]) == (1, 127)
    assert (cache.dir / "log").read_text().count("is listening") == 1
    with open(read_end, "rb") as pipe:
        assert pipe.read() == b""  # it would block if the daemon had kept the descriptor


def test_clients_with_one_key_and_different_headers_each_get_their_own(cache):
    cache.start("--workers", "4")
    frame = wire.compile_frame(USES_V)
    with ExitStack() as stack:
        peers = [
            stack.enter_context(wire.Peer(cache.socket, {"v.h": f"#define V {v}"}))
            for v in (1, 1, 2, 3)
        ]
        question = peers[0].hold(frame)
        for peer in peers[1:]:
            peer.send(frame)
        peers[0].reply(*question)
        answers = [peer.answer() for peer in peers[:2]]

        # The two that differ now compile side by side: both jobs are running at once.
        for peer in peers[2:]:
            peer.reply(*peer.receive())
            peer.reply(*peer.receive())
        wait_until(lambda: cache.stats()["running"] == 2)
        answers += [peer.answer() for peer in peers[2:]]
    assert [answer.cubin for answer in answers] == [cubin_of(v) for v in (1, 1, 2, 3)]
    assert [answer.origin for answer in answers] == [
        "compiled",
        "coalesced",
        "compiled",
        "compiled",
    ]


def test_a_compile_error_is_shared_too(cache):
    cache.start()
    frame = wire.compile_frame(kernel("undeclared"))
    with wire.Peer(cache.socket) as first, wire.Peer(cache.socket) as second:
        question = first.hold(frame)
        second.send(frame)
        first.reply(*question)
        one, two = first.answer(), second.answer()
    assert (one.status, two.status, two.origin, two.log) == (6, 6, "coalesced", one.log)
    assert cache.stats()["compiles"] == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_losing_the_first_requester_does_not_strand_seven_waiters(cache, how):
    cache.start("--workers", "1")
    cache.write("k.cu", sources.SLOW_START + USES_V)
    cache.write("v.h", "#define V 5\n")
    first = cache.spawn_compile("k.cu")
    wait_until(cache.workers)
    first.send_signal(how)
    waiters = [cache.spawn_compile("k.cu") for _ in range(7)]
    results = [cache.finish(process) for process in waiters]
    assert {code for code, _ in results} == {cubin_of(5)}
    assert sorted(origin for _, origin in results).count("compiled") == 1
    assert cache.stats()["compiles"] == 2
    if how == signal.SIGSTOP:
        first.send_signal(signal.SIGCONT)
        assert cache.finish(first) == (cubin_of(5), "cache")
    first.communicate()


def test_a_late_answer_is_never_taken_for_another_question(cache):
    cache.start()
    with wire.Peer(cache.socket, {"a.h": "#define A 1", "b.h": "#define B 20"}) as peer:
        peer.send(wire.compile_frame('#include "a.h"\n#include "b.h"\n' + kernel("A + B")))
        while b"a.h" not in (question := peer.receive())[1]:
            peer.reply(*question)
        os.kill(cache.workers()[0], signal.SIGKILL)
        wait_until(lambda: cache.stats()["compiles"] == 2)
        peer.reply(*question)
        assert peer.answer().cubin == cubin_of(21)


def test_a_hit_does_not_wait_behind_compiles(cache):
    cache.start("--workers", "1")
    with wire.Peer(cache.socket) as hitter, wire.Peer(cache.socket) as hog:
        hitter.ask(wire.compile_frame(kernel(1)))
        hog.hold(wire.compile_frame(kernel(2)))
        assert hitter.ask(wire.compile_frame(kernel(1))).origin == "cache"
        assert cache.stats()["running"] == 1


def test_live_misses_go_before_background_work(cache):
    cache.start("--workers", "1")
    with ExitStack() as stack:
        hog, background, live = (stack.enter_context(wire.Peer(cache.socket)) for _ in range(3))
        question = hog.hold(wire.compile_frame(kernel(1)))
        background.send(wire.compile_frame(kernel(2), flags=wire.BACKGROUND))
        wait_until(lambda: cache.stats()["queued"] == 1)
        live.send(wire.compile_frame(kernel(3)))
        wait_until(lambda: cache.stats()["queued"] == 2)
        hog.reply(*question)
        hog.answer()
        question = live.receive()
        assert cache.counts("running", "queued", "compiles") == (1, 1, 2)
        live.reply(*question)
        assert (live.answer().cubin, background.answer().cubin) == (cubin_of(3), cubin_of(2))


def test_abandoned_work_is_cancelled(cache):
    cache.start("--workers", "1")
    cache.write("k.cu", sources.ENDLESS_MACROS)
    cache.write("queued.cu", sources.ENDLESS_MACROS + "\n")
    running = cache.spawn_compile("k.cu")
    (worker,) = wait_until(cache.workers)
    queued = cache.spawn_compile("queued.cu")
    wait_until(lambda: cache.stats()["queued"] == 1)
    for process in (queued, running):
        process.kill()
        process.communicate()
        wait_until(lambda: cache.stats()["queued"] == 0)
    wait_until(lambda: not is_running(worker))
    assert cache.counts("running", "compiles", "entries") == (0, 1, 0)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_workers_die_with_the_daemon(cache, how):
    cache.start()
    with wire.Peer(cache.socket) as peer:
        peer.reply(*peer.hold(wire.compile_frame(sources.ENDLESS_MACROS)))
        processes = children(cache.pid()) + cache.workers()
        assert len(processes) == 2
        cache.stop(how)
        wait_until(lambda: not any(map(is_running, processes)))
