"""What a wrapper, a shell or the processor adds to a compile is part of its entry."""

import os
import shutil
import subprocess

import pytest
from support import dropin, programs
from support.harness import kernel
from support.isolation import ALICE, as_user
from support.needs import need, need_program
from support.programs import (
    cubin_command,
    expect,
    expect_plain_result,
    host_command,
    script,
    why_missed,
)

ELF_WRAPPER = """#include <stdlib.h>
#include <unistd.h>
int main(int n, char **v) { v[n - 1] = getenv("FLAG"); execv(*v = "/usr/bin/gcc", v); }
"""


@pytest.fixture(autouse=True)
def sources(cache):
    cache.write("k.cu", "#ifndef V\n#define V 0\n#endif\n" + kernel("V"))
    cache.write("m.c", "#ifdef __AVX2__\nint avx2;\n#endif\nint v = V;\n")


def on_host(outcome, cache, *flags, compiler="gcc", **options):
    command = host_command(*flags, compiler=compiler)
    return expect_plain_result(outcome, cache, command, output="m.o", launcher=True, **options)


def test_mpicxx_and_its_variables(cache):
    command = cubin_command("-ccbin", need_program("mpicxx"))
    other = script(cache, "other", '#!/bin/sh\nexec g++ -DV=3 "$@"\n')
    settings = [{"OMPI_CPPFLAGS": "-DV=1"}, {"OMPI_CPPFLAGS": "-DV=2"}, {"OMPI_CXX": other}]
    results = set()
    for env in settings:
        results.add(expect_plain_result("miss", cache, command, env=env))
        if env is settings[1]:
            assert "the variable OMPI_CPPFLAGS changed" in why_missed(cache)
    assert len(results) == 3
    expect("hit", cache, command, env={**settings[0], "LOCAL_RANK": 5, "POD_NAME": "another"})


def test_a_wrapper_that_sources_its_flags(cache):
    cache.write("flags.sh", 'name=MY; eval "flags=\\$${name}_FLAGS"; flags="$flags -DW=$RANK"\n')
    text = f'#!/bin/bash\n. {cache.work}/flags.sh\nexec /usr/bin/gcc $flags "$@"\n'
    gcc = script(cache, "bin/gcc", text)
    cache.write("m.c", "int v = V + W;\n")
    runs = [("miss", "-DV=1", 0), ("miss", "-DV=2", 0), ("miss", "-DV=2", 8), ("hit", "-DV=1", 0)]
    results = {
        on_host(outcome, cache, compiler=gcc, env={"MY_FLAGS": flags, "RANK": rank, "SHLVL": n})
        for n, (outcome, flags, rank) in enumerate(runs)
    }
    assert len(results) == 3


def test_a_compiled_wrapper_with_the_compilers_name(cache):
    cache.write("bin/w.c", ELF_WRAPPER)
    cache.run(["gcc", "bin/w.c", "-o", "bin/gcc"])
    command = [*host_command(compiler=cache.work / "bin/gcc"), "-w"]
    for outcome, value in ("miss", 1), ("miss", 2), ("hit", 1):
        env = {"FLAG": f"-DV={value}"}
        expect_plain_result(outcome, cache, command, output="m.o", env=env, launcher=True)


@pytest.mark.parametrize("text", ["$MINE", "${MINE}", "$(echo $MINE)"])
@pytest.mark.matrix
def test_a_variable_that_nvccs_shell_expands(cache, text):
    results = {
        expect_plain_result(outcome, cache, cubin_command(f"-DV={text}"), env={"MINE": value})
        for outcome, value in (("miss", 1), ("miss", 2), ("hit", 1))
    }
    assert len(results) == 2


@pytest.mark.parametrize(
    ("flag", "reason"),
    [("$(date +%S)", "clock"), ("$(nproc)", "environment"), ("$(cat /proc/uptime)", "environment")],
)
def test_a_wrapper_that_asks_about_the_moment_or_the_machine(cache, flag, reason):
    gcc = script(cache, "gcc", f'#!/bin/sh\nexec /usr/bin/gcc -DV=1 "-DW={flag}" "$@"\n')
    on_host(reason, cache, compiler=gcc)


def test_a_wrapper_that_goes_by_the_directory(cache):
    text = '#!/bin/sh\ncase $(pwd) in *one) v=1;; *) v=2;; esac\nexec /usr/bin/gcc -DV=$v "$@"\n'
    gcc = script(cache, "gcc", text)
    for name in "one", "two":
        top = cache.write(f"{name}/m.c", "int v = V;").parent
        on_host("miss", cache, compiler=gcc, cwd=top)


@programs.needs_plain_build
@pytest.mark.parametrize("way", ["option", "wrapper", "specs", "config"])
def test_native_code_is_not_served_to_another_processor(cache, way):
    cache.write("specs", "*self_spec:\n+ -march=native\n")
    cache.write("clang.cfg", "-march=native\n")
    wrapper = script(cache, "gcc", '#!/bin/sh\nexec /usr/bin/gcc -march=native "$@"\n')
    compiler, *flags = {
        "option": ["gcc", "-march=native"],
        "wrapper": [wrapper],
        "specs": ["gcc", "-specs=specs"],
        "config": [need_program("clang"), "--config", "./clang.cfg"],
    }[way]
    for outcome in "miss", "hit":
        on_host(outcome, cache, "-DV=1", *flags, compiler=compiler)
    # The emulator has no ptrace, so what is not a hit passes through.
    nehalem = [need_program("qemu-x86_64"), "-cpu", "Nehalem"]
    command = host_command("-DV=1", *flags, compiler=shutil.which(compiler))
    expect("tracing", cache, command, wrapper=nehalem, launcher=True)
    on_host("miss", cache, "-DV=2")
    on_host("hit", cache, "-DV=2", compiler=shutil.which("gcc"), wrapper=nehalem)


def test_a_preloaded_library_may_read_any_variable(cache):
    library = "#include <stdlib.h>\n__attribute__((constructor)) void f(void) {"
    cache.write("p.c", library + 'setenv("CPATH", getenv("WHERE"), 1); }')
    cache.run(["gcc", "-shared", "-fPIC", "p.c", "-o", "p.so"])
    cache.stats()
    for value in "12":
        cache.write(f"{value}/v.h", f"#define V {value}")
        preload = ":".join(filter(None, [dropin.runtime(), f"{cache.work}/p.so"]))
        env = {**dropin.variables(cache), "LD_PRELOAD": preload, "WHERE": value}
        on_host("miss", cache, "-include", "v.h", env=env)


def test_a_sanitizer_that_fails_under_the_tracer(cache):
    """LeakSanitizer stops its own process with ptrace."""
    cache.write("check.c", "int main(void) { return 0; }")
    cache.run(["gcc", "-fsanitize=address", "check.c", "-o", "check"])
    text = f'#!/bin/sh\nASAN_OPTIONS= {cache.work}/check && exec /usr/bin/gcc "$@"\n'
    command = host_command("-DV=1", compiler=script(cache, "gcc", text))
    for _ in range(2):
        assert expect("tracing", cache, command, launcher=True).err == ""
    assert not cache.entries()


@programs.needs_plain_build
def test_libasan_in_ld_preload(cache):
    asan = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    leaks = cache.write("leaks", "leak:alloc\nleak:strdup\nleak:operator new\n")
    env = {"LD_PRELOAD": asan, "LSAN_OPTIONS": f"suppressions={leaks}:print_suppressions=0"}
    cache.stats()
    on_host("tracing", cache, "-DV=1", env=env)
    assert not cache.entries()


@pytest.mark.parametrize("use", ["test $(helper) = 0", "set -- -DW=$(helper) $@"])
def test_a_set_uid_helper(system, use):
    need(not os.statvfs(system.work).f_flag & os.ST_NOSUID, "a file system with set-uid")
    system.serve()
    system.write("m.c", "#ifdef W\nint w = W;\n#endif\n")
    system.write(
        "helper.c", '#include <stdio.h>\nint geteuid(); int main() { printf("%d", geteuid()); }'
    )
    system.run(["gcc", "helper.c", "-o", "helper"])
    (system.work / "helper").chmod(0o4755)
    gcc = script(system, "gcc", f'#!/bin/sh -e\n{use}\nexec /usr/bin/gcc "$@"\n')
    env = {"PATH": f"/usr/bin:{system.work}"}
    on_host("tracing", system, compiler=gcc, env=env, **as_user(ALICE))


def test_ccache_installed_as_gcc(cache):
    links = cache.work / "links"
    links.mkdir()
    (links / "gcc").symlink_to(need_program("ccache"))
    env = {"PATH": f"{links}:{os.environ['PATH']}", "CCACHE_DIR": cache.work / "ccache"}
    for outcome, name in ("miss", "one"), ("hit", "two"):
        source = cache.write(f"{name}/k.cu", (cache.work / "k.cu").read_text())
        first = expect_plain_result(outcome, cache, cubin_command(source=source), env=env)
    script(cache, "behind/gcc", '#!/bin/sh\nexec /usr/bin/gcc -DV=7 "$@"\n')
    env["PATH"] = f"{links}:{cache.work}/behind:{os.environ['PATH']}"
    assert expect_plain_result("miss", cache, cubin_command(source=source), env=env) != first


def test_no_variables_value_is_shown_or_stored(cache):
    gcc = script(cache, "gcc", '#!/bin/sh\nexec /usr/bin/gcc "$@"\n')
    names = ["NVCC_TOKEN", "CLANG_TOKEN", "CCC_TOKEN", "COLLECT_TOKEN", "HF_TOKEN"]
    for secret in "hunter2", "hunter3":
        on_host("miss", cache, "-DV=1", compiler=gcc, env=dict.fromkeys(names, secret))
    shown = cache.ctl("explain").stdout
    for entry in cache.entries():
        shown += cache.ctl("show", entry["id"], "--trace").stdout
        shown += cache.ctl("show", entry["id"], "--json").stdout
    assert all(name in shown for name in names)
    assert "hunter" not in shown


def test_settings_that_change_nothing_hit(cache):
    expect_plain_result("miss", cache, cubin_command(), env={"LD_LIBRARY_PATH": None})
    env = {"NVCC_THREADS": 8, "SOURCE_DATE_EPOCH": 1000, "LD_LIBRARY_PATH": "/no/where:/nor/here"}
    for flags in ["--threads=4"], ["--threads", "2"], ["-t0"]:
        expect("hit", cache, cubin_command(*flags), env=env)
    expect("miss", cache, cubin_command("--threads=many"), status=1)


def test_a_date_that_macros_paste_together(cache):
    cache.write("m.c", "#define CAT(a, b) a##b\nconst char *v = CAT(__DA, TE__); // __TIME__\n")
    for epoch in 0, 10**9:
        on_host("clock", cache, env={"SOURCE_DATE_EPOCH": epoch})
    cache.write("m.c", "int v; // not __TIME__\n")
    on_host("miss", cache)


def test_an_empty_gcc_colors(cache):
    command = host_command("-fdiagnostics-color=always")
    cache.write("m.c", "#warning look\n")
    for outcome, colours in ("miss", None), ("miss", ""), ("hit", None):
        env = {"GCC_COLORS": colours}
        done = expect(outcome, cache, command, env=env, launcher=True)
        assert done.err == cache.run(command, env=env).stderr
