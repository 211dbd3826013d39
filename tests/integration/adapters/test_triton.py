"""Triton's kernels and launchers, through its cache manager."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import dropin, programs
from support.harness import BUILD, DEPS, ROOT, wait_until
from support.isolation import need_root
from support.needs import need
from support.programs import expect
from support.servers import REDIS, Redis
from support.sharing import keygen

pytestmark = pytest.mark.skipif(bool(dropin.runtime()), reason="Triton does not run under ASan")

PINS = (ROOT / "scripts/requirements/triton.txt").read_text().splitlines()
VERSIONS = [line.partition("==")[2] for line in PINS if not line.startswith("#")]
USUAL = VERSIONS[1]
PROGRAM = dropin.SOURCES / "triton_program.py"
every_version = pytest.mark.parametrize("version", VERSIONS)


def installed(version):
    return need(next(DEPS.glob(f"triton-{version}"), None), f"Triton {version}")


def container(cache, version=USUAL, **more):
    """Variables with an empty home."""
    home = tempfile.mkdtemp(dir=cache.work, prefix="home-")
    stubs = programs.TOOLKIT / "lib64/stubs"
    return {"PYTHONPATH": installed(version), "HOME": home, "TRITON_LIBCUDA_PATH": stubs, **more}


def steps(*names, program=PROGRAM):
    return [sys.executable, program, *names]


def own_files(env):
    return [path for path in Path(env["HOME"]).rglob("*") if path.is_file()]


@every_version
def test_a_new_container_hits_and_gets_what_triton_alone_gives(cache, version):
    command = steps(256, 512, "launcher")
    plain_env, warm_env = container(cache, version), container(cache, version)
    plain = cache.run(command, env=plain_env).stdout
    assert expect("miss miss miss", cache, command, env=container(cache, version)).out == plain

    # Under another path, as is Triton itself, and with no C compiler.
    moved = cache.work / "moved"
    moved.mkdir()
    (moved / "site").symlink_to(installed(version))
    command = steps(*command[2:], program=shutil.copy(PROGRAM, moved))
    warm_env |= {"PYTHONPATH": moved / "site", "PATH": "/nowhere"}
    assert expect("hit hit hit", cache, command, env=warm_env).out == plain
    assert {file.name for file in own_files(warm_env)} - {"cubind.key"} == {
        file.name for file in own_files(plain_env)
    }

    listed = sorted((entry["kind"], entry["name"], entry["arch"]) for entry in cache.entries())
    assert listed[:2] == [("triton", "total", "sm_90a")] * 2
    assert [kind for kind, _, _ in listed[2:]] == ["triton-file"]
    assert cache.counts("hits_triton", "misses_triton", "hits", "misses") == (3, 3, 3, 3)


def test_with_real_paths_a_moved_program_gets_its_own_line_information(cache):
    moved = cache.work / "moved"
    moved.mkdir()
    (moved / "site").symlink_to(installed(USUAL))
    env = container(cache, CUBIND_REAL_PATHS=1)
    expect("miss miss", cache, steps(256, "launcher"), env=env)
    command = steps(256, "launcher", program=shutil.copy(PROGRAM, moved))
    there = {"PYTHONPATH": moved / "site", "CUBIND_REAL_PATHS": 1}
    plain = cache.run(command, env=container(cache, **there)).stdout
    assert expect("miss hit", cache, command, env=container(cache, **there)).out == plain


def test_show_has_registers_and_shared_memory(cache):
    shared = int(expect("miss", cache, steps(1024), env=container(cache, ARCH=100)).out.split()[1])
    (entry,) = cache.entries()
    assert entry["arch"] == "sm_100a"
    shown = cache.ctl("show", entry["id"]).stdout
    registers, shown_shared, _, name = shown.partition("NAME\n")[2].split()[:4]
    assert (int(shown_shared), name) == (shared, "total")
    assert shared > 0
    assert int(registers) > 4
    assert "total.ttgir" in shown


def test_what_cubind_wrote_to_tritons_directory_is_checked(cache):
    env = container(cache)
    plain = expect("miss", cache, steps(256), env=env).out
    for outcome in "hit", "miss":
        for file in own_files(env):
            file.write_bytes(file.read_bytes()[:20])
        assert expect(outcome, cache, steps(256), env=env).out == plain
        cache.ctl("clear")


@every_version
@pytest.mark.parametrize("warmed_under_cubind", [False, True])
@pytest.mark.matrix
def test_a_warm_directory_is_used_and_not_stored(make_cache, version, warmed_under_cubind):
    cache, builder = make_cache(), make_cache("builder")
    env, command = container(cache, version), steps(256, "launcher")
    if warmed_under_cubind:
        made = programs.run(builder, command, env=env).out
    else:
        made = builder.run(command, env=env).stdout
    assert expect("", cache, command, env=env).out == made
    assert bool(cache.pid()) == warmed_under_cubind
    assert not cache.entries()


READER = """
import hashlib, triton, triton.language as tl, consts
from triton.backends.compiler import GPUTarget

@triton.jit
def k(out):
    {body}

source = triton.compiler.ASTSource(k, {{"out": "*i32"}})
made = triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ttir"]
print([n for n in (111, 222) if str(n) + " : i32" in made])
"""
CONSTS = """
import triton, triton.language as tl
V = tl.constexpr({value})
class Settings:
    V = {value}
import deeper
@triton.jit
def get():
    return deeper.V
"""


@pytest.mark.parametrize(
    ("version", "body"),
    [(version, "tl.store(out, consts.V)") for version in VERSIONS]
    + [(USUAL, f"tl.store(out, {value})") for value in ("consts.Settings.V", "consts.get()")],
)
@pytest.mark.matrix
def test_a_constant_of_another_module_that_is_edited(cache, version, body):
    program = cache.write("reader.py", READER.format(body=body))
    env = container(cache, version, PYTHONDONTWRITEBYTECODE=1)
    for value, outcome in (111, "miss"), (222, "miss"), (111, "hit"):
        cache.write("consts.py", CONSTS.format(value=value))
        cache.write("deeper.py", f"import triton.language as tl\nV = tl.constexpr({value})")
        assert expect(outcome, cache, steps(program=program), env=env).out == f"[{value}]\n"
    assert "what the kernel reads changed" in programs.why_missed(cache)


def test_always_compile_replaces_the_entry(cache):
    """Line information has the file's time, which tells the two results apart."""
    program = shutil.copy(PROGRAM, cache.work)
    copy = steps(256, program=program)
    first = expect("miss", cache, copy, env=container(cache)).out
    os.utime(program, (1, 1))
    second = expect("miss", cache, copy, env=container(cache, TRITON_ALWAYS_COMPILE=1)).out
    assert first != second
    for _ in range(2):
        assert expect("hit", cache, copy, env=container(cache)).out == second
        assert len(cache.entries()) == 1
        cache.stop()


@every_version
@pytest.mark.matrix
def test_a_launcher_that_no_longer_loads_is_replaced(cache, version):
    """The first one needs a library that then goes."""
    cache.run(["gcc", "-shared", "-xc", "/dev/null", "-o", "libgone.so"])
    needs = f"-Wl,--no-as-needed,{cache.work}/libgone.so,--as-needed"
    gcc = programs.script(cache, "cc", '#!/bin/sh\nexec gcc $NEEDS "$@"\n')
    expect("miss", cache, steps("launcher"), env=container(cache, version, CC=gcc, NEEDS=needs))
    (cache.work / "libgone.so").unlink()
    rebuilt = programs.run(cache, steps("launcher"), env=container(cache, version, CC=gcc))
    assert (rebuilt.outcomes[0], rebuilt.outcomes[-1]) == ("hit", "miss")
    done = expect("hit", cache, steps("launcher"), env=container(cache, version, CC=gcc))
    assert (done.out, done.err) == ("built\n", "")


def test_a_script_in_place_of_ptxas_leaves_triton_alone(cache):
    real = installed(USUAL) / "triton/backends/nvidia/bin/ptxas"
    script = programs.script(cache, "wrapper", f'#!/bin/sh\nexec {real} "$@" $EXTRA\n')
    results = set()
    for outcome, extra in ("miss", ""), ("miss", "-O0"), ("hit", ""):
        env = container(cache, TRITON_PTXAS_PATH=script, EXTRA=extra)
        results.add(expect(outcome, cache, steps(256), env=env).out)
    assert len(results) == 2
    assert {entry["kind"] for entry in cache.entries()} == {"ptxas"}


def test_a_directory_that_is_baked_into_an_image_still_serves(cache):
    """It is read-only, and the image has no C compiler."""
    need_root()
    env, command = container(cache), steps(256, "launcher")
    env["PATH"] = cache.work / "tools"
    env["PATH"].mkdir()
    for name in "gcc", "as", "ld":
        (env["PATH"] / name).symlink_to(shutil.which(name))
    plain = cache.run(command, env=env).stdout
    (env["PATH"] / "gcc").unlink()

    script = f'{shutil.which("mount")} --bind -o ro "$HOME" "$HOME"; exec "$@"'
    enter = [shutil.which("unshare"), "--mount", "/bin/sh", "-ec", script, "sh"]
    assert expect("", cache, command, env=env, wrapper=enter).out == plain


@every_version
@pytest.mark.matrix
def test_another_ptxas_of_the_same_version_misses(cache, version):
    bundled = installed(version) / "triton/backends/nvidia/bin"
    for ptxas in bundled.glob("ptxas*"):
        shutil.copy(ptxas, cache.work)
    paths = {"TRITON_PTXAS_PATH": "ptxas", "TRITON_PTXAS_BLACKWELL_PATH": "ptxas-blackwell"}
    env = container(cache, version, **{name: cache.work / path for name, path in paths.items()})
    expect("miss", cache, steps(256), env=env)
    for ptxas in cache.work.glob("ptxas*"):
        with ptxas.open("ab") as file:
            file.write(b"another build")
    expect("miss", cache, steps(256), env=env)
    assert re.search(r"/ptxas(-blackwell)? changed", cache.ctl("explain").stdout)


def test_inductors_workers_and_their_parent_have_one_key(cache):
    other = programs.tool("ptxas")
    in_parent = cache.run(steps(other, 256), env=container(cache)).stdout
    in_worker = expect("miss", cache, steps(256), env=container(cache, TRITON_PTXAS_PATH=other)).out
    assert in_worker in in_parent
    assert expect("hit", cache, steps(other, 256), env=container(cache)).out == in_parent
    assert expect("miss", cache, steps(256), env=container(cache)).out != in_worker


def test_entries_travel_by_bundle_and_by_the_remote(make_cache, tmp_path):
    need(REDIS, "redis-server")
    builder, node, other = map(make_cache, ["builder", "node", "other"])
    signing, trusting = keygen(builder, "key")
    with contextlib.closing(Redis(tmp_path)) as redis:
        builder.start("--remote", redis.url, *signing, *trusting)
        made = expect("miss", builder, steps(256), "--record", "r", env=container(builder)).out
        wait_until(lambda: builder.stats()["remote_uploads"])
        builder.ctl("export", "b", "--record", "r", "--arch", "sm_90")
        node.start("--remote", redis.url, *trusting)
        other.start("--bundle", "b")
        for cache in node, other:
            assert expect("hit", cache, steps(256), env=container(cache)).out == made
        assert node.stats()["remote_hits"] == other.stats()["bundle_hits"] == 1
        builder.stop()
        node.stop()


def test_cold_ranks_compile_each_kernel_once(cache):
    command = steps(128, 256, "launcher")
    ranks = [programs.start(cache, command, env=container(cache)) for _ in range(4)]
    assert len({programs.finish(rank).out for rank in ranks}) == 1
    assert cache.counts("compiles", "entries", "bypassed") == (3, 3, 0)


@every_version
@pytest.mark.matrix
def test_a_compile_that_raises_holds_nobody_up(cache, version):
    env = container(cache, version)
    first = programs.start(cache, steps("bad", "bad", "wait"), env=env, stdin=subprocess.PIPE)
    assert [first.stdout.readline() for _ in range(2)] == ["1 raised\n", "2 raised\n"]
    assert programs.run(cache, steps("bad"), env=env).out == "1 raised\n"
    assert programs.finish(first).outcomes == ["worker_failed"] * 2
    assert not cache.entries()


def test_a_rank_that_dies_or_is_interrupted_holds_nobody_up(cache):
    env = container(cache)
    first = programs.start(cache, steps("slow", 256), env=env, stdin=subprocess.PIPE)
    assert [first.stdout.readline() for _ in range(2)] == ["slow\n", "in\n"]
    waiting = [programs.start(cache, steps(256), env=env, stdin=subprocess.DEVNULL) for _ in "ab"]
    wait_until(lambda: cache.stats()["connections"] == 4)
    waiting[0].send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in programs.finish(waiting[0], status=None).err
    first.kill()
    assert programs.finish(waiting[1]).outcomes == ["miss"]
    programs.finish(first, status=None)


@pytest.mark.parametrize("version", [VERSIONS[0], VERSIONS[-1]])
@pytest.mark.matrix
def test_dump_and_override_work_as_before(cache, version):
    usual = expect("miss", cache, steps(256), env=container(cache, version)).out
    env = container(cache, version, TRITON_DUMP_DIR=cache.work / "dump")
    expect("option", cache, steps(256), env={**env, "TRITON_KERNEL_DUMP": 1})

    (dumped,) = (cache.work / "dump").iterdir()
    for file in dumped.iterdir():
        if file.suffix == ".ttir":
            file.write_text(file.read_text().replace("arith.addf", "arith.mulf"))
        else:
            file.unlink()
    env = container(cache, version, TRITON_OVERRIDE_DIR=dumped.parent, TRITON_KERNEL_OVERRIDE=1)
    overridden = expect("option", cache, steps(256), env=env).out
    assert "Overriding" in overridden
    assert usual not in overridden
    del env["TRITON_KERNEL_OVERRIDE"]
    assert expect("hit", cache, steps(256), env=env).out == usual
    assert len(cache.entries()) == 1


def test_without_a_daemon_triton_uses_its_own_directory(make_cache):
    cache = make_cache(CUBIND_DAEMON="/nowhere")
    env = container(cache)
    cold = expect("no_daemon no_daemon", cache, steps(256, "launcher"), env=env).out
    assert expect("", cache, steps(256, "launcher"), env=env).out == cold


def test_it_is_found_where_pythonpath_is_replaced_or_ignored(cache):
    site = installed(USUAL)
    expect("miss", cache, ["env", f"PYTHONPATH={site}", *steps(256)], env=container(cache))
    code = f"import runpy, sys; sys.path.append('{site}'); "
    code += f"runpy.run_path('{PROGRAM}', run_name='__main__')"
    expect("hit", cache, [sys.executable, "-I", "-c", code, 256], env=container(cache))


def old_settings(cache):
    """What `cubinctl env` printed while it named a cache manager."""
    path = f"{installed(USUAL)}:{BUILD}/lib/cubind/python"
    names = {"LD_PRELOAD": dropin.DROPIN, "TRITON_CACHE_MANAGER": "cubind_triton:Manager"}
    return container(cache, PYTHONPATH=path, **names)


@pytest.mark.parametrize("settings", ["run", "pasted"])
def test_a_python_that_has_lost_the_drop_in_works_alone(cache, settings):
    """Its variables are replaced; or copied into it while it runs, as vLLM does for Ray."""
    env = old_settings(cache) if settings == "pasted" else container(cache)
    front = [] if settings == "pasted" else [cache.bin / "cubinctl", "run", "--"]
    plain = cache.run(steps(256), env=container(cache)).stdout
    replaced = ["env", "LD_PRELOAD=", f"PYTHONPATH={installed(USUAL)}", *steps(256)]
    assert cache.run([*front, *replaced], env=env).stdout == plain

    dump = dropin.python("import json, os; print(json.dumps(dict(os.environ)))")
    copied = cache.run([*front, *dump], env={**env, "HOME": container(cache)["HOME"]}).stdout
    code = "import json, os, runpy, sys; os.environ.update(json.loads(sys.argv.pop(1))); "
    code += f"runpy.run_path('{PROGRAM}', run_name='__main__')"
    assert cache.run(dropin.python(code, copied, 256), env=container(cache)).stdout == plain


def test_settings_that_were_pasted_go_on_working(cache):
    for _ in range(2):
        cache.run(steps(256), env=old_settings(cache))
    assert cache.counts("hits_triton", "misses_triton") == (1, 1)
    cache.run(steps(256), env={**old_settings(cache), "LD_PRELOAD": None})


def test_a_users_manager_stays_and_only_leaves_triton_out(cache):
    own = container(cache, TRITON_CACHE_MANAGER="triton.runtime.cache:FileCacheManager")
    programs.run(cache, steps(256), env=own)
    programs.run(cache, steps(512), "--only", "ptxas", env=container(cache))
    assert [entry["kind"] for entry in cache.entries()] == ["ptxas"] * 2
