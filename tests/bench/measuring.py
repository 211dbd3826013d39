"""What the benchmarks of hits and misses share. Times are in microseconds."""

import os
import sys

from support.harness import BUILD, ROOT

HITS = BUILD / "bench/hits"

CUB_REDUCE = """#include <cub/block/block_reduce.cuh>
extern "C" __global__ void sum(float *data) {
    using Reduce = cub::BlockReduce<float, 256>;
    __shared__ Reduce::TempStorage storage;
    data[0] = Reduce(storage).Sum(data[threadIdx.x] + SALT);
}
"""

CUB_SORT = """#include <cub/block/block_radix_sort.cuh>
extern "C" __global__ void sort(int *data) {
    using Sort = cub::BlockRadixSort<int, 128, 4>;
    __shared__ Sort::TempStorage storage;
    int keys[4];
    for (int i = 0; i < 4; i++) keys[i] = data[threadIdx.x * 4 + i] + SALT;
    Sort(storage).Sort(keys);
    for (int i = 0; i < 4; i++) data[threadIdx.x * 4 + i] = keys[i];
}
"""

DIRECT = """
import sys, time
from support import direct
direct.load("libnvrtc")
source, started = open(sys.argv[1]).read(), time.perf_counter()
assert direct.compile_source(source, "k.cu", *direct.default_includes()).cubin
print((time.perf_counter() - started) * 1e6)
"""


def requests(cache, *files, count=1):
    """The time of each request of one new process."""
    return [float(line) for line in cache.run([HITS, "each", count, *files]).stdout.split()]


def direct_compile(cache, file):
    """NVRTC's time in a new process, its loading not counted."""
    return float(
        cache.run([sys.executable, "-c", DIRECT, file], env={"PYTHONPATH": ROOT / "tests"}).stdout
    )


def turns(cache, program, *arguments):
    """The times that a program printed, by the number before them."""
    times = {}
    for line in cache.run([BUILD / "bench" / program, *arguments]).stdout.splitlines():
        turn, time = line.split()
        times.setdefault(int(turn), []).append(float(time))
    return [times[turn] for turn in sorted(times)]


def median_pair(count, ours, peers):
    """Calls both, in alternating order, and gives the two times whose ratio is the median.

    A machine's speed drifts by more than they differ, so only neighbours can be compared.
    """
    pairs = [(ours(), peers()) if turn % 2 else (peers(), ours())[::-1] for turn in range(count)]
    print("Ratios:", *(f"{a / b:.3f}" for a, b in pairs), file=sys.stderr)
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[count // 2]


def in_home(home):
    """Variables that keep every library's cache in that home."""
    os.makedirs(f"{home}/tmp", exist_ok=True)
    return {
        **dict.fromkeys(["XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "PYTHONDONTWRITEBYTECODE"]),
        "HOME": home,
        "TMPDIR": f"{home}/tmp",
        "TRITON_CACHE_DIR": f"{home}/triton",
        "CUDA_CACHE_PATH": f"{home}/.nv/ComputeCache",
    }
