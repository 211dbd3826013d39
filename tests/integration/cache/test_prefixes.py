"""Paused compiles: when they are kept and forked, and that they never change a result."""

import os
import signal
from pathlib import Path

import pytest
from support import direct
from support.direct import cubin_of
from support.harness import children, is_running, kernel, wait_until
from support.isolation import need_root
from support.needs import need_program
from support.prefixes import INCLUDE, all_of, miss, repeats, start, used
from support.remotes import with_mounts
from support.scripts import run_script
from support.sources import BULK, ENDLESS_TEMPLATES


def paused(cache, count):
    wait_until(lambda: len(cache.workers("prefix")) == count)
    return cache.workers("prefix")


def holds(pid, text):
    """Whether the process has the text in its own memory."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, rights = line.split()[:2]
            low, high = (int(each, 16) for each in span.split("-"))
            if rights.startswith("rw") and text.encode() in os.pread(
                memory.fileno(), high - low, low
            ):
                return True
    return False


def test_the_second_cub_kernel_is_forked_and_is_the_direct_compiles(cache):
    lead = "// Sums.\n#include <cub/block/block_reduce.cuh>\n"
    start(cache)
    miss(cache, 1, lead=lead)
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
    assert cache.counts("prefix_builds", "prefix_compiles", "compiles") == (1, 1, 2)
    assert repeats(cache) == 0


@pytest.mark.parametrize(
    ("lead", "options"),
    [
        ("struct S { int a; };\n__device__ int f() { return ')'; }\n" + INCLUDE, []),
        ("", ["--pre-include=big.h"]),
        ('#if 1\n#include "big.h" /* a\n comment */\n#endif\n', []),
        ("namespace inner {\n" + INCLUDE + "}\n", ["-rdc=true"]),
    ],
    ids=["declarations", "pre-include", "conditional", "namespace"],
)
def test_where_a_compile_can_pause(cache, lead, options):
    start(cache)
    miss(cache, 1, *options, lead=lead)
    got = miss(cache, "V + __LINE__", *options, lead=lead)
    assert got == direct.compile_file("k.cu", *options, cwd=cache.work).cubin
    assert (used(cache), repeats(cache)) == (1, 0)


@pytest.mark.parametrize("count", [1, 300])
def test_misses_that_differ_only_in_name_expressions(cache, count):
    start(cache, header="template <int N> __global__ void f(int *p) { *p = N; }\n")
    cache.write("k.cu", INCLUDE.strip())
    for first in 0, 1000:
        names = [f"f<{first + i}>" for i in range(count)]
        _, _, lowered = all_of(cache, "k.cu", flags=[f"--name={name}" for name in names])
        assert lowered == "".join(f"{name}\t_Z1fILi{name[2:-1]}EEvPi\n" for name in names)
    assert (used(cache), repeats(cache)) == (1, 0)


def test_headers_in_memory(cache):
    start(cache)
    script = """
        headers = {"given.h": pathlib.Path("big.h").read_text()}
        for source in sys.argv[1:]:
            code = cubind.compile(source, name="k.cu", arch="sm_90", headers=headers).cubin
        pathlib.Path("out").write_bytes(code)
    """
    run_script(cache, script, *('#include "given.h"\n' + kernel(f"V + {i}") for i in (1, 2)))
    assert (cache.work / "out").read_bytes() == cubin_of(3) and used(cache) == 1


@pytest.mark.parametrize("option", ["-dlto", "-lineinfo", "-G", "-optix-ir"])
def test_what_counts_lines_is_compiled_plainly(cache, option):
    start(cache)
    for value in range(2):
        miss(cache, value, option)
    assert cache.counts("prefix_builds", "prefix_compiles") == (0, 0) and repeats(cache) == 0


def test_private_symbols_are_named_as_in_a_plain_compile(make_cache):
    """With nothing visible outside, their names come from the key and the headers read."""
    cache, plain = make_cache(), make_cache("plain", CUBIND_WITHOUT="prefix")
    start(cache)
    miss(cache, 1)
    cache.write("k.cu", INCLUDE + "namespace { __global__ void k(int *p) { *p = V; } }\n")
    flags = ["--name", "k"]
    assert all_of(cache, "k.cu", flags=flags) == all_of(plain, "k.cu", flags=flags)
    assert used(cache) == 1


def test_a_header_edited_between_two_misses(cache):
    start(cache)
    miss(cache, 0)
    assert miss(cache, "V + 10") == cubin_of(11) and used(cache) == 1
    cache.write("big.h", "#define V 2\n" + BULK)
    assert miss(cache, "V + 20") == cubin_of(22) and used(cache) == 1
    # The prefix's files are in the trace of what was compiled from it.
    assert miss(cache, "V + 10") == cubin_of(12) and used(cache) == 2
    cache.write("big.h", "#define V 1\n" + BULK)
    assert miss(cache, "V + 30") == cubin_of(31) and used(cache) == 3


def test_a_header_that_comes_to_shadow_one_in_the_prefix(cache):
    start(cache, header="#include <v.h>\n")
    cache.write("b/v.h", "#define V 1\n")
    miss(cache, 0, "-Ia", "-Ib")
    cache.write("a/v.h", "#define V 2\n")
    assert miss(cache, "V", "-Ia", "-Ib") == cubin_of(2) and used(cache) == 0


def test_a_tree_elsewhere_shares_the_prefix_and_its_pragma_once(cache):
    start(cache)
    for tree in ("one", "two"):
        cache.write(f"{tree}/big.h", "#pragma once\nenum { V = 1 };\n" + BULK)
        cache.write(f"{tree}/extra.h", "#pragma once\nenum { W = 2 };\n")
    miss(cache, 0, name="one/k.cu")
    lead = INCLUDE + '#include "extra.h"\n#include "./big.h"\n'
    assert miss(cache, "V + W", lead=lead, name="two/j.cu") == cubin_of(3) and used(cache) == 1


ONCE = "#pragma once\n#ifdef V\n#undef V\n#define V 2\n#else\n#define V 1\n#endif\n"


@pytest.mark.parametrize(("link", "value"), [(os.link, 1), (os.symlink, 1), (None, 2)])
def test_pragma_once_holds_for_another_name_of_a_header_in_the_prefix(cache, link, value):
    """The header that is only guessed at shifts the first job's numbers for inodes."""
    start(cache, header='#if 0\n#include "guess.h"\n#endif\n#include "v.h"\n')
    cache.write("guess.h", "")
    cache.write("v.h", '#include "once.h"\n')
    once = cache.write("once.h", ONCE)
    link(once, cache.work / "same.h") if link else cache.write("same.h", ONCE)
    miss(cache, 0)
    assert miss(cache, "V", lead=INCLUDE + '#include "same.h"\n') == cubin_of(value)
    assert used(cache) == 1


def test_other_options_or_leading_text_do_not_use_it(cache):
    start(cache, header="#ifndef V\n#define V 1\n#endif\n")
    miss(cache, 0)
    assert miss(cache, "V", "-DV=2") == cubin_of(2)
    assert miss(cache, "V", lead="#define V 3\n" + INCLUDE) == cubin_of(3)
    assert used(cache) == 0


def test_private_symbols_have_the_real_name_after_an_external_definition(cache):
    start(cache, header="__device__ int external;\nstatic __device__ int V;\n")
    for value, name in enumerate(["k.cu", "a longer-name.cpp", "é"]):
        got = miss(cache, f"V++ + {value}", "-rdc=true", name=name)
        assert got == direct.compile_file(name, "-rdc=true", cwd=cache.work).cubin
    assert (used(cache), repeats(cache)) == (2, 0)


def test_headers_that_use_the_programs_name_get_a_prefix_for_each_name(cache):
    start(cache, header="#define C(a, b) a##b\nenum { V = sizeof(C(__BASE_, FILE__)) };\n")
    for value, name in enumerate(["k.cu", "longer.cu", "k.cu"]):
        assert miss(cache, f"V + {value}", name=name) == cubin_of(len(name) + 1 + value)
    assert (used(cache), repeats(cache), cache.stats()["compiles"]) == (1, 1, 3)


@pytest.mark.parametrize("header", ["#warning old\n", "int broken = ;\n"])
def test_what_a_header_has_put_in_the_log_is_kept(cache, header):
    start(cache, header=header)
    for value in range(2):
        cache.write("k.cu", INCLUDE + kernel(value))
        want = direct.compile_file("k.cu", cwd=cache.work)
        assert want.log and want.log in all_of(cache, "k.cu", status=int(want.status != 0))[1]
    assert used(cache) == 1


def test_a_missing_header_is_tried_in_stages_once_and_again_when_it_is_there(cache):
    start(cache)
    lead = '#include "later.h"\n' + INCLUDE
    for value in range(3):
        cache.write("k.cu", lead + kernel(value))
        assert direct.compile_file("k.cu", cwd=cache.work).log in all_of(cache, "k.cu", status=1)[1]
    assert repeats(cache) == 1
    cache.write("later.h", "")
    for value in range(10, 13):
        assert miss(cache, value, lead=lead) == cubin_of(value)
    assert used(cache) == 1


@pytest.mark.parametrize(
    "lead",
    ["// Spliced??/\n" + INCLUDE, "%:line 50\n" + INCLUDE, "%:if 0\n" + INCLUDE + "%:endif\n"],
)
def test_a_cut_that_the_compiler_reads_otherwise(cache, lead):
    start(cache)
    for value in range(2):
        got = miss(cache, f"__LINE__ + {value}", "-std=c++14", lead=lead)
        assert got == direct.compile_file("k.cu", "-std=c++14", cwd=cache.work).cubin


def test_a_program_named_as_a_header_of_the_prefix(cache):
    start(cache, header='#include "sub/v.h"\n')
    cache.write("sub/v.h", "#define V 1\n")
    miss(cache, 0)
    assert miss(cache, "V", name="v.h") == cubin_of(1) and used(cache) == 0


@pytest.mark.parametrize("guard", ["", "#pragma once\n"])
def test_a_program_that_includes_itself(cache, guard):
    start(cache)
    lead = guard + INCLUDE + '#ifndef W\n#define W 1\n#include "k.cu"\n#undef W\n#define W 2\n'
    for value in range(2):
        cache.write(
            "k.cu", lead + kernel(f"W + {value}") + "#else\n__device__ int again;\n#endif\n"
        )
        got, log, _ = all_of(cache, "k.cu")
        want = direct.compile_file("k.cu", cwd=cache.work)
        assert (got, log) == (want.cubin, want.log)


def test_a_longer_prefix_is_kept_from_a_fork_and_again_after_an_edit(cache):
    start(cache)
    miss(cache, 0)
    lead = INCLUDE + '#include "more.h"\n'
    for value in (5, 6):
        cache.write("more.h", f"#define W {value}\n" + BULK)
        for salt in range(2):
            assert miss(cache, f"V + W + {salt}", lead=lead) == cubin_of(1 + value + salt)
    assert cache.counts("prefix_builds", "prefix_compiles") == (3, 4)


def test_it_holds_nothing_of_the_rest_of_the_request(cache):
    start(cache)
    cache.write("late.h", "// aLaterHeader\n")
    rest = '#include "late.h"\n__device__ int theRest;\n'
    miss(cache, 1, lead=INCLUDE + rest, name="theName.cu", flags=["--name=& theRest"])
    (prefix,) = paused(cache, 1)
    assert holds(prefix, "#define V 1")
    assert not any(holds(prefix, text) for text in ("aLaterHeader", "theRest", "theName"))
    assert "Seccomp:\t2" in Path(f"/proc/{prefix}/status").read_text()


def test_a_file_that_it_was_sent_and_did_not_use_must_be_the_clients_too(cache):
    start(cache, header='#if 0\n#include "guess.h"\n#endif\n#include "v.h"\n')
    cache.write("v.h", "#define V 1\n")
    cache.write("guess.h", "// notUsed\n")
    miss(cache, 0)
    assert holds(paused(cache, 1)[0], "notUsed")
    cache.write("guess.h", "// Another.\n")
    assert miss(cache, "V") == cubin_of(1) and used(cache) == 0


@pytest.mark.parametrize("case", ["cheap", "--without=prefix", "--prefix-memory=0"])
def test_none_is_kept(cache, case):
    start(cache, *([case] if case.startswith("-") else []))
    if case == "cheap":
        cache.write("big.h", "#define V 1\n")
    for value in range(3):
        assert miss(cache, f"V + {value}") == cubin_of(1 + value)
    assert cache.counts("prefix_builds", "prefix_compiles") == (0, 0)


def test_the_longest_unused_goes_when_the_cap_is_reached(cache):
    start(cache, "--prefix-memory", "64m")
    for option in "ABCDEFGH":
        miss(cache, 0, f"-D{option}")

    def resident():
        return sum(
            int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            for pid in cache.workers("prefix")
        )

    wait_until(lambda: 0 < resident() * os.sysconf("SC_PAGESIZE") <= 68 << 20)
    assert miss(cache, "V", "-DH") == cubin_of(1) and used(cache) == 1
    assert miss(cache, "V", "-DA") == cubin_of(1) and used(cache) == 1


@pytest.mark.parametrize("cap", ["flag", "cgroup"])
def test_one_too_large_for_the_cap_is_not_kept(cache, cap):
    if cap == "flag":
        start(cache, "--prefix-memory", "2m")
    else:
        need_root()
        limit = with_mounts(
            "mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory; echo 4194304 |"
            " tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes"
        )
        start(cache, "--prefix-memory", "1g", "--compile-memory", "8g", wrapper=limit)
    miss(cache, 0)
    cache.logs("kept paused")
    paused(cache, 0)
    assert miss(cache, "V") == cubin_of(1) and cache.stats()["worker_failures"] == 0


def test_it_expires(cache):
    start(cache, "--prefix-timeout", "2")
    miss(cache, 0)
    assert cache.stats()["prefix_builds"] == 1
    paused(cache, 0)
    assert miss(cache, "V") == cubin_of(1) and used(cache) == 0


@pytest.mark.parametrize("victim", ["fork server", "prefix", "stopped prefix"])
def test_a_miss_goes_on_without_one_that_is_lost(cache, victim):
    start(cache)
    miss(cache, 0)
    (prefix,) = paused(cache, 1)
    pid = children(cache.pid())[0] if victim == "fork server" else prefix
    os.kill(pid, signal.SIGSTOP if victim == "stopped prefix" else signal.SIGKILL)
    assert miss(cache, "V") == cubin_of(1) and used(cache) == 0
    wait_until(lambda: not is_running(prefix))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_it_and_its_forks_die_with_the_daemon(cache, how):
    start(cache)
    miss(cache, 0)
    cache.write("k.cu", INCLUDE + ENDLESS_TEMPLATES)
    client = cache.spawn_compile("k.cu")
    pids = wait_until(cache.workers) + paused(cache, 1)
    client.send_signal(signal.SIGSTOP)
    cache.stop(how)
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_fork_that_runs_on_is_timed_out_and_the_prefix_stays(cache):
    start(cache, "--compile-timeout", "3")
    miss(cache, 0)
    cache.write("k.cu", INCLUDE + ENDLESS_TEMPLATES)
    assert "timed out" in cache.ctl("compile", "k.cu", "--arch", "90", status=None).stderr
    wait_until(lambda: not cache.workers())
    assert miss(cache, "V") == cubin_of(1) and used(cache) == 1


def test_a_crowd_forks_from_one(cache):
    start(cache)
    miss(cache, 0)
    files = [cache.write(f"{i}.cu", INCLUDE + kernel(f"V + {i}")).name for i in range(12)]
    clients = [cache.spawn_compile(file) for file in files]
    assert [cache.finish(each)[0] for each in clients] == [cubin_of(1 + i) for i in range(12)]
    assert cache.counts("prefix_builds", "prefix_compiles") == (1, 12)


def test_a_build_that_does_not_pass_the_self_test_is_never_paused(cache):
    """The fork server's child is killed as it tests."""
    start(cache, "--without=spare")
    miss(cache, 0, lead="")
    (server,) = children(cache.pid())
    strace = [need_program("strace"), "-f", "-o/dev/null", "-einject=alarm,setitimer:signal=KILL"]
    tracer = cache.popen([*strace, "-p", server])
    assert "attached" in tracer.stderr.readline()
    for value in range(3):
        assert miss(cache, f"V + {value}") == cubin_of(1 + value)
    cache.logs("cannot be paused")
    assert cache.counts("prefix_builds", "prefix_compiles", "compiles") == (0, 0, 4)


def test_a_spare_worker_waits_in_its_sandbox_and_may_die(cache):
    start(cache)
    miss(cache, 1, lead="")
    (spare,) = wait_until(lambda: cache.workers("spare"))
    wait_until(lambda: "Seccomp:\t2" in Path(f"/proc/{spare}/status").read_text())
    assert miss(cache, 2, lead="") == cubin_of(2)
    (second,) = wait_until(lambda: cache.workers("spare"))
    assert second != spare
    os.kill(second, signal.SIGKILL)
    assert miss(cache, 3, lead="") == cubin_of(3) and cache.stats()["worker_failures"] == 0


def test_there_is_no_spare_without_that_speed_up(cache):
    start(cache, "--without", "spare")
    assert miss(cache, 1, lead="") == cubin_of(1)
    wait_until(lambda: not children(children(cache.pid())[0]))
