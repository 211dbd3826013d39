"""What a launch through cubind costs, beside cuLaunchKernel and beside CuPy."""

import contextlib
import importlib.util
import tempfile

from report import print_heading, print_row
from support.gpu import gpu_arch
from support.harness import BUILD, Cache
from support.scripts import run_script

FROM_PYTHON = """
    import timeit, cupy, numpy as np
    x = cupy.zeros(1, "f4")
    values = np.float32(2), x, x, np.int32(0)
    ours, theirs = cubind.compile(SAXPY).load().kernel("saxpy"), cupy.RawKernel(SAXPY, "saxpy")
    for launch in lambda: ours(*values, grid=1, block=1), lambda: theirs((1,), (1,), values):
        print(np.median(timeit.repeat(launch, cubind.synchronize, repeat=101, number=100)) * 1e4)
"""


def main():
    if not gpu_arch():
        print("launch: not measured, as there is no GPU")
        return
    with tempfile.TemporaryDirectory() as work, contextlib.closing(Cache(work)) as cache:
        times = list(map(float, cache.run([BUILD / "bench/launch"]).stdout.split()))
        calls = [f"`cuLaunchKernel` with a `{kind}`" for kind in ("CUfunction", "CUkernel")]
        print_heading("Call", "Time", "Ratio")
        for call, time in zip([*calls, "`cubind_launch`", "`cubind_launch_checked`"], times):
            aim = ", with an aim of 1.05" * (call == "`cubind_launch`")
            print_row(call, f"{time / 1e3:.2f} µs", f"{time / times[0]:.3f}{aim}")
        if importlib.util.find_spec("cupy"):
            output = run_script(cache, FROM_PYTHON, env={"CUPY_CACHE_DIR": work})
            ours, theirs = map(float, output.split())
            print(f"\nFrom Python, saxpy takes {ours:.1f} µs, {ours / theirs:.1f}x a `RawKernel`.")


if __name__ == "__main__":
    main()
