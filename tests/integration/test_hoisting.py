"""Prefixes that pass over typedefs: they are made only where the order cannot matter."""

import pytest
from support import direct
from support.direct import cubin_of
from support.harness import CUDA12, kernel, wait_until
from support.needs import need
from support.prefixes import INCLUDE, SUBTLE, SUBTLE_BODY, all_of, miss, repeat, start, used
from support.scripts import run_script
from support.sources import BULK

LEAD = "typedef float X;\n" + INCLUDE


@pytest.mark.parametrize(
    ("toolkit", "option"),
    [
        *((None, option) for option in ("-std=c++20", "-rdc=true")),
        (CUDA12, "-rdc=true"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_whole_answer_is_that_of_a_plain_compile(make_cache, toolkit, option):
    cache, plain = make_cache(), make_cache("plain", CUBIND_WITHOUT="prefix")
    flags = ["--toolkit", toolkit] if toolkit and need(toolkit.is_dir(), toolkit) else []
    lead = '#include "first.h"\n\n  typedef {} X;\r\ntypedef {} Y; \n// Now:\n' + INCLUDE
    cache.write("first.h", "template <class X> __device__ X same(X x) { return x; }\n")
    start(cache, header=SUBTLE)
    assert "MiB" in repeat(cache, option, flags=flags, lead=lead.format("float", "bool"))
    cache.write("late.h", "#pragma once\n#define LATE same(X(p[3])) / Y(p[4])\n")
    body = SUBTLE_BODY.replace("narrow<int>(1)", "__LINE__")
    cache.write("other.cu", lead.format("unsigned long long", "signed char") + body)
    flags += ["--name", "fill<Y>", "--name", "&hidden"]
    got = all_of(cache, "other.cu", option, flags=flags)
    assert got == all_of(plain, "other.cu", option, flags=flags)
    assert "fill<Y>\t_Z4fillIaEvPT_" in got[2]
    assert (used(cache), used(plain)) == (1, 0)


def test_it_serves_the_names_that_were_probed_in_their_places(cache):
    cache.write("first.h", "")
    start(cache, header="#define V 1\n")
    first, both = '#include "first.h"\n', "typedef int X;\ntypedef int Y;\n"
    assert "MiB" in repeat(cache, lead=first + both + INCLUDE)
    for lead, served in (
        (first + "typedef short Y;\ntypedef char X;\n", True),
        (first + "typedef short Y;\n", True),
        (first + "typedef short Y;\ntypedef int Z;\n", False),
        ("typedef short Y;\n" + first, False),
    ):
        before = used(cache)
        assert miss(cache, "V + sizeof(Y)", lead=lead + INCLUDE) == cubin_of(3)
        assert used(cache) - before == served


def calling(name):
    """A cast after the typedef; without it, a call that is looked up when it is instantiated."""
    return f"template <class T> __device__ int f(T t) {{ return {name}(t); }}\n"


# The header before the typedef, the one after it, and options.
ENTANGLED = {
    "used": ("", calling("Xy")),
    "without warnings": ("", calling("Xy"), "-w"),
    "through a macro": ("#define NAME Xy\n", calling("NAME")),
    "pasted": ("#define C(a) a##y\n", calling("C(X)")),
    "behind ifndef": ("", "#ifndef /**/ Xy\n" + calling("Xy") + "#endif\n"),
    "behind defined": ("", "#if !defined \\\n (Xy)\ntypedef float Xy;\n#endif\n"),
    "made a macro": ("", "#define Xy Other\n", "-w"),
    "a macro already": ("", "", "-DXy=Other"),
    "a type made a macro": ("", "#define short long\n"),
    "a type that was a macro": ("#define short long\n", "#undef short\n"),
    "in a namespace": ("namespace inner {\n", "}\n"),
}


@pytest.mark.parametrize("case", ENTANGLED)
def test_it_is_refused_where_the_order_may_matter(cache, case):
    first, header, *options = ENTANGLED[case]
    cache.write("first.h", first)
    start(cache, header=header)
    lead = '#include "first.h"\ntypedef float Xy;\n' + INCLUDE
    assert "may depend on a typedef" in repeat(cache, *options, lead=lead)
    got = miss(cache, 1, *options, lead=lead)
    assert got == direct.compile_file("k.cu", *options, cwd=cache.work).cubin
    assert cache.counts("prefix_builds", "prefix_compiles") == (0, 0)


def test_a_header_in_memory_may_not_test_the_name_either(cache):
    start(cache)
    script = """
        headers = {"guard.h": "#ifndef X\\ntypedef float X;\\n#endif\\n"}
        for source in sys.argv[1:]:
            cubind.compile(source, name="k.cu", arch="sm_90", headers=headers)
    """
    run_script(cache, script, *(f'{LEAD}#include "guard.h"\n{kernel(i)}' for i in (1, 2)))
    wait_until(lambda: "may depend on a typedef" in cache.log.read_text())


def test_a_header_that_comes_to_use_the_name(cache):
    start(cache)
    assert "MiB" in repeat(cache, lead=LEAD)
    cache.write("big.h", "#define V size\nenum { size = sizeof(X) };\n" + BULK)
    assert miss(cache, "V", lead=LEAD) == cubin_of(4) and used(cache) == 0


@pytest.mark.parametrize(
    ("body", "status"), [("typedef int X;\n", 1), ("#warning here\n", 0)], ids=["error", "warning"]
)
def test_a_log_is_the_plain_compiles(cache, body, status):
    start(cache)
    assert "MiB" in repeat(cache, lead=LEAD)
    cache.write("k.cu", LEAD + body + kernel(1))
    want = direct.compile_file("k.cu", cwd=cache.work)
    assert want.log and want.log in all_of(cache, "k.cu", status=status)[1]
    assert used(cache) == 0


@pytest.mark.parametrize(
    ("lead", "options", "flags"),
    [
        pytest.param(LEAD, [], ["--without=hoist"], id="switched off"),
        pytest.param(LEAD, ["-G"], [], id="debugging"),
        pytest.param("// spliced \\\n" + LEAD, [], [], id="in a comment"),
        pytest.param("#if 0\ntypedef float X;\n#endif\n" + INCLUDE, [], [], id="conditional"),
        pytest.param("typedef float X;\n#line 50\n" + INCLUDE, [], [], id="renumbered"),
        pytest.param("typedef float4 X;\n" + INCLUDE, [], [], id="not built in"),
        pytest.param("typedef float X; struct S;\n" + INCLUDE, [], [], id="not alone"),
    ],
)
def test_none_is_tried(cache, lead, options, flags):
    start(cache, *flags)
    for value in range(3):
        miss(cache, value, *options, lead=lead)
    # Had one been tried, it would have been reported first.
    assert "MiB" in repeat(cache, "-DOTHER")
    assert cache.log.read_text().count("precompiled headers") == 1 and used(cache) == 0
