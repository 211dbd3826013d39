"""A Triton matrix product in 24 configurations, as an autotuner tries. It knows nothing of cubind.

Prints one JSON object: the seconds that they took, and a digest of their results.
Imports and making a context are left out of the time.
"""

import hashlib
import itertools
import json
import os
import time

import torch
import triton
import triton.language as tl

SIZE = 1024


@triton.jit
def matmul(a, b, c, size, rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr):
    row = tl.program_id(0) * rows + tl.arange(0, rows)
    column = tl.program_id(1) * columns + tl.arange(0, columns)
    total = tl.zeros((rows, columns), tl.float32)
    for start in range(0, size, depth):
        inner = start + tl.arange(0, depth)
        left = tl.load(a + row[:, None] * size + inner[None, :])
        right = tl.load(b + inner[:, None] * size + column[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + row[:, None] * size + column[None, :], total.to(tl.float16))


def main():
    torch.manual_seed(1)
    a, b = (torch.randn(SIZE, SIZE).half().cuda() for _ in range(2))
    shapes = list(itertools.product((64, 128), (64, 128), (32, 64), (2, 3, 4)))
    results = [torch.empty_like(a) for _ in shapes]
    torch.cuda.synchronize()

    started, cpu_started = time.perf_counter(), sum(os.times()[:4])
    for c, (rows, columns, depth, stages) in zip(results, shapes):
        grid = SIZE // rows, SIZE // columns
        matmul[grid](a, b, c, SIZE, rows, columns, depth, num_stages=stages)
    torch.cuda.synchronize()
    seconds, cpu = time.perf_counter() - started, sum(os.times()[:4]) - cpu_started

    digest = hashlib.sha256(b"".join(result.cpu().numpy().tobytes() for result in results))
    print(json.dumps({"seconds": seconds, "cpu_seconds": cpu, "digest": digest.hexdigest()}))


if __name__ == "__main__":
    main()
