"""Real programs give the same bits under `cubinctl run`, cold and warm, as without it."""

import importlib.util
import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import dropin
from support.gpu import gpu_arch
from support.harness import ROOT

pytestmark = pytest.mark.skipif(not gpu_arch(), reason="needs a GPU")

PROGRAMS = dropin.SOURCES / "gpu_programs.py"
JIT_PROGRAMS = dropin.SOURCES / "jit_programs.py"
BENCH = ROOT / "tests" / "bench"


def run_three_ways(cache, module, *arguments):
    """Returns the warm run, having checked that all that was cached when cold is a hit in it."""
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")

    def run(how, caches):
        env = {**caches, "CUBIND_LOG": 1}
        return how(cache, [sys.executable, *arguments], env=env, timeout=300)

    apart, caches = (dropin.empty_library_caches(cache) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        direct, cold = pool.map(run, [dropin.run_directly, dropin.run], [apart, caches])
    # Emptied in place, as in a new container: CuPy names a cuFFT callback after its cache's path.
    for directory in caches.values():
        shutil.rmtree(directory)
        os.mkdir(directory)
    warm = run(dropin.run, caches)
    print(warm.stderr)
    assert (
        len({json.loads(done.stdout.splitlines()[-1])["digest"] for done in (direct, cold, warm)})
        == 1
    )
    repeats, misses, passed = cold.counts
    missed = re.findall(r"\]: (\w+) (.*): miss", warm.stderr)
    # After a graph's hit PyTorch may tune a kernel again, and then with another ptxas.
    if "max_autotune" in arguments:
        missed = [each for each in missed if each[0] != "triton" and "best config" not in each[1]]
    assert (missed, warm.counts[2]) == ([], passed)
    # A graph that hits has its kernels inside, so they are not asked for.
    if not re.search(r"\]: (inductor|jax) ", warm.stderr):
        assert warm.counts[:2] == (repeats + misses, 0)
    return warm


@pytest.mark.parametrize(
    ("module", "arguments", "least"),
    [
        ("cupy", [BENCH / "cupy_workload.py"], 50),
        ("cupy", [PROGRAMS, "cupy_raw"], 2),
        ("torch", [BENCH / "torch_workload.py"], 20),
        ("cupy", [PROGRAMS, "cuda_core_lto"], 3),
        ("cupy", [PROGRAMS, "cufft_callback"], 2),
        ("numba_cuda", [PROGRAMS, "numba_kernels"], 6),
        ("torch", [JIT_PROGRAMS, "load_inline"], 2),
        ("jax", [JIT_PROGRAMS, "jax"], 10),
        ("triton", [BENCH / "triton_workload.py"], 25),
        ("transformers", [JIT_PROGRAMS, "torch_compile"], 2),
        ("transformers", [JIT_PROGRAMS, "resnet"], 3),
        ("torch", [JIT_PROGRAMS, "max_autotune"], 2),
        ("flax", [JIT_PROGRAMS, "flax"], 2),
        ("warp", [JIT_PROGRAMS, "warp"], 1),
    ],
    ids=[
        "cupy",
        "cupy_raw",
        "torch_special",
        "cuda_core_lto",
        "cufft_callback",
        "numba",
        "load_inline",
        "jax",
        "triton",
        "torch_compile",
        "resnet",
        "max_autotune",
        "flax",
        "warp",
    ],
)
def test_everything_is_served(cache, module, arguments, least):
    hits, _, passed = run_three_ways(cache, module, *arguments).counts
    assert hits >= least
    assert passed == 0


def test_cudnn(cache):
    assert sum(run_three_ways(cache, "torch", PROGRAMS, "cudnn_attention").counts) > 0


@pytest.mark.parametrize("name", ["cudnn", "driver_ptx"])
def test_nvidias_own_cache_fills_under_cubind_dir(cache, name):
    env = {"HOME": cache.work, "CUDA_CACHE_PATH": None}
    dropin.run(cache, [sys.executable, JIT_PROGRAMS, name], env=env, timeout=300)
    assert cache.stats()["nvidia_cache_bytes"] > 10000
    assert not (cache.work / ".nv").exists()


@pytest.mark.parametrize("name", ["cudnn", "driver_ptx"])
def test_the_drivers_files_travel_by_bundle(cache, make_cache, name):
    command = [sys.executable, JIT_PROGRAMS, name]
    cold = dropin.run(cache, command, "--only", "driver", env={"CUDA_CACHE_PATH": None})
    cache.ctl("export", "all.bundle")
    node = make_cache("node", CUBIND_BUNDLE=str(cache.work / "all.bundle"))
    warm = dropin.run(node, command, "--only", "driver", env={"CUDA_CACHE_PATH": None})
    assert cold.counts[1] > 0 and warm.counts == (cold.counts[1], 0, 0)
    assert json.loads(warm.stdout)["digest"] == json.loads(cold.stdout)["digest"]


def test_kernels_that_were_compiled_ahead_give_the_same_bits(make_cache):
    cupy = importlib.util.find_spec("cupy") or pytest.skip("cupy is not installed")
    cache = make_cache(CUBIND_WORKERS="6")
    copy = shutil.copytree(cupy.submodule_search_locations[0], cache.work / "site/cupy")

    def run():
        env = {**dropin.empty_library_caches(cache), "PYTHONPATH": copy.parent}
        return dropin.run(cache, [sys.executable, BENCH / "cupy_workload.py"], env=env, timeout=300)

    before = run()
    with (copy / "_core/include/cupy/carray.cuh").open("a") as header:
        header.write("// upgraded\n")
    after = run()
    assert json.loads(after.stdout)["digest"] == json.loads(before.stdout)["digest"]
    assert cache.stats()["ahead_used"] > 0
