"""What only the aarch64 guest can show."""

import os
import re
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
from support import dropin, programs
from support.harness import BUILD, DEPS, ROOT, kernel
from support.installing import assert_serves_by_itself
from support.remotes import with_mounts


def test_pages_have_64_kib():
    assert os.sysconf("SC_PAGESIZE") == 64 << 10


def test_nvcc_is_traced_and_its_messages_are_replayed(cache):
    cache.write("k.cu", kernel(1).replace("{", "{ int unused;"))
    command, cubin = programs.cubin_command(), cache.work / "k.cubin"
    plain = cache.run(command).stderr, cubin.read_bytes()
    assert "unused" in plain[0]
    for outcome in "miss", "hit":
        cubin.unlink()
        assert (programs.expect(outcome, cache, command).err, cubin.read_bytes()) == plain


def test_tritons_adapter(cache):
    command = [sys.executable, dropin.SOURCES / "triton_program.py", 256]
    triton = next(DEPS.glob("triton-*"))
    envs = [{"PYTHONPATH": triton, "HOME": tempfile.mkdtemp(dir=cache.work)} for _ in range(3)]
    plain = cache.run(command, env=envs.pop()).stdout
    for outcome in "miss", "hit":
        assert programs.expect(outcome, cache, command, env=envs.pop()).out == plain


@pytest.fixture
def other(cache):
    """A wrapper under which the processor is a Neoverse V1."""
    cache.write("m.c", "int v;\n")
    cpuinfo = Path("/proc/cpuinfo").read_text()
    cache.write("cpuinfo", re.sub("CPU part.*", "CPU part\t: 0xd40", cpuinfo))
    return with_mounts("mount --bind cpuinfo /proc/cpuinfo")


@pytest.mark.parametrize("flag", ["-mcpu=native", "-specs=specs"])
def test_native_code_is_not_served_to_another_model(cache, other, flag):
    cache.write("specs", "*cc1:\n+ %:local_cpu_detect(cpu)\n")
    command = programs.host_command(flag, "-frecord-gcc-switches")
    for outcome in "miss", "hit":
        ours = programs.expect_plain_result(outcome, cache, command, output="m.o")

    cache.run([*other, *command])
    theirs = (cache.work / "m.o").read_bytes()
    assert theirs != ours
    for way in {"wrapper": other}, {"env": {"GCC_CPUINFO": "cpuinfo"}}:
        programs.expect("miss", cache, command, **way)
        assert (cache.work / "m.o").read_bytes() == theirs


def test_other_code_is_served_to_another_model(cache, other):
    programs.expect("miss", cache, programs.host_command())
    programs.expect("hit", cache, programs.host_command(), wrapper=other)


@pytest.mark.parametrize(
    ("old", "new"), [(" dcpop", ""), ("implementer\t: 0x41", "implementer\t: 0x4e")]
)
def test_a_frameworks_key_tells_processors_apart(cache, old, new):
    code = "from cubind_adapters import machine; print(machine.processor(with_model=True))"
    command, env = [sys.executable, "-c", code], {"PYTHONPATH": BUILD / "lib/cubind/python"}
    wrapper = with_mounts("mount --bind cpuinfo /proc/cpuinfo")
    cache.write("cpuinfo", Path("/proc/cpuinfo").read_text().replace(old, new))
    assert cache.run([*wrapper, *command], env=env).stdout != cache.run(command, env=env).stdout


def test_the_wheel(cache):
    """Its objects are those of the cross build, as compiling them here would take very long."""
    shutil.rmtree(ROOT / "build/wheel", ignore_errors=True)
    shutil.copytree(BUILD / "obj", ROOT / "build/wheel/native/obj", dirs_exist_ok=True)
    shutil.copytree(
        BUILD / "lib", ROOT / "build/wheel/native/lib", symlinks=True, dirs_exist_ok=True
    )
    build = f"from setuptools import build_meta; build_meta.build_wheel({str(cache.work)!r})"
    cache.run([sys.executable, "-c", build], cwd=ROOT, timeout=600)
    (wheel,) = cache.work.glob("cubind-*-py3-none-linux_aarch64.whl")
    pip = next(Path(sysconfig.get_config_var("WHEEL_PKG_DIR")).glob("pip-*.whl")) / "pip"
    cache.run([sys.executable, pip, "install", "--no-index", "--no-compile", "-t", "site", wheel])
    assert_serves_by_itself(cache, cache.work / "site/cubind")
