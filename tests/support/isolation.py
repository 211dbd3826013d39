"""Seccomp profiles; and other users and private mounts, for tests that run as root."""

import functools
import os
import shlex
import shutil
import subprocess
import sys

from support.harness import BUILD
from support.needs import need

DAEMON, ALICE, BOB = 61000, 61001, 61002

# usage: ACTION CALL,... COMMAND...
PROFILE = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
action = ctypes.c_uint32({"refuse": 0x50001, "kill": 0x80000000}[sys.argv[1]])
for name in sys.argv[2].split(","):
    number = seccomp.seccomp_syscall_resolve_name(name.encode())
    assert not seccomp.seccomp_rule_add(context, action, number, 0)
assert not seccomp.seccomp_load(context)
os.execv(sys.argv[3], sys.argv[3:])
"""
# What Docker's default profile denies, of all that a tracer might use.
DOCKER = "unshare,mount,umount2,setns,chroot,kcmp,pidfd_getfd,bpf,perf_event_open,fanotify_init"
DOCKER += ",userfaultfd,io_uring_setup,open_by_handle_at,personality,process_madvise"


def under(action, calls):
    return [sys.executable, "-c", PROFILE, action, calls]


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
