"""Compiles FlashAttention-4's forward kernel for made-up tensors, and prints its digest.

With an argument, it reports as the programs of the benchmarks do.
"""

import hashlib
import json
import os
import sys
import time

os.environ.update(FLASH_ATTENTION_NUM_SMS="132")
os.environ.update(
    CUTE_DSL_ARCH="sm_90a", FLASH_ATTENTION_ARCH="sm_90", FLASH_ATTENTION_FAKE_TENSOR="1"
)

import torch
from flash_attn.cute import interface
from torch._subclasses.fake_tensor import FakeTensorMode

with FakeTensorMode():
    q = torch.empty(1, 256, 4, 128, dtype=torch.bfloat16, device="cuda")
    started = time.perf_counter()
    interface._flash_attn_fwd(q, q, q, causal=True)
    seconds = time.perf_counter() - started
(compiled,) = interface._flash_attn_fwd.compile_cache.cache.values()
digest = hashlib.sha256(compiled.ir_module.operation.get_asm().encode()).hexdigest()
print(json.dumps({"digest": digest, "seconds": seconds}) if sys.argv[1:] else digest)
