"""A system daemon takes a client in another container for a stranger, whatever its uid."""

import os
from pathlib import Path

import pytest
from support import wire
from support.harness import children, kernel, wait_until
from support.isolation import DAEMON
from support.programs import cubin_command, expect
from support.remotes import with_mounts
from support.sharing import keygen

NEW_CONTAINER = ["unshare", "--pid", "--mount-proc", "--kill-child"]
# What the hardened unit does to the daemon's view of processes, and to its rights.
HARDENED = [
    *with_mounts("mount -t proc -o hidepid=2 proc /proc"),
    *["setpriv", f"--reuid={DAEMON}", f"--regid={DAEMON}", "--clear-groups", "--no-new-privs"],
]


def entering(process):
    """The wrapper for a command in the container that the process has made."""
    (first,) = wait_until(lambda: children(process.pid))
    wait_until(lambda: Path(f"/proc/{first}/comm").read_text() != "unshare\n")
    return ["nsenter", "--target", first, "--pid", "--mount", "--wd"]


@pytest.fixture
def container(system):
    system.write("k.cu", kernel(1))
    return lambda: entering(system.popen([*NEW_CONTAINER, "sleep", "600"]))


def ctl(system, where, *arguments, **options):
    return system.run([*where, system.bin / "cubinctl", *arguments], **options)


def nvcc(system, where, outcome):
    expect(outcome, system, cubin_command(), wrapper=where, launcher=True)


def test_root_in_a_container_sees_and_administers_nothing(system, container):
    sign, _ = keygen(system, "cluster")
    os.chown(sign[1], DAEMON, DAEMON)
    system.start("--system", *sign, wrapper=HARDENED)
    first, second = container(), container()
    system.write("secret.cu", kernel(42))
    compile_it = ["compile", "secret.cu", "--arch=90", "-v", "-o", "out"]
    ctl(system, first, *compile_it)
    (entry,) = system.entries()

    assert "secret" in ctl(system, first, "ls").stdout
    assert "secret" not in ctl(system, second, "ls").stdout + ctl(system, second, "explain").stdout
    for command in ["show", entry["id"]], ["rm", entry["id"]], ["export", "stolen.bundle"]:
        ctl(system, second, *command, status=1)
    for command in ["clear"], ["stop"], ["pin", entry["id"]], ["stats", "--zero"]:
        assert "permission denied" in ctl(system, second, *command, status=1).stderr
    assert "this container alone" in ctl(system, second, "doctor", status=None).stdout
    assert "in a container" in system.ctl("explain").stdout

    assert ": cache" in ctl(system, second, *compile_it).stderr
    system.ctl("clear")
    assert not system.entries()


def test_host_code_stays_in_its_container(system, container):
    system.serve("--share-uids=0")
    first, second = container(), container()
    for where in first, second:
        nvcc(system, where, "miss")
        nvcc(system, where, "hit")
    system.logs("served to it alone")
    assert "container that made it" in system.ctl("show", system.entries()[0]["id"]).stdout
    nvcc(system, [], "miss")
    nvcc(system, container(), "hit")  # what the host's root shares


def test_a_later_container_inherits_nothing(system):
    """The kernel gives a new namespace the inode of one that has gone."""
    system.write("k.cu", kernel(1))
    for _ in range(2):
        system.serve()
        for _ in range(2):
            nvcc(system, NEW_CONTAINER, "miss")
        system.stop()


def test_the_flag_restores_trust_by_uid(system, container):
    system.serve("--trust-containers")
    nvcc(system, container(), "miss")
    nvcc(system, container(), "hit")
    ctl(system, container(), "clear")


def test_a_daemon_in_a_container_obeys_that_container_and_the_host(system, container):
    command = [system.bin / "cubind", "--system", "--socket", system.socket]
    daemon = system.popen([*NEW_CONTAINER, *command])
    own = entering(daemon)
    wait_until(system.pid)
    ctl(system, container(), "clear", status=1)
    ctl(system, own, "clear")
    system.ctl("stop")
    assert daemon.wait() == 0


@pytest.mark.parametrize("passed", [None, "/proc/self/ns/mnt", "pid:[4026531836]"])
def test_a_client_that_passes_no_pid_namespace_is_refused(system, passed):
    system.serve()
    with wire.Peer(system.socket, greet=False) as peer:
        if passed:
            peer.greet(passed if passed[0] == "/" else system.write(passed, ""))
        else:
            peer.send(wire.field(wire.HELLO, wire.field(wire.VERSION, 2)))
        assert peer.answer().failure == wire.DENIED and peer.is_closed()


@pytest.mark.long
def test_containers_that_have_gone_make_room(system):
    system.serve()
    script = f"for i in $(seq 270); do unshare --pid --fork {system.bin}/cubinctl ls; done"
    system.run(["sh", "-ec", script], env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert len(os.listdir(f"/proc/{system.pid()}/fd")) < 256 + 40
