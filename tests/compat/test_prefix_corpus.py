"""What a release must pass before release_has_sound_pch lists it: prefixes change no answer."""

import pytest
from support import direct
from support.harness import kernel
from support.prefixes import INCLUDE, SUBTLE, SUBTLE_BODY, all_of, repeat, start, used
from support.releases import each_release, flags_for, toolkit_of

SOUND = ("12.8", "12.9", "13.0", "13.1", "13.2", "13.3", "13.4")
PACKED = "#pragma pack(push, 1)\nstruct Wire { char a; int b; };\n#pragma pack(pop)\n"
SIZE = "struct S { char a; long long b; };\n" + kernel("sizeof(S)")
UNUSED = 'extern "C" __global__ void k() { int unused; }\n'
LAMBDA = "inline __device__ int f(int x) { return [=](int y) { return x * y; }(3); }\n"
LAMBDA_USE = "template <class F> __device__ __noinline__ int g(F h) { return h(); }\n" + kernel(
    "f(*p) + g([=] { return p[1]; })"
)
QUIET = "#pragma nv_diagnostic push\n#pragma nv_diag_suppress 177\nstruct A;\n"

# How the last leading header ends, and the rest of the source.
CORPUS = {
    "pack-pop": (PACKED, SIZE),
    "pack-push": ("struct A;\n#pragma pack(push, 2)\n", SIZE),
    "pack-reset": ("#pragma pack(1)\nstruct A { char a; };\n#pragma pack()\n", SIZE),
    "pack-operator": ('struct A;\n_Pragma("pack(4)")\n', SIZE),
    "suppress": ("struct A;\n#pragma nv_diag_suppress 177\n", UNUSED),
    "diagnostic-pop": (QUIET + "#pragma nv_diagnostic pop\n", UNUSED),
    "diagnostic-error": ("struct A;\n#pragma nv_diag_warning 550\n", UNUSED),
    "lambda": (LAMBDA, LAMBDA_USE),
    "subtle": (SUBTLE, SUBTLE_BODY),
}


@each_release("12.8")
@pytest.mark.parametrize("case", CORPUS)
def test_a_prefix_changes_no_answer(make_cache, release, case):
    """The prefix is made for a harmless source, so that its own trial cannot catch the fault."""
    cache, plain = make_cache(), make_cache("plain", CUBIND_WITHOUT="prefix")
    header, body = CORPUS[case]
    flags = flags_for(release)
    start(cache, header=header)
    cache.write("late.h", "#pragma once\n#define LATE 5\n")
    verdict = repeat(cache, flags=flags)
    cache.write("k.cu", INCLUDE + body)
    assert all_of(cache, "k.cu", flags=flags) == all_of(plain, "k.cu", flags=flags)
    assert used(cache) == (release in SOUND), verdict


@each_release("12.8")
def test_a_redefined_leading_macro_is_reported_in_the_programs_name(cache, release):
    lead, flags = "#define N 1\n" + INCLUDE, [*flags_for(release), "--no-default-includes"]
    start(cache)
    repeat(cache, lead=lead, flags=flags)
    source = lead + "struct A;\n#define N 2\n" + kernel("N")
    cache.write("k.cu", source)
    want = direct.compile_file("k.cu", cwd=cache.work, toolkit=toolkit_of(release))
    assert "redefinition" in want.log
    assert all_of(cache, "k.cu", flags=flags)[:2] == (want.cubin, want.log)


@each_release("12.8")
@pytest.mark.parametrize("options", [[], ["-w"]])
def test_a_macro_pushed_by_a_header_can_be_popped(cache, release, options):
    flags = [*flags_for(release), "--no-default-includes"]
    start(cache, header='#define V 1\n#pragma push_macro("V")\n#undef V\n#define V 2\nstruct A;\n')
    repeat(cache, *options, flags=flags)
    cache.write("k.cu", INCLUDE + 'struct B;\n#pragma pop_macro("V")\n' + kernel("V"))
    want = direct.compile_file("k.cu", *options, cwd=cache.work, toolkit=toolkit_of(release))
    assert all_of(cache, "k.cu", *options, flags=flags)[:2] == (want.cubin, want.log)
