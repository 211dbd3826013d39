"""Kernels that came by way of a speed-up give the right answers on a GPU."""

import pytest
from support.gpu import gpu_arch
from support.scripts import run_script

pytestmark = pytest.mark.skipif(not gpu_arch(), reason="there is no GPU")

SUM = """#include <cub/block/block_reduce.cuh>
extern "C" __global__ void k(int *out) {
    using Reduce = cub::BlockReduce<int, 64>;
    __shared__ Reduce::TempStorage storage;
    int sum = Reduce(storage).Sum(threadIdx.x + SALT);
    if (threadIdx.x == 0)
        *out = sum;
}
"""

LAUNCH = """
    for _ in range(int(sys.argv[1])):
        out, result = cubind.Buffer(4), cubind.compile(pathlib.Path("k.cu"))
        module = result.load()
        del result
        module.kernel("k")(out, grid=1, block=64)
        print(int.from_bytes(out.read(), "little"))
"""


def launch(cache, source, times=1):
    cache.write("k.cu", source)
    return list(map(int, run_script(cache, LAUNCH, times).split()))


def test_a_kernel_from_a_prefix(cache):
    for salt in range(3):
        assert launch(cache, SUM.replace("SALT", str(salt))) == [sum(range(salt, salt + 64))]
    assert cache.stats()["prefix_compiles"] == 2


def test_a_large_kernel(cache):
    words = 250_000
    source = f"__device__ int table[] = {{{','.join(map(str, range(1, words + 1)))}}};\n"
    source += f'extern "C" __global__ void k(int *out) {{ *out = table[{words - 1}]; }}\n'
    assert launch(cache, source, times=4) == [words] * 4
    assert cache.stats()["hits"] == 3
