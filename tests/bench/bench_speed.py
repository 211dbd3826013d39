"""Misses beside NVRTC, and hits beside other caches.

usage: bench_speed.py [--write] [NAME...]

The names choose among the measures below. --write puts the table and the plot into docs/.
"""

import contextlib
import importlib.util
import itertools
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import report
from measuring import CUB_REDUCE, CUB_SORT, HITS, requests, turns
from report import Row
from support import direct, wire
from support.dropin import empty_library_caches
from support.gpu import gpu_arch
from support.harness import BUILD, ROOT, SAXPY, Cache, kernel, wait_until
from support.scripts import host_variables
from support.servers import Redis
from support.sources import filled_table

# By its way in other_caches.py: our way that does as much, and its name.
PEERS = {
    "nvidia": ("ours", "NVIDIA's built-in cache"),
    "cuda_core": ("ours", "cuda.core's file cache"),
    "cupy": ("ours_loaded", "CuPy's disk cache"),
}


def has_cupy():
    return bool(gpu_arch() and importlib.util.find_spec("cupy"))


def small_kernels(cache):
    return [cache.write(f"small/{i}.cu", kernel(i)) for i in range(100)]


def alternate(ways, count):
    """The times that each way gives, called in turns."""
    return list(zip(*([way(turn) for way in ways] for turn in range(count))))


def small_miss(cache):
    def source(turn):
        return f"{SAXPY}// {turn}\n"

    def theirs(turn):
        started = time.perf_counter()
        assert direct.compile_source(source(turn), "k.cu", *includes).cubin
        return (time.perf_counter() - started) * 1e6

    def ours(turn):
        return requests(cache, cache.write("k.cu", source(turn)))[0]

    includes = direct.default_includes()
    times = alternate([ours, theirs], 105)
    yield Row("small miss", "NVRTC, warmed up", 1.15, *(each[5:] for each in times))


def file_cache(cache):
    for work, words, how in (
        ("hit of 64 KB", 15_000, "one"),
        ("hit of 64 KB after a pause", 15_000, "lone"),
        ("hit of 1 MB", 250_000, "one"),
    ):
        files = [cache.write(f"{salt}.cu", filled_table(words, salt)) for salt in range(8)]
        yield Row(work, "a file cache", None, *turns(cache, "versus_file", how, *files))
    times = turns(cache, "versus_file", "many", *small_kernels(cache))
    yield Row("100 hits of 4 KB in one call", "a file cache", None, *times)


def headers(cache):
    cache.write("cub.cu", CUB_REDUCE.replace("SALT", "0"))
    cache.compile("cub.cu", env={"CUBIND_REAL_PATHS": 1})
    show = wire.field(wire.NAME, "show") + wire.field(wire.ARGUMENT, cache.entries()[0]["id"])
    with wire.Peer(cache.socket) as peer:
        _, reply = peer.send(wire.field(wire.COMMAND, show)).receive()
    steps = list(wire.fields(dict(wire.fields(reply))[wire.TRACE]))
    cache.write("paths", b"\n".join(step[36 if kind == 3 else 4 : -1] for kind, step in steps))
    read = sum(kind == 3 for kind, _ in steps)
    times = turns(cache, "hits", "statx", "cub.cu", "paths")
    yield Row(f"hit with {read} headers", f"`statx` of its {len(steps):,} paths", None, *times)


def crowd(cache):
    with contextlib.closing(Redis(cache.work, unix_socket=cache.work / "redis")):
        times = turns(cache, "versus_redis", "redis", *small_kernels(cache))
    sides = times[0::2], times[1::2]
    per_hit = tuple(500_000 / median(map(len, side)) for side in sides)
    all_times = (list(itertools.chain(*side)) for side in sides)
    yield Row("64 clients, time per hit", "Redis GET", None, *all_times, middles=per_hit)


def busy(cache):
    def hits():
        return requests(cache, "saxpy.cu", count=20_000)[1:]

    cache.write("saxpy.cu", SAXPY)
    workers, idle, loaded = cache.stats()["workers"], [], []
    for turn in range(5):
        idle += hits()
        compiles = []
        for i in range(4 * workers):
            source = f"#define SALT {turn * 1000 + i}\n{CUB_SORT}"
            compiles.append(cache.popen([HITS, "each", 1, cache.write(f"{i}.cu", source)]))
        wait_until(lambda: len(cache.workers()) == workers)
        loaded += hits()
        assert cache.stats()["running"] == workers, "the compiles ended too soon"
        for process in compiles:
            process.kill()
            process.communicate()
        wait_until(lambda: not cache.workers())
    yield Row("hit while every worker is busy", "idle", None, loaded, idle)


def large_store(cache):
    def from_store(each):
        each.stop()
        return requests(each, *files)[1:]

    files = small_kernels(cache)
    with contextlib.closing(Cache(cache.work, "large")) as large:
        for each in cache, large:
            from_store(each)
        large.stop()
        large.pad_store(200_000 - len(files))
        times = alternate([lambda _: from_store(large), lambda _: from_store(cache)], 21)
    times = (list(itertools.chain(*side)) for side in times)
    yield Row("hit from a store of 200,000", "one of 100", None, *times)


def fresh_process(cache):
    def way(name):
        return lambda _: float(cache.run([BUILD / "bench/fresh", name, *files]).stdout)

    row = Row("new process, 100 kernels launched", "cubins in memory", 1.5)
    if gpu_arch():
        source = 'extern "C" __global__ void k() {{ if (clock() == -{}) printf("never"); }}'
        files = [cache.write(f"{i}.cu", source.format(i + 1)) for i in range(100)]
        times = alternate([way("cached"), way("memory")], 10)
        row.ours, row.theirs = (each[1:] for each in times)
    yield row


def beside_caches(cache, work, files, peers):
    def run(*ways):
        script = [sys.executable, Path(__file__).with_name("other_caches.py")]
        return json.loads(cache.run([*script, ",".join(ways), *files], env=env).stdout)

    env = {**host_variables(cache), **empty_library_caches(cache)}
    env["PYTHONPATH"] = f"{env['PYTHONPATH']}:{ROOT / 'tests'}"
    usable = {"nvidia": gpu_arch(), "cupy": has_cupy(), "cuda_core": True}
    ways = dict.fromkeys(way for peer in peers if usable[peer] for way in (PEERS[peer][0], peer))
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, ways))
    rounds = [run(*ways) for _ in range(3) if ways]
    for peer in peers:
        ours, name = PEERS[peer]
        times = ([t for each in rounds for t in each.get(way, [])] for way in (ours, peer))
        yield Row(f"Python, {work}{' and its load' * (peer == 'cupy')}", name, None, *times)


def other_caches(cache):
    source = CUB_SORT.replace("void sort", "void k")
    sorts = [cache.write(f"{i}.cu", source.replace("SALT", str(i))) for i in range(3)]
    yield from beside_caches(cache, "a small hit", small_kernels(cache), PEERS)
    # cuda.core declines to cache a compile that has include directories.
    yield from beside_caches(cache, "a CUB hit", sorts, ["nvidia", "cupy"])


MEASURES = (
    small_miss,
    *(file_cache, headers, crowd, busy, large_store, fresh_process, other_caches),
)


def main():
    names, rows = [word for word in sys.argv[1:] if word != "--write"], []
    print(f"On {report.machine()}:\n\n{report.HEADING}")
    for measure in MEASURES:
        if names and measure.__name__ not in names:
            continue
        with tempfile.TemporaryDirectory() as work, contextlib.closing(Cache(work)) as cache:
            for row in measure(cache):
                rows.append(row)
                print(report.line(row), flush=True)
    if "--write" in sys.argv:
        report.write_docs(ROOT / "docs", rows, report.machine())


if __name__ == "__main__":
    main()
