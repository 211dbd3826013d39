"""prewarm runs a record's commands again, and the unmodified program then hits on a new node."""

import functools
import hashlib
import os
import shutil

import pytest
from support import dropin, programs, wire
from support.harness import BUILD, descendants, is_running, kernel, process_name, wait_until
from support.isolation import ALICE, DOCKER, as_user, under
from support.needs import need
from support.programs import cubin_command, host_command, record, script, tool

# cicc crashes with a sanitizer's runtime preloaded, so that build is only used as a launcher.
SANITIZED = bool(dropin.runtime())
expect = functools.partial(programs.expect, launcher=SANITIZED)
expect_plain_result = functools.partial(programs.expect_plain_result, launcher=SANITIZED)

# Both the path and its CRC reach the output: by __FILE__, and in the private kernel's name.
NAMES_ITS_PATH = """#include "v.h"
namespace { __global__ void hidden(const char **p) { *p = __FILE__; } }
void *address() { return (void *)hidden; }
""" + kernel("V")

PTX = """.version 8.0
.target {target}
.address_size 64
.visible .entry k() {{ ret; }}
"""

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def builder(make_cache):
    """A machine with an empty store, and a directory of its own for scratch space."""
    builder = make_cache("builder")
    builder.scratch = builder.work / "scratch"
    builder.scratch.mkdir()
    return builder


def prewarm(builder, cache, *flags, env=None, status=0, wrapper=()):
    env = {"TMPDIR": builder.scratch, **(env or {})}
    command = [*wrapper, builder.bin / "cubinctl", "prewarm", cache.work / "r", *flags]
    done = builder.run(command, env=env, status=status)
    assert not list(builder.scratch.iterdir())
    return done


def assemble(cache, target="sm_80", arch="sm_90"):
    cache.write("gen/k.ptx", PTX.format(target=target))
    return [tool("ptxas"), f"--gpu-name={arch}", "gen/k.ptx", "-o", "gen/k.cubin"]


def remove(cache, name="gen"):
    shutil.rmtree(cache.work / name)


def test_a_directory_that_is_gone_is_built_under_its_own_name(cache, builder, make_cache):
    def generate(arch, value=1):
        """As FlashInfer does it, in a directory that is named for the arch."""
        source = cache.write(f"gen/{arch}/sources/k.cu", NAMES_ITS_PATH)
        cache.write(f"gen/{arch}/include/v.h", f"#define V {value}\n")
        where = cache.work / f"gen/{arch}"
        command = [tool("nvcc"), "-MD", "-MF", where / "k.d", f"-I{where}/include", "-cubin"]
        command += [f"-gencode=arch=compute_{arch},code=sm_{arch}", source, "-o", where / "k.cubin"]
        return command, {"cwd": where, "env": {"PWD": where}}

    command, options = generate("90a")
    record(cache, command, **options)
    remove(cache)
    done = prewarm(builder, cache, "--arch", "sm_90,sm_100", wrapper=under("refuse", DOCKER))
    assert done.stdout.startswith("2 built, 0 already cached, 0 failed") and not done.stderr
    assert not (cache.work / "gen").exists()
    assert prewarm(builder, cache).stdout.startswith("0 built, 1 already cached")

    bundle = cache.work / "b"
    exported = builder.ctl("export", bundle, "--record", cache.work / "r", "--arch", "100")
    assert exported.stdout.startswith("1 entry") and not exported.stderr
    assert builder.ctl("export", bundle, "--record", cache.work / "r").stdout.startswith("2 ")
    node = make_cache("node", CUBIND_BUNDLE=str(bundle))
    for arch in "90a", "100a":
        command, options = generate(arch)
        cubin = expect_plain_result("hit", node, command, **options)
        assert f"{options['cwd']}/sources/k.cu".encode() in cubin
        assert f"{options['cwd']}/include/v.h" in (options["cwd"] / "k.d").read_text()
    command, options = generate("90a", value=2)
    expect("miss", node, command, **options)


def test_a_hit_is_recorded_and_the_disk_is_left_as_it_is(cache, builder):
    cache.write("gen/k.cu", '#include "v.h"\n' + kernel("V"))
    cache.write("gen/headers/real.h", "#define V 1\n")
    (cache.work / "gen/v.h").symlink_to("headers/real.h")
    cache.write("gen/options", "-DUNUSED\n")
    command = cubin_command("-optf", "gen/options", source="gen/k.cu", output="gen/k.cubin")
    expect("miss", cache, command)
    record(cache, command, outcome="hit")
    plain = (cache.work / "gen/k.cubin").read_bytes()
    shutil.copytree(cache.work / "gen", cache.work / "kept", symlinks=True)

    remove(cache, "gen/headers")
    for name in "v.h", "options":
        (cache.work / "gen" / name).unlink()
    later = {"k.cu": kernel(7), "k.cubin": "mine"}
    for name, text in later.items():
        cache.write(f"gen/{name}", text)
    assert prewarm(builder, cache).stdout.startswith("1 built")
    assert {path.name: path.read_text() for path in (cache.work / "gen").iterdir()} == later

    remove(cache)
    (cache.work / "kept").rename(cache.work / "gen")
    (cache.work / "gen/k.cubin").unlink()
    expect("hit", builder, command)
    assert (cache.work / "gen/k.cubin").read_bytes() == plain


def test_an_installed_header_is_taken_from_the_disk_if_it_is_there(cache, builder):
    cache.write("m.c", "#include <v.h>\nint v = V;\n")
    header = cache.write("site-packages/v.h", "#define V 1\n")
    command = host_command(f"-I{header.parent}")
    record(cache, command)
    header.unlink()
    for value in 1, 2:
        assert prewarm(builder, cache).stdout.startswith("1 built")
        header.write_text(f"#define V {value}\n")
        expect_plain_result("hit", builder, command, output="m.o")
        header.write_text("#define V 2\n")


@pytest.mark.long
@pytest.mark.parametrize("release", [12, 13])
@pytest.mark.parametrize(
    "options",
    [
        "-c -O3 -arch=sm_90",
        "-cubin -G -arch=sm_90",
        "-dc -arch compute_90 -code sm_90,compute_90",
        "-shared -Xcompiler -fPIC -Xlinker --build-id=none -arch=sm_90",
        "-cubin -lineinfo -arch=sm_90",
        "-fatbin -gencode arch=compute_90,code=[sm_90,compute_90]",
        "-ptx -arch=compute_90 --threads 2",
    ],
)
def test_each_kind_of_output_is_as_nvcc_makes_it(cache, builder, release, options):
    nvcc = tool("nvcc") if release == 13 else need(shutil.which(programs.NVCC_12), "nvcc 12")
    # The directory is reached by a link, and the loader is given one that only a GPU's node has.
    (cache.work / "home").symlink_to(cache.work / "volume")
    where = cache.work / "home/gen"
    env = {"PWD": where, "TMPDIR": where / "tmp", "LD_LIBRARY_PATH": where / "driver"}

    def generate(arch):
        for name, text in {"k.cu": NAMES_ITS_PATH, "v.h": "#define V 1\n"}.items():
            os.utime(cache.write(f"volume/gen/{name}", text), (1e9, 1e9))
        for name in "tmp", "driver":
            (where / name).mkdir()
        return [nvcc, *options.replace("90", arch).split(), "k.cu", "-o", "out"]

    record(cache, generate("90"), cwd=where, env=env)
    remove(cache, "volume")
    assert prewarm(builder, cache, "--arch", "80").stdout.startswith("1 built")
    expect_plain_result("hit", builder, generate("80"), output="out", cwd=where, env=env)


def test_a_temporary_input_and_the_spool_of_a_killed_run_serve_too(cache, builder):
    def as_xla_does(name):
        source = cache.write(f"gen/{name}", PTX.format(target="sm_80"))
        source.chmod(0o600)
        return [tool("ptxas"), source, "-o", f"{source}.out", "-arch=sm_90"]

    (cache.work / "r").mkdir(0o700)
    env = {"TMPDIR": cache.work / "gen"}
    expect("miss", cache, as_xla_does("tmpA1b2C3"), env={**env, "CUBIND_RECORD": cache.work / "r"})
    remove(cache)
    assert prewarm(builder, cache).stdout.startswith("1 built")
    expect_plain_result("hit", builder, as_xla_does("tmpD4e5F6"), "gen/tmpD4e5F6.out", env=env)
    next((cache.work / "r").glob("entry-*")).chmod(0o666)
    assert "only from a record" in prewarm(builder, cache, "--arch", "80", status=1).stderr


def test_a_command_for_several_archs_is_run_as_it_is(cache, builder):
    cache.write("k.ptx", PTX.format(target="sm_80"))
    archs = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in (80, 90)]
    command = [tool("nvcc"), "-fatbin", *archs, "k.ptx", "-o", "k.fatbin"]
    record(cache, command)
    assert prewarm(builder, cache, "--arch", "89,100").stdout.startswith("1 built, 0 already")
    expect_plain_result("hit", builder, command, output="k.fatbin")


def test_ptxas_is_run_for_other_archs(cache, builder):
    record(cache, assemble(cache))
    remove(cache)
    done = prewarm(builder, cache, "--arch", "80,100")
    assert done.stdout.startswith("2 built") and not done.stderr
    for arch in "sm_80", "sm_100":
        command = assemble(cache, arch=arch)
        expect_plain_result("hit", builder, command, output="gen/k.cubin")


@pytest.mark.parametrize(("target", "status"), [("sm_90", 0), ("sm_90a", 1)])
def test_a_source_that_names_its_arch_is_pointed_out(cache, builder, target, status):
    record(cache, assemble(cache, target, target))
    assert not prewarm(builder, cache, "--arch", "90").stderr
    done = prewarm(builder, cache, "--arch", "100", status=status)
    assert "gen/k.ptx itself names sm_90, so on sm_100" in done.stderr
    if status:
        assert "cannot build what ptxas made of gen/k.ptx for sm_100a" in done.stderr
        assert "ptxas fatal" in done.stderr
    assert len(builder.entries()) == 2 - status


def test_variables_are_the_recorded_ones_and_secrets_stay_out(cache, builder):
    cache.write("gen/m.c", "#include <v.h>\nint v = V;\nconst char *file = __FILE__;\n")
    cache.write("gen/found/v.h", "#define V 1\n")
    env = {"CPATH": cache.work / "gen/found", "NVCC_TOKEN": "hunter2", "HF_TOKEN": "hunter3"}
    command = host_command(source=cache.work / "gen/m.c", output="gen/m.o")
    record(cache, command, env=env)
    assert b"hunter" not in (cache.work / "r").read_bytes()
    (cache.work / "gen").rename(cache.work / "kept")

    for other in {}, {"NVCC_TOKEN": "another"}:
        said = prewarm(builder, cache, env=other, status=1).stderr
        assert "it depends on the variable NVCC_TOKEN" in said
    own = {"NVCC_TOKEN": "hunter2", "CPATH": "/usr", "NVCC_APPEND_FLAGS": "-G", "CLANG_X": 1}
    assert prewarm(builder, cache, env=own).stdout.startswith("1 built")
    (cache.work / "kept").rename(cache.work / "gen")
    expect_plain_result("hit", builder, command, output="gen/m.o", env=env)


@programs.needs_plain_build
def test_a_wrapper_is_run_only_with_the_variables_that_it_had(cache, builder):
    text = '#!/bin/sh\nexec /usr/bin/gcc "-DV=$CHOICE" "$@"\n'
    wrapper = script(cache, "bin/gcc", text)
    cache.write("m.c", "int v = V;\n")
    command = host_command(compiler=wrapper)
    env = {name: cache.env[name] for name in cache.env if name.endswith("SAN_OPTIONS")}
    env["CHOICE"] = 12345678
    cache.ctl("run", "--record", "r", "--", cache.bin / "cubinctl", *command, env=env)
    assert b"12345678" not in (cache.work / "r").read_bytes()
    for other, cause in ({"CHOICE": 2}, "variable CHOICE"), ({"MORE": 1}, "set of variables"):
        assert cause in prewarm(builder, cache, env={**env, **other}, status=1).stderr

    # A script is told the path by which it was started, which would be the scratch directory's.
    wrapper.unlink()
    assert "not on this machine" in prewarm(builder, cache, env=env, status=1).stderr
    script(cache, wrapper, text)
    assert prewarm(builder, cache, env=env).stdout.startswith("1 built")
    cache.run(command, env=env)
    plain = (cache.work / "m.o").read_bytes()
    (cache.work / "m.o").unlink()
    expect("hit", builder, command, launcher=True, env=env)
    assert (cache.work / "m.o").read_bytes() == plain


def test_arguments_reach_no_shell(cache, builder):
    name = "gen/$(touch made);`touch made` \x1b[31m.ptx"
    cache.write(name, PTX.format(target="sm_90"))
    command = [tool("ptxas"), "-arch=sm_90", name, "-o", "k.cubin"]
    record(cache, command)
    done = prewarm(builder, cache, "--arch", "90,100")
    assert done.stdout.startswith("2 built") and "touch made" in done.stderr
    assert "\x1b" not in done.stderr
    expect_plain_result("hit", builder, command)


@pytest.mark.parametrize(
    ("owner", "mode"),
    [
        ((-1, -1), 0o646),
        pytest.param((ALICE, -1), 0o644, marks=needs_root),
        pytest.param((-1, ALICE), 0o664, marks=needs_root),
    ],
    ids=["everybody", "user", "group"],
)
def test_commands_are_run_only_from_a_record_of_the_users_own(cache, builder, owner, mode):
    command = assemble(cache)
    record(cache, command)
    os.chown(cache.work / "r", *owner)
    (cache.work / "r").chmod(mode)
    assert "only from a record that this user" in prewarm(builder, cache, status=1).stderr
    assert not builder.entries()
    # Appending would make the commands this user's own.
    done = cache.ctl("run", "--record", "r", "--append", "--", *command, status=None)
    assert done.returncode and "cannot append: r has commands" in done.stderr


def test_the_toolkit_is_the_one_that_is_here(cache, builder):
    copy = cache.work / "toolkit/bin/ptxas"
    copy.parent.mkdir(parents=True)
    shutil.copy(tool("ptxas"), copy)
    command = [copy, *assemble(cache)[1:]]
    record(cache, command)
    copy.unlink()
    assert f"{copy} is not here" in prewarm(builder, cache, status=1).stderr

    assert prewarm(builder, cache, "--toolkit", programs.TOOLKIT).stdout.startswith("1 built")
    options = {"output": "gen/k.cubin"}
    newer = expect_plain_result("hit", builder, assemble(cache), **options)
    shutil.copy(need(shutil.which("ptxas", path=programs.NVCC_12.parent), "nvcc 12"), copy)
    assert prewarm(builder, cache).stdout.startswith("1 built")
    assert expect_plain_result("hit", builder, command, **options) != newer


def test_where_tracing_is_refused_nothing_is_run(cache, builder):
    record(cache, assemble(cache))
    (cache.work / "gen/k.cubin").unlink()
    builder.start()
    builder.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # which needs ptrace too
    refusals = {"ptrace": under("refuse", "ptrace"), "filter": [BUILD / "tests/without_seccomp"]}
    for what, wrapper in refusals.items():
        assert f"{what} is refused" in prewarm(builder, cache, status=1, wrapper=wrapper).stderr
    assert not builder.entries() and not (cache.work / "gen/k.cubin").exists()


def test_a_command_that_failed_is_not_run_again(cache, builder):
    command = assemble(cache, target="sm_100", arch="sm_90")
    record(cache, command, status=255)
    assert prewarm(builder, cache).stdout.startswith("0 built, 0 already cached, 0 failed")


def test_a_signal_leaves_no_compiler_and_no_scratch_directory(cache, builder):
    cache.write("m.c", '#if __has_include("v.h")\n#include "v.h"\n#endif\nint v;\n')
    record(cache, host_command())
    os.mkfifo(cache.work / "v.h")
    command = [builder.bin / "cubinctl", "prewarm", "r"]
    process = builder.popen(command, env={"TMPDIR": builder.scratch})

    wait_until(lambda: "cc1" in map(process_name, descendants(process.pid)))
    started = descendants(process.pid)
    assert list(builder.scratch.iterdir())
    process.kill()
    process.communicate()
    wait_until(lambda: not any(map(is_running, started)))
    assert not list(builder.scratch.iterdir()) and not builder.entries()


def test_a_user_builds_under_a_directory_that_is_closed_to_them(system, make_cache):
    system.write("home/gen/m.c", "const char *file = __FILE__;\n")
    home = system.work / "home"
    command = host_command(source=home / "gen/m.c", output=home / "gen/m.o")
    recorder = make_cache("recorder", work=system.work)
    record(recorder, command)
    home.chmod(0o700)
    own = system.work / "alice"
    own.mkdir()
    os.chown(own, ALICE, ALICE)
    alice = make_cache("alice/cache", work=system.work)
    alice.bin = system.bin
    assert alice.ctl("prewarm", "r", **as_user(ALICE)).stdout.startswith("1 built")
    alice.ctl("export", own / "b", **as_user(ALICE))
    node = make_cache("node", work=system.work)
    node.ctl("import", own / "b")
    expect_plain_result("hit", node, command, output="home/gen/m.o")


def test_appending_adds_the_command_to_an_entry_that_was_only_named(cache, builder):
    command = assemble(cache)
    record(cache, command)
    path = cache.work / "r"
    body = path.read_bytes()[:-32]
    named = b"".join(
        wire.field(3, b"".join(wire.field(*part) for part in wire.fields(value) if part[0] != 4))
        for tag, value in wire.fields(body[16:])
        if tag == 3
    )
    path.write_bytes(body[:16] + named + hashlib.sha256(body[:16] + named).digest())
    assert "only its program can" in prewarm(builder, cache, status=1).stderr
    for _ in range(2):
        record(cache, command, "--append", outcome="hit")
    assert path.read_bytes().count(b"--gpu-name") == 1
    assert prewarm(builder, cache).stdout.startswith("1 built, 0 already cached, 0 failed")
