"""Libraries' own compile functions, which need no GPU; and a Python of 2019."""

import json
import shutil
from pathlib import Path

import pytest
from support import dropin, programs
from support.harness import DEPS
from support.needs import need

pytestmark = pytest.mark.long


def python_of(name):
    return need(next(DEPS.glob(f"{name}/bin/python"), None), f"build/deps/{name}")


@pytest.mark.parametrize("name", ["flashinfer", "tilelang", "pycuda"])
def test_a_second_start_compiles_nothing(cache, name):
    python = python_of("libraries")

    def run(how):
        env = {**dropin.empty_library_caches(cache), **programs.building_with(cache, python)}
        command = [python, dropin.SOURCES / "jit_programs.py", name]
        return how(cache, command, env=env, timeout=600)

    plain, cold, warm = map(run, [dropin.run_directly, dropin.run, dropin.run])
    assert len({json.loads(done.stdout)["digest"] for done in (plain, cold, warm)}) == 1
    assert cold.counts[1]
    assert warm.counts == (cold.counts[1], 0, 0)


def test_load_inline_is_neither_compiled_nor_linked_again(cache):
    python = python_of("libraries")
    env = {**dropin.empty_library_caches(cache), **programs.building_with(cache, python)}
    module = Path(env["TORCH_EXTENSIONS_DIR"], "square/square.so")
    command = [python, dropin.SOURCES / "jit_programs.py", "load_inline"]
    assert dropin.run(cache, command, env=env, timeout=600).counts == (0, 2, 0)
    shutil.rmtree(module.parent)
    assert dropin.run(cache, command, env=env).counts == (2, 0, 0)
    assert cache.counts("hits_nvcc", "hits_hostcc") == (1, 2)
    served = module.read_bytes()
    module.unlink()
    dropin.run_directly(cache, command, env=env, timeout=600)
    assert module.read_bytes() == served


def test_triton_under_python_3_8(cache):
    command = [python_of("python"), dropin.SOURCES / "triton_program.py", "256"]
    plain = dropin.run_directly(cache, command, env=dropin.empty_library_caches(cache))
    for _ in range(2):
        done = dropin.run(cache, command, env=dropin.empty_library_caches(cache))
        assert done.stdout == plain.stdout and "Traceback" not in done.stderr
    assert done.counts[0] and not done.counts[1]
