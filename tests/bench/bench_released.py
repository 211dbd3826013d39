"""A whole program's start with a warm cache, beside the first release's."""

import contextlib
import importlib.util
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from report import print_heading, print_row
from support import dropin
from support.gpu import gpu_arch
from support.harness import BUILD, DEPS, Cache

HERE = Path(__file__).parent
BUILDS = {"first release": DEPS / "released/build", "this one": BUILD}
SECONDS = 60  # for each program
# It needs no GPU, and does nothing else, so that hits are as much of its start as they can be.
BARE = """
    from support import direct
    for i in range(100):
        direct.cubin_of(i)
"""


def start(cache, command):
    env = {**dropin.empty_library_caches(cache), "PYTHONPATH": HERE.parent}
    started = time.perf_counter()
    cache.ctl("run", "--", *command, env=env, timeout=600)
    return time.perf_counter() - started


def compare(title, command):
    with tempfile.TemporaryDirectory() as work, contextlib.ExitStack() as stack:
        caches = [stack.enter_context(contextlib.closing(Cache(work, name))) for name in "ab"]
        for cache, build in zip(caches, BUILDS.values()):
            cache.bin = build / "bin"
        with ThreadPoolExecutor() as pool:
            list(pool.map(start, caches, [command] * 2))
        turns, order, until = [], random.Random(1), time.monotonic() + SECONDS
        while time.monotonic() < until:
            took = {each: start(caches[each], command) for each in order.sample([0, 1], 2)}
            turns.append((took[0], took[1]))
    ratio = median(new / old for old, new in turns)
    print_row(title, f"{median(new for _, new in turns):.2f} s", f"{ratio:.3f}x", len(turns))


def main():
    if not BUILDS["first release"].is_dir():
        print("This needs a full clone, and was skipped.")
        return
    print_heading("Program, with its imports", "Start", "Beside the first release", "Turns")
    compare("Python that only makes 100 compiles", dropin.python(BARE))
    for name, title in ("cupy", "the CuPy script"), ("torch", "the PyTorch script"):
        if gpu_arch() and importlib.util.find_spec(name):
            compare(title, [sys.executable, HERE / f"{name}_workload.py"])


if __name__ == "__main__":
    main()
