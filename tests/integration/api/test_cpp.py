"""cubind.hpp. The driver is the stand-in; tests/gpu runs the example."""

import re

import pytest
from support.harness import BUILD, ROOT, SAXPY
from support.needs import need_program
from support.scripts import fake_driver, host_variables

STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"]


def build(cache, compiler, *flags, status=0):
    source = ROOT / "tests/programs/cpp_api.cpp"
    command = [need_program(compiler), f"-I{ROOT}/include", *STRICT, source, *flags]
    return cache.run(command, status=status).stderr


def test_results_errors_and_checked_launches(cache):
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib,--allow-shlib-undefined", "-lcubind"]
    build(cache, "c++", "-std=c++17", *library)
    cache.write("disk.h", "#define W 2\n")
    env = {**host_variables(cache), **fake_driver(trace=True)}
    (launch,) = re.findall("^launch .*", cache.run(["./a.out", SAXPY], env=env).stdout, re.M)
    assert re.search(r"grid=2,3,1 block=32,1,1 .* 40000000 \w+ \w+ 4$", launch)


@pytest.mark.parametrize("compiler", ["c++", "clang++"])
def test_it_is_clean_as_cpp20(cache, compiler):
    assert build(cache, compiler, "-std=c++20", "-fsyntax-only") == ""


@pytest.mark.parametrize("argument", ["std::vector<float>(4)", '"text"'])
def test_host_data_is_no_argument(cache, argument):
    said = build(cache, "c++", "-std=c++17", "-fsyntax-only", f"-DWRONG={argument}", status=1)
    assert "a kernel's argument is copied as bytes" in said
