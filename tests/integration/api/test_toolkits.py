"""Toolkits that cannot be identified, or that are older than the GPU or the code they are given."""

import shutil

import pytest
from support import direct, dropin
from support.harness import CUDA12, kernel
from support.needs import need
from support.scripts import fake_driver
from support.sharing import source


@pytest.fixture(autouse=True)
def wheels():
    need(CUDA12.is_dir(), "CUDA 12's wheels")


def old_cubin(arch="sm_90"):
    return direct.compile_source(kernel(1), "k.cu", arch=arch, toolkit=CUDA12).cubin


def without_build_id(cache):
    """An environment whose NVRTC has its note made one of another type."""
    site = cache.work / "venv/lib/python3.12/site-packages"
    real = direct.library_path("libnvrtc", CUDA12)
    copy = site / real.relative_to(CUDA12)
    copy.parent.mkdir(parents=True)
    shutil.copy(next(real.parent.glob("libnvrtc-builtins.so.*")), copy.parent)
    copy.write_bytes(real.read_bytes().replace(b"\3\0\0\0GNU\0", b"\x7f\0\0\0GNU\0"))
    return site


def test_a_library_with_no_build_id_compiles_uncached_and_hides_no_other(cache):
    site = without_build_id(cache)
    source(cache, "k.cu", kernel(1))
    done = cache.ctl("compile", "k.cu", "--arch", "90", "-v", "-o", "out", "--toolkit", site)
    assert "has no GNU build-id" in done.stderr
    assert (cache.work / "out").read_bytes() == old_cubin()

    code = "from support import direct; import pathlib, sys\n"
    code += (
        "print(direct.compile_source(sys.argv[1], 'k.cu', toolkit=pathlib.Path(sys.argv[2])).cubin)"
    )
    done = dropin.run(cache, dropin.python(code, kernel(1), site))
    assert (done.stdout, done.counts) == (f"{old_cubin()}\n", (0, 0, 1))

    env = {"VIRTUAL_ENV": cache.work / "venv", "CUDA_HOME": None, "CUDA_PATH": None}
    env["LD_LIBRARY_PATH"] = direct.library_path("libnvrtc").parent
    assert cache.compile("k.cu", env=env) == (direct.cubin_of(1), "compiled")


def test_a_wheel_in_an_environment_is_found_and_cached(cache):
    site = cache.work / "venv/lib/python3.12/site-packages"
    site.parent.mkdir(parents=True)
    site.symlink_to(CUDA12)
    env = {"VIRTUAL_ENV": cache.work / "venv", "CUDA_HOME": None, "CUDA_PATH": None}
    for origin in ("compiled", "cache"):
        assert cache.compile(source(cache, "k.cu", kernel(1)), env=env) == (old_cubin(), origin)


def test_a_gpu_that_the_toolkit_does_not_know_gets_its_generations_cubin(cache):
    env = {**fake_driver(archs="103"), "CUBIND_TOOLKIT": CUDA12}
    cache.ctl("compile", source(cache, "k.cu", kernel(1)), "-o", "k.cubin", env=env)
    assert (cache.work / "k.cubin").read_bytes() == old_cubin("sm_100")
    cache.ctl("link", "k.cubin", "-o", "linked", env=env)
    want = direct.link([old_cubin("sm_100")], arch="sm_100", toolkit=CUDA12)
    assert (cache.work / "linked").read_bytes() == want.cubin


@pytest.mark.parametrize("emit", ["ltoir", "ptx"])
def test_a_link_of_a_later_releases_code_names_both(cache, emit):
    code, _ = cache.compile(source(cache, "k.cu", kernel(1)), flags=["--emit", emit])
    cache.write("new.in", code)
    done = cache.ctl("link", "new.in", "--arch", "90", "--toolkit", CUDA12, status=1)
    made_by = "{}.{}".format(*direct.release())
    assert f"new.in was made by CUDA {made_by}, and nvJitLink 12.8 " in done.stderr


def test_builtins_with_no_build_id_are_told_apart_by_their_contents(cache):
    """Those of aarch64 have none."""
    real = direct.library_path("libnvrtc", CUDA12)
    builtins = next(real.parent.glob("libnvrtc-builtins.so.*"))
    contents = builtins.read_bytes().replace(b"\3\0\0\0GNU\0", b"\x7f\0\0\0GNU\0")
    altered = contents.replace(b"GNU\0", b"GNV\0", 1)
    source(cache, "k.cu", kernel(1))
    for site, data, origin in (
        ("one", contents, "compiled"),
        ("copy", contents, "cache"),
        ("other", altered, "compiled"),
    ):
        folder = cache.write(site / builtins.relative_to(CUDA12), data).parent
        shutil.copy(real, folder)
        assert cache.compile("k.cu", flags=["--toolkit", site]) == (old_cubin(), origin)
