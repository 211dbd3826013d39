"""Runs programs under `cubinctl run`, and reads its summary."""

import functools
import os
import re
import sys
import sysconfig
import tempfile
import textwrap
from pathlib import Path

from support.harness import BUILD, CUBINCTL, ROOT, sanitizer_runtime

DROPIN = BUILD / "lib" / "libcubind-dropin.so"
SOURCES = ROOT / "tests" / "dropin"
SUMMARY = re.compile(r"^cubind: (\d+) hits?, (\d+) miss.*, (\d+) passed through", re.MULTILINE)

runtime = functools.cache(sanitizer_runtime)


def variables(cache, preload=()):
    """What a program that was built without a sanitizer needs to load this build's drop-in."""
    libraries = [library for library in (runtime(), *preload) if library]
    return {
        "LD_PRELOAD": ":".join(map(str, libraries)) or None,
        # Python and NVIDIA's libraries leak at exit, and a crash in them is theirs to report.
        "ASAN_OPTIONS": cache.env["ASAN_OPTIONS"] + ":detect_leaks=0:handle_segv=0",
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")]),
    }


def run(cache, command, *flags, env=None, preload=(), cubinctl=CUBINCTL, **options):
    """The result has `counts`: hits, misses and pass-throughs."""
    if runtime() and not cache.pid() and not cache.env.get("CUBIND_DAEMON"):
        cache.stats(status=None)  # starts a daemon that does look for leaks
    env = {**variables(cache, preload), **(env or {})}
    done = cache.run([cubinctl, "run", "--summary", *flags, "--", *command], env=env, **options)
    found = SUMMARY.findall(done.stderr)
    done.counts = tuple(map(int, found[-1])) if found else (0, 0, 0)
    return done


def python(code, *arguments):
    """The command that runs this code, which can import `support`."""
    return [sys.executable, "-c", textwrap.dedent(code), *arguments]


def run_directly(cache, command, env=None, **options):
    """The same with nothing of cubind in the process, and NVIDIA's own cache off."""
    env = {"PYTHONPATH": variables(cache)["PYTHONPATH"], "CUDA_CACHE_DISABLE": 1, **(env or {})}
    return cache.run(command, env=env, **options)


def miss_then_hit(cache, command, count, *flags, **options):
    """Checks that `count` requests miss and then hit, and that the output is a direct run's."""
    expected = run_directly(cache, command, env=options.get("env")).stdout
    assert expected
    for counts in ((0, count, 0), (count, 0, 0)):
        done = run(cache, command, *flags, **options)
        assert done.stdout == expected
        assert done.counts == counts, done.stderr
    return expected


def empty_library_caches(cache):
    """Variables that give the libraries new, empty caches of their own."""
    names = (
        "CUPY_CACHE_DIR",
        "PYTORCH_KERNEL_CACHE_PATH",
        "CUDA_CACHE_PATH",
        "TORCH_EXTENSIONS_DIR",
        "FLASHINFER_WORKSPACE_BASE",
        "PYCUDA_CACHE_DIR",
        "TRITON_CACHE_DIR",
        "TORCHINDUCTOR_CACHE_DIR",
        "WARP_CACHE_PATH",
    )
    return {name: tempfile.mkdtemp(dir=cache.work) for name in names}


EXTENSION = """#include <Python.h>
static struct PyModuleDef module = { PyModuleDef_HEAD_INIT, "NAME", NULL, -1 };
PyMODINIT_FUNC PyInit_NAME(void) { return PyModule_Create(&module); }
"""


def extension(cache, path):
    """An empty extension module, whose loading tells the drop-in that a framework is there."""
    if not (cache.work / path).exists():
        source = cache.write(f"{path}.c", EXTENSION.replace("NAME", Path(path).stem))
        include = sysconfig.get_path("include")
        cache.run(["cc", "-shared", "-fPIC", f"-I{include}", source, "-o", path])
