"""libNVVM's entries are like any other's: in records, bundles, explanations and counts."""

import pytest
from support import dropin, nvvm


def run(cache, *calls, flags=(), **options):
    return dropin.run(cache, nvvm.command(nvvm.calls_for(*calls)), *flags, **options)


def test_a_record_prewarms_another_arch_and_a_bundle_serves_it(cache, make_cache):
    run(cache, flags=["--record", "r"])
    builder, node = make_cache("builder"), make_cache("node")
    builder.ctl("prewarm", "r", "--arch", "80,90")
    builder.ctl("export", "--record", "r", "--arch", "80,90", "b")
    node.start("--bundle", cache.work / "b")
    for arch in ("compute_80", "compute_90"):
        done = run(node, 1, arch)
        assert (
            done.stdout == dropin.run_directly(node, nvvm.command(nvvm.calls_for(1, arch))).stdout
        )
    assert node.counts("bundle_hits", "compiles", "entries") == (2, 0, 0)


def test_a_miss_is_explained_and_an_entry_shown(cache):
    run(cache)
    for calls, cause in (
        ((2,), "module 2 "),
        ((2, "compute_80"), "arch compute_80 was compute_90"),
        ((2, "compute_80", "-gen-lto"), "-gen-lto"),
        ((3, "compute_80", "-gen-lto"), "module 2 "),
    ):
        assert run(cache, *calls).counts == (0, 1, 0)
        assert cause in cache.ctl("explain", "--last", "1").stdout
    entries = [entry for entry in cache.entries() if entry["kind"] == "ir-compile"]
    assert [entry["name"] for entry in entries] == ["k"] * 5
    assert "nvvm:" in cache.ctl("show", entries[0]["id"]).stdout
    assert cache.ctl("ls", "--kind", "ir-compile").stdout.count("ir-compile") == 5
    cache.ctl("verify", "--recompile")


def test_fail_on_miss_covers_it(cache):
    assert run(cache, 1, flags=["--fail-on-miss"], status=1).counts == (0, 1, 0)
    assert "1 had to be" in run(cache, 2, flags=["--fail-on-miss=all"], status=1).stderr
    run(cache, 2, flags=["--fail-on-miss=all"])
    assert "no compile" in cache.ctl("run", "--fail-on-miss=all", "true", status=1).stderr
    assert "takes all" in cache.ctl("run", "--fail-on-miss=some", "true", status=2).stderr


def test_a_variable_that_it_reads_passes_it_through(cache):
    assert run(cache, env={"LIBNVVM_NVVM_VERSION": "nvvm70"}).counts == (0, 0, 1)


def test_a_system_daemon_has_its_toolkits(cache):
    cache.start("--system", "--socket", cache.socket)
    assert [run(cache).counts for _ in range(2)] == [(0, 1, 0), (1, 0, 0)]


@pytest.mark.parametrize("flags", [[], ["-Wl,-z,now", "-fno-plt"]], ids=["lazy", "now"])
def test_a_program_that_is_linked_to_it(cache, flags):
    library = nvvm.library_path()
    source = dropin.SOURCES / "linked_nvvm.c"
    cache.run(["cc", "-o", "linked", source, library, f"-Wl,-rpath,{library.parent}", *flags])
    assert "helper" in dropin.miss_then_hit(cache, ["./linked", nvvm.helper_ir(1)], 1)


def test_a_program_that_has_not_loaded_it_does_not_find_it(cache):
    code = "import ctypes; print(hasattr(ctypes.CDLL(None), 'nvvmCreateProgram'))"
    assert dropin.run(cache, dropin.python(code)).stdout == "False\n"
