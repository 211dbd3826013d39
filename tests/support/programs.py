"""For tests of compilers that are run as programs."""

import os
import re
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from support import dropin
from support.harness import DEPS, ROOT, kernel
from support.needs import need

USES_V = '#include "v.h"\n' + kernel("V")
OUTCOME = re.compile(r": (hit|miss, shared|miss|passed through \((\w+)\))")

# Stops after the device pass has read its headers, until the socket on standard input is shut.
GATED_GCC = """#!/bin/sh
/usr/bin/g++ "$@" || exit
case "$*" in *-D__CUDA_ARCH__=*) echo >&0; read -r go || :;; esac
"""


def _toolkit_of_13():
    roots = [ROOT / "build/toolkit/nvidia/cu13", os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
    return next((Path(root) for root in roots if root and Path(root, "bin/nvcc").exists()), None)


TOOLKIT = _toolkit_of_13()
NVCC_12 = DEPS / "cuda-nvcc-impl/bin/nvcc"


def tool(name):
    return need(TOOLKIT and shutil.which(name, path=TOOLKIT / "bin"), name)


needs_plain_build = pytest.mark.skipif(bool(dropin.runtime()), reason="preloads into cicc")


def without_gpu(cache):
    """Variables with which libraries compile all the same. PyCUDA only links to the driver."""
    stub = cache.work / "stub/libcuda.so.1"
    if not stub.parent.exists():
        stub.parent.mkdir()
        stub.symlink_to(TOOLKIT / "lib64/stubs/libcuda.so")
    archs = dict.fromkeys(["FLASHINFER_CUDA_ARCH_LIST", "TORCH_CUDA_ARCH_LIST"], "9.0")
    return {**archs, "LD_LIBRARY_PATH": stub.parent}


def building_with(cache, python):
    """The same, with that environment's ninja and the toolkit's nvcc on PATH."""
    return {**without_gpu(cache), "PATH": f"{python.parent}:{TOOLKIT}/bin:{os.environ['PATH']}"}


def cubin_command(*more, source="k.cu", output="k.cubin"):
    return [tool("nvcc"), "-cubin", "-arch=sm_90", *more, source, "-o", output]


def script(cache, path, text):
    path = cache.write(path, text)
    path.chmod(0o755)
    return path


def start(cache, command, *flags, env=None, wrapper=(), launcher=False, **options):
    """Under `cubinctl run`, or with cubinctl as its launcher. Give the process to `finish`."""
    # cicc crashes with a sanitizer's runtime preloaded, which this build's drop-in needs.
    if dropin.runtime() and not flags and str(command[0]).endswith(("bin/nvcc", "bin/ptxas")):
        launcher = True
    if dropin.runtime() and not cache.pid() and not cache.env.get("CUBIND_DAEMON"):
        cache.stats(status=None)  # starts a daemon that does look for leaks
    fd, log = tempfile.mkstemp(dir=cache.work, prefix="log-")
    os.fchmod(fd, 0o666)
    os.close(fd)
    env = {**({} if launcher else dropin.variables(cache)), "CUBIND_LOG": log, **(env or {})}
    front = [cache.bin / "cubinctl", *([] if launcher else ["run", *flags, "--"])]
    process = cache.popen([*wrapper, *front, *command], env=env, **options)
    process.log = Path(log)
    return process


def finish(process, status=0):
    """Adds `outcomes`: for each compile "hit", "miss", "shared" or why it passed through."""
    process.out, process.err = process.communicate(timeout=120)
    process.lines = process.log.read_text("utf-8", "surrogateescape")
    assert status in (None, process.returncode), f"{process.out}{process.err}{process.lines}"
    found = OUTCOME.findall(process.lines)
    process.outcomes = [reason or what.split()[-1] for what, reason in found]
    return process


def run(cache, command, *flags, status=0, **options):
    return finish(start(cache, command, *flags, **options), status)


def expect(outcome, cache, command, *flags, **options):
    done = run(cache, command, *flags, **options)
    explained = (
        cache.ctl("explain", "--last", 1, status=None).stdout if "miss" in done.outcomes else ""
    )
    assert done.outcomes == outcome.split(), done.lines + explained
    return done


def record(cache, command, *flags, outcome="miss", **options):
    """Writes the record r. A sanitizer's runtime is left out, as it would be in the record."""
    if dropin.runtime():
        command = ["env", "-u", "LD_PRELOAD", cache.bin / "cubinctl", *command]
    expect(outcome, cache, command, "--record", cache.work / "r", *flags, **options)


def without_pid(output):
    """nvcc names its temporary files by its pid, and debugging information keeps those names."""
    return re.sub(rb"tmpxft_[0-9a-f]{8}", b"", output)


def expect_plain_result(outcome, cache, command, output="k.cubin", **options):
    """Also checks the output against that of the same command without cubind."""
    path = cache.work / options.get("cwd", "") / output
    cache.run(command, **{name: options[name] for name in ("cwd", "env") if name in options})
    plain = path.read_bytes()
    path.unlink()
    expect(outcome, cache, command, **options)
    assert without_pid(path.read_bytes()) == without_pid(plain)
    return plain


class Gate:
    """A compile that waits in the middle, with its headers read."""

    def __init__(self, cache, *more, **options):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(60)
        gcc = cache.work / "gated-g++"
        if not gcc.exists():
            script(cache, gcc, GATED_GCC)
        with theirs:
            command = cubin_command("-ccbin", gcc, *more)
            self.process = start(cache, command, stdin=theirs, **options)

    def wait_until_reached(self):
        assert self.socket.recv(1)

    def finish(self, status=0):
        with self.socket:
            self.socket.shutdown(socket.SHUT_WR)
            return finish(self.process, status)


def host_command(*more, compiler="gcc", source="m.c", output="m.o", mode="-c"):
    """It is cached, as it names CUDA's headers."""
    return [shutil.which(compiler), mode, f"-I{TOOLKIT}/include", *more, source, "-o", output]


def why_missed(cache):
    return cache.ctl("explain", "--last", 1).stdout
