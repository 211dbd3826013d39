"""A directory stays out of an entry only if its name does not reach the output."""

import mmap
import os
import shutil
import tempfile
import time
import uuid

import pytest
from support import programs
from support.harness import kernel
from support.needs import need_program
from support.programs import (
    USES_V,
    cubin_command,
    expect,
    expect_plain_result,
    host_command,
    tool,
    why_missed,
)

PRINTS = {
    "file": "const char *where() { return __FILE__; }",
    "computed": "const char *where() { constexpr char c = __FILE__[sizeof(__FILE__) - 7];"
    ' return c == \'e\' ? "/one/" : "/two/"; }',
    "location": "#include <source_location>\n"
    "const char *where() { return std::source_location::current().file_name(); }",
}
MAIN = "#include <stdio.h>\nconst char *where(); int main() { puts(where()); }"
COUNTS = """#include <stdio.h>
namespace { inline int next() { static int n; return ++n; } }
static int done = printf("%d ", next());
"""


def cudart():
    return [f"-L{programs.TOOLKIT}/lib", "-lcudart_static", "-ldl", "-lrt", "-lpthread"]


def printed_by(cache, *inputs):
    cache.run(["g++", *inputs, *cudart(), "-o", "program"])
    return cache.run(["./program"]).stdout


@pytest.mark.parametrize(
    ("compiler", "use"),
    [("nvcc", use) for use in PRINTS] + [("g++", "computed"), ("g++", "location")],
)
def test_each_checkout_names_its_own_file(cache, compiler, use):
    cache.write("main.cc", MAIN)
    for name, outcome in ("one", "miss"), ("two", "miss"), ("one", "hit"):
        source = cache.write(f"{name}/k.cu" if compiler == "nvcc" else f"{name}/k.cc", PRINTS[use])
        command = host_command("-std=c++20", compiler=compiler, source=source, output="k.o")
        if compiler == "nvcc":
            command = [tool("nvcc"), "-std=c++20", "-c", source]
        expect(outcome, cache, command, launcher=True)
        assert f"/{name}/" in printed_by(cache, "main.cc", "k.o")
    assert f"the embedded path {cache.work}/two changed" in why_missed(cache)


@pytest.mark.parametrize("mode", ["-ptx", "-fatbin"])
def test_device_code_that_names_its_file(cache, mode):
    cache.write("shared/at.h", "__device__ auto at(const char *f = __builtin_FILE()) { return f; }")
    for _ in range(2):
        text = "#include <at.h>\n__global__ void k(const char **p) { *p = at(); }"
        source = cache.write(f"{uuid.uuid4()}/k.cu", text)
        command = [tool("nvcc"), mode, "-Ishared", source, "-o", "out"]
        expect_plain_result("miss", cache, command, output="out")


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", "-g"), ("gcc", "--debug -gz"), ("gcc", "-flto"), ("nvcc", "-g")],
)
def test_debugging_information_names_the_working_directory(cache, compiler, flags):
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as two:
        for top, outcome in (one, "miss"), (two, "miss"), (two, "hit"):
            cache.write(f"{top}/k.cu", "int v;")
            command = host_command(*flags.split(), "-xc", source="k.cu", output="k.o")
            if compiler == "nvcc":
                command = [tool("nvcc"), "-c", flags, "k.cu"]
            expect(outcome, cache, command, cwd=top, launcher=True)
            if flags != "-flto":
                assert top in cache.run(["readelf", "--debug-dump=info", f"{top}/k.o"]).stdout


def test_clangs_relocatable_device_code_keeps_its_paths(cache):
    flags = ["-fcuda-rdc", "--cuda-host-only", "-nocudainc", "-nocudalib", "-Wno-everything"]
    command = host_command(*flags, compiler=need_program("clang++"), source="k.cu", output="k.o")
    for name, outcome in ("one", "miss"), ("two", "miss"), ("two", "hit"):
        top = cache.write(f"{name}/k.cu", "int v;").parent
        expect(outcome, cache, command, cwd=top, launcher=True)


@pytest.mark.parametrize("arch", ["sm_90", "sm_100a"])
def test_line_information_of_a_new_directory_hits_and_is_its_own(cache, arch):
    for name, outcome, seconds in ("tmp1", "miss", 2e9), ("tmp2", "hit", 1e9), ("t3", "miss", 1e9):
        source = cache.write(f"{name}/k.cu", kernel("threadIdx.x"))
        os.utime(source, (seconds, seconds))
        command = cubin_command("-lineinfo", f"-arch={arch}", source=source)
        assert str(source.parent).encode() in expect_plain_result(outcome, cache, command)


@pytest.mark.parametrize("sources", [("a/k.cu", "b/k.cu"), ("a/k.cu", "a/k.cu")])
def test_two_units_with_equal_text_keep_their_own_statics(cache, sources):
    cache.write("main.cc", "int main() {}")
    for index, source in enumerate(sources):
        cache.write(source, COUNTS)
        expect("miss", cache, [tool("nvcc"), "-c", source, "-o", f"{index}.o"])
    assert printed_by(cache, "main.cc", "0.o", "1.o") == "1 1 "


@pytest.mark.parametrize(
    "text",
    [
        "#define S(x) #x\n#define P(a, b) S(a##b/v.h)\n#include P({top}/old/l, ib)\n",
        '#include "{top}/old/l\\\nib/v.h"\n',
    ],
    ids=["pasted", "spliced"],
)
def test_a_header_whose_path_is_pieced_together(cache, text):
    old, new = cache.work / "old", cache.work / "new"
    cache.write(old / "k.cu", text.format(top=cache.work) + kernel("V"))
    cache.write(old / "lib/v.h", "#define V 11\n")
    commands = [cubin_command(f"-I{top}/lib", source=top / "k.cu") for top in (old, new)]
    first = expect_plain_result("miss", cache, commands[0])
    shutil.copytree(old, new)
    cache.write(old / "lib/v.h", "#define V 22\n")
    assert expect_plain_result("miss", cache, commands[1]) != first


def test_two_equal_headers_whose_times_then_differ(cache):
    headers = [cache.write(name, "#pragma once\n+1\n") for name in ("a.h", "b.h")]
    cache.write("m.c", 'int v = 0\n#include "a.h"\n#include "b.h"\n;\n')
    results = set()
    for outcome, times in ("miss", (10, 10)), ("miss", (10, 20)), ("hit", (30, 30)):
        for header, seconds in zip(headers, times, strict=True):
            os.utime(header, (seconds, seconds))
        results.add(expect_plain_result(outcome, cache, host_command(), output="m.o"))
    assert len(results) == 2


@pytest.mark.parametrize("place", [None, "/dev/shm"], ids=["disk", "tmpfs"])
def test_a_header_that_is_rewritten_through_a_mapping(cache, place):
    cache.write("k.cu", USES_V)
    cache.write("m.c", '#include "v.h"\nint v = V;\n')
    with tempfile.TemporaryDirectory(dir=place or cache.work) as top:
        header = cache.write(f"{top}/v.h", "#define V 0\n")
        with header.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            mapping[10:11] = b"1"
            time.sleep(2.6)  # until its stamp is old enough to be believed
            results = set()
            for value in b"1", b"2":
                mapping[10:11] = value
                expect_plain_result("miss", cache, host_command(f"-I{top}"), output="m.o")
                results.add(cache.compile("k.cu", f"-I{top}")[0])
            assert len(results) == 2


def test_the_toolkit_by_its_link_and_by_its_real_name(cache):
    cache.write("k.cu", "#include <cuda_fp16.h>\n" + kernel(1))
    real, link = programs.TOOLKIT.resolve(), cache.work / "cuda"
    link.symlink_to(real)
    for top, outcome in (link, "miss"), (real, "hit"):
        command = [top / "bin/nvcc", "-cubin", f"-I{top}/include", "k.cu"]
        expect_plain_result(outcome, cache, command, env={"PATH": f"{link}/bin:/usr/bin:/bin"})


def test_a_response_file_in_a_moved_tree(cache):
    for name, outcome, value in ("one", "miss", 1), ("t o", "hit", 1), ("new", "miss", 2):
        top = cache.write(f"{name}/k.cu", USES_V).parent
        cache.write(top / "include/v.h", "#define V W\n")
        cache.write(top / "includes.rsp", f'-I"{top}/include" -DW={value}\n')
        command = cubin_command("--options-file", "includes.rsp", source=top / "k.cu")
        expect_plain_result(outcome, cache, command, cwd=top)
    assert "-DW=2 was -DW=1" in why_missed(cache)


@pytest.mark.parametrize("compiler", ["nvcc", "g++"])
def test_a_prefix_map_lets_a_moved_tree_hit(cache, compiler):
    cache.write("main.cc", MAIN)
    for name, folder, outcome in ("one", "a", "miss"), ("other", "a", "hit"), ("new", "b", "miss"):
        source = cache.write(f"{name}/{folder}/k.cc", PRINTS["file"])
        top, output = cache.work / name, cache.work / "k.o"
        mapping = f"-ffile-prefix-map={top}=/src"
        command = host_command("-g", mapping, compiler="g++", source=source, output=output)
        if compiler == "nvcc":
            command = [tool("nvcc"), "-c", "-x", "cu", "-Xcompiler", mapping, source, "-o", output]
        expect(outcome, cache, command, cwd=top, launcher=True)
        assert printed_by(cache, "main.cc", "k.o") == f"/src/{folder}/k.cc\n"


@pytest.mark.parametrize("name", ["k.cuh", "k"])
def test_any_file_is_a_source_after_x_cu(cache, name):
    for top, outcome in ("one", "miss"), ("two", "hit"):
        source = cache.write(f"{top}/{name}", kernel(1))
        expect_plain_result(outcome, cache, cubin_command("-x", "cu", source=source))


@pytest.mark.parametrize("whole_paths", [False, True])
def test_a_generated_include_of_a_whole_path_in_a_random_directory(cache, whole_paths):
    """As SGLang's JIT, whose headers use anonymous namespaces, source_location and macros."""
    cache.write("pkg/include/v.h", "#define H <stdio.h>\n#include H\n#define V 1\n")
    header = cache.write(
        "pkg/csrc/k.cuh",
        "#include <v.h>\nnamespace { template <int N> __global__ void k(int *p) { *p = N; } }\n"
        "inline void run(const char *f = __builtin_FILE()) { k<V><<<1, 1>>>(0); }\n"
        "inline void entry() { run(); puts(__FILE__); }",
    )
    for outcome in "miss", "hit":
        text = f'#include "{header}"\nextern "C" void exported() {{ entry(); }}\n'
        top = cache.write(f"pkg/cache/.staging-{uuid.uuid4().hex}/cuda.cu", text).parent
        at = f"{top}/" if whole_paths else ""
        command = [tool("nvcc"), "-MD", "-MF", f"{at}cuda.o.d", f"-I{cache.work}/pkg/include"]
        command += ["-c", f"{at}cuda.cu", "-o", f"{at}cuda.o"]
        expect(outcome, cache, command, cwd=top)
        assert str(header) in (top / "cuda.o.d").read_text()


@pytest.mark.long
def test_cub_hits_from_a_moved_tree(cache):
    text = '#include <cub/block/block_reduce.cuh>\n#include "v.h"\n'
    text += kernel("cub::BlockReduce<int, 32>().Sum(V)")
    for name, outcome in ("one", "miss"), ("other", "hit"):
        top = cache.write(f"{name}/k.cu", text).parent
        cache.write(top / "include/v.h", "#define V *p\n")
        expect(outcome, cache, [tool("nvcc"), "-c", f"-I{top}/include", top / "k.cu"], cwd=top)
