"""usage: other_caches.py WAY,... FILE...

Takes each file from its source to a cubin in each way, and prints the microseconds as JSON. A way
that loads the cubin stands beside CuPy's cache, which cannot do less.
"""

import json
import sys
import time
from pathlib import Path

from support import direct
from support.gpu import gpu_arch
from support.harness import SAXPY

import cubind

ARCH = f"sm_{gpu_arch() or 90}"


def ours():
    return lambda source: cubind.compile(source, arch=ARCH).cubin


def ours_loaded():
    return lambda source: cubind.compile(source, arch=ARCH).load().kernel("k")


def nvidia():
    includes = direct.default_includes()
    return lambda source: (
        direct.compile_source(source, "k.cu", *includes, arch=ARCH, own_cache=True).cubin
    )


def cupy():
    from cupy import RawModule

    return lambda source: RawModule(code=source).get_function("k")


def cuda_core():
    from cuda.core import Program, ProgramOptions
    from cuda.core.utils import FileStreamProgramCache

    files, options = FileStreamProgramCache("cuda-core"), ProgramOptions(arch=ARCH)
    return lambda source: Program(source, "c++", options).compile("cubin", cache=files).code


def main():
    makers = {way.__name__: way for way in (ours, ours_loaded, nvidia, cupy, cuda_core)}
    times = {}
    for name in sys.argv[1].split(","):
        way, times[name] = makers[name](), []
        way(SAXPY.replace("saxpy", "k"))  # loads the libraries, and makes a context
        for file in sys.argv[2:]:
            source, started = Path(file).read_text(), time.perf_counter()
            assert way(source)
            times[name].append((time.perf_counter() - started) * 1e6)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
