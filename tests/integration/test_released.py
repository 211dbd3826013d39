"""The first release, built from the history, beside this one: files, clients and daemons."""

import pytest
from support import direct, dropin, programs
from support.harness import BUILD, ROOT, kernel
from support.releases import first_release
from support.scripts import run_script
from support.sources import filled_table

HEADERS = [f"{i}.h" for i in range(20)]
# Compiles, with headers and a name expression, and links.
PROGRAM = """
    from support import direct
    source = "".join(f'#include "{i}.h"\\n' for i in range(20))
    source += "template <int N> __global__ void t(int *p) { *p = N; }"
    made = direct.compile_source(source, "k.cu", "-I.", names=["t<1>"])
    print(made, direct.link([made.ptx], kind=2))
"""


@pytest.fixture
def builds(cache):
    for name in HEADERS:
        cache.write(name, "")
    return {"old": first_release(), "new": BUILD}


def run(cache, build, *flags):
    command = dropin.python(PROGRAM)
    done = dropin.run(cache, command, *flags, cubinctl=build / "bin/cubinctl")
    assert done.stdout == dropin.run_directly(cache, command).stdout
    return done.counts[:2]


def test_its_store_bundle_and_record_hit(make_cache, builds):
    old = make_cache("old")
    old.bin = builds["old"] / "bin"
    old.start()
    assert run(old, builds["old"], "--record", "record") == (0, 2)
    old.ctl("export", "bundle")
    old.stop()

    same, mounted, imported, prewarmed = map(make_cache, ("old", "a", "b", "c"))
    same.start()
    mounted.start("--bundle", old.work / "bundle")
    imported.ctl("import", "bundle")
    prewarmed.ctl("prewarm", "record")
    for cache in same, mounted, imported, prewarmed:
        assert run(cache, builds["new"]) == (2, 0)
    same.ctl("verify", "--recompile")


@pytest.mark.parametrize(("client", "daemon"), [("old", "new"), ("new", "old")])
def test_a_client_and_a_daemon_of_different_releases(cache, builds, client, daemon):
    cache.bin = builds[daemon] / "bin"
    cache.start()
    cache.bin = builds[client] / "bin"
    assert [run(cache, builds[each]) for each in (client, client, daemon)] == [
        (0, 2),
        (2, 0),
        (2, 0),
    ]

    # The first release asks for these in a batch, and takes a large result as a descriptor.
    sources = [kernel(1), filled_table(20_000)]
    script = """
        for origin in ("compiled", "cache", "cache"):
            results = cubind.compile_many(sys.argv[1:], name="k.cu", arch="sm_90")
            assert {result.origin for result in results} == {origin}
        print([result.cubin for result in results])
    """
    package = (builds["old"].parent if client == "old" else ROOT) / "client/python"
    env = {"CUBIND_LIBRARY": builds[client] / "lib/libcubind.so", "PYTHONPATH": package}
    want = [direct.compile_source(source, "k.cu").cubin for source in sources]
    assert run_script(cache, script, *sources, env=env) == f"{want}\n"
    assert len(cache.entries()) == 5
    assert cache.counts("compiles") == (4,)


def test_nvcc_just_runs_beside_its_daemon(cache, builds):
    cache.bin = builds["old"] / "bin"
    cache.start()
    cache.bin = BUILD / "bin"
    cache.write("k.cu", kernel(1))
    programs.expect_plain_result("busy", cache, programs.cubin_command())
