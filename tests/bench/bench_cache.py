"""Hits and misses beside a bare socket and beside NVRTC itself; a crowd; the daemon's memory."""

import contextlib
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from measuring import CUB_SORT, HITS, direct_compile, requests, turns
from support.harness import SAXPY, Cache
from support.sources import filled_table


def hits_without_includes(cache):
    for words in (0, 16_000, 256_000):
        cache.write("plain.cu", filled_table(words) if words else SAXPY)
        hit, echo = map(median, turns(cache, "hits", "echo", "plain.cu"))
        size = len(cache.compile("plain.cu")[0])
        print(
            f"hit, no includes, {size / 1024:5.0f} KiB: {hit:7.1f} us, "
            f"{hit / echo:.2f}x a bare echo's {echo:.1f} us"
        )


def cub(cache):
    misses, directs = [], []
    for salt in range(7):
        cache.write("cub.cu", CUB_SORT.replace("SALT", str(salt)))
        directs.append(direct_compile(cache, "cub.cu"))
        misses += requests(cache, "cub.cu")
    nvrtc, miss = median(directs), median(misses)
    paired = median(ours / theirs for ours, theirs in zip(misses, directs))
    runs = [requests(cache, "cub.cu", count=20) for _ in range(15)]
    first, later = median(run[0] for run in runs), median(t for run in runs for t in run[1:])
    restarts = []
    for _ in range(5):
        cache.stop()
        restarts += requests(cache, "cub.cu")

    print(f"CUB, NVRTC itself: {nvrtc / 1e3:.1f} ms")
    print(f"CUB miss with no prefix: {miss / 1e3:.1f} ms, {paired:.2f}x  (aim: at most 1.15x)")
    for name, took, aim in (
        ("a process's later one", later, "  (aim: at least 500x)"),
        ("a process's first", first, "  (aim: at least 100x)"),
        ("starting the daemon", median(restarts), ""),
    ):
        print(f"CUB hit, {name + ':':22} {took / 1e3:5.2f} ms, {nvrtc / took:.0f}x faster{aim}")


def crowd(cache):
    cache.write("crowd.cu", CUB_SORT.replace("SALT", "64"))
    before, started = cache.stats()["compiles"], time.perf_counter()
    for process in [cache.popen([HITS, "each", 1, "crowd.cu"]) for _ in range(64)]:
        assert process.communicate()[0]
    took, compiles = time.perf_counter() - started, cache.stats()["compiles"] - before
    print(f"64 processes, one cold CUB kernel: {compiles} compile, {took:.2f} s  (aim: one)")


def idle_memory(cache):
    time.sleep(2)
    status = Path(f"/proc/{cache.pid()}/status").read_text()
    resident = int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024
    print(f"the idle daemon after all this: {resident / 1e6:.1f} MB resident  (aim: under 20)")


def growth(cache):
    """Ten times the headers, of 10 KB each."""
    took = []
    for count in (600, 6000):
        for i in range(count):
            cache.write(f"many/{i}.h", f"// {i}\n" + "// padding\n" * 900)
        cache.write("many.cu", "".join(f'#include "many/{i}.h"\n' for i in range(count)) + SAXPY)
        time.sleep(2.6)  # files that have just changed are read on every hit
        miss, *hits = requests(cache, "many.cu", count=10)
        took.append((direct_compile(cache, "many.cu"), miss, median(hits)))
    direct, miss, hit = (large / small for small, large in zip(*took))
    print(f"10x the headers: a hit {hit:.1f}x, a miss {miss:.1f}x, NVRTC itself {direct:.1f}x")


def start_up(cache):
    def time_to_answer():
        cache.stop()
        return requests(cache, "plain.cu")[0] / 1e3

    cache.write("plain.cu", SAXPY)
    small = median(time_to_answer() for _ in range(7))
    cache.stop()
    cache.pad_store(200_000)
    large = median(time_to_answer() for _ in range(7))
    print(f"start-up and a hit: {small:.1f} ms; with 200,000 entries {large / small:.2f}x")


def main():
    plain = {"CUBIND_WITHOUT": "prefix"}
    with tempfile.TemporaryDirectory() as work, contextlib.closing(Cache(work, **plain)) as cache:
        for measure in (hits_without_includes, cub, crowd, idle_memory, growth, start_up):
            measure(cache)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
