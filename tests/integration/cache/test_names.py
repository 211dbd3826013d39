"""A name that changes on every run hits, unless it reaches the result."""

import os

import pytest
from support import direct, dropin
from support.harness import kernel
from support.sharing import compile_command, record

PROGRAM = """
    import hashlib, os, sys, tempfile, uuid
    from support import direct
    name = eval(sys.argv[1])
    output = direct.compile_source(sys.argv[2], name, arch=sys.argv[3])
    want = direct.compile_source(sys.argv[2], name, f"--time={os.devnull}", arch=sys.argv[3])
    assert (output.status, output.ptx, output.log) == (0, want.ptx, want.log)
    assert "warning" not in output.log or name in output.log
"""
WARNS = 'extern "C" __global__ void k() { int unused; }\n'
NAMES = {
    "mkstemp": "tempfile.mkstemp('.cu', dir='.')[1]",
    "mkstemp-prefix": "tempfile.mkstemp('.cu', 'kernel-', '.')[1]",
    "pid": "f'kernel_{os.getpid()}.cu'",
    "uuid": "f'/jit/{uuid.uuid4()}.cu'",
    "digest": "hashlib.sha1(os.urandom(8)).hexdigest()",
}


def counts(cache, name, source, arch="sm_90"):
    """The program checks itself against a compile that passes through."""
    return dropin.run(cache, dropin.python(PROGRAM, name, source, arch)).counts[:2]


@pytest.mark.parametrize("name", NAMES)
def test_it_hits_under_each_new_name_and_the_log_has_that(cache, name):
    assert [counts(cache, NAMES[name], WARNS) for _ in range(2)] == [(0, 1), (1, 0)]
    assert cache.counts("hits", "misses", "entries") == (1, 1, 1)


@pytest.mark.parametrize("arch", ["sm_90", "compute_90"])
@pytest.mark.parametrize(
    "source",
    [
        'extern "C" __global__ void k(int *p) { assert(*p); }',
        "namespace { __device__ int x; }\n__global__ void k(int **p) { *p = &x; }\n",
        kernel("sizeof(__FILE__)"),
    ],
    ids=["assert", "anonymous", "size"],
)
def test_a_name_that_reaches_the_result_is_kept(cache, source, arch):
    source += kernel(1, "visible")
    for name, expected in (("k_123456", (0, 1)), ("k_1234567", (0, 1)), ("k_123456", (1, 0))):
        assert counts(cache, repr(name), source, arch) == expected


def test_a_record_prewarms_and_exports_them(cache, make_cache):
    sources = {"free": kernel(1), "bound": "__global__ void k(int *p) { assert(*p); }"}
    for stem, source in sources.items():
        cache.write(f"{stem}_123456.cu", source)
    commands = [compile_command(f"{stem}_123456.cu", "--arch", "sm_90") for stem in sources]
    file = record(cache, "r", *commands)
    builder, node = make_cache("builder"), make_cache("node")
    builder.ctl("prewarm", file)
    builder.ctl("export", "--record", file, "b")
    node.start("--bundle", cache.work / "b")
    os.rename(cache.work / "free_123456.cu", cache.work / "free_654321.cu")
    assert node.compile("free_654321.cu") == (direct.cubin_of(1), "bundle")
    assert node.compile("bound_123456.cu")[1] == "bundle"
