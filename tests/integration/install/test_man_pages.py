"""The man pages keep up with the programs and the header."""

import re
import subprocess

import pytest
from support.harness import BUILD, CUBINCTL, CUBIND, ROOT, sanitizer_runtime
from support.needs import need_program

PAGES = ROOT / "docs" / "man"


def source(page):
    """With changes of font dropped, and hyphens as they are typed."""
    return re.sub(r"\\f[BIR]", " ", (PAGES / page).read_text()).replace(r"\-", "-")


def long_flags(text):
    return set(re.findall(r"(?<![-\w])--[a-z][-a-z]*\b(?!_)", text))


def help_text(*command):
    return subprocess.check_output([*command, "--help"], text=True)


@pytest.mark.parametrize("page", sorted(path.name for path in PAGES.iterdir()))
def test_groff_has_no_complaint(page):
    command = [need_program("groff"), "-man", "-Tutf8", "-ww", PAGES / page]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert "SEE ALSO" in re.sub(r".\x08", "", done.stdout)


def test_the_daemons_options():
    described = set(re.findall(r"^\.TP\n\.BI? (--\S+)", source("cubind.1"), re.MULTILINE))
    assert "--max-size" in described
    assert described == long_flags(help_text(CUBIND))


def test_each_command_and_its_options():
    sections = re.findall(r"^\.SS (\w+)(.*?)(?=^\.S[SH])", source("cubinctl.1"), re.M | re.S)
    commands = re.findall(r"^  (\w+) ", help_text(CUBINCTL), re.MULTILINE)
    assert "compile" in commands
    assert sorted(commands) == sorted(name for name, _ in sections)
    for command, text in sections:
        told = help_text(CUBINCTL, command)
        listed = re.findall(r"^usage: .*|^  (?:-\w, )?--\S+", told, re.MULTILINE)
        assert long_flags("\n".join(listed)) <= long_flags(text), command
        assert long_flags(" ".join(re.findall(r"^\.TP\n(.*)", text, re.M))) <= long_flags(told)


def test_each_function_and_status():
    header, page = (ROOT / "include/cubind.h").read_text(), source("cubind.3")
    declared = set(re.findall(r"\b(cubind_\w+)\(", header))
    assert "cubind_compile" in declared
    assert declared == set(re.findall(r'^\.BR (cubind_\w+) "\(', page, re.MULTILINE))
    status = re.compile(r"CUBIND_E_\w+")
    assert set(status.findall(header)) == set(status.findall(page))


def test_the_example_builds_and_runs(cache):
    if sanitizer_runtime():
        pytest.skip("the example is built without sanitizers")
    example = source("cubind.3").rpartition(".EX\n")[2].partition(".EE")[0].replace(r"\e", "\\")
    command = ["cc", "-Wall", "-Werror", cache.write("example.c", example), f"-I{ROOT}/include"]
    cache.run([*command, f"-L{BUILD}/lib", "-lcubind", f"-Wl,-rpath,{BUILD}/lib"])
    done = cache.run(["./a.out"], status=None)
    assert done.stdout == "hi" * 4 or "without a GPU" in done.stderr
