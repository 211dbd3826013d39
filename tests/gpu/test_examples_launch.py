"""The examples on a GPU. Each checks its own results, and these check what it says."""

import re
import sys

import pytest
from support.gpu import gpu_arch
from support.harness import BUILD, ROOT
from support.needs import need, need_program
from support.scripts import host_variables

pytestmark = pytest.mark.skipif(not gpu_arch(), reason="there is no GPU")
EXAMPLES = BUILD / "examples"


def check_launches_twice(cache, command, verdict, compiles, env=None):
    """The first process has the daemon compile, and the second is served from the cache."""
    for origin in ("compiled", "cache"):
        output = cache.run(command, env=env).stdout
        assert set(re.findall(r": (compiled|cache|in-process)\b", output)) == {origin}
        assert verdict in output
    assert cache.counts("compiles", "hits") == (compiles, compiles)
    return output


@pytest.mark.parametrize(
    ("name", "verdict", "compiles"),
    [
        ("saxpy", "4096 of 4096 results are right", 1),
        ("link_ptx", "1000 of 1000 sums are right", 1),
        ("lto", "32 of 32 values are right", 3),
        ("cub_reduce", "the sum of 1 to 256 is 32896", 1),
        ("scale", "1024 of 1024 values are right\na double for a float is refused", 1),
    ],
)
def test_c(cache, name, verdict, compiles):
    assert f"(sm_{gpu_arch()})" in check_launches_twice(cache, [EXAMPLES / name], verdict, compiles)


@pytest.mark.parametrize("options", [[], ["-G"]])
def test_ptx_through_the_drivers_jit(cache, options):
    command, env = [EXAMPLES / "ptx_jit", *options], {"CUDA_CACHE_DISABLE": "1"}
    output = check_launches_twice(cache, command, "the kernel set 7 and 42", 1, env)
    assert "Compiling entry function 'set_two'" in output


def test_fatbin_from_nvcc(cache):
    need((EXAMPLES / "hello.fatbin").exists(), "nvcc")
    first, *lines = cache.run([EXAMPLES / "hello_fatbin", EXAMPLES / "hello.fatbin"]).stdout.split(
        "\n"
    )
    assert first == "hello is _Z5hellov"
    expected = [f"hello from block {b}, thread {t}" for b in range(2) for t in range(5)]
    assert sorted(filter(None, lines)) == expected


@pytest.mark.parametrize(
    ("name", "verdict", "compiles"),
    [
        ("saxpy.py", "all 4096 results are right", 1),
        ("link_ptx.py", "[0, 3, 6, 9, 12, 15, 18, 21]", 2),
    ],
)
def test_python(cache, name, verdict, compiles):
    command = [sys.executable, ROOT / "client/python/examples" / name]
    check_launches_twice(cache, command, verdict, compiles, host_variables(cache))


def test_julia(cache):
    command = [need_program("julia"), "--startup-file=no", ROOT / "client/examples/polynomial.jl"]
    check_launches_twice(cache, command, "[1, 6, 17, 34, 57,", 1, host_variables(cache))
