"""A service that compiles some kernels with NVRTC, once it has read a line. That is its imports.

usage: service.py INCLUDE_DIR NUMBER...
"""

import hashlib
import os
import sys
import tempfile
from pathlib import Path

from support import direct
from support.harness import kernel


def main(include, *numbers):
    print("importing", flush=True)
    sys.stdin.readline()
    for number in numbers:
        # As CuPy does, it names a file in a directory that is made for one compile.
        with tempfile.TemporaryDirectory() as directory:
            source = f'#include "h.h"\n{kernel(f"V + {number}", f"kernel_{number}")}'
            toolkit = os.environ.get("SERVICE_TOOLKIT") and Path(os.environ["SERVICE_TOOLKIT"])
            output = direct.compile_source(
                source, f"{directory}/kernel.cu", f"-I{include}", toolkit=toolkit, own_cache=True
            )
        print(output.status, hashlib.sha256(output.cubin).hexdigest(), flush=True)


main(*sys.argv[1:])
