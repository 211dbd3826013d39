"""--std-headers, with old and new compilers and releases of libcu++."""

import re

import pytest
from support import direct
from support.harness import BUILD, DEPS, kernel
from support.needs import need
from support.releases import each_release, flags_for, toolkit_of
from support.scripts import run_script

SUPPLIED = BUILD / "lib/cubind/include"
PRIVATE = re.compile(rb"\w*_INTERNAL_\w+")
SOURCE = """
template <class T> __global__ void k(T *out, const uint8_t *in, std::size_t n)
{
    static_assert(std::is_same<int64_t, std::int64_t>::value && sizeof(uintptr_t) == 8, "");
    static_assert(INT_MAX == std::numeric_limits<int>::max() && UINT32_MAX == UINT_MAX, "");
    static_assert(FLT_MAX == std::numeric_limits<float>::max(), "");
    static_assert(FLT_MIN == std::numeric_limits<float>::min(), "");
    static_assert(DBL_MAX == std::numeric_limits<double>::max(), "");
    static_assert(DBL_MIN == std::numeric_limits<double>::min(), "");
    static_assert(FLT_EPSILON == 1.0 / (1 << 23) && DBL_EPSILON == 1.0 / (1LL << 52), "");
    std::array<T, 2> pair = { { T(M_PI), std::max(T(FLT_MAX), T(INFINITY)) } };
    T moved = std::move(pair[in[0]]);
    std::memcpy(out + 1, in, sizeof(T));
    *out = std::sqrt(moved) + sinf(NAN) + std::get<0>(std::make_tuple(std::abs(*out), 1));
    std::printf("%f", HUGE_VAL);
}
"""


def includes_for(release):
    """With the names of the headers that this libcu++ lacks."""
    if not release.startswith("12."):
        return direct.default_includes(), set()
    includes = [f"-I{path}" for path in DEPS.glob("headers-12.4/nvidia/*/include")]
    need(len(includes) == 2, "the headers of CUDA 12.4")
    return includes, {"numeric", "variant"}


@each_release()
@pytest.mark.matrix
def test_they_compile_as_from_that_directory(cache, release):
    includes, lacking = includes_for(release)
    names = sorted({path.name for path in SUPPLIED.iterdir()} - lacking)
    assert {"stdint.h", "math.h", "limits.h", "type_traits"} <= set(names)
    cache.write("k.cu", "".join(f"#include <{name}>\n" for name in names) + SOURCE)
    flags = [*flags_for(release), "--std-headers", "--no-default-includes", "--name=k<float>"]
    want = direct.compile_file(
        "k.cu",
        *includes,
        f"-I{SUPPLIED}",
        cwd=cache.work,
        names=["k<float>"],
        toolkit=toolkit_of(release),
    )
    assert want.status == 0 and str(SUPPLIED) not in want.log and "k.cu(" not in want.log
    for origin in "compiled", "cache":
        ptx, came_from = cache.compile("k.cu", *includes, flags=[*flags, "--emit=ptx"])
        # The names of libcu++'s private symbols differ with each direct compile.
        assert (PRIVATE.sub(b"", ptx), came_from) == (PRIVATE.sub(b"", want.ptx), origin)


@pytest.mark.long
def test_each_stands_alone(cache):
    names = [
        cache.write(f"{path.name}.cu", f"#include <{path.name}>\n") for path in SUPPLIED.iterdir()
    ]
    assert cache.ctl("compile", *names, "--arch=90", "--std-headers").stderr == ""


def test_assert(cache):
    cache.write("k.cu", "#include <assert.h>\n__global__ void k(int n) { assert(n); }")
    assert b"__assertfail" in cache.compile("k.cu", flags=["--std-headers"])[0]


def test_the_callers_own_headers_come_first(cache):
    cache.write("math.h", "#define A 1\n")
    cache.write("inc/limits.h", "#define B 2\n")
    cache.write("k.cu", '#include "math.h"\n#include <limits.h>\n' + kernel("A + B"))
    want = direct.compile_source(kernel(3), "k.cu").cubin
    assert cache.compile("k.cu", "-Iinc", flags=["--std-headers"])[0] == want


@pytest.mark.parametrize(
    ("header", "flags", "advice"),
    [
        ("stdint.h", [], "--std-headers"),
        ("type_traits", ["--no-cache"], "--std-headers"),
        ("stdint.h", ["--std-headers", "--no-default-includes"], "pip install nvidia-cuda-cccl"),
        ("vector", [], None),
    ],
)
def test_the_error_says_what_helps(cache, header, flags, advice):
    cache.write("k.cu", f"#include <{header}>\n")
    said = cache.ctl("compile", "k.cu", "--arch=90", *flags, status=1).stderr
    assert "cannot open source file" in said
    assert advice in said if advice else "--std-headers" not in said


def test_python(cache):
    script = """
        source = "#include <stdint.h>\\n__global__ void k(uint16_t *p) { *p = UINT16_MAX; }"
        with raises(cubind.CompileError, "std_headers=True"):
            cubind.compile(source, arch=90)
        for cache in True, False:
            result = cubind.compile(source, arch=90, std_headers=True, cache=cache)
            assert "st.global.u16" in result.ptx
    """
    run_script(cache, script)
