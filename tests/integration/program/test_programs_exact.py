"""A program's entry holds only where the real program would give the same."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support import programs
from support.harness import ROOT, kernel
from support.isolation import install_for_all, need_root
from support.needs import need, need_program
from support.programs import USES_V, Gate, cubin_command, expect, expect_plain_result, tool


def define(cache, path, value):
    return cache.write(path, f"#define V {value}\n")


def test_an_edit_that_only_the_host_pass_sees(cache):
    cache.write("k.cu", '#ifndef __CUDA_ARCH__\n#include "v.h"\nconst char *text = V;\n#endif\n')
    for value, outcome in ("first", "miss"), ("other", "miss"), ("first", "hit"):
        define(cache, "v.h", f'"{value} text"')
        expect(outcome, cache, [tool("nvcc"), "-c", "k.cu"])
        assert f"{value} text".encode() in (cache.work / "k.o").read_bytes()


def test_a_header_that_shadows_another_or_is_asked_after(cache):
    cache.write("k.cu", "#if __has_include(<more.h>)\n#define k more\n#endif\n" + USES_V)
    define(cache, "low/v.h", 1)
    (cache.work / "high").mkdir()
    command = cubin_command("-Ihigh", "-Ilow")
    results = {expect_plain_result("miss", cache, command)}
    for new in "high/v.h", "v.h", "low/more.h":
        define(cache, new, len(results) + 1)
        results.add(expect_plain_result("miss", cache, command))
    assert len(results) == 4
    assert "low/v.h is now shadowed by high/v.h" in cache.ctl("explain").stdout


def test_variables(cache):
    cache.write("k.cu", "#ifndef V\n#include <v.h>\n#endif\n" + kernel("V"))
    define(cache, "one/v.h", 1)
    define(cache, "two/v.h", 2)
    settings = [{"NVCC_APPEND_FLAGS": "-DV=3"}, {"NVCC_PREPEND_FLAGS": "-DV=4"}]
    settings += [{"CPATH": cache.work / name} for name in ("one", "two")]
    assert len({expect_plain_result("miss", cache, cubin_command(), env=e) for e in settings}) == 4
    unread = {"CUDA_VISIBLE_DEVICES": 3, "RANK": 3, "PATH": f"/nowhere:{os.environ['PATH']}"}
    expect("hit", cache, cubin_command(), env={**settings[0], **unread, "TMPDIR": cache.work})


def test_another_gcc_on_path_and_a_wrappers_own_variable(cache):
    cache.write("k.cu", "#ifndef V\n#define V 1\n#endif\n" + kernel("V"))
    env = {"PATH": f"{cache.work}/tools:{os.environ['PATH']}", "extra": ""}
    results = {expect_plain_result("miss", cache, cubin_command(), env=env)}
    for flag in "-DV=2", "-DV=3", "$extra":
        programs.script(cache, "tools/gcc", f'#!/bin/sh\nexec /usr/bin/gcc {flag} "$@"\n')
        results.add(expect_plain_result("miss", cache, cubin_command(), env=env))
    results.add(expect_plain_result("miss", cache, cubin_command(), env={**env, "extra": "-DV=4"}))
    assert len(results) == 4
    expect("hit", cache, cubin_command(), env=env)


def test_a_file_of_options(cache):
    cache.write("k.cu", kernel("V"))
    for value, outcome in (1, "miss"), (2, "miss"), (1, "hit"):
        cache.write("flags", f"-DV={value}")
        expect_plain_result(outcome, cache, cubin_command("--options-file", "flags"))


def test_a_file_that_the_assembler_reads(cache):
    cache.write("main.c", 'asm(".incbin \\"data\\"");\n')
    command = ["gcc", "-c", f"-I{programs.TOOLKIT}/include", "main.c"]
    for data, outcome in ("1234", "miss"), ("5678", "miss"), ("1234", "hit"):
        cache.write("data", data)
        expect_plain_result(outcome, cache, command, output="main.o")


@pytest.mark.parametrize("settled", [False, True])
def test_a_file_that_is_edited_during_the_compile(cache, settled):
    cache.write("k.cu", USES_V)
    header = define(cache, "v.h", 1)
    gate = Gate(cache)
    gate.wait_until_reached()
    before = header.stat()
    define(cache, header, 2)
    if settled:  # and put back as it was, times and all
        define(cache, header, 1)
        os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    done = gate.finish()
    assert done.outcomes == ["file"]
    assert "v.h changed during the compile" in done.lines
    assert not cache.entries()


@pytest.mark.parametrize(
    ("include", "flags"),
    [
        ('"{old}/lib/v.h"', "-I{top}/lib"),
        ("HEADER", '-I{top}/lib -DHEADER="{old}/lib/v.h"'),
        ('"v.h"', "-I{top}/lib -Xcompiler -iquote{old}/lib"),
        ('"old/lib/v.h"', "-I{top}/lib"),
        ("<link.h>", "-isystem {top}/lib"),
    ],
    ids=["absolute", "macro", "forwarded", "from above", "link"],
)
@pytest.mark.matrix
def test_a_path_that_does_not_follow_its_root(cache, include, flags):
    """The header lies under a directory that moves, but the compile reaches it by another way."""
    old, new = cache.work / "old", cache.work / "new"
    cache.write("k.cu", f"#include {include.format(old=old)}\n" + kernel("V"))
    header = define(cache, old / "lib/v.h", 1)
    (old / "lib/link.h").symlink_to(header)

    def command(top):
        return cubin_command(*flags.format(old=old, top=top).split(), source=cache.work / "k.cu")

    expect("miss", cache, command(old))
    expect("hit", cache, command(old))
    shutil.copytree(old, new, symlinks=True)
    define(cache, header, 2)
    expect_plain_result("miss", cache, command(new))


@pytest.mark.parametrize("hooked", [True, False])
@pytest.mark.matrix
def test_a_system_header_that_climbs_out_of_its_root(cache, hooked):
    """GCC opens it under its resolved name, which lies under no root."""
    if not hooked:
        cache.bin = install_for_all(cache.work)
        (cache.work / "lib/cubind/libcubind-tracee.so").unlink()
    cache.write("src/k.cu", "#include <top.h>\n" + kernel("V"))
    for name, value in ("one", 1), ("two", 2):
        top = cache.write(f"{name}/include/top.h", '#include "../shared/v.h"\n').parent
        define(cache, f"{name}/shared/v.h", value)
        command = cubin_command("-isystem", top)
        expect_plain_result("miss", cache, command, cwd=cache.work / "src", launcher=True)


def test_a_link_that_is_turned_to_another_directory(cache):
    cache.write("k.cu", "#include <current/v.h>\n" + kernel("V"))
    link = cache.work / "include/current"
    for value in 1, 2:
        define(cache, f"include/{value}/v.h", value)
    for value, outcome in (1, "miss"), (2, "miss"), (1, "hit"):
        link.unlink(missing_ok=True)
        link.symlink_to(str(value))
        expect_plain_result(outcome, cache, cubin_command("-isystem", link.parent))


@pytest.mark.parametrize(
    ("flags", "env"),
    [
        (["-rdc=true"], {}),
        ([], {"NVCC_APPEND_FLAGS": "-rdc true"}),
        ([], {"CUBIND_REAL_PATHS": 1}),
        (["-G"], {}),
    ],
)
@pytest.mark.matrix
def test_paths_stay_real_where_they_matter(cache, flags, env):
    for name, outcome in ("one", "miss"), ("two", "miss"), ("two", "hit"):
        source = cache.work / name / "k.cu"
        if not source.exists():
            cache.write(source, "static __device__ int n;\n" + kernel("n++"))
        expect_plain_result(outcome, cache, cubin_command(*flags, source=source), env=env)


def test_a_moved_venv_hits(cache):
    """With its own nvcc, as from NVIDIA's wheels, and the source in a directory above it."""
    cache.write("k.cu", USES_V)
    venv = cache.work / "venv"
    define(cache, venv / "site/lib/include/v.h", 1)
    toolkit = programs.TOOLKIT.resolve()
    shutil.copytree(toolkit / "bin", venv / "site/cuda/bin")
    for entry in toolkit.iterdir():
        if entry.name != "bin":
            (venv / "site/cuda" / entry.name).symlink_to(entry)
    for outcome in "miss", "hit":
        nvcc = venv / "site/cuda/bin/nvcc"
        command = [
            nvcc,
            "-cubin",
            "-MD",
            "-isystem",
            venv / "site/lib/include",
            cache.work / "k.cu",
        ]
        env = {"PATH": f"{venv}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": venv / "lib"}
        expect_plain_result(outcome, cache, command, output="k.d", env=env)
        venv = venv.rename(cache.work / f"moved-after-{outcome}")
    with (venv / "site/cuda/bin/ptxas").open("ab") as ptxas:
        ptxas.write(b"another build")
    command[0], command[4] = venv / "site/cuda/bin/nvcc", venv / "site/lib/include"
    expect("miss", cache, command, env={**env, "LD_LIBRARY_PATH": venv / "lib"})


def test_another_container_of_one_image_hits(cache):
    """It has its own mounts and so its own inodes, host name, loader's cache and time zone."""
    need_root()
    cache.write("image/k.cu", USES_V)
    define(cache, "image/v.h", 1)
    container = """
        mount -t tmpfs none /mnt; cp -r image /mnt/app
        cp -a /etc /mnt/etc; mount --bind /mnt/etc /etc
        hostname "node$$"; echo "$$" >>/etc/ld.so.cache
        rm -f /etc/localtime; echo "$$" >/etc/localtime
        cd /mnt/app; exec "$@"
    """
    enter = ["unshare", "--mount", "--uts", "sh", "-ec", container, "sh"]
    for outcome in "miss", "hit":
        cache.stats()
        expect(outcome, cache, cubin_command(), wrapper=enter, launcher=True)
        cache.stop()


CALL = re.compile(r'^(\d+) +(\w+)\((?:AT_FDCWD, )?"([^"]+)"(.*)')
LEFT_OUT = re.compile(r"/proc/|/sys/|/dev/|/etc/ld.so.cache|/etc/localtime|.*/tmpxft_|/tmp/cc\w+\.")


@pytest.mark.parametrize("nvcc", [13, 12])
@pytest.mark.matrix
def test_the_trace_has_all_that_strace_sees(cache, nvcc):
    nvcc = tool("nvcc") if nvcc == 13 else need(shutil.which(programs.NVCC_12), "nvcc 12")
    cache.write("k.cu", "#include <cuda_fp16.h>\n" + USES_V)
    define(cache, "v.h", 1)
    libraries = f"-L{Path(nvcc).parents[1]}/lib"
    command = [nvcc, "-shared", "-Xcompiler=-fPIC", libraries, "k.cu", "-o", "k.so"]
    cache.run([need_program("strace"), "-f", "-e", "trace=%file", "-o", "calls", *command])
    expect("miss", cache, command, launcher=True)
    trace = cache.ctl("show", cache.entries()[0]["id"], "--trace").stdout.partition("\nTrace")[2]
    trace = trace.replace("the interface of ", "")  # all that ld reads of a large library
    steps = [line.split(maxsplit=1) for line in trace.splitlines()[1:]]
    traced = {os.path.normpath(path) for _, path in steps}
    hashed = {os.path.normpath(path) for kind, path in steps if kind != "present"}
    resolved = {os.path.realpath(cache.work / path) for _, path in steps}

    missing, checked = set(), 0
    for line in (cache.work / "calls").read_text().splitlines():
        if not (call := CALL.match(line)) or LEFT_OUT.match(call[3]) or call[3].endswith("k.so"):
            continue
        name, path = call[2], os.path.normpath(call[3])
        if Path(cache.work, path).is_dir() or f"PATH's {Path(path).name}" in traced:
            continue
        if name in ("readlink", "readlinkat"):
            found = not Path(path).exists() or os.path.realpath(path) in resolved
        else:
            found = path in (hashed if name in ("open", "openat", "execve") else traced)
        checked += 1
        missing |= set() if found else {line}
    assert checked > 2000
    assert not missing


def test_every_variable_that_the_tools_read_is_accounted_for(cache):
    cache.write("k.cu", "#warning to be shown\n" + kernel(1))
    cache.run(["cc", "-shared", "-fPIC", ROOT / "tests/dropin/getenv_log.c", "-o", "log.so"])
    command = [tool("nvcc"), "-shared", "-Xcompiler=-fPIC", f"-L{programs.TOOLKIT}/lib", "k.cu"]
    cache.run(command, env={"LD_PRELOAD": cache.work / "log.so"})
    # Those for temporary files, locks, memory, make's job server and macOS; and a self-test's.
    harmless = "TMPDIR TMP TEMP TEMPDIR LIBNVVM_DISABLE_CONCURRENT_API MALLOC_CONF MAKEFLAGS bar"
    harmless += " AS_SECURE_LOG_FILE"
    traced = "PATH PWD TERM NOCOLOR"
    read = set((cache.work / "variables").read_text().split()) - {
        *harmless.split(),
        *traced.split(),
    }
    assert len(read) > 40

    # A failed compile is stored too, with the variables that were keyed.
    cache.write("bad.ptx", "")
    expect("miss", cache, [tool("ptxas"), "bad.ptx"], env=dict.fromkeys(read, ""), status=255)
    shown = cache.ctl("show", cache.entries()[0]["id"], "--trace").stdout
    assert {name for name in read if f" {name}\n" not in shown} == set()
