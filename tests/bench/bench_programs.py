"""nvcc through cubind, beside plain nvcc, ccache and sccache; and misses with large outputs."""

import contextlib
import json
import os
import shutil
import tempfile
import time
from statistics import median

from measuring import CUB_SORT
from support.harness import DEPS, Cache
from support.programs import host_command, script, tool

TURNS = 5
MISSES = 9


def timed(cache, command, **options):
    started = time.perf_counter()
    cache.run(command, timeout=600, **options)
    return time.perf_counter() - started


def peer_hit(cache, name, command):
    """The peer's time for a hit, as text, and in seconds if it had one."""
    program = shutil.which(name, path=f"{DEPS / name / 'bin'}:{os.environ['PATH']}")
    if not program:
        return "not installed", None
    home = tempfile.mkdtemp(dir=cache.work)
    env = {"CCACHE_DIR": home, "SCCACHE_DIR": home, "SCCACHE_SERVER_UDS": f"{home}/socket"}
    timed(cache, [program, *command], env=env)
    took = median(timed(cache, [program, *command], env=env) for _ in range(TURNS))
    if name == "sccache":
        stats = cache.run([program, "--show-stats", "--stats-format=json"], env=env).stdout
        hit = json.loads(stats)["stats"]["cache_hits"]["counts"]
        cache.run([program, "--stop-server"], env=env)
    else:
        hit = "direct_cache_hit\t0\n" not in cache.run([program, "--print-stats"], env=env).stdout
    version = cache.run([program, "--version"]).stdout.split("\n")[0].split()[-1]
    return (f"{version}: {took:.3f} s", took) if hit else (f"{version}: refuses it", None)


def compare_cub(cache, mode):
    source = cache.write("sort.cu", CUB_SORT)
    time.sleep(3)  # Other caches do not trust a file that is newer than that.

    def command(salt):
        return [tool("nvcc"), mode, "-arch=sm_90", f"-DSALT={salt}", source, "-o", "sort.out"]

    def through(salt):
        return timed(cache, [cache.bin / "cubinctl", "run", "--", *command(salt)])

    plain, miss, first_miss, first = [], [], [], []
    for salt in range(MISSES):
        cache.stop()
        first_miss.append(through(salt))
        plain.append(timed(cache, command(salt)))
        miss.append(through(MISSES + salt))
        cache.stop()
        first.append(through(salt))
    hit = median(through(0) for _ in range(21))
    assert cache.counts("hits", "misses") == (21 + MISSES, 2 * MISSES)
    cache.ctl("stats", "--zero")

    nvcc = median(plain)
    print(f"CUB {mode}: nvcc {nvcc:.2f} s")
    for label, times in ("a miss", miss), ("a miss, with no daemon yet", first_miss):
        ratios = sorted(ours / theirs for ours, theirs in zip(times, plain, strict=True))
        print(f"  {label}: {median(ratios):.2f}x the time ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    print(f"  a hit: {hit * 1000:.1f} ms, {nvcc / hit:.0f}x faster")
    print(f"  a hit, with no daemon yet: {median(first):.3f} s, {nvcc / median(first):.0f}x faster")
    for name in "ccache", "sccache":
        text, took = peer_hit(cache, name, command(0))
        print(f"  {name} {text}" + (f", {took / hit:.1f}x our hit's time" if took else ""))


def compare_large(cache, megabytes, seconds):
    """An object that is mostly data, from a compiler that is made to take `seconds` longer."""
    cache.write("m.c", f"char data[{megabytes} << 20] = {{ 1 }};\n")
    slow = script(cache, "slow", f'#!/bin/sh\nsleep {seconds}\nexec "$@"\n')
    ratios = []
    for salt in range(TURNS):
        command = host_command(f"-DSALT={salt}", *["-wrapper", slow] * bool(seconds))
        through = [cache.bin / "cubinctl", "run", "--", *command]
        cache.ctl("clear")
        plain = timed(cache, command)
        ratios.append(timed(cache, through) / plain)
    again = f"a hit {timed(cache, through):.2f} s" if cache.entries() else "not stored"
    print(f"A {megabytes} MB object: gcc {plain:.2f} s; a miss {median(ratios):.2f}x; {again}")


def main():
    with tempfile.TemporaryDirectory() as work, contextlib.closing(Cache(work)) as cache:
        for mode in "-cubin", "-c":
            compare_cub(cache, mode)
        for megabytes, seconds in (200, 0), (200, 2), (300, 0):
            compare_large(cache, megabytes, seconds)


if __name__ == "__main__":
    main()
