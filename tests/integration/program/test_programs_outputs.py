"""A hit leaves an output, and whatever was there before, as the compiler leaves them."""

import os
import stat

import pytest
from support import programs
from support.harness import kernel
from support.needs import need_program
from support.programs import expect, host_command, tool

COMMANDS = {
    "cubin": lambda: [tool("nvcc"), "-cubin", "-MD", "-MF", "dep", "k.cu", "-o", "out"],
    "ptx": lambda: [tool("nvcc"), "-ptx", "k.cu", "-o", "out"],
    "gcc": lambda: host_command("-MD", "-MF", "dep", output="out"),
    "shared": lambda: host_command("-fPIC", mode="-shared", output="out"),
    "clang": lambda: host_command(
        "-MD", "-MF", "dep", compiler=need_program("clang"), output="out"
    ),
}


def left_by(run, cache, before):
    """What is seen of each output afterwards: by its name, another link and an open descriptor."""
    paths = [cache.work / name for name in ("out", "dep")]
    opened = []
    for path in paths:
        path.unlink(missing_ok=True)
        path.with_suffix(".link").unlink(missing_ok=True)
        if before:
            path.write_bytes(before[0])
            path.chmod(before[1])
            os.link(path, path.with_suffix(".link"))
            opened.append(path.open("rb"))
    run()
    seen = [
        (path.read_bytes(), stat.S_IMODE(path.stat().st_mode), path.stat().st_nlink)
        for path in paths
        if path.exists()
    ]
    for file in opened:
        with file:
            seen.append(file.read())
    return seen


BEFORE = [None, (b"old", 0o600), (b"", 0o600), (b"old", 0o755)]


@pytest.mark.parametrize("first", [0, 3])
@pytest.mark.parametrize("name", COMMANDS)
def test_an_output_that_exists(cache, name, first):
    cache.write("k.cu", kernel(1))
    cache.write("m.c", "int v;")
    command = COMMANDS[name]()
    for before in [BEFORE[first], *BEFORE[: 1 if first else None]]:
        outcome = "hit" if cache.pid() else "miss"
        expected = left_by(lambda: cache.run(command), cache, before)
        cached = left_by(lambda o=outcome: expect(o, cache, command, launcher=True), cache, before)
        assert cached == expected, before


@pytest.mark.parametrize("text", ["nonsense", 'asm("nonsense");'], ids=["compiler", "assembler"])
@pytest.mark.parametrize("name", ["gcc", "clang"])
def test_an_old_output_after_a_failure(cache, name, text):
    cache.write("m.c", text)
    command, outcomes = COMMANDS[name](), []

    def cached():
        outcomes.extend(programs.run(cache, command, status=1, launcher=True).outcomes)

    for before in BEFORE[:2] * 2:
        expected = left_by(lambda: cache.run(command, status=1), cache, before)
        assert left_by(cached, cache, before) == expected
    assert outcomes[2:] == ["hit", "hit"]


@pytest.mark.parametrize("cached_first", [True, False])
@pytest.mark.parametrize("output", ["f.cc", "./f.cc", "link.cc"])
def test_an_output_that_is_the_source(cache, output, cached_first):
    source = cache.write("f.cc", "int v;\n")
    os.link(source, cache.work / "link.cc")
    right = host_command(compiler="g++", source="f.cc", output="f.o")
    wrong = host_command(compiler="g++", source="f.cc", output=output)
    if cached_first:
        expect("miss", cache, right, launcher=True)
    done = expect("file", cache, wrong, status=int(output != "link.cc"), launcher=True)
    assert source.read_text() == "int v;\n"
    assert done.err == cache.run(wrong, status=done.returncode).stderr
    expect("hit" if cached_first else "miss", cache, right, launcher=True)


def test_an_output_that_is_a_header(cache):
    cache.write("m.c", '#include "v.h"\n')
    cache.write("v.h", "int v;\n")
    expect("miss", cache, host_command(), launcher=True)
    expect("file", cache, host_command(output="v.h"), launcher=True)


@pytest.mark.parametrize("flag", ["--default-symver", "--version-script=map"])
def test_a_library_that_holds_its_own_name(cache, flag):
    cache.write("m.c", "int f(void) { return 1; }")
    cache.write("map", "V1 { global: f; };")
    for name, outcome in ("libone.so", "miss"), ("libtwo.so", "miss"), ("libtwo.so", "hit"):
        command = host_command("-fPIC", f"-Wl,{flag}", mode="-shared", output=name)
        programs.expect_plain_result(outcome, cache, command, output=name, launcher=True)
