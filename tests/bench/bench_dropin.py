"""The drop-in's cost to a program's start; and with a GPU, eight ranks that start cold."""

import contextlib
import importlib.util
import json
import os
import random
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from report import print_heading, print_row
from support import dropin
from support.gpu import gpu_arch
from support.harness import CUBINCTL, Cache, children

HERE = Path(__file__).parent
RANKS = 8
SCRIPTS = {"cupy": "CuPy, 62 kernels", "triton": "Triton, 24 configurations"}
STARTUP_SECONDS = 10  # for each program


def time_start(command, env):
    started = time.perf_counter()
    assert os.waitpid(os.posix_spawn(command[0], command, env), 0)[1] == 0
    return time.perf_counter() - started


def bench_startup():
    """Noise only adds time, so this takes the lowest tenth. `plain again` shows what is left."""
    print_heading("Program", "Start", "With `cubinctl env`", "Under `cubinctl run`", "Noise")
    programs = {"true": [shutil.which("true")]}
    for code in "pass", "import numpy":
        programs[f"python -c '{code}'"] = [sys.executable, "-c", code]
    env, order = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}, random.Random(1)
    for label, command in programs.items():
        ways = {
            "plain": (command, env),
            "env": (command, {**env, "LD_PRELOAD": str(dropin.DROPIN)}),
            "run": ([str(CUBINCTL), "run", "--", *command], env),
            "plain again": (command, env),
        }
        times, until = {name: [] for name in ways}, time.monotonic() + STARTUP_SECONDS
        while time.monotonic() < until:
            for name in order.sample(list(ways), len(ways)):
                times[name].append(time_start(*ways[name]))
        low = {name: sorted(each)[len(each) // 10] for name, each in times.items()}
        plain = low.pop("plain")
        added = (f"{(seconds - plain) * 1e3:+.2f} ms" for seconds in low.values())
        print_row(f"`{label}`", f"{plain * 1e3:.2f} ms", *added)


class Workload:
    """Runs one script, and checks that it gives the same results every time."""

    def __init__(self, cache, name, *arguments):
        self.cache = cache
        self.command = [sys.executable, HERE / f"{name}_workload.py", *arguments]
        if name == "cupy" and not gpu_arch():
            self.command.insert(1, HERE / "without_gpu.py")
        self.digests = set()

    def run(self, cubind, timeout=600):
        env = dropin.empty_library_caches(self.cache)
        prefix = [CUBINCTL, "run", "--"] * cubind
        report = json.loads(
            self.cache.run([*prefix, *self.command], env=env, timeout=timeout).stdout
        )
        self.digests.add(report["digest"])
        assert len(self.digests) == 1, "the results differ"
        return report


def tree_cpu_seconds(pid):
    """Of a process, its children, and the children that any of them has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(map(tree_cpu_seconds, children(pid)))


def children_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def bench_ranks(cache, name):
    workload, daemon = Workload(cache, name), cache.start()
    totals = []
    for cubind in False, True:
        before = children_cpu_seconds()
        with ThreadPoolExecutor(RANKS) as pool:
            reports = list(pool.map(workload.run, [cubind] * RANKS))
        served = tree_cpu_seconds(daemon.pid) * cubind
        operations = sum(report["cpu_seconds"] for report in reports) + served
        totals.append((operations, children_cpu_seconds() - before + served))
    shares = (f"1/{without / cubind:.1f}" for without, cubind in zip(*totals))
    compiles = "{} for {} entries".format(*cache.counts("compiles", "entries"))
    print_row(SCRIPTS[name], *(f"{seconds:.1f} s" for seconds, _ in totals), *shares, compiles)


def main():
    parts = sys.argv[1:] or ["start", *SCRIPTS]
    if "start" in parts:
        bench_startup()
        print()
    print_heading("Script", "Without cubind", "With", "Share", "Share with start-up", "Compiles")
    for name in filter("start".__ne__, parts):
        if not gpu_arch() or not importlib.util.find_spec(name):
            print(f"Ranks of the {name} script need it and a GPU, and were skipped.")
            continue
        with tempfile.TemporaryDirectory() as work, contextlib.closing(Cache(work)) as cache:
            bench_ranks(cache, name)


if __name__ == "__main__":
    main()
