"""Has Jitify 1, from CuPy's wheel, find the headers of a CUB kernel. It needs no GPU.

Jitify compiles again for each missing header, with all earlier ones in memory. This prints one JSON
object, as cupy_workload.py does.
"""

import hashlib
import json
import sys
import time
from pathlib import Path

import cupy
from cupy.cuda import jitify

SOURCE = """warm_up
#include <cupy/cuda_workaround.h>
#include <cub/block/block_reduce.cuh>
extern "C" __global__ void k() {}
"""


def main(toolkit_headers):
    own = Path(cupy.__file__).parent / "_core/include"
    cccl = [own / "cupy/_cccl" / each for each in ("cub", "thrust", "libcudacxx")]
    options = [
        "-std=c++17",
        "-arch=sm_90",
        *(f"-I{each}" for each in (own, *cccl, toolkit_headers)),
    ]
    started = time.perf_counter()
    _, _, headers, names = jitify.jitify(SOURCE, tuple(options))
    seconds = time.perf_counter() - started
    digest = hashlib.sha256(repr(sorted(zip(names, headers))).encode()).hexdigest()
    print(json.dumps({"seconds": seconds, "digest": digest, "headers": len(names)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
