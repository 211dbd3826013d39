"""Every supported stack without a cache, with cubind cold and warm, and with its own cache warm.

usage: bench_stacks.py [NAME...]

Each run is as in a new container: an empty home, and no daemon yet. It rewrites the rows of the
table in docs/performance.md for the stacks that can run here.
"""

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from measuring import in_home, median_pair
from report import table_heading, table_row
from support import dropin
from support.gpu import gpu_arch
from support.harness import CUBINCTL, DEPS, ROOT, Cache
from support.programs import without_gpu

HERE = Path(__file__).parent
JIT = dropin.SOURCES / "jit_programs.py"
PAGE = ROOT / "docs/performance.md"
START, END = "<!-- make bench BENCH=stacks writes this table -->", "<!-- end of the table -->"
HEADING = table_heading(
    "Stack", "No cache", "cubind cold", "cubind warm", "Its own cache warm", "Machine"
)
TURNS = 5
ATTENTION = ROOT / "tests/frameworks/cute_attention_program.py"
JAX_CACHE = {"JAX_COMPILATION_CACHE_DIR": "jax", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}


@dataclass
class Stack:
    title: str
    module: str
    command: list
    needs_gpu: bool = True
    environment: str = ""  # of `make compat`, if this Python lacks the module
    own_cache: dict = field(default_factory=dict)  # variables that turn it on
    from_bundle: bool = False

    def python(self):
        if importlib.util.find_spec(self.module):
            return sys.executable
        return self.environment and shutil.which(DEPS / self.environment / "bin/python")


STACKS = {
    "cupy": Stack("CuPy, 62 kernels", "cupy", [HERE / "cupy_workload.py"]),
    "special": Stack("`torch.special`, 20 functions", "torch", [HERE / "torch_workload.py"]),
    "triton": Stack("Triton, 24 matmul configurations", "triton", [HERE / "triton_workload.py"]),
    "compile": Stack(
        "`torch.compile`, a two-layer Llama", "transformers", [JIT, "torch_compile"], False, "vllm"
    ),
    "resnet": Stack("`torch.compile`, training ResNet-18", "transformers", [JIT, "resnet"]),
    "autotune": Stack("`torch.compile`, max-autotune", "torch", [JIT, "max_autotune"]),
    "flax": Stack(
        "A flax transformer's first step", "flax", [JIT, "flax"], False, "flax", JAX_CACHE
    ),
    "warp": Stack("Warp, one kernel", "warp", [JIT, "warp"], False, "frameworks"),
    "cute": Stack(
        "CuTe DSL, FlashAttention-4's forward kernel", "flash_attn", [ATTENTION, 1], False, "vllm"
    ),
    "cudnn": Stack(
        "cuDNN attention, 8 shapes, from a bundle", "torch", [JIT, "cudnn"], from_bundle=True
    ),
    "ptx": Stack("PTX given to the driver, 5 kernels", "ctypes", [JIT, "driver_ptx"]),
    "load_inline": Stack("`load_inline`, one kernel", "torch", [JIT, "load_inline"]),
    "numba": Stack("numba-cuda, 3 kernels", "numba_cuda", [JIT, "numba"]),
    "jax": Stack("JAX, 14 small functions", "jax", [JIT, "jax"], own_cache=JAX_CACHE),
    "flashinfer": Stack(
        "FlashInfer, its `page` module", "flashinfer", [JIT, "flashinfer"], False, "libraries"
    ),
    "tilelang": Stack(
        "TileLang, nvcc for a small kernel", "tilelang", [JIT, "tilelang"], False, "libraries"
    ),
    "pycuda": Stack("PyCUDA, a small kernel", "pycuda", [JIT, "pycuda"], False, "libraries"),
}


class Runs:
    """Runs one stack, and checks that it gives the same results every time."""

    def __init__(self, cache, stack):
        self.cache, self.stack = cache, stack
        self.kept_home = tempfile.mkdtemp(dir=cache.work)
        self.digests = set()

    def seconds(self, cubind=False, home=None):
        if not home:  # Containers of one image have their empty homes at one path.
            home = f"{self.kept_home}-new"
            shutil.rmtree(home, ignore_errors=True)
            os.mkdir(home)
        env = in_home(home)
        env["PATH"] = f"{Path(self.stack.python()).parent}:{os.environ['PATH']}"
        if self.stack.environment == "libraries" and not gpu_arch():
            env |= without_gpu(self.cache)
        env |= {} if cubind else self.stack.own_cache
        command = [*[CUBINCTL, "run", "--"] * cubind, self.stack.python(), *self.stack.command]
        report = json.loads(self.cache.run(command, env=env, timeout=900).stdout.splitlines()[-1])
        if cubind:
            self.cache.stop()
        self.digests.add(report["digest"])
        assert len(self.digests) == 1, f"the results of {self.stack.title} differ"
        return report["seconds"]

    def move_to_bundle(self):
        bundle = f"{self.kept_home}.bundle"
        self.cache.ctl("export", bundle)
        self.cache.stop()
        shutil.rmtree(self.cache.dir)
        self.cache.env["CUBIND_BUNDLE"] = bundle

    def row(self, plain, cold):
        if self.stack.from_bundle:
            self.move_to_bundle()
        warm, own = median_pair(
            TURNS, lambda: self.seconds(True), lambda: self.seconds(home=self.kept_home)
        )
        print(
            f"{self.stack.title}: warm is {plain / warm:.1f}x faster than no cache, and takes"
            f" {warm / own:.2f}x the time of its own cache; cold takes {cold / plain:.2f}x"
        )
        times = [f"{seconds:.3g} s" for seconds in (plain, cold, warm, own)]
        return table_row(self.stack.title, *times, machine())


def machine():
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
    gpu = subprocess.check_output(query, text=True).split()[1] if gpu_arch() else "no GPU"
    return f"{gpu}, {os.cpu_count()} cores"


def write_rows(rows):
    before, _, rest = PAGE.read_text().partition(START)
    table, _, after = rest.partition(END)
    by_title = {row.split(" | ")[0][2:]: row for row in [*table.split("\n"), *rows]}
    kept = [by_title[stack.title] for stack in STACKS.values() if stack.title in by_title]
    table = "\n".join([HEADING, *kept])
    PAGE.write_text(f"{before}{START}\n\n{table}\n\n{END}{after}")
    print(table)


def can_run(stack):
    if stack.python() and (gpu_arch() or not stack.needs_gpu):
        return True
    print(f"{stack.title}: skipped, for want of {stack.module}{' or a GPU' * stack.needs_gpu}")
    return False


def main():
    stacks = list(filter(can_run, map(STACKS.__getitem__, sys.argv[1:] or STACKS)))
    with tempfile.TemporaryDirectory() as work, contextlib.ExitStack() as closing:
        caches = [Cache(work, f"cache{i}") for i in range(len(stacks))]
        runs = list(map(Runs, map(closing.enter_context, map(contextlib.closing, caches)), stacks))
        # The cold runs are long, and most keep one core busy.
        with ThreadPoolExecutor(max(1, os.cpu_count() // 4)) as pool:
            colds = [
                (pool.submit(each.seconds, home=each.kept_home), pool.submit(each.seconds, True))
                for each in runs
            ]
        rows = [each.row(plain.result(), cold.result()) for each, (plain, cold) in zip(runs, colds)]
    if rows:
        write_rows(rows)


if __name__ == "__main__":
    main()
