"""Precompiled headers: when they are made and used, and that they never change a result."""

import os
import signal
from pathlib import Path

import pytest
from support import direct
from support.direct import cubin_of
from support.harness import CUDA12, children, descriptors, kernel, wait_until
from support.needs import need
from support.prefixes import INCLUDE, SUBTLE, SUBTLE_BODY, all_of, miss, repeat, start, used
from support.sources import BULK, SLOW_START


def images(cache):
    return [fd for fd, target in descriptors(cache.pid()).items() if "cubind-prefix" in target]


def test_a_cub_kernel_from_a_prefix_is_the_direct_compiles(cache):
    lead = "// Sums.\n#include <cub/block/block_reduce.cuh>\n"
    start(cache)
    assert "MiB" in repeat(cache, lead=lead)
    source = lead + kernel(0)
    source += (
        "template <int N> __global__ void sum(float *p) {\n"
        "    using Reduce = cub::BlockReduce<float, N>;\n"
        "    __shared__ typename Reduce::TempStorage storage;\n"
        "    *p = Reduce(storage).Sum(p[threadIdx.x]);\n}\n"
    )
    cache.write("sum.cu", source)
    want = direct.compile_source(source, "sum.cu", *direct.default_includes(), names=["sum<128>"])
    names = f"sum<128>\t{want.lowered['sum<128>']}\n"
    assert all_of(cache, "sum.cu", flags=["--name", "sum<128>"]) == (want.cubin, want.log, names)
    assert cache.counts("prefix_builds", "prefix_compiles", "compiles") == (1, 1, 3)


@pytest.mark.parametrize("option", ["-dlto", "-lineinfo", "-G", "-optix-ir"])
def test_what_keeps_details_of_the_parse_is_compiled_plainly(cache, option):
    start(cache)
    repeat(cache)
    for value in range(3):
        miss(cache, value, option)
    assert cache.counts("prefix_builds", "prefix_compiles") == (1, 0)
    assert cache.log.read_text().count("precompiled headers") == 1


@pytest.mark.parametrize("options", [["-std=c++17"], ["-rdc=true"]], ids="".join)
def test_the_whole_answer_is_that_of_a_plain_compile(make_cache, options):
    cache, plain = make_cache(), make_cache("plain", CUBIND_WITHOUT="prefix,spare")
    flags = []
    start(cache, header=SUBTLE)
    assert "MiB" in repeat(cache, *options, flags=flags)
    cache.write("late.h", "#pragma once\n#define LATE 5\n")
    cache.write("other.cu", INCLUDE + SUBTLE_BODY)
    flags += ["--name", "fill<int>", "--name", "&hidden"]
    got = all_of(cache, "other.cu", *options, flags=flags)
    assert got == all_of(plain, "other.cu", *options, flags=flags)
    assert "division by zero" in got[1] and "fill<int>" in got[2]
    assert (used(cache), used(plain)) == (1, 0)


def test_private_symbols_are_named_as_in_a_plain_compile(make_cache):
    """With nothing visible outside, their names come from the headers read."""
    cache, plain = make_cache(), make_cache("plain", CUBIND_WITHOUT="prefix")
    start(cache)
    repeat(cache)
    cache.write("k.cu", INCLUDE + "namespace { __global__ void k(int *p) { *p = V; } }\n")
    flags = ["--name", "k"]
    assert all_of(cache, "k.cu", flags=flags) == all_of(plain, "k.cu", flags=flags)
    assert used(cache) == 1


def test_a_header_edited_between_two_misses(cache):
    start(cache)
    repeat(cache)
    assert miss(cache, "V + 10") == cubin_of(11) and used(cache) == 1
    cache.write("big.h", "#define V 2\n" + BULK)
    assert miss(cache, "V + 20") == cubin_of(22) and used(cache) == 1
    # The prefix's files are in the trace of what was compiled from it.
    assert miss(cache, "V + 10") == cubin_of(12) and used(cache) == 1

    wait_until(lambda: cache.stats()["prefix_builds"] == 2)
    assert miss(cache, "V + 30") == cubin_of(32) and used(cache) == 2
    cache.write("big.h", "#define V 1\n" + BULK)
    assert miss(cache, "V + 30") == cubin_of(31) and used(cache) == 3


def test_a_header_that_comes_to_shadow_one_in_the_prefix(cache):
    start(cache, header="#include <v.h>\n")
    cache.write("b/v.h", "#define V 1\n")
    repeat(cache, "-Ia", "-Ib")
    cache.write("a/v.h", "#define V 2\n")
    assert miss(cache, "V", "-Ia", "-Ib") == cubin_of(2) and used(cache) == 0


def test_a_tree_elsewhere_shares_the_prefix_and_its_pragma_once(cache):
    start(cache)
    for tree in ("one", "two"):
        cache.write(f"{tree}/big.h", "#pragma once\nenum { V = 1 };\n" + BULK)
        cache.write(f"{tree}/extra.h", "#pragma once\nenum { W = 2 };\n")
    assert "MiB" in repeat(cache, name="one/k.cu")
    lead = INCLUDE + '#include "extra.h"\n#include "./big.h"\n'
    assert miss(cache, "V + W", lead=lead, name="two/j.cu") == cubin_of(3) and used(cache) == 1


ONCE = "#pragma once\n#ifdef V\n#undef V\n#define V 2\n#else\n#define V 1\n#endif\n"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_pragma_once_holds_for_another_name_of_a_header_in_the_prefix(cache, link):
    start(cache, header='#include "once.h"\n')
    link(cache.write("once.h", ONCE), cache.work / "same.h")
    assert "MiB" in repeat(cache)
    assert miss(cache, "V", lead=INCLUDE + '#include "same.h"\n') == cubin_of(1)
    assert used(cache) == 0


@pytest.mark.parametrize("again", ["once.h", "same.h"])
def test_pragma_once_holds_when_the_prefix_has_two_names_for_a_header(cache, again):
    start(cache, header='#if __has_include("same.h")\n#include "once.h"\n#endif\n')
    os.link(cache.write("once.h", ONCE), cache.work / "same.h")
    assert "MiB" in repeat(cache)
    assert miss(cache, "V", lead=f'{INCLUDE}#include "{again}"\n') == cubin_of(1)


@pytest.mark.parametrize("toolkit", [None, CUDA12], ids=["usual", "12"])
def test_pragma_once_holds_for_the_absolute_name_of_a_header_in_the_prefix(cache, toolkit):
    flags = ["--toolkit", toolkit] if toolkit and need(toolkit.is_dir(), toolkit) else []
    cache.env["CUBIND_REAL_PATHS"] = "1"
    start(cache, header='#include "once.h"\n')
    lead = f'{INCLUDE}#include "{cache.write("once.h", ONCE)}"\nstatic_assert(V == 1, "");\n'
    assert "MiB" in repeat(cache, flags=flags)
    miss(cache, "V", lead=lead, flags=flags)
    assert used(cache) == 1


def test_other_options_or_leading_text_do_not_use_it(cache):
    start(cache, header="#ifndef V\n#define V 1\n#endif\n")
    repeat(cache)
    assert miss(cache, "V", "-DV=2") == cubin_of(2)
    assert miss(cache, "V", lead="#define V 3\n" + INCLUDE) == cubin_of(3)
    assert used(cache) == 0


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ("#warning old\n", "change the result or the log"),
        (
            "#define C(a, b) a##b\ninline __device__ auto f() { return C(__BASE_, FILE__); }\n",
            "program's name",
        ),
        ("inline __device__ auto d() { return __DATE__; }\n", "did not succeed"),
    ],
    ids=["warning", "base-file", "date"],
)
def test_a_prefix_that_would_change_the_answer_is_refused_once(cache, header, reason):
    start(cache, header=header)
    assert reason in repeat(cache)
    for value in (1, 2, 3):
        assert miss(cache, value) == cubin_of(value)
    assert cache.counts("prefix_builds", "prefix_compiles") == (0, 0)
    assert cache.log.read_text().count("no precompiled headers") == 1 and not images(cache)


def test_an_error_is_the_plain_compilers_and_the_prefix_stays(cache):
    start(cache)
    repeat(cache)
    cache.write("k.cu", INCLUDE + kernel("nothing"))
    want = direct.compile_file("k.cu", cwd=cache.work)
    assert want.status and want.log in all_of(cache, "k.cu", status=1)[1]
    assert miss(cache, "V") == cubin_of(1) and used(cache) == 1


def test_a_program_named_as_a_header_of_the_prefix(cache):
    start(cache, header='#include "sub/v.h"\n')
    cache.write("sub/v.h", "#define V 1\n")
    repeat(cache)
    assert miss(cache, "V", name="v.h") == cubin_of(1) and used(cache) == 0


def test_a_longer_prefix_is_made_when_the_rest_is_costly_too(cache):
    start(cache)
    repeat(cache)
    cache.write("more.h", "#define W 5\n" + BULK)
    lead = INCLUDE + '#if V\n#include "more.h" /* a\n comment */\n#endif\n'
    assert "MiB" in repeat(cache, lead=lead, first=200)
    assert miss(cache, "V + W", lead=lead) == cubin_of(6)
    assert cache.counts("prefix_builds", "prefix_compiles") == (2, 2)


def test_a_longer_prefix_is_used_though_a_miss_asked_for_it_while_it_was_made(cache):
    start(cache)
    repeat(cache)
    cache.write("more.h", "#define W 5\n" + SLOW_START + BULK)
    lead = INCLUDE + '#include "more.h"\n'
    for value in (1, 2):
        miss(cache, value, lead=lead)
    (maker,) = wait_until(lambda: cache.workers("prefix"))
    os.kill(maker, signal.SIGSTOP)
    miss(cache, 3, lead=lead)
    os.kill(maker, signal.SIGCONT)
    wait_until(lambda: cache.stats()["prefix_builds"] == 2)
    assert miss(cache, "V + W", lead=lead) == cubin_of(6) and used(cache) == 3


def test_a_longer_prefix_is_made_again_after_its_header_is_edited(cache):
    start(cache)
    repeat(cache)
    lead = INCLUDE + '#include "more.h"\n'
    for value in (5, 6):
        cache.write("more.h", f"#define W {value}\n" + BULK)
        assert "MiB" in repeat(cache, lead=lead, first=100 * value)
        assert miss(cache, "V + W", lead=lead) == cubin_of(1 + value)


@pytest.mark.parametrize("case", ["cheap", "edited", "--without=prefix", "--prefix-memory=0"])
def test_none_is_made(cache, case):
    start(cache, *([case] if case.startswith("-") else []))
    if case == "edited":
        repeat(cache)
    for value in range(3):
        if not case.startswith("-"):
            cache.write("big.h", f"// {value}\n" + (BULK if case == "edited" else ""))
        miss(cache, value)
        assert len(images(cache)) == (case == "edited")
    assert used(cache) == 0


def test_the_longest_unused_goes_when_the_cap_is_reached(cache):
    start(cache, "--prefix-memory", "16m")
    for option in ("-DA", "-DB", "-DC", "-DD"):
        assert "MiB" in repeat(cache, option)
    wait_until(lambda: sum(image.stat().st_size for image in images(cache)) <= 16 << 20)
    assert miss(cache, "V", "-DD") == cubin_of(1) and used(cache) == 1
    assert miss(cache, "V", "-DA") == cubin_of(1) and used(cache) == 1


def test_one_too_large_for_the_cap_is_refused(cache):
    start(cache, "--prefix-memory", "2m")
    assert "no precompiled headers" in repeat(cache)
    assert miss(cache, "V") == cubin_of(1) and cache.stats()["worker_failures"] == 0


def test_it_is_sealed_and_expires(cache):
    start(cache, "--prefix-timeout", "5")
    repeat(cache)
    (image,) = images(cache)
    with pytest.raises(PermissionError), open(image, "r+b", buffering=0) as file:
        file.write(b"x")
    wait_until(lambda: not images(cache))
    assert miss(cache, "V") == cubin_of(1) and used(cache) == 0


def test_it_is_not_given_to_a_fork_of_another_template(cache):
    start(cache)
    repeat(cache)
    os.kill(children(cache.pid())[0], signal.SIGKILL)
    assert miss(cache, "V") == cubin_of(1) and used(cache) == 0
    wait_until(lambda: not images(cache))


def test_a_spare_worker_waits_in_its_sandbox_and_may_die(cache):
    start(cache)
    miss(cache, 1)
    (spare,) = wait_until(lambda: cache.workers("spare"))
    wait_until(lambda: "Seccomp:\t2" in Path(f"/proc/{spare}/status").read_text())
    assert miss(cache, 2) == cubin_of(2)
    (second,) = wait_until(lambda: cache.workers("spare"))
    assert second != spare
    os.kill(second, signal.SIGKILL)
    assert miss(cache, 3) == cubin_of(3) and cache.stats()["worker_failures"] == 0


def test_there_is_no_spare_without_that_speed_up(cache):
    start(cache, "--without", "spare")
    assert miss(cache, 1) == cubin_of(1)
    wait_until(lambda: not children(children(cache.pid())[0]))
