"""How prewarming scales: CUB kernels, two for each core, against one worker and against threads."""

import contextlib
import multiprocessing
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from report import print_heading, print_row
from support import direct
from support.harness import Cache
from support.sharing import compile_command, record

CORES = len(os.sched_getaffinity(0))
SAMPLE = 4  # of the kernels, which all cost the same, are built by one worker
SORT = """#include <cub/block/block_radix_sort.cuh>
extern "C" __global__ void sort(int *keys)
{
    using Sort = cub::BlockRadixSort<int, 128, 4>;
    __shared__ typename Sort::TempStorage storage;
    int mine[4];
    for (int i = 0; i < 4; i++)
        mine[i] = keys[threadIdx.x * 4 + i] + SALT;
    Sort(storage).Sort(mine);
    for (int i = 0; i < 4; i++)
        keys[threadIdx.x * 4 + i] = mine[i];
}
"""


def time_prewarm(cache, file, count):
    """From an empty store and no daemon."""
    started = time.perf_counter()
    done = cache.ctl("prewarm", file, "--arch", "sm_90", timeout=3600)
    seconds = time.perf_counter() - started
    assert done.stdout.startswith(f"{count} built"), done.stdout
    return seconds


def time_threads(files):
    threading.stack_size(64 << 20)
    options = direct.default_includes()
    started = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        outputs = list(pool.map(lambda f: direct.compile_source(f.read_text(), f, *options), files))
    return time.perf_counter() - started, [output.cubin for output in outputs]


def compile_directly(file):
    direct.compile_source(file.read_text(), file, *direct.default_includes())


def time_processes(files, processes):
    """What the machine allows: a new process for each kernel, as a worker is, with no cubind."""
    started = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(processes, maxtasksperchild=1) as pool:
        pool.map(compile_directly, files, chunksize=1)
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as work, contextlib.ExitStack() as stack:
        source, one, every = (
            stack.enter_context(contextlib.closing(Cache(work, name, CUBIND_WORKERS=workers)))
            for name, workers in (("source", CORES), ("one", 1), ("every", CORES))
        )
        count = max(2 * CORES, SAMPLE)
        files = [source.write(f"k{i}.cu", SORT.replace("SALT", str(i))) for i in range(count)]
        record(source, "all", compile_command(*files, "--arch", "sm_80"), timeout=3600)
        record(source, "sample", compile_command(*files[:SAMPLE], "--arch", "sm_80"))

        serial = time_prewarm(one, "sample", SAMPLE) * count / SAMPLE
        parallel = time_prewarm(every, "all", count)
        direct.compile_source("", "warm-up.cu")
        alone = time_processes(files[:SAMPLE], 1) * count / SAMPLE
        processes = time_processes(files, CORES)
        threads, cubins = time_threads(files)
        assert [every.compile(file) for file in files] == [(code, "cache") for code in cubins]

    print_heading(f"{count} kernels", "Time", "Share of the cores that it scales to")
    share = f"{serial / parallel / CORES:.2f}, with an aim of 0.75"
    print_row("`cubinctl prewarm`", f"{parallel:.1f} s", share)
    for way, seconds, aim in (
        ("processes", processes, ""),
        ("threads", threads, ", with an aim of 10x"),
    ):
        time_taken = f"{seconds:.1f} s, {seconds / parallel:.1f}x as long{aim}"
        print_row(f"NVRTC in {CORES} {way}", time_taken, f"{alone / seconds / CORES:.2f}")


if __name__ == "__main__":
    main()
