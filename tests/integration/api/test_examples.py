"""The examples with no GPU: each does all but the launch, and a second run is a hit."""

import re
import subprocess
import sys

import pytest
from support.harness import BUILD, ROOT, sanitizer_runtime
from support.needs import need_program
from support.scripts import host_variables, no_gpu


def check_miss_then_hit(cache, command, compiles, env=None):
    for origin in ("compiled", "cache"):
        output = cache.run(command, env={**no_gpu(), **(env or {})}).stdout
        assert "no GPU" in output
        assert set(re.findall(r": (compiled|cache|in-process)\b", output)) == {origin}
    assert cache.counts("compiles", "hits") == (compiles, compiles)


@pytest.mark.parametrize(
    ("command", "compiles"),
    [
        ("saxpy", 1),
        ("ptx_jit", 1),
        ("ptx_jit -G", 1),
        ("link_ptx", 1),
        ("lto", 3),
        ("cub_reduce", 1),
        ("scale", 1),
    ],
)
def test_c(cache, command, compiles):
    name, *arguments = command.split()
    check_miss_then_hit(cache, [BUILD / "examples" / name, *arguments], compiles)


@pytest.mark.parametrize(("name", "compiles"), [("saxpy.py", 1), ("link_ptx.py", 2)])
def test_python(cache, name, compiles):
    command = [sys.executable, ROOT / "client/python/examples" / name]
    check_miss_then_hit(cache, command, compiles, host_variables(cache))


def test_julia(cache):
    if sanitizer_runtime():
        pytest.skip("Julia loads libraries with RTLD_DEEPBIND, which sanitizers refuse")
    command = [need_program("julia"), "--startup-file=no", ROOT / "client/examples/polynomial.jl"]
    env = {**host_variables(cache), "JULIA_DEPOT_PATH": f"{cache.work}/julia:"}
    check_miss_then_hit(cache, command, 1, env)


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]])
def test_header_stands_alone_and_all_of_it_is_exported(compiler):
    header = ROOT / "include/cubind.h"
    strict = ["-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Wpadded", "-Werror"]
    subprocess.run([need_program(compiler[0]), *compiler[1:], *strict, header], check=True)
    declared = set(re.findall(r"\b(cubind_\w+)\(", header.read_text()))
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "lib/libcubind.so"])
    assert declared == set(re.findall(r" T (\w+)", symbols.decode()))
    assert not {name for name in declared if name not in (ROOT / "docs/api.md").read_text()}
