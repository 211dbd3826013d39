"""Random sequences of calls give the same with the drop-in as without, on a miss and on a hit.

CUBIND_TEST_SEQUENCES=1000 makes a longer search.
"""

import os
import sys

import pytest
from support import direct, dropin
from support.harness import CUDA12, CUDA_LATEST, kernel
from support.needs import need

COUNT = int(os.environ.get("CUBIND_TEST_SEQUENCES", "24"))
UNITS = {
    "a": 'extern __device__ int f();\nextern "C" __global__ void a(int *p) { *p = f(); }\n',
    "b": "__device__ int f() { return 5; }\n",
    "c": kernel(3, "c"),
}


def write_inputs(cache, toolkit):
    for name, source in UNITS.items():
        how = {"arch": "sm_80", "toolkit": toolkit}
        output = direct.compile_source(source, f"{name}.cu", "-rdc=true", **how)
        cache.write(f"{name}.ptx", output.ptx)
        cache.write(f"{name}.cubin", output.cubin)
        cache.write(f"{name}.ltoir", direct.compile_source(source, name, "-dlto", **how).ltoir)
    cache.write("bad.ptx", output.ptx.replace(b"ret;", b"nonsense;"))
    cache.write("text", "not an input of any kind\n" * 4)
    cache.write("empty", "")
    cache.write("include/disk.h", "#warning on disk\n")


@pytest.mark.parametrize(
    ("toolkit", "real_paths", "first"),
    [(None, False, 0), (None, True, 10000), (CUDA12, False, 20000), (CUDA_LATEST, False, 30000)],
    ids=["usual", "real-paths", "12", "latest"],
)
@pytest.mark.matrix
def test_random_sequences(cache, toolkit, real_paths, first):
    need(not toolkit or toolkit.is_dir(), toolkit)
    write_inputs(cache, toolkit)
    libraries = [direct.library_path(stem, toolkit) for stem in ("libnvrtc", "libnvJitLink")]
    # Paths reach LTO-IR, so that is a direct call's only when they are real.
    command = [sys.executable, dropin.SOURCES / "sequences.py", *libraries, first, COUNT]
    command += ["lto"] * real_paths
    flags = ["--real-paths"] * real_paths

    reference = dropin.run_directly(cache, command, timeout=None)
    assert "Traceback" not in reference.stderr
    expected = reference.stdout.split("==== ")
    # As in the direct run: with a driver, NVIDIA's cache takes part in what passes through.
    env = {"CUDA_CACHE_DISABLE": 1}
    runs = [dropin.run(cache, command, *flags, env=env, timeout=None) for _ in range(2)]
    for done in runs:
        sequences = done.stdout.split("==== ")
        assert len(sequences) == len(expected) == COUNT + 1
        for index, sequence in enumerate(sequences):
            assert sequence.splitlines() == expected[index].splitlines(), sequence

    cold, warm = (done.counts for done in runs)
    assert warm == (cold[0] + cold[1], 0, cold[2])
    assert warm[0] >= COUNT // 2
    assert warm[2] > 0
