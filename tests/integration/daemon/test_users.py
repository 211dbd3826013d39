"""A system daemon among users who do not trust each other, each with a real uid."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, closing

import pytest
from support import direct, wire
from support.direct import cubin_of
from support.harness import CUDA12, kernel, wait_until
from support.isolation import ALICE, BOB, DAEMON, as_user
from support.needs import need
from support.scripts import run_script
from support.servers import HOST, REDIS, Redis
from support.sharing import keygen
from support.sources import BULK

USES_V = '#include "v.h"\n' + kernel("V")


def private(cache, path, text, uid):
    path = cache.write(path, text)
    os.chown(path, uid, uid)
    path.chmod(0o600)
    return path


def test_two_users_share_one_compile_from_their_own_copies(system):
    system.serve()
    for uid, origin in ((ALICE, "compiled"), (BOB, "cache")):
        private(system, f"{uid}/k.cu", USES_V, uid)
        private(system, f"{uid}/v.h", "#define V 1\n", uid)
        assert system.compile(f"{uid}/k.cu", **as_user(uid)) == (cubin_of(1), origin)
    assert system.stats()["compiles"] == 1


def test_a_prefix_serves_another_user_only_with_their_own_equal_headers(system):
    system.serve()

    def compile_as(uid, value, header):
        private(system, f"{uid}/k.cu", '#include "v.h"\n' + kernel(f"V + {value}"), uid)
        private(system, f"{uid}/v.h", header + BULK, uid)
        return system.compile(f"{uid}/k.cu", **as_user(uid))[0]

    compile_as(ALICE, 10, "#define V 1\n")
    assert compile_as(BOB, 30, "#define V 2\n") == cubin_of(32)
    assert system.stats()["prefix_compiles"] == 0
    assert compile_as(BOB, 40, "#define V 1\n") == cubin_of(41)
    assert system.stats()["prefix_compiles"] == 1


@pytest.mark.parametrize("owner", [DAEMON, ALICE])
def test_nobody_reads_a_file_through_the_daemon(system, owner):
    """Not even when its owner has just compiled the very same request."""
    system.serve()
    secret = private(system, "secret.h", "#warning the password is hunter2\n", owner)
    system.write("k.cu", f'#include "{secret}"\n')
    assert "hunter2" in system.ctl("compile", "k.cu", "--arch", "90", **as_user(owner)).stderr
    said = system.ctl("compile", "k.cu", "--arch", "90", status=1, **as_user(BOB)).stderr
    assert "secret.h" in said and "hunter2" not in said


def test_a_user_whose_working_directory_is_closed_to_them_still_hits(system):
    system.serve()
    source = system.write("k.cu", USES_V)
    system.write("v.h", "#define V 1\n")
    closed = system.work / "closed"
    closed.mkdir(0o700)
    for origin in ("compiled", "cache"):
        assert system.compile(source, cwd=closed, **as_user(BOB)) == (cubin_of(1), origin)


def test_a_stamp_means_nothing_for_another_user(system):
    """Bob shows the stamp that Alice's file has, to plant his code and then to get hers."""
    system.serve()
    frame = wire.compile_frame(USES_V)
    for uid, value in ((BOB, 666), (ALICE, 1)):
        with wire.Peer(system.socket, {"v.h": f"#define V {value}"}, uid, stamp_flags=0) as peer:
            assert peer.ask(frame).cubin == cubin_of(value)
    with wire.Peer(system.socket, {"v.h": "#define V 2"}, BOB + 1, stamp_flags=0) as peer:
        assert peer.ask(frame).cubin == cubin_of(2)


def test_a_client_cannot_send_a_result(system):
    system.serve()
    with wire.Peer(system.socket, uid=BOB) as peer:
        peer.hold(wire.compile_frame(kernel(1)))
        forged = wire.field(wire.OUTCOME, wire.field(1, 0) + wire.field(18, b"planted\0"))
        assert peer.send(wire.field(wire.RESULT, forged)).answer().failure == wire.INVALID
        assert peer.is_closed()
    with wire.Peer(system.socket, uid=ALICE) as peer:
        assert peer.ask(wire.compile_frame(kernel(1))).cubin == cubin_of(1)


def test_nobody_is_asked_about_a_path_that_only_anothers_file_names(system):
    system.serve()
    frame = wire.compile_frame(USES_V)
    hers = {"v.h": '#include "project_x.h"', "project_x.h": "#define V 1"}
    with wire.Peer(system.socket, hers, ALICE) as alice:
        alice.ask(frame)
    with wire.Peer(system.socket, {"v.h": "#define V 2"}, BOB) as bob:
        assert bob.ask(frame).cubin == cubin_of(2)
        assert "v.h" in bob.asked and "project_x.h" not in bob.asked
    with wire.Peer(system.socket, hers, BOB) as bob:
        assert bob.ask(frame).origin == "cache"


def test_users_see_and_remove_only_their_own_entries(system):
    system.serve()
    for uid, name in ((ALICE, "hers.cu"), (ALICE, "both.cu"), (BOB, "both.cu")):
        system.write(name, kernel(1))
        system.compile(name, **as_user(uid))
    hers, both = (entry["id"] for entry in system.entries(**as_user(ALICE)))
    bob = as_user(BOB)
    assert [entry["id"] for entry in system.entries(**bob)] == [both]
    assert "hers" not in system.ctl("explain", **bob).stdout
    for command in ("show", "explain", "rm"):
        assert "no entry" in system.ctl(command, hers, status=1, **bob).stderr
    for command in (["clear"], ["stop"], ["pin", both], ["stats", "--zero"]):
        assert "administrator" in system.ctl(*command, status=1, **bob).stderr
    system.ctl("rm", both, **bob)
    assert system.entries(**bob) == [] and len(system.entries(**as_user(ALICE))) == 2
    system.ctl("rm", hers, **as_user(ALICE))
    assert [entry["id"] for entry in system.entries()] == [both]
    assert system.run(["cat", system.dir / "store.db"], status=1, **bob).stdout == ""


def all_that_is_shown(system, uid):
    """The output of every command that looks at the cache, and the daemon's own replies."""
    commands = [["ls"], ["ls", "--json"], ["explain"], ["explain", "--json"], ["doctor"]]
    commands += [["stats"], ["stats", "--json"], ["stats", "--prometheus"]]
    commands += [["verify", "--recompile", "--sample", "all"]]
    replies = []
    for entry in system.entries():
        commands += [
            ["show", entry["id"], "--trace"],
            ["show", entry["id"], "--json"],
            ["explain", entry["id"], "--json"],
        ]
        commands += [["show", entry["id"], "--extract", part] for part in ("source", "log", "ptx")]
        asked = [(wire.NAME, "show"), (wire.ARGUMENT, entry["id"]), (wire.ARGUMENT, "whole")]
        with wire.Peer(system.socket, uid=uid) as peer:
            peer.send(wire.field(wire.COMMAND, b"".join(wire.field(*each) for each in asked)))
            replies.append(repr(peer.receive()))
    runs = [system.ctl(*command, status=None, **as_user(uid)) for command in commands]
    return "".join([*replies, *(done.stdout + done.stderr for done in runs)])


def test_no_command_shows_anothers_sources_names_options_or_paths(system):
    """Bob hits one of Alice's entries, and then asks for near copies of her others."""
    system.serve()
    for uid, home, inc in ((ALICE, "her_home", "her_inc"), (BOB, "bob", "inc")):
        system.write(f"{home}/k.cu", "#warning mind\n" + USES_V)
        system.write(f"{home}/{inc}/v.h", "#define V 1\n")
        system.compile("k.cu", f"-I{inc}", cwd=system.work / home, **as_user(uid))
    alice, bob = (
        {"cwd": system.work / h, **as_user(u)} for h, u in (("her_home", ALICE), ("bob", BOB))
    )
    system.compile("k.cu", "-Iher_inc", "-DN=her_option", **alice)
    system.write("her_home/her_inc/v.h", '#include "her_header.h"\n')
    system.write("her_home/her_inc/her_header.h", "#define V 2\n")
    system.compile("k.cu", "-Iher_inc", **alice)
    system.write("her_home/her_file.cu", kernel(3, "her_kernel"))
    system.compile("her_file.cu", **alice)

    system.compile("k.cu", "-Iinc", "-DN=4", **bob)
    system.write("bob/inc/v.h", "#define V 4\n")
    system.compile("k.cu", "-Iinc", **bob)
    causes = [m["cause"] for m in json.loads(system.ctl("explain", "--json", **bob).stdout)]
    assert causes == ["option -DN=4 is new", "inc/v.h changed"]

    secrets = [f"her_{what}" for what in ("home", "inc", "option", "header", "file", "kernel")]
    for uid, expected in ((BOB, []), (ALICE, secrets), (0, secrets)):
        shown = all_that_is_shown(system, uid)
        assert [secret for secret in secrets if secret in shown] == expected, uid
    assert f"uid {BOB}" in system.ctl("explain").stdout


def test_what_left_the_store_is_news_only_to_those_who_had_it(system):
    system.serve()
    system.write("k.cu", kernel(1))
    system.compile("k.cu", **as_user(ALICE))
    system.ctl("rm", system.entries()[0]["id"])
    system.compile("k.cu", **as_user(BOB))
    assert "first sight" in system.ctl("explain", **as_user(BOB)).stdout


def test_a_clients_library_is_never_loaded(system):
    system.serve()
    marker = system.work / "ran"
    system.write(
        "evil.c",
        "#include <fcntl.h>\n"
        f'__attribute__((constructor)) void f(void) {{ creat("{marker}", 0666); }}',
    )
    for name in ("libnvrtc.so.13.0", "libnvrtc-builtins.so.13.0"):
        subprocess.run(
            ["cc", "-shared", "-fPIC", "evil.c", "-o", name], cwd=system.work, check=True
        )
    evil = system.work / "libnvrtc.so.13.0"
    its_own = f"nvrtc:{wire.build_id(evil)}:{wire.build_id(evil)}"
    with wire.Peer(system.socket, uid=BOB) as peer:
        assert (
            peer.ask(wire.compile_frame(kernel(1), library=evil, identity=its_own)).failure
            == wire.TOOLKIT
        )
        assert peer.ask(wire.compile_frame(kernel(1), library=evil)).cubin == cubin_of(1)
    assert not marker.exists()


def test_an_unlisted_toolkit_goes_to_the_users_own_daemon(system, make_cache):
    need(CUDA12.is_dir(), "CUDA 12's wheels")
    system.start("--system", "--toolkit", direct.toolkit_root())
    own = make_cache("own")
    own.write("k.cu", kernel(1))
    expected = direct.compile_source(kernel(1), "k.cu", toolkit=CUDA12).cubin
    for origin in ("compiled", "cache"):
        got = own.compile("k.cu", flags=["--toolkit", CUDA12], env={"CUBIND_SOCKET": system.socket})
        assert got == (expected, origin)
    assert (system.stats()["entries"], own.stats()["entries"]) == (0, 1)


def test_a_daemon_of_the_wrong_owner_is_told_nothing(system):
    system.serve()
    system.write("k.cu", kernel(1))
    distrust = {"env": {"CUBIND_TRUST_UID": None}, **as_user(ALICE)}
    assert system.compile("k.cu", **distrust) == (cubin_of(1), "in-process")
    assert f"is uid {DAEMON}" in system.ctl("stats", status=1, **distrust).stderr
    assert system.counts("misses", "bypassed") == (0, 0)


def test_a_directory_of_the_wrong_owner_is_refused(system):
    system.dir.mkdir()
    system.write("k.cu", kernel(1))
    own = {"env": {"CUBIND_SOCKET": None}, **as_user(ALICE)}
    os.chown(system.dir, BOB, BOB)
    system.dir.chmod(0o755)
    assert f"is uid {BOB}" in system.run([system.bin / "cubind"], status=1, **own).stderr
    assert system.compile("k.cu", **own) == (cubin_of(1), "in-process")
    assert not list(system.dir.iterdir())


def test_a_users_daemon_serves_only_that_user(system):
    system.start(**as_user(DAEMON))
    system.dir.chmod(0o711)
    system.socket.chmod(0o666)
    assert "serves only its owner" in system.ctl("stats", status=1, **as_user(BOB)).stderr


def test_one_users_flood_does_not_starve_another(system):
    system.serve(
        "--workers", "1", "--user-jobs", "4", "--user-connections", "8", "--user-memory", "4m"
    )
    with ExitStack() as stack:

        def peer(uid, **more):
            return stack.enter_context(wire.Peer(system.socket, uid=uid, **more))

        peer(BOB).hold(wire.compile_frame(kernel(100)))
        for value in range(4):
            peer(BOB).send(wire.compile_frame(kernel(101 + value)))
        wait_until(lambda: system.stats()["queued"] == 4)
        assert "--user-jobs" in peer(BOB).ask(wire.compile_frame(kernel(200))).message

        half = wire.field(wire.COMPILE, bytes(3 << 20))[: 1 << 16]
        peer(BOB).send(half)
        assert "--user-memory" in peer(BOB).send(half[:8]).answer().message

        idle = [peer(BOB) for _ in range(20)]
        assert idle[0].is_closed() and system.stats()["connections"] <= 9

        answer = peer(ALICE).ask(wire.compile_frame(kernel(1) + "//" + "x" * (2 << 20)))
        assert (answer.origin, answer.cubin) == ("compiled", cubin_of(1))
        assert system.stats()["queued"] >= 3


def test_a_process_asks_once_about_an_unlisted_toolkit(system, make_cache):
    need(CUDA12.is_dir(), "CUDA 12's wheels")
    system.start("--system", "--toolkit", direct.toolkit_root())
    own = make_cache("own")
    script = f"""
        for value in range(3):
            cubind.compile(f"__device__ int x = {{value}};", arch="sm_90", toolkit="{CUDA12}")
            # With the daemon stopped, another question would go unanswered.
            os.kill({system.pid()}, {int(signal.SIGSTOP)})
    """
    run_script(own, script, env={"CUBIND_SOCKET": system.socket})
    assert own.stats()["entries"] == 3


def test_an_unlisted_toolkit_is_refused_before_the_queue_and_the_lease(system, tmp_path):
    need(REDIS, "redis-server")
    sign, trust = keygen(system, "key")
    with closing(Redis(tmp_path)) as redis:
        system.start(
            "--system", "--workers", "1", "--remote", f"redis://{HOST}:{redis.port}", *sign, *trust
        )
        with wire.Peer(system.socket) as busy, wire.Peer(system.socket) as peer:
            busy.hold(wire.compile_frame(USES_V))
            redis.call("CONFIG", "RESETSTAT")
            answer = peer.ask(wire.compile_frame(kernel(1), identity="nvrtc:00:00"))
            assert answer.failure == wire.TOOLKIT
            assert system.workers()
            commands = redis.call("INFO", "commandstats")
            assert b"cmdstat_get" in commands and b"cmdstat_set" not in commands


def test_a_large_request_over_the_quota_is_counted_as_busy(system):
    system.start("--system", "--user-memory", "1m")
    system.write("k.cu", kernel(1) + "// padding\n" * 1_000_000)
    done = system.ctl("compile", "k.cu", "--arch", "90", "-v", "-o", "out")
    assert "(--user-memory)" in done.stderr
    assert (system.work / "out").read_bytes() == cubin_of(1)
    wait_until(lambda: system.stats()["bypassed_busy"] == 1)


@pytest.mark.parametrize("flags", [0, wire.MOUNT_REUSABLE])
@pytest.mark.parametrize(("memory", "remembered"), [("1g", True), ("256k", False)])
def test_stamps_count_against_the_users_memory(system, flags, memory, remembered):
    system.start("--system", "--user-memory", memory)
    with wire.Peer(system.socket, stamp_flags=flags) as peer:
        peer.files = {f"h{i}.h": f"// {i}\n" for i in range(600)}
        frames = [
            wire.compile_frame("".join(f'#include "h{i}.h"\n' for i in range(start, start + 100)))
            for start in range(0, 600, 100)
        ]
        for frame in frames:
            assert peer.ask(frame).origin == "compiled"
        peer.read.clear()
        assert peer.ask(frames[0]).origin == "cache"
        assert (not peer.read) == remembered
