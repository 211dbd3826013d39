"""NVRTC gives the real paths and the real date where the code uses them, and only there misses."""

import time

import pytest
from support import dropin
from support.harness import CUDA_LATEST, kernel

PROGRAM = """
    import hashlib, sys
    from support import direct
    name, *options = sys.argv[1:]
    made = direct.compile_source('#include "v.h"', name, *options, arch=None)
    print(made.status, hashlib.sha256(made.ptx + made.cubin).hexdigest())
"""
ASSERTS = kernel("1; assert(p[1])")
COMPUTES = kernel("__FILE__[sizeof(__FILE__) - 6]")


@pytest.mark.parametrize("arch", ["sm_90", "compute_90"])
@pytest.mark.parametrize("text", [ASSERTS, COMPUTES], ids=["assert", "computed"])
@pytest.mark.matrix
def test_a_header_that_uses_its_path(cache, text, arch):
    for name in "one", "two":
        top = cache.write(f"{name}/v.h", text).parent
        command = dropin.python(PROGRAM, "k.cu", f"-I{top}", f"-arch={arch}")
        assert dropin.miss_then_hit(cache, command, 1).startswith("0 ")
    assert cache.stats()["hits"] == 2


@pytest.mark.parametrize("toolkit", [None, CUDA_LATEST], ids=["usual", "latest"])
def test_a_source_that_asserts_names_its_own_file(cache, toolkit):
    env = {"CUBIND_TOOLKIT": toolkit}
    for name, origin in ("one", "compiled"), ("two", "compiled"), ("two", "cache"):
        source = cache.write(f"{name}/k.cu", ASSERTS)
        code, found = cache.compile(source, env=env)
        assert (found, b"/cubind/" in code, bytes(source) in code) == (origin, False, True)


def test_lto_ir_hides_an_assert_and_so_keeps_its_path(cache):
    for name, text, origin in [
        ("one", ASSERTS, "compiled"),
        ("two", ASSERTS, "compiled"),
        ("one", kernel(1), "compiled"),
        ("two", kernel(1), "cache"),
    ]:
        source = cache.write(f"{name}/k.cu", text)
        assert cache.compile(source, "-dlto", flags=["--emit", "ltoir"])[1] == origin


def test_a_generated_name_stays_replaced(cache):
    header = cache.write("include/v.h", "__device__ void check(int *p) { assert(p[2]); }")
    text = '#include "v.h"\n' + kernel("1; check(p); assert(p[1])")
    for name, origin in ("a", "compiled"), ("b", "cache"):
        source = cache.write(f"tmp{name}/{name * 40}.cubin.cu", text)
        code, found = cache.compile(source, f"-I{header.parent}")
        assert (found, bytes(header) in code) == (origin, True)


@pytest.mark.parametrize(
    "text",
    ["__DATE__", "CAT(__DA, TE__)", "{ __DATE__[7], __DATE__[8], __DATE__[9], __DATE__[10] }"],
)
def test_the_date_is_todays(cache, text):
    cache.write("v.h", f"#define CAT(a, b) a##b\n__device__ char when[] = {text};\n")
    cache.write("k.cu", '#include "v.h"\n' + kernel("when[*p]"))
    years = {time.strftime("%Y")}
    for _ in range(2):
        code, _ = cache.compile("k.cu")
        years.add(time.strftime("%Y"))
        assert any(year.encode() in code for year in years)
    assert cache.counts("hits", "bypassed_clock") == (0, 2)


def test_a_comment_uses_nothing(cache):
    for name, origin in ("one", "compiled"), ("two", "cache"):
        source = cache.write(f"{name}/k.cu", "// __DATE__\n/*\n * __FILE__\n */\n" + kernel(1))
        assert cache.compile(source)[1] == origin
