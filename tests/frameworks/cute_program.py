"""usage: cute_program.py FACTOR. Prints a digest of the module that cute.compile makes."""

import hashlib
import os
import sys

os.environ.setdefault("CUTE_DSL_ARCH", "sm_90a")

import cutlass
from cutlass import cute

FACTOR = float(sys.argv[1])


@cute.kernel
def scale(x: cute.Tensor):
    i, _, _ = cute.arch.thread_idx()
    x[i] = x[i] * FACTOR


@cute.jit
def launch(x: cute.Tensor):
    scale(x).launch(grid=(1, 1, 1), block=(32, 1, 1))


tensor = cute.runtime.make_fake_compact_tensor(cutlass.Float32, (32,))
compiled = cute.compile(launch, tensor, options=" ".join(sys.argv[2:]))
text = compiled.ir_module.operation.get_asm()
assert "ELF" in text or "fatbin" in text
print(hashlib.sha256(text.encode()).hexdigest())
