"""What people type first: compilers' options, outputs' names, and ~ in settings."""

import json
import os

import pytest
from support import direct
from support.harness import CUBIND, kernel, wait_until


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("k.cu -DN=4 -Iinc", "-DN=4 -Iinc"),
        ("-D N=4 -I inc k.cu -O3 --std c++20", "-DN=4 -Iinc --std=c++20"),
        (
            "--use_fast_math k.cu -v --include-path=inc -- -DN=4",
            "--use_fast_math --include-path=inc -DN=4",
        ),
        (
            "-include inc/h.h -Xptxas -O1 k.cu -DN=4 -Iinc",
            "-include=inc/h.h -Xptxas=-O1 -DN=4 -Iinc",
        ),
    ],
)
def test_compilers_options_stand_anywhere(cache, words, options):
    cache.write("inc/h.h", "#define V 2\n")
    cache.write("k.cu", "#include <h.h>\n" + kernel("N * V"))
    cache.ctl("compile", "--arch", "90", "-o", "out", *words.split())
    want = direct.compile_file("k.cu", *options.split(), cwd=cache.work).cubin
    assert cache.compile("k.cu", *options.split()) == (want, "cache")
    assert (cache.work / "out").read_bytes() == want


@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("-o k.ptx", "ptx"),
        ("-o K.PTX", "ptx"),
        ("-o k.cubin", "cubin"),
        ("-o k.bin", "cubin"),
        ("-ptx -o k.txt", "ptx"),
        ("--emit cubin -o k.ptx", "cubin"),
    ],
)
def test_the_format_follows_the_name(cache, words, part):
    cache.write("k.cu", kernel(1))
    cache.ctl("compile", "k.cu", "-arch=sm_90", *words.split())
    want = getattr(direct.compile_source(kernel(1), "k.cu"), part)
    assert (cache.work / words.split()[-1]).read_bytes() == want


@pytest.mark.parametrize("separator", " =")
def test_gencode_is_refused_with_its_replacement(cache, separator):
    cache.write("k.cu", kernel(1))
    words = f"-gencode{separator}arch=compute_90,code=sm_90".split()
    assert "--arch sm_80,sm_90" in cache.ctl("compile", "k.cu", *words, status=2).stderr


def test_lto_by_names_alone(cache):
    cache.write("k.cu", kernel(1))
    cache.ctl("compile", "k.cu", "--arch=90", "-o", "k.ltoir")
    cache.ctl("link", "k.ltoir", "--arch=90", "-O3", "-o", "k.ptx")
    assert ".entry k(" in (cache.work / "k.ptx").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "compile k.cu -o k.cu",
        "compile k.cu -o ./link",
        "compile k.cu -o table",
        "compile k.cu --no-cache -o h.h",
        "compile k.cu k.ptx --emit ptx -o .",
        "link k.ptx -o k.ptx",
        "link k.cubin -o .",
    ],
)
def test_no_input_is_overwritten(cache, words):
    plain = direct.compile_source(kernel(1), "k.cu", "-rdc=true")
    files = {"k.cu": b'#include "h.h"\n#include "table"\n', "h.h": b"\n", "table": b"\n"}
    files.update({"k.ptx": plain.ptx, "k.cubin": plain.cubin})
    for name, contents in files.items():
        cache.write(name, contents)
    os.symlink("k.cu", cache.work / "link")
    done = cache.ctl(*words.split(), "--arch=90", status=None)
    assert done.returncode and "would overwrite" in done.stderr
    assert {name: (cache.work / name).read_bytes() for name in files} == files


def test_export_spares_its_record(cache):
    cache.ctl("run", "--record", "r", "--", "true")
    record = (cache.work / "r").read_bytes()
    assert "would overwrite" in cache.ctl("export", "r", "--record", "r", status=2).stderr
    assert (cache.work / "r").read_bytes() == record


@pytest.mark.parametrize("home", ["~", "$HOME", "${HOME}"])
def test_a_setting_may_begin_with_the_home_directory(cache, home):
    cache.write("project/k.cu", kernel(1))
    env = {"HOME": cache.work, "CUBIND_DIR": f"{home}/cache", "CUBIND_LOG": f"{home}/log"}
    there = {"env": env, "cwd": cache.work / "project"}
    cache.ctl("compile", "k.cu", "--arch=90", **there)
    passed = cache.ctl("run", "--", "env", **there).stdout.splitlines()
    assert {f"CUBIND_LOG={cache.work}/log", f"CUDA_CACHE_PATH={cache.dir}/nvidia"} <= set(passed)
    assert os.listdir(cache.work / "project") == ["k.cu"]

    cache.stop()
    cache.process = cache.popen([CUBIND, f"--socket={home}/other"], **there)
    wait_until((cache.work / "other").exists)
    stats = cache.ctl("stats", "--json", env={**env, "CUBIND_SOCKET": f"{home}/other"}).stdout
    assert json.loads(stats)["entries"] == 1
