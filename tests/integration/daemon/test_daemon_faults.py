"""Whatever becomes of the daemon, the caller gets its kernel."""

import contextlib
import os
import shutil
import signal
import socket
import threading
import time

import pytest
from support import direct, sources, wire
from support.harness import BUILD, children, is_running, kernel, wait_until
from support.scripts import run_script


@pytest.fixture
def expected(cache):
    cache.write("k.cu", kernel(3))
    cache.write("slow.cu", sources.SLOW_START + kernel(3))
    return direct.compile_source(kernel(3), "k.cu").cubin


@pytest.mark.parametrize("victim", ["daemon", "template", "worker", "step"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.matrix
def test_a_process_ends_in_mid_request(cache, expected, victim, how):
    """A scheduler ends a step by signalling each of its processes."""
    client = cache.spawn_compile("slow.cu")
    workers = wait_until(lambda: cache.pid() and cache.workers())
    pids = {"daemon": [cache.pid()], "template": children(cache.pid()), "worker": workers}
    for pid in pids.get(victim) or [*workers, *pids["template"], *pids["daemon"]]:
        if is_running(pid):
            os.kill(pid, how)
    assert cache.finish(client) == (expected, "compiled")
    assert cache.compile("slow.cu") == (expected, "cache")


def test_when_workers_keep_being_killed_the_client_compiles(cache, expected):
    cache.start()
    client = cache.spawn_compile("slow.cu")
    while client.poll() is None:
        for worker in cache.workers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
        time.sleep(0.005)
    assert cache.finish(client) == (expected, "in-process")
    assert cache.counts("compiles", "bypassed_busy") == (4, 1)


def test_a_stopped_daemon_costs_one_wait(cache, expected):
    cache.start()
    client = cache.spawn_compile("slow.cu", env={"CUBIND_TIMEOUT": 1})
    wait_until(cache.workers)
    cache.process.send_signal(signal.SIGSTOP)
    assert cache.finish(client) == (expected, "in-process")

    script = f"""

for _ in range(2):
    result = cubind.compile({kernel(3)!r}, name="k.cu", arch="sm_90")
    print(result.origin, result.cubin.hex())
    os.environ["CUBIND_TIMEOUT"] = "1000"
"""
    lines = run_script(cache, script, env={"CUBIND_TIMEOUT": 1}).splitlines()
    assert lines == [f"in-process {expected.hex()}"] * 2


def test_a_compile_may_last_longer_than_the_daemon_may_be_silent(cache):
    cache.write("k.cu", sources.ENDLESS_MACROS)
    env = {"CUBIND_TIMEOUT": 3, "CUBIND_COMPILE_TIMEOUT": 5}
    assert (
        "time limit of 5 s"
        in cache.ctl("compile", "k.cu", "--arch", "90", env=env, status=1).stderr
    )


def test_an_idle_daemon_exits_and_an_open_connection_finds_the_next(cache, expected):
    script = f"""

import time
for _ in range(2):
    print(cubind.compile({kernel(3)!r}, name="k.cu", arch="sm_90").origin)
    while os.path.exists({str(cache.socket)!r}):
        time.sleep(0.02)
"""
    assert run_script(cache, script, env={"CUBIND_IDLE_TIMEOUT": 0.3}).split() == [
        "compiled",
        "cache",
    ]
    assert cache.counts("hits", "misses") == (1, 1)


def test_a_daemon_is_not_idle_while_it_compiles(cache, expected):
    assert cache.compile("slow.cu", env={"CUBIND_IDLE_TIMEOUT": 0.3}) == (expected, "compiled")
    assert cache.stats()["compiles"] == 1


@pytest.mark.parametrize("left", ["socket", "file", "link"])
def test_a_stale_socket_is_replaced(cache, expected, left):
    cache.start()
    cache.stop(signal.SIGKILL)
    if left != "socket":
        cache.socket.unlink()
        cache.socket.write_text("") if left == "file" else cache.socket.symlink_to("gone")
    assert cache.compile("k.cu") == (expected, "compiled")


def test_a_deleted_socket_comes_back_and_a_deleted_directory_ends_the_daemon(cache, expected):
    daemon = cache.start()
    cache.socket.unlink()
    assert wait_until(cache.pid) == daemon.pid
    cache.dir.rename(cache.work / "trash")
    shutil.rmtree(cache.work / "trash", ignore_errors=True)
    assert cache.compile("k.cu") == (expected, "compiled")
    assert daemon.wait(30) == 0
    assert cache.compile("k.cu") == (expected, "cache")
    assert cache.counts("entries", "corrupt") == (1, 0)


def test_the_starters_directories_may_go(cache, expected):
    gone = cache.work / "gone"
    gone.mkdir()
    cache.stats(cwd=gone, env={"TMPDIR": gone, "CUBIND_DIR": "../cache"})
    daemon = cache.pid()
    gone.rmdir()
    assert cache.compile("k.cu") == (expected, "compiled")
    assert cache.pid() == daemon and os.readlink(f"/proc/{daemon}/cwd") == "/"
    assert os.getsid(daemon) != os.getsid(0)


def test_a_client_whose_own_directory_is_gone(cache, expected):
    script = 'mkdir gone; cd gone; rmdir ../gone; exec "$@"'
    arguments = ["compile", cache.work / "k.cu", "--arch", "90", "-v", "-o", cache.work / "out"]
    done = cache.run(["sh", "-c", script, "sh", cache.bin / "cubinctl", *arguments])
    assert done.stderr.endswith("compiled\n") and (cache.work / "out").read_bytes() == expected


@pytest.mark.parametrize(
    "greeting",
    [wire.field(wire.HELLO, wire.field(wire.VERSION, 2)), b"HTTP/1.1 400 Bad Request\r\n\r\n", b""],
    ids=["another version", "junk", "hangs up"],
)
def test_a_daemon_that_speaks_another_protocol(cache, expected, greeting):
    def serve():
        while True:
            try:
                with listener.accept()[0] as peer:
                    peer.recv(4096)
                    peer.sendall(greeting)
            except OSError:
                return

    with socket.socket(socket.AF_UNIX) as listener, direct.working_in(cache.work):
        listener.bind("other")
        listener.listen()
        server = threading.Thread(target=serve)
        server.start()
        try:
            assert cache.compile("k.cu", env={"CUBIND_SOCKET": "other"}) == (expected, "in-process")
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            server.join()


def test_a_newer_client_is_offered_this_version_and_an_unknown_one_is_told(cache):
    cache.start()
    for version, reply in ((7, wire.HELLO), (0, wire.FAILURE)):
        with wire.Peer(cache.socket, greet=False) as peer:
            tag, body = peer.send(
                wire.field(wire.HELLO, wire.field(wire.VERSION, version))
            ).receive()
            assert tag == reply
            assert wire.field(wire.VERSION, 2) in body or b"version" in body


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"CUBIND_SOCKET": "absent"}, "no daemon is running"),
        ({"CUBIND_DAEMON": "/no/such/cubind"}, "cannot run /no/such/cubind"),
        ({"CUBIND_MAX_SIZE": "plenty"}, "CUBIND_MAX_SIZE takes a size"),
        ({"CUBIND_DIR": "k.cu/cache"}, "k.cu/cache"),
    ],
)
def test_with_no_daemon_to_be_had_the_result_says_why(cache, expected, env, cause):
    said = cache.ctl("compile", "k.cu", "--arch", "90", "-v", "-o", "out", env=env).stderr
    assert "in-process" in said and cause in said
    assert (cache.work / "out").read_bytes() == expected


def test_a_directory_has_one_daemon_and_a_socket_is_not_stolen(cache):
    cache.start("--socket", cache.work / "s")
    daemon = cache.bin / "cubind"
    assert "another daemon" in cache.run([daemon], status=1).stderr
    assert "already" in cache.run([daemon, "--dir", "d2", "--socket", "s"], status=1).stderr
    precious = cache.write("precious", "text")
    assert (
        "not a socket" in cache.run([daemon, "--dir", "d2", "--socket", precious], status=1).stderr
    )
    assert precious.read_text() == "text"
    assert (
        cache.stats()["pid"] == cache.stats(env={"CUBIND_SOCKET": "s"})["pid"] == cache.process.pid
    )


def test_stop_returns_once_the_daemon_is_gone(cache):
    daemon = cache.start()
    cache.ctl("stop")
    assert daemon.poll() == 0 and not cache.socket.exists()
    cache.ctl("stop")
    assert cache.pid() is None


def test_without_seccomp_a_users_daemon_goes_on_and_a_system_daemon_does_not(cache, expected):
    wrapper = BUILD / "tests" / "without_seccomp"
    said = cache.run([wrapper, cache.bin / "cubind", "--system", "--socket", "s"], status=1).stderr
    assert "seccomp is not available" in said
    cache.start(wrapper=[wrapper])
    assert cache.compile("k.cu") == (expected, "compiled")
    cache.logs("seccomp is not available")
    assert not cache.stats()["sandbox"]
