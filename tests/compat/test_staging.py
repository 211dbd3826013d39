"""Paused and forked compiles equal plain ones: a few in CI, and 10,500 under `make compat`."""

import os

import pytest
from support import direct
from support.harness import kernel
from support.prefixes import INCLUDE, all_of, check_generated_cases, miss, repeats, start, used
from support.releases import each_release, flags_for, numbers, toolkit_of
from support.scripts import run_script

BATCHES, FAMILIES = (5, 30) if os.environ.get("CUBIND_TEST_COMPAT") else (1, 10)


@each_release()
@pytest.mark.parametrize("batch", range(BATCHES))
@pytest.mark.matrix
def test_generated_cases(make_cache, release, batch):
    major, minor = numbers(release)
    first_seed = ((100 * major + minor) * 10 + batch) * 100
    check_generated_cases(make_cache, first_seed, FAMILIES, toolkit_of(release))


PACKED = "#pragma pack(push, 1)\nstruct Wire { char a; int b; };\n#pragma pack(pop)\n"
REST = (
    "struct S { char a; long long b; };\n#define N 2\nstatic __device__ int own;\n"
    "template <class T> __global__ void fill(T *p) {\n    int unused;\n    *p = own++;\n}\n"
    + kernel("sizeof(S) + N + sizeof(__BASE_FILE__)")
)


@each_release()
@pytest.mark.matrix
def test_the_second_miss_is_forked_and_exact(cache, release):
    """With another name, name expressions and warnings, after a header that ends in a pragma."""
    lead, flags = "#define N 1\n" + INCLUDE, [*flags_for(release), "--no-default-includes"]
    start(cache, header=PACKED)
    miss(cache, 1, lead=lead, flags=flags)
    cache.write("another.cu", lead + REST)
    names = ["fill<int>", "&own"]
    want = direct.compile_file(
        "another.cu", cwd=cache.work, names=names, toolkit=toolkit_of(release)
    )
    assert "redefinition" in want.log and "int unused;" in want.log
    lowered = "".join(f"{name}\t{want.lowered[name]}\n" for name in names)
    flags += [f"--name={name}" for name in names]
    assert all_of(cache, "another.cu", flags=flags) == (want.cubin, want.log, lowered)
    assert (used(cache), repeats(cache)) == (1, 0)


@each_release()
def test_a_file_that_is_named_as_the_program_is_still_absent(cache, release):
    """A fork serves the source under that path, but only for the compiler to quote it."""
    start(cache)
    cache.write("sub/other.h", "")
    rest = "#if __has_include(<k.cu>)\n#define FOUND 1\n#else\n#define FOUND 0\n#endif\n"
    script = """
        for directory in "sub", os.path.abspath("sub"):
            for value in 1, 2:
                source = sys.argv[1].replace("VALUE", str(value))
                ptx = cubind.compile(
                    source, name="sub/k.cu", arch=90, options=[f"-I{directory}", "-I."],
                    toolkit=sys.argv[2] or None, real_paths=True,
                ).ptx
                assert f" {value}00;" in ptx, ptx
    """
    source = INCLUDE + rest + kernel("VALUE00 + FOUND")
    run_script(cache, script, source, toolkit_of(release) or "")
