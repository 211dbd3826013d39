"""cubinctl ls: its orders and its filters."""

import contextlib
import json
import operator
import random
import re
import sqlite3

import pytest
from support import programs, stored, wire
from support.harness import Cache, kernel
from support.scripts import run_script
from support.terminal import on_terminal


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    with contextlib.closing(Cache(tmp_path_factory.mktemp("ls"))) as cache:
        cache.write("b.cu", kernel(1))
        cache.write("a.cu", kernel(2))
        cache.write("bad.cu", "nonsense")
        cache.write("big.ptx", wire.ptx_storing(1, random.Random(1).randbytes(30_000)))
        cache.write("default_program", "template <int N> __global__ void t() {}")
        cache.compile("b.cu", arch="sm_100")
        cache.compile("a.cu", arch="sm_90a")
        cache.ctl("compile", "bad.cu", "--arch", "80", status=1)
        cache.link(["big.ptx"])
        cache.compile("default_program", arch="sm_86", flags=["--name", "t<3>"])
        for name, arch in (("a.cu", "sm_90a"), ("a.cu", "sm_90a"), ("b.cu", "sm_100")):
            cache.compile(name, arch=arch)
        cache.ctl("pin", cache.entries()[1]["id"])
        cache.stop()
        with contextlib.closing(sqlite3.connect(cache.dir / "store.db")) as db, db:
            db.execute("UPDATE entries SET used = used - 7200000000 WHERE name = 'bad.cu'")
        yield cache


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "b.cu a.cu bad.cu k t<3>"),
        ("--reverse --limit 2", "t<3> k"),
        ("--limit 2", "b.cu a.cu"),
        ("--sort used", "b.cu a.cu t<3> k bad.cu"),
        ("--sort hits", "a.cu b.cu bad.cu k t<3>"),
        ("--sort size -n1", "k"),
        ("--sort size -r -n1", "bad.cu"),
        ("--sort name --name *.cu", "a.cu b.cu bad.cu"),
        ("--sort arch", "bad.cu t<3> k a.cu b.cu"),
        ("--name t<*", "t<3>"),
        ("--name %", ""),
        ("--arch 9.0", "a.cu k"),
        ("--arch 90a,100", "b.cu a.cu"),
        ("--kind link", "k"),
        ("--arch 90 --kind compile", "a.cu"),
        ("--max-age 1h", "b.cu a.cu k t<3>"),
        ("--min-size 20k", "k"),
        ("--pinned", "a.cu"),
        ("--failed", "bad.cu"),
    ],
)
def test_orders_and_filters(filled, flags, expected):
    lines = [line.split() for line in filled.ctl("ls", *flags.split()).stdout.splitlines()[1:]]
    assert [line[11] for line in lines] == expected.split()
    ids = filled.ctl("ls", "-q", *flags.split()).stdout.split()
    assert [each[:12] for each in ids] == [line[0] for line in lines]
    assert [e["id"] for e in json.loads(filled.ctl("ls", "--json", *flags.split()).stdout)] == ids


def test_marks_have_colour_only_on_a_terminal(filled):
    assert "bad.cu (error)\n" in filled.ctl("ls").stdout
    assert "bad.cu\x1b[31m (error)\x1b[0m" in on_terminal(filled, "ls")


def test_sorting_spans_pages(cache):
    cache.stats()
    cache.stop()
    cache.pad_store(2500)
    ids = cache.ctl("ls", "-q").stdout.split()
    assert len(set(ids)) == 2500
    assert cache.ctl("ls", "-q", "--sort", "used").stdout.split() == ids[::-1]


def test_a_nameless_program_is_shown_by_its_kernel(cache):
    script = """
        for name in "<null>", "<string>", None:
            cubind.compile(SAXPY, name=name, arch=90)
        bounded = SAXPY.replace("saxpy", "__launch_bounds__(32) bounded")
        cubind.compile(bounded, name="<null>", arch=90, emit="ltoir")
        cubind.compile("", name="<null>", arch=90)
    """
    run_script(cache, script)
    assert [entry["name"] for entry in cache.entries()] == [*["saxpy"] * 3, "bounded", "-"]


def test_time_is_the_compiles_own_and_sorts(filled):
    entries = json.loads(filled.ctl("ls", "--json", "--sort", "time").stdout)
    times = [entry["compile_microseconds"] for entry in entries]
    assert times == sorted(times, reverse=True) and len(set(times)) > 1
    line = filled.ctl("ls", "--sort", "time", "-n1").stdout.splitlines()[1]
    shown = filled.ctl("show", entries[0]["id"]).stdout
    assert f", in {' '.join(line.split()[5:7])}" in shown


def test_a_name_that_generators_use_gives_way_to_the_kernels(cache):
    many = "".join(f"__global__ void kernel_number_{n:02}() {{}}\n" for n in range(12))
    long = f"__global__ void {'x' * 300}() {{}}"
    for source in many, long, "nonsense":
        cache.write("kernel.cu", source)
        cache.ctl("compile", "kernel.cu", "--arch", "90", status=None)
    listed, cut, failed = (entry["name"] for entry in cache.entries())
    assert re.fullmatch(r"(kernel_number_\d\d(, )?){4} and 8 more", listed)
    assert (cut, failed) == ("x" * 197 + "...", "kernel.cu")
    assert len(cache.ctl("ls", "-q", "--name", "kernel.cu").stdout.split()) == 3
    assert "the source changed" in cache.ctl("explain", "-n1").stdout
    cache.ctl("export", "all.bundle")
    bundled = json.loads(cache.ctl("ls", "--json", "all.bundle").stdout)
    described = operator.itemgetter("name", "compile_microseconds")
    assert sorted(map(described, bundled)) == sorted(map(described, cache.entries()))


@pytest.mark.parametrize("flags", ["-ptx", "-c -Xfatbin -compress-all"])
def test_nvccs_entries_are_named_by_their_kernels(cache, flags):
    source = """
        namespace ns { template <class T, int N> __global__ void fill(T *p) { *p = N; } }
        template __global__ void ns::fill<float, 4>(float *);
        __device__ __noinline__ int helper(int x) { return x * 3; }
        extern "C" __global__ void triple(int *p) { *p = helper(*p); }
    """
    cache.write("any.cu", source)
    command = [programs.tool("nvcc"), *flags.split(), "any.cu", "-o", "out"]
    programs.expect("miss", cache, command)
    (entry,) = cache.entries()
    assert entry["name"] in ("ns::fill<float, 4>, triple", "triple, ns::fill<float, 4>")
    for pattern in "triple", "ns::fill<float, 4>", "any.cu":
        assert cache.ctl("ls", "-q", "--name", pattern).stdout.split() == [entry["id"]]
    assert cache.ctl("ls", "-q", "--name", "helper").stdout == ""


def test_an_earlier_releases_entries_get_names_and_times(cache):
    stored.restore(cache, stored.SECOND)
    entries = cache.entries()
    for entry in entries:
        shown = json.loads(cache.ctl("show", "--json", entry["id"]).stdout)
        if entry["kind"] in ("nvcc", "ptxas") and shown["kernels"]:
            assert entry["name"] == shown["kernels"][0]["name"]
    assert any(entry["name"] != entry["program"] for entry in entries)
    assert all(entry["compile_microseconds"] for entry in entries)
    cache.stop()
    assert cache.entries() == entries
