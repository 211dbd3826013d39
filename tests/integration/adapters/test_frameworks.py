"""JAX, Warp, CuTe DSL and cuTile, which compile for a GPU or a CPU without needing a GPU."""

import json
import shutil

import pytest
from support import programs
from support.frameworks import command, container, expect, plain
from support.servers import free_ports
from support.sharing import keygen

pytestmark = programs.needs_plain_build

NEWEST, OLDEST = "frameworks", "frameworks-oldest"
# Warp compiles for the CPU and for a GPU. cuTile first probes its compiler with empty modules.
COUNTS = {"jax": 1, "warp": 2, "cute": 1, "tileiras": None}
each_framework = pytest.mark.parametrize("name", COUNTS)

# With SPOIL set, it stores junk.
SPOILER = """
import os, {package}
from cubind_adapters import core
put = core.Lookup.put
if "SPOIL" in os.environ:
    core.Lookup.put = lambda self, files: put(self, dict.fromkeys(files, b"junk"))
"""


def outcomes(cache, line, **variables):
    done = programs.run(cache, line, env=container(cache, **variables))
    return set(done.outcomes), done.out


@each_framework
@pytest.mark.parametrize("release", [NEWEST, pytest.param(OLDEST, marks=pytest.mark.long)])
def test_a_new_node_hits_from_a_signed_bundle(cache, make_cache, name, release):
    sign, trust = keygen(cache, "cluster")
    cache.start(*sign)
    line = command(release, name, 2)
    expected = plain(cache, line)
    assert outcomes(cache, line) == ({"miss"}, expected)
    entries = json.loads(cache.ctl("ls", "--json", "--kind", name).stdout)
    assert len(entries) == cache.stats()[f"misses_{name}"] == (COUNTS[name] or len(entries)) > 0
    assert name in cache.ctl("show", entries[0]["id"]).stdout
    cache.ctl("export", "all.bundle")

    node = make_cache("node")
    node.start("--bundle", "all.bundle", *trust)
    assert outcomes(node, line) == ({"hit"}, expected)


@pytest.mark.long
@each_framework
def test_other_code_misses_and_no_daemon_is_no_harm(cache, name):
    outcomes(cache, command(NEWEST, name, 2))
    line = command(NEWEST, name, 3)
    expected = plain(cache, line)
    found, out = outcomes(cache, line)
    assert "miss" in found and out == expected
    assert outcomes(cache, line, CUBIND_SOCKET=cache.work / "none") == ({"no_daemon"}, expected)
    other = programs.run(cache, line, "--only", "triton", env=container(cache))
    assert (other.outcomes, other.out) == ([], expected)


def test_an_upgraded_package_misses_and_is_named(cache):
    line = command(NEWEST, "jax", 2)
    record = cache.write("modules/extra-1.0.dist-info/RECORD", "extra.so,sha256=a,1\n")
    expect("miss", cache, line)
    cache.write(record, "../../bin/extra,sha256=c,1\nextra.so,sha256=a,1\n")
    expect("hit", cache, line)
    cache.write(record, "extra.so,sha256=b,1\n")
    expect("miss", cache, line)
    assert "package extra" in programs.why_missed(cache)


def test_an_unknown_release_works_alone(cache):
    cache.write("modules/nvidia_cutlass_dsl-9.0.dist-info/RECORD", "")
    done = expect("unsupported", cache, command(NEWEST, "cute", 2))
    assert "CuTe DSL 9.0" in done.lines and done.out


@pytest.mark.long
def test_jax_keeps_a_cache_that_the_program_names(cache):
    own = {"JAX_COMPILATION_CACHE_DIR": cache.work / "own"}
    own["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = 0
    expect("", cache, command(NEWEST, "jax", 2), **own)
    assert list((cache.work / "own").glob("jit_step-*"))
    expect("", cache, command(NEWEST, "jax", 2), JAX_ENABLE_COMPILATION_CACHE="false")


@pytest.mark.long
def test_jax_still_writes_its_dumps(cache):
    for _ in range(2):
        shutil.rmtree(cache.work / "dump", ignore_errors=True)
        expect("unsupported", cache, command(NEWEST, "jax", 2), XLA_FLAGS="--xla_dump_to=dump")
        assert list((cache.work / "dump").glob("*after_optimizations*"))


@pytest.mark.long
def test_jax_works_alone_in_a_job_of_several_processes(cache):
    (port,) = free_ports(1)
    python, program, factor = command(NEWEST, "jax", 2)
    code = (
        "import jax, runpy, sys; jax.distributed.initialize(sys.argv.pop(), 2, int(sys.argv.pop()))"
    )
    code += f"; runpy.run_path('{program}')"
    lines = [[python, "-c", code, factor, rank, f"127.0.0.1:{port}"] for rank in range(2)]
    for rank in [programs.start(cache, line) for line in lines]:
        assert programs.finish(rank).outcomes == ["unsupported"]


@pytest.mark.long
def test_cute_still_writes_the_files_that_it_is_asked_for(cache):
    line = command(NEWEST, "cute", 2, "--keep-ptx")
    for _ in range(2):
        expect("option", cache, line)
        (ptx,) = cache.work.glob("*.ptx")
        ptx.unlink()


@pytest.mark.long
def test_cute_depends_on_the_contents_of_a_library(cache):
    def library(value):
        cache.write("extra.cu", f'extern "C" __device__ int extra() {{ return {value}; }}')
        cache.run([programs.tool("nvcc"), "-ptx", "-rdc=true", "extra.cu"])

    line = command(NEWEST, "cute", 2, f"--link-libraries={cache.work}/extra.ptx")
    for value, outcome in ((1, "miss"), (1, "hit"), (2, "miss")):
        library(value)
        expect(outcome, cache, line)


@pytest.mark.long
@pytest.mark.parametrize(("name", "package"), [("jax", "jax"), ("cute", "cutlass")])
def test_an_entry_that_does_not_load_is_replaced(cache, name, package):
    line = command(NEWEST, name, 2)
    cache.write("modules/sitecustomize.py", SPOILER.format(package=package))
    expected = expect("miss", cache, line, SPOIL=1).out
    assert expect("hit miss", cache, line).out == expected
    assert expect("hit", cache, line).out == expected


@pytest.mark.long
def test_flash_attention_4(cache):
    line = command("vllm", "cute_attention")
    expected = plain(cache, line)
    assert expect("miss", cache, line).out == expect("hit", cache, line).out == expected
