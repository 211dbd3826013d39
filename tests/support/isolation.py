"""Other users and private mounts, for tests that run as root."""

import functools
import os
import shlex
import shutil
import subprocess

from support.harness import BUILD
from support.needs import need

DAEMON, ALICE, BOB = 61000, 61001, 61002


@functools.cache
def can_isolate():
    probe = ["unshare", "--mount", "--uts", "mount", "-t", "tmpfs", "none", "/mnt"]
    return os.geteuid() == 0 and subprocess.run(probe, capture_output=True).returncode == 0


def need_root():
    need(can_isolate(), "root, with the right to mount,")


def in_namespace(script, *arguments):
    """A command that runs a shell script with mounts and a host name of its own."""
    quoted = " ".join(shlex.quote(str(argument)) for argument in arguments)
    return ["unshare", "--mount", "--uts", "sh", "-ec", f"set -- {quoted}\n{script}"]


def as_user(uid):
    """Options for Cache.run and Cache.start."""
    return {"user": uid, "group": uid, "extra_groups": []}


def install_for_all(directory):
    """Copies the programs where any user can run them, and returns the bin directory."""
    (directory / "bin").mkdir()
    for program in ("cubind", "cubinctl"):
        shutil.copy(BUILD / "bin" / program, directory / "bin")
    shutil.copytree(BUILD / "lib" / "cubind", directory / "lib" / "cubind")
    subprocess.run(["chmod", "-R", "a+rX", directory / "bin", directory / "lib"], check=True)
    return directory / "bin"
