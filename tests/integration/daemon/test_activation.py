"""The daemon's side of running as a service: a passed socket, notices, restarts and upgrades."""

import contextlib
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
from support import direct
from support.activation import Notices, hand_over, listening
from support.harness import SAXPY, children, descriptors, is_running, kernel, wait_until
from support.isolation import install_for_all
from support.load import under_load
from support.needs import need_program
from support.scripts import host_variables, run_script


@pytest.fixture
def notices(runtime):
    with contextlib.closing(Notices(runtime / "notify")) as notices:
        yield notices


@pytest.fixture
def listener(cache, runtime):
    cache.env["CUBIND_SOCKET"] = str(runtime / "cubind/socket")
    with listening(runtime / "cubind/socket") as listener:
        yield listener


def refusal(cache, *arguments, **options):
    """What a daemon says that is handed a socket and does not start."""
    status, cache.process = hand_over(cache, *arguments, **options).wait(60), None
    assert status == 1
    return cache.log.read_text()


def replace(path, contents):
    """As a package manager does."""
    new = path.with_name("new")
    new.write_bytes(contents)
    new.chmod(0o755)
    new.rename(path)


def test_the_first_request_activates_it_and_idleness_ends_it(cache, runtime, notices):
    path = runtime / "socket"
    cache.env["CUBIND_SOCKET"] = str(path)
    command = [need_program("systemd-socket-activate"), "--listen", path]
    command += [f"--setenv={name}" for name in ("CUBIND_DIR", "ASAN_OPTIONS", "UBSAN_OPTIONS")]
    command += [f"--setenv=NOTIFY_SOCKET={notices.address}", cache.bin / "cubind"]
    cache.write("saxpy.cu", SAXPY)
    expected = direct.compile_source(SAXPY, "saxpy.cu").cubin

    for origin in ("compiled", "cache"):
        notices.heard.clear()
        manager = cache.popen([*command, "--idle-timeout", "1"])
        assert "Listening on" in manager.stderr.readline()
        assert notices.all() == []
        assert cache.compile("saxpy.cu") == (expected, origin)
        _, log = manager.communicate(timeout=60)
        assert manager.returncode == 0 and "idle; stopping" in log
        assert notices.all() == ["READY=1", "STOPPING=1"]
        assert path.is_socket()


@pytest.mark.parametrize("abstract", [False, True])
def test_the_watchdog_is_fed(cache, runtime, abstract):
    with contextlib.closing(Notices(f"{'@' * abstract}{runtime}/notify")) as notices:
        cache.start(env={"NOTIFY_SOCKET": notices.address, "WATCHDOG_USEC": 400000})
        notices.wait_for("WATCHDOG=1", times=3)
        assert notices.all()[0] == "READY=1"


def test_variables_meant_for_another_process_are_left_alone(cache, notices):
    theirs = {"LISTEN_FDS": 1, "LISTEN_PID": 1, "WATCHDOG_USEC": 1000, "WATCHDOG_PID": 1}
    daemon = cache.start("--idle-timeout", "1", env={"NOTIFY_SOCKET": notices.address, **theirs})
    assert daemon.wait(60) == 0
    assert notices.all() == ["READY=1", "STOPPING=1"]


def test_a_daemon_on_demand_does_not_speak_for_its_clients_service(cache, notices):
    cache.stats(env={"NOTIFY_SOCKET": notices.address, "WATCHDOG_USEC": 1000})
    cache.ctl("stop")
    assert notices.all() == []


def test_a_daemon_that_cannot_start_is_never_ready(cache, listener, notices):
    manager = {"NOTIFY_SOCKET": notices.address}
    assert "gone" in refusal(cache, listener, "--trust-key", "gone", env=manager)
    assert "READY=1" not in notices.all()
    assert Path(listener.getsockname()).is_socket()


def test_stop_waits_for_the_daemon_and_not_for_the_sockets_maker(cache, listener):
    daemon = hand_over(cache, listener)
    assert "the next request starts it again" in cache.ctl("stop", timeout=45).stderr
    assert daemon.wait(60) == 0

    waiting = cache.spawn_compile(cache.write("k.cu", kernel(1)), env={"CUBIND_TIMEOUT": 60})
    hand_over(cache, listener)
    assert cache.finish(waiting)[1] == "compiled"


def test_workers_do_not_inherit_the_socket(cache, listener):
    daemon = hand_over(cache, listener)
    cache.compile(cache.write("k.cu", kernel(1)))
    ours = f"socket:[{os.fstat(listener.fileno()).st_ino}]"

    def holds(pid):
        return ours in descriptors(pid).values()

    assert holds(daemon.pid)
    assert {holds(template) for template in children(daemon.pid)} == {False}


def test_it_frees_the_directory_when_its_socket_is_gone(cache, listener):
    daemon = hand_over(cache, listener)
    cache.stats()
    os.unlink(listener.getsockname())
    daemon.wait(60)
    cache.logs("was deleted or replaced; stopping")
    assert cache.stats(env={"CUBIND_SOCKET": None})["pid"] != daemon.pid


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [
        ("datagram", "is not a Unix stream socket"),
        ("network", "is not a Unix stream socket"),
        ("connection", "needs Accept=no"),
        ("two", "2 sockets were passed"),
    ],
)
def test_a_socket_that_cannot_be_served_is_named(cache, listener, kind, complaint):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(listener.getsockname())
        passed = {
            "datagram": lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
            "network": lambda: socket.create_server(("127.0.0.1", 0)),
            "connection": lambda: listener.accept()[0],
            "two": listener.dup,
        }[kind]()
        with passed:
            assert complaint in refusal(cache, passed, env={"LISTEN_FDS": 1 + (kind == "two")})


no_system_daemon = pytest.mark.skipif(
    Path("/run/cubind/socket").exists(), reason="this machine's system daemon would answer first"
)


@no_system_daemon
def test_a_kept_connection_follows_the_runtime_directory(make_cache, runtime):
    caches = {name: make_cache(name) for name in ("one", "two")}
    script = """
        for directory in sys.argv[1:]:
            os.environ["XDG_RUNTIME_DIR"] = directory
            cubind.compile(SAXPY, arch="sm_90")
    """
    with contextlib.ExitStack() as stack:
        for name, cache in caches.items():
            hand_over(cache, stack.enter_context(listening(runtime / name / "cubind/socket")))
        env = {"CUBIND_DIR": None, "XDG_CACHE_HOME": runtime / "no"}
        run_script(cache, script, *(runtime / name for name in caches), env=env)
        assert [each.counts("compiles", "hits") for each in caches.values()] == [(1, 0)] * 2


@no_system_daemon
def test_a_users_service_takes_over_from_a_daemon_on_demand(cache, runtime):
    cache.write("k.cu", kernel(1))
    assert cache.compile("k.cu")[1] == "compiled"
    earlier = cache.pid()
    by_default = {"CUBIND_DIR": None, "XDG_RUNTIME_DIR": runtime, "XDG_CACHE_HOME": runtime / "no"}

    with listening(runtime / "cubind/socket") as listener:
        daemon = hand_over(cache, listener)
        assert cache.compile("k.cu", env=by_default)[1] == "cache"
        wait_until(lambda: not is_running(earlier))
        # Those who know only the directory find it too.
        assert cache.stats()["pid"] == cache.stats(env=by_default)["pid"] == daemon.pid


def test_restarts_and_an_upgrade_under_load_fail_no_request(cache, listener):
    cache.bin = install_for_all(cache.work)
    programs = [cache.bin / "cubind", cache.work / "lib/cubind/cubind-worker"]
    hand_over(cache, listener)
    with under_load(cache, {**host_variables(cache), "CUBIND_TIMEOUT": 60}) as load:
        for upgrade in (False, False, True):
            for program in programs if upgrade else []:
                replace(program, program.read_bytes())
                load.advance()
            cache.stop()
            hand_over(cache, listener)
            load.advance()
    assert {"compiled", "cache"} <= set(load.origins) <= {"compiled", "cache", "coalesced"}
    assert cache.counts("bypassed", "worker_failures") == (0, 0)


def test_a_crash_under_load_fails_no_request(cache, listener):
    hand_over(cache, listener)
    with under_load(cache, {**host_variables(cache), "CUBIND_TIMEOUT": 60}):
        cache.stop(signal.SIGKILL)
        daemon = hand_over(cache, listener)
    assert cache.stats()["pid"] == daemon.pid


def test_a_running_daemon_keeps_the_worker_that_it_started_with(cache):
    cache.bin = install_for_all(cache.work)
    daemon = cache.start()
    replace(cache.work / "lib/cubind/cubind-worker", Path(shutil.which("false")).read_bytes())
    code, origin = cache.compile(cache.write("k.cu", kernel(1)))
    assert (code, origin) == (direct.compile_source(kernel(1), "k.cu").cubin, "compiled")
    names = {Path(f"/proc/{pid}/comm").read_text() for pid in children(daemon.pid)}
    assert names == {"cubind-worker\n"}


@pytest.mark.parametrize("program", ["bin/cubind", "lib/cubind/cubind-worker"])
def test_a_daemon_on_demand_makes_way_for_its_upgrade(cache, program):
    cache.bin = install_for_all(cache.work)
    cache.write("k.cu", kernel(1))
    cache.compile("k.cu")
    earlier = cache.pid()
    replace(cache.work / program, (cache.work / program).read_bytes())
    wait_until(lambda: not is_running(earlier))
    assert "its programs were replaced" in (cache.dir / "log").read_text()
    assert cache.compile("k.cu")[1] == "cache"


def test_an_activated_daemon_makes_way_for_its_upgrade(cache, listener):
    cache.bin = install_for_all(cache.work)
    daemon = hand_over(cache, listener)
    cache.stats()
    replace(cache.bin / "cubind", (cache.bin / "cubind").read_bytes())
    assert daemon.wait(60) == 0
    cache.logs("its programs were replaced")
