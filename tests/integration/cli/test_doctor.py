"""cubinctl doctor finds each fault that is set up for it, and gives a remedy."""

import contextlib
import os
import re
import shutil

import pytest
from support import direct, dropin
from support.harness import BUILD, CUDA12, CUDA_LATEST, kernel
from support.isolation import in_namespace, need_root
from support.needs import need
from support.scripts import fake_driver, no_gpu
from support.servers import HOST, REDIS, Redis
from support.sharing import keygen
from support.terminal import on_terminal


def doctor(cache, *expected, env=None):
    """Each of `expected` must match the start of a line. Fails just if one is a problem."""
    status = int(any(line.startswith("PROBLEM") for line in expected))
    said = cache.ctl("doctor", env={**no_gpu(), **(env or {})}, status=status).stdout
    said = re.sub(" +", " ", said)
    for line in expected:
        assert re.search(f"^{line}", said, re.M), f"{line}\n{said}"
    assert not re.search(r"^PROBLEM.*\n(?! remedy: \S)", said, re.M), said
    return said


def test_a_sound_machine_without_a_gpu(cache):
    cache.start("--max-size", "1m")
    doctor(
        cache,
        f"ok NVRTC 13.*{direct.library_path('libnvrtc').resolve()}",
        "note GPU",
        rf"ok daemon a user's daemon.*pid {cache.pid()}, at {cache.socket} \(chosen by CUBIND_DIR",
        "ok sandbox",
        f"ok store 0 B of 1 MiB, in {cache.dir}",
        "ok disk .* free",
        "ok compile",
    )
    assert "\x1b[32mok" in on_terminal(cache, "doctor")


@pytest.mark.parametrize(
    ("driver", "expected"),
    [
        (
            {"archs": "90,80"},
            ["ok driver CUDA 13.0", "ok GPU 0: Fake 0, sm_90", "ok GPU 1: Fake 1, sm_80"],
        ),
        ({"archs": "90,61"}, ["PROBLEM GPU 1: .*sm_61, is too old.*\n remedy: .*earlier toolkit"]),
        ({"archs": "95"}, ["note GPU 0: .*sm_95, is newer than NVRTC.* gets sm_90"]),
        ({"version": 12020}, ["PROBLEM driver CUDA 12.2 cannot load what NVRTC 13"]),
        ({"version": 11080}, ["PROBLEM driver CUDA 11.8; .* needs 12.0"]),
        ({"fail": "cuInit=803"}, ["PROBLEM driver .*803"]),
        ({"fail": "cuInit=100"}, ["note GPU .*finds no GPU"]),
    ],
)
def test_drivers_and_gpus(cache, driver, expected):
    doctor(cache, *expected, env=fake_driver(**driver))


def test_a_driver_of_an_earlier_minor_version(cache):
    need(CUDA12.is_dir(), "CUDA 12's wheels")
    env = {**fake_driver(version=12020), "CUBIND_TOOLKIT": CUDA12}
    doctor(cache, "note driver CUDA 12.2 loads the cubins of NVRTC 12.*not its PTX", env=env)


def test_a_toolkit_of_mixed_releases(cache):
    need(CUDA_LATEST.is_dir(), "the wheels of a later CUDA 13")
    cache.write("mixed/include/cuda_runtime_api.h", "#define CUDART_VERSION  12040\n")
    cache.write("mixed/include/cuda_fp16.h", "")
    (lib := cache.work / "mixed/lib").mkdir()
    for path in CUDA_LATEST.glob("nvidia/*/lib/libnvrtc*.so.13*"):
        if ".alt." not in path.name:
            shutil.copy(path, lib)
    (lib / "libnvJitLink.so.13").symlink_to(direct.library_path("libnvJitLink"))
    doctor(
        cache,
        "PROBLEM nvJitLink 13.0 cannot link all that NVRTC 13",
        "PROBLEM headers of CUDA 12.4",
        env={"CUBIND_TOOLKIT": lib.parent},
    )
    shutil.rmtree(lib)


def test_settings_that_are_wrong(cache):
    doctor(cache, "PROBLEM NVRTC .*/no/such", env={"CUBIND_TOOLKIT": "/no/such"})
    absent = "PROBLEM daemon no daemon is running.*\n remedy: .*CUBIND_SOCKET"
    doctor(cache, absent, env={"CUBIND_SOCKET": "absent"})
    for variable in ("CUBIND_DISABLE", "NV_NVVM_VERSION"):
        env = {variable: "nvvm70"}
        doctor(cache, f"PROBLEM compile .*not cached.*\n remedy: unset {variable}", env=env)


def test_no_sandbox(cache):
    cache.start(wrapper=[BUILD / "tests/without_seccomp"])
    doctor(cache, "note sandbox seccomp is not available")


def test_a_system_daemon_without_this_toolkit(cache, make_cache):
    need(CUDA12.is_dir(), "CUDA 12's wheels")
    cache.start("--system", "--toolkit", CUDA12)
    doctor(
        make_cache("own"),
        "ok daemon a system daemon.*chosen by CUBIND_SOCKET",
        "ok daemon compiles with .*libnvrtc.so.12",
        "note daemon lacks your build.*\n remedy: .*--toolkit .*libnvrtc.so.13",
        env={"CUBIND_SOCKET": cache.socket},
    )


def test_a_small_disk_in_memory(cache):
    need_root()
    cache.dir.mkdir(0o700)
    script = (
        'mount -t tmpfs -o size=4m,mode=700 none "$1"; "$2" doctor || echo status $?; "$2" stop'
    )
    said = cache.run(in_namespace(script, cache.dir, cache.bin / "cubinctl")).stdout
    assert re.search(
        r"^PROBLEM +disk +tmpfs has [\d.]+ MiB free.*\n +remedy: +make room", said, re.M
    )
    assert "lost at a reboot" in said and "status 1" in said


def test_pins_that_fill_the_store(cache):
    cache.write("k.cu", kernel(1))
    cache.compile("k.cu")
    cache.ctl("pin", cache.entries()[0]["id"])
    cache.stop()
    cache.start("--max-size", "1k")
    doctor(cache, "PROBLEM store pinned entries take")
    cache.ctl("pin", "--undo", cache.entries()[0]["id"])
    doctor(cache, "ok store 0 B")


def test_bundles(cache, make_cache):
    cache.write("k.cu", kernel(1))
    cache.compile("k.cu")
    bundles = [cache.work / name for name in ("kept", "replaced", "rewritten")]
    for bundle in bundles:
        cache.ctl("export", bundle)
    node = make_cache("node")
    node.start(*(f"--bundle={bundle}" for bundle in bundles))
    cache.ctl("export", "replaced")
    os.truncate(bundles[2], 10)
    doctor(
        node,
        f"ok bundle {bundles[0]}, entries: 1",
        f"note bundle {bundles[1]} was replaced",
        f"PROBLEM bundle {bundles[2]} was written over",
    )
    node.stop()
    node.start("--bundle", bundles[0], *keygen(cache, "key")[1])
    assert node.compile("k.cu")[1] == "compiled"
    doctor(node, "PROBLEM bundle .*kept has entries that are damaged, withdrawn or not trusted")


def test_the_remote_is_tried_each_time(cache, tmp_path):
    need(REDIS, "redis-server")
    sign, trust = keygen(cache, "key")
    with contextlib.closing(Redis(tmp_path, password="sesame")) as redis:
        address = f"{HOST}:{redis.port}"
        cache.start("--remote", f"redis://:guess@{address}", *sign, *trust)
        assert "guess" not in doctor(cache, f"PROBLEM remote redis://{address}.*(?i:pass)")
        cache.stop()
        cache.start("--remote", f"redis://:sesame@{address}")
        doctor(cache, "ok remote .* answers", "PROBLEM remote nothing is read")
        cache.stop()
        cache.start("--remote", f"redis://:sesame@{address}", *trust)
        doctor(cache, "ok remote .* answers", "note remote nothing is uploaded")
    doctor(cache, f"PROBLEM remote redis://{address}", r"ok compile works \(cache\)")
    assert "is down" in cache.ctl("stats").stdout


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("socket(AF_UNIX, SOCK_STREAM, 0)", "PROBLEM compile .* sm_100: .*system call socket,"),
        ('open("/none", O_RDONLY)', r"PROBLEM compile .* sm_100: .*called open\(/none\)"),
        ("uname(&(struct utsname){0}) + getuid() + fsync(2)", "ok compile .* sm_100"),
    ],
    ids=["socket", "open", "harmless"],
)
def test_a_call_that_keeps_one_gpus_compiles_from_the_cache_is_named(cache, call, expected):
    real = direct.library_path("libnvrtc").resolve()
    builtins = next(real.parent.glob("libnvrtc-builtins.so.*.*"))
    odd = cache.work / "odd" / "libnvrtc.so.13"
    odd.parent.mkdir()
    (odd.parent / builtins.name).symlink_to(builtins)
    command = ["cc", "-shared", "-fPIC", "-Wl,--build-id,--no-as-needed", "-o", odd, real]
    command += [f"-Wl,-rpath,{real.parent}", f'-DREAL_NVRTC="{real}"', f"-DCALL={call}"]
    script = cache.write("version.map", "libnvrtc.so.13 { global: nvrtc*; };")
    command += [f"-Wl,--version-script={script}", dropin.SOURCES / "odd_nvrtc.c"]
    cache.run(command)
    env = {**fake_driver(archs="90,100"), "CUBIND_TOOLKIT": odd}
    doctor(cache, "ok compile .* sm_90", expected, env=env)


def test_a_store_that_its_group_can_write_to(cache):
    cache.dir.mkdir()
    cache.dir.chmod(0o770)
    cache.start()
    cache.logs("writable by its group")
    doctor(cache, "PROBLEM store is writable by its group.*\n remedy: chmod")
    cache.dir.chmod(0o700)
    doctor(cache, "ok store")
