"""usage: warp_program.py FACTOR. It runs a kernel on the CPU, and compiles it for a GPU."""

import hashlib
import sys
import tempfile
from pathlib import Path

import warp as wp

FACTOR = float(sys.argv[1])
wp.set_module_options({"enable_backward": False})


@wp.kernel
def scale(x: wp.array(dtype=float)):
    x[wp.tid()] = wp.sin(x[wp.tid()]) * FACTOR


with tempfile.TemporaryDirectory() as directory:
    out, sys.stdout = sys.stdout, sys.stderr
    x = wp.array([1.0, 2.0], dtype=float, device="cpu")
    wp.launch(scale, 2, [x], device="cpu")
    wp.compile_aot_module(sys.modules[__name__], arch=90, module_dir=directory, use_ptx=False)
    (cubin,) = Path(directory).glob("*.cubin")
    print(x.list(), hashlib.sha256(cubin.read_bytes()).hexdigest(), file=out)
