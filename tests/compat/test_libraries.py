"""Libraries' own compile functions, where they are installed. They need no GPU."""

import importlib.util
import json
import sys

import pytest
from support import dropin, programs


@pytest.mark.parametrize("name", ["flashinfer", "tilelang", "pycuda"])
@programs.needs_plain_build
def test_a_second_start_compiles_nothing(cache, name):
    if not importlib.util.find_spec(name):
        pytest.skip(f"{name} is not installed")

    def run(how):
        env = {**dropin.empty_library_caches(cache), **programs.without_gpu(cache)}
        command = [sys.executable, dropin.SOURCES / "jit_programs.py", name]
        return how(cache, command, env=env, timeout=600)

    plain, cold, warm = map(run, [dropin.run_directly, dropin.run, dropin.run])
    assert len({json.loads(done.stdout)["digest"] for done in (plain, cold, warm)}) == 1
    assert cold.counts[1]
    assert warm.counts == (cold.counts[1], 0, 0)
