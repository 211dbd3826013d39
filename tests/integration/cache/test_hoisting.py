"""Prefixes that pass over typedefs and -D macros: used only where the order cannot matter."""

import pytest
from support import direct
from support.direct import cubin_of
from support.harness import kernel
from support.prefixes import INCLUDE, all_of, miss, repeats, start, used
from support.scripts import run_script
from support.sources import BULK

LEAD = "typedef float X;\n" + INCLUDE


def test_one_prefix_serves_every_type_and_the_names_that_it_guards(cache):
    cache.write("first.h", "template <class Y> __device__ Y same(Y y) { return y; }\n")
    start(cache)
    first = '#include "first.h"\n'
    miss(cache, 0, lead=first + "typedef int X;\r\n\n  typedef int Y; \n// Now:\n" + INCLUDE)
    for lead, served in (
        (first + "typedef short Y;\ntypedef char X;\n\n// Now:\n", False),
        (first + "typedef short Y;\ntypedef char X;\n// Now:\n", True),
        (first + "typedef short Y;\n// Now:\n", True),
        (first + "typedef short Y;\ntypedef int Z;\n// Now:\n", False),
        (first + "typedef unsigned short Y;\n// Now:\n", True),
    ):
        before, line = used(cache), lead.count("\n") + 2
        assert miss(cache, "V + sizeof(Y) + __LINE__", lead=lead + INCLUDE) == cubin_of(3 + line)
        assert used(cache) - before == served
    assert repeats(cache) == 0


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
    "behind an earlier macro": ("#define HAS defined Xy\n", "#if !HAS\n#define FOUND\n#endif\n"),
    "made a string": ("#define Q(x) #x\n#define S(x) Q(x)\n", "enum { A = sizeof(S(Xy)) };\n"),
    "made a macro": ("", "#define Xy Other\n", "-w"),
    "a macro already": ("", "", "-DXy=Other"),
    "a type made a macro": ("", "#define short long\n"),
    "a type that was a macro": ("#define short long\n", "#undef short\n"),
    "in a namespace": ("namespace inner {\n", "}\n"),
}


@pytest.mark.parametrize("case", ENTANGLED)
@pytest.mark.matrix
def test_it_is_refused_where_the_order_may_matter(cache, case):
    first, header, *options = ENTANGLED[case]
    cache.write("first.h", first)
    start(cache, header=header)
    lead = '#include "first.h"\ntypedef float Xy;\n' + INCLUDE
    repeated = []
    for value in range(2):
        got = miss(cache, value, *options, lead=lead)
        assert got == direct.compile_file("k.cu", *options, cwd=cache.work).cubin
        repeated.append(repeats(cache))
    # The typedef is then a part of the prefix.
    assert 0 < repeated[0] == repeated[1] and used(cache) == 1


def test_a_header_in_memory_may_not_test_the_name_either(cache):
    start(cache)
    script = """
        headers = {"guard.h": "#ifndef X\\ntypedef float X;\\n#endif\\n"}
        cubind.compile(sys.argv[1], name="k.cu", arch="sm_90", headers=headers)
    """
    run_script(cache, script, f'{LEAD}#include "guard.h"\n{kernel(1)}')
    cache.logs("tests the name of a typedef")


def test_a_header_that_comes_to_use_the_name(cache):
    start(cache)
    miss(cache, 0, lead=LEAD)
    cache.write("big.h", "#define V size\nenum { size = sizeof(X) };\n" + BULK)
    assert miss(cache, "V", lead=LEAD) == cubin_of(4) and used(cache) == 0


@pytest.mark.parametrize(
    ("body", "status"), [("typedef int X;\n", 1), ("#warning here\n", 0)], ids=["error", "warning"]
)
def test_a_log_is_the_plain_compiles_and_the_prefix_stays(cache, body, status):
    start(cache)
    miss(cache, 0, lead=LEAD)
    cache.write("k.cu", LEAD + body + kernel(1))
    want = direct.compile_file("k.cu", cwd=cache.work)
    assert want.log and want.log in all_of(cache, "k.cu", status=status)[1]
    assert used(cache) == 0
    assert miss(cache, "sizeof(X)", lead=LEAD.replace("float", "char")) == cubin_of(1)
    assert used(cache) == 1


@pytest.mark.parametrize(
    ("lead", "flags"),
    [
        pytest.param("typedef {} X;\n", ["--without=hoist"], id="switched off"),
        pytest.param("// spliced \\\ntypedef {} X;\n", [], id="in a comment"),
        pytest.param("#if 0\ntypedef {} X;\n#endif\n", [], id="conditional"),
        pytest.param("typedef {} X;\n#line 50\n", [], id="renumbered"),
        pytest.param("typedef {}4 X;\n", [], id="not built in"),
        pytest.param("typedef {} X; struct S;\n", [], id="not alone"),
    ],
)
def test_it_is_not_tried(cache, lead, flags):
    start(cache, *flags)
    for kind in "float", "int":
        miss(cache, 0, lead=lead.format(kind) + INCLUDE)
    assert (used(cache), repeats(cache)) == (0, 0)


@pytest.mark.parametrize("spelling", ["-DN={}", "-D|N={}", "--define-macro=N={}"])
def test_a_sweep_of_a_macro_is_forked_from_the_third_value_on(cache, spelling):
    start(
        cache, header="#ifndef N\n#define N 0\n#endif\n#define V (N + SEEN)\nenum { E = SEEN };\n"
    )
    for value in range(5):
        options = ["-DSEEN=100", *spelling.format(value).split("|")]
        assert miss(cache, "V", *options) == cubin_of(100 + value)
    assert (used(cache), repeats(cache)) == (3, 0)


LOOP = "for (int i = 0; i < *p; i++) p[i + 1] += p[i];"
SEEING = {
    "used": "enum { V = N };\n",
    "in an #if": "#if N > 2\n#define V 1\n#else\n#define V 2\n#endif\n",
    "made a string": "#define Q(x) #x\n#define S(x) Q(x)\nenum { V = sizeof(S(N)) };\n",
    "pasted": "#define Q(x) x##0\n#define S(x) Q(x)\nenum { V = S(N) };\n",
    "in pragma pack": "#pragma pack(N)\nstruct S { char a; double b; };\n#define V sizeof(S)\n",
    "in pragma unroll": (
        f"template <class T> __device__ int f(T *p) {{\n#pragma unroll N\n{LOOP} return 0; }}\n"
        "#define V f(p)\n"
    ),
    "redefined": "#undef N\n#define N 7\n#define V N\n",
    "undefined": "#undef N\nenum { N = 7 };\n#define V N\n",
}


@pytest.mark.parametrize("case", SEEING)
@pytest.mark.matrix
def test_a_macro_that_the_headers_see_stays_in_its_place(cache, case):
    start(cache, header=SEEING[case])
    for value in 1, 2, 4, 16:
        got = miss(cache, "V", "-w", f"-DN={value}")
        assert got == direct.compile_file("k.cu", "-w", f"-DN={value}", cwd=cache.work).cubin
    assert (used(cache), repeats(cache)) == (0, 1)
