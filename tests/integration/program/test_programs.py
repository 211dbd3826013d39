"""Which runs of nvcc, ptxas and the host compiler are cached, and that a hit is whole."""

import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
import tempfile

import pytest
from support import dropin, programs
from support.harness import CUBINCTL, CUDA12, kernel
from support.needs import need, need_program
from support.programs import USES_V, cubin_command, expect, expect_plain_result, tool

WARNS = kernel("1").replace("{", "{ int unused;")
HOST = '#include <cuda_runtime_api.h>\n#include "v.h"\nextern "C" int v() { return V; }\n'


def tree(cache, name, source=USES_V):
    cache.write(f"{name}/include/v.h", "#define V 1\n")
    return cache.write(f"{name}/k.cu", source).parent


def prerequisites(depfile):
    return depfile.read_text().replace("\\\n", "").split()


@pytest.mark.parametrize(
    ("nvcc", "mode"),
    [(13, mode) for mode in ("-cubin", "-ptx", "-fatbin", "-c", "-shared")]
    + [(12, "-cubin"), (12, "-c")],
)
@pytest.mark.matrix
def test_each_mode_hits_from_another_directory(cache, nvcc, mode):
    nvcc = tool("nvcc") if nvcc == 13 else need(shutil.which(programs.NVCC_12), "nvcc 12")
    archs = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)]
    archs = archs if mode == "-fatbin" else ["-arch=sm_90"]
    outputs = []
    for name, outcome in ("first", "miss"), ("second", "hit"):
        top = tree(cache, name)
        outputs.append(top / f"{name}.out")
        command = [nvcc, mode, *archs, "-Xcompiler=-fPIC", f"-I{top}/include", top / "k.cu"]
        expect(outcome, cache, [*command, "-o", outputs[-1]])
    assert outputs[0].read_bytes() == outputs[1].read_bytes()
    assert outputs[0].stat().st_mode == outputs[1].stat().st_mode
    assert sorted(os.listdir(top)) == ["include", "k.cu", "second.out"]
    # An object has nvcc's pid in it, so two plain runs differ too.
    if mode in ("-cubin", "-ptx"):
        cache.run([*command, "-o", "plain"])
        assert (cache.work / "plain").read_bytes() == outputs[1].read_bytes()
    (entry,) = cache.entries()
    assert (entry["kind"], entry["name"]) == ("nvcc", "k")
    assert entry["arch"] == ("sm_80,sm_90" if mode == "-fatbin" else "sm_90")


def test_blackwell(cache):
    cache.write("k.cu", kernel(1))
    for outcome in "miss", "hit":
        expect_plain_result(outcome, cache, cubin_command("-arch=sm_100a"))


def test_without_an_output_name(cache):
    for name, outcome in ("one", "miss"), ("two", "hit"):
        command = [tool("nvcc"), "--cubin", "-MD", "-arch", "sm_90", "-Iinclude", "k.cu"]
        top = tree(cache, name)
        expect_plain_result(outcome, cache, command, cwd=top)
        assert "include/v.h" in prerequisites(top / "k.d")


@pytest.mark.parametrize(
    "spelling",
    [
        "-MD",
        "-MMD -MP -MF {out}.d",
        "--generate-dependencies-with-compile --dependency-output {out}.d",
        "-MD -MT {out} -MF={out}.d",
    ],
)
@pytest.mark.matrix
def test_a_depfile_names_the_callers_paths(cache, spelling):
    for name, outcome in ("one", "miss"), ("another", "hit"):
        top = tree(cache, name)
        out = top / f"{name}.cubin"
        options = [*spelling.format(out=out).split(), "-isystem", top / "include"]
        depfile = f"{out}.d" if "{out}.d" in spelling else out.with_suffix(".d")
        command = cubin_command(*options, source=top / "k.cu", output=out)
        expect_plain_result(outcome, cache, command, output=depfile)


@pytest.mark.parametrize("name", ["with space", "caf\u00e9", "d#1"])
@pytest.mark.matrix
def test_a_depfile_is_right_where_its_paths_need_escapes(cache, name):
    for directory, outcome in ("plain", "miss"), (name, "miss"), (name, "hit"):
        top = tree(cache, directory, kernel(1))
        command = cubin_command("-MD", source=top / "k.cu", output=top / "k.cubin")
        expect_plain_result(outcome, cache, command, output=top / "k.d")


@programs.needs_plain_build
def test_every_way_of_starting_it_is_caught(cache):
    cache.write("k.cu", kernel(1))
    command = cubin_command()
    line = shlex.join(command)
    cache.write("Makefile", f"all:\n\t{line}\n")
    ways = f"""
        import ctypes, os, subprocess
        subprocess.run({command!r}, check=True)
        subprocess.run({command!r}, check=True, close_fds=False)
        assert not os.system({line!r})
        libc = ctypes.CDLL(None)
        libc.popen.restype = ctypes.c_void_p
        assert not libc.pclose(ctypes.c_void_p(libc.popen({line.encode()!r}, b"r")))
        subprocess.run(["make", "-s"], check=True)
        os.execvp("nvcc", ["nvcc", *{command[1:]!r}])
    """
    path = f"{programs.TOOLKIT}/bin:{os.environ['PATH']}"
    expect("miss" + " hit" * 5, cache, dropin.python(ways), env={"PATH": path})


@programs.needs_plain_build
def test_the_variables_of_env_do_as_run_does(cache):
    cache.write("k.cu", kernel(1))
    line = f'eval "$({CUBINCTL} env --only nvcc)"; {shlex.join(cubin_command())}'
    for _ in range(2):
        cache.run(["sh", "-c", line], env=dropin.variables(cache))
    assert cache.counts("hits_nvcc", "misses_nvcc", "hits", "misses") == (1, 1, 1, 1)


@programs.needs_plain_build
def test_a_script_of_its_name_leads_to_the_real_one(cache):
    cache.write("k.cu", kernel(1))
    wrapper = programs.script(cache, "bin/nvcc", f'#!/bin/sh\nexec {tool("nvcc")} "$@"\n')
    expect("miss", cache, cubin_command())
    expect("hit", cache, [wrapper, *cubin_command()[1:]])


@programs.needs_plain_build
def test_the_launcher_in_each_form(cache):
    cache.write("k.cu", kernel(1))
    command, env = cubin_command(), {"PATH": f"{programs.TOOLKIT}/bin:{os.environ['PATH']}"}
    expect_plain_result("miss", cache, command, env=env, launcher=True)
    expect("hit", cache, ["nvcc", *command], env=env, launcher=True)
    expect("hit", cache, ["nvcc", *command[1:]], env=env, launcher=True)
    expect("hit", cache, [CUBINCTL, "nvcc", *command], env=env)
    version = expect("", cache, ["nvcc", "--version"], env=env, launcher=True)
    assert version.out == cache.run([tool("nvcc"), "--version"]).stdout
    missing = cache.ctl("nvcc", "-c", "k.cu", env={"PATH": cache.work}, status=127)
    assert "cannot run nvcc" in missing.stderr


def test_the_launcher_runs_the_nvcc_that_is_named_whichever_is_on_path(cache):
    cache.write("k.cu", kernel(1))
    other = programs.script(cache, "bin/nvcc", "#!/bin/sh\nexit 9\n")
    env = {"PATH": f"{other.parent}:{os.environ['PATH']}"}
    expect("miss", cache, ["nvcc", *cubin_command()], env=env, launcher=True)
    expect("hit", cache, cubin_command(), env=env, launcher=True)


@pytest.mark.long
def test_cmake_takes_the_launcher(cache):
    project = "project(k LANGUAGES CUDA)\ninclude_directories(include)\nadd_library(k k.cu)"
    cache.write("src/CMakeLists.txt", f"cmake_minimum_required(VERSION 3.18)\n{project}")
    tree(cache, "src")
    settings = {
        "COMPILER": tool("nvcc"),
        "COMPILER_LAUNCHER": f"{CUBINCTL};nvcc",
        "ARCHITECTURES": 90,
        "COMPILER_WORKS": 1,
        "FLAGS": f"-L{programs.TOOLKIT}/lib",
    }
    flags = [f"-DCMAKE_CUDA_{name}={value}" for name, value in settings.items()]
    cache.run([need_program("cmake"), "-S", "src", "-B", "out", *flags])
    for _ in range(2):
        cache.run(["cmake", "--build", "out", "--clean-first"])
    assert cache.counts("hits", "misses", "bypassed") == (1, 1, 0)


@programs.needs_plain_build
def test_ninja_is_content_after_a_hit_and_rebuilds_after_an_edit(cache):
    ninja = [need_program("ninja"), "-v"]
    for name, outcome in ("one", "miss"), ("two", "hit"):
        top = tree(cache, name)
        rule = f"{tool('nvcc')} -MD -MF $out.d -I{top}/include -cubin $in -o $out"
        cache.write(
            top / "build.ninja",
            f"rule cuda\n  command = {rule}\n  depfile = $out.d\n  deps = gcc\n"
            f"build k.cubin: cuda {top}/k.cu\n",
        )
        expect(outcome, cache, ninja, cwd=top)
    assert "no work to do" in expect("", cache, ninja, cwd=top).out
    cache.write("one/include/v.h", "#define V 3\n")
    expect("", cache, ninja, cwd=top)
    cache.write("two/include/v.h", "#define V 2\n")
    expect("miss", cache, ninja, cwd=top)


@pytest.mark.parametrize("source", [WARNS, kernel("nothing"), '#include "gone.h"\n'])
@pytest.mark.matrix
def test_messages_and_the_status_are_replayed(cache, source):
    for name, outcome in ("one", "miss"), ("other", "hit"):
        top = tree(cache, name, f"#warning from the host\n{source}")
        command = cubin_command(source=top / "k.cu", output=top / "k.cubin")
        plain = cache.run(command, status=None)
        assert f"{top}/k.cu" in plain.stderr
        (top / "k.cubin").unlink(missing_ok=True)
        done = expect(outcome, cache, command, status=plain.returncode)
        assert (done.out, done.err) == (plain.stdout, plain.stderr)
        assert (top / "k.cubin").exists() == (plain.returncode == 0)


def test_the_two_streams_keep_their_order_and_their_places(cache):
    cache.write("k.cu", kernel(1))
    text = '#!/bin/sh\ncase "$*" in *k.cu*) echo 1; echo 2 >&2; echo 3; echo 4 >/dev/null;; esac\n'
    command = cubin_command("-ccbin", programs.script(cache, "cc", text + 'exec g++ "$@"'))
    expect("miss", cache, command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert expect("hit", cache, command, stderr=subprocess.STDOUT).out == "1\n2\n3\n"
    done = expect("hit", cache, command)
    assert (done.out, done.err) == ("1\n3\n", "2\n")


def test_colours_are_for_a_terminal_alone(cache):
    def on_terminal(outcome, top):
        ours, theirs = pty.openpty()
        expect(outcome, cache, cubin_command(source=top / "k.cu"), stderr=theirs, env=env)
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            return terminal.read(65536).decode()

    env = {"TERM": "xterm"}
    one, two = (tree(cache, name, "#warning look\n") for name in ("one", "two"))
    coloured = on_terminal("miss", one)
    assert "\033[" in coloured
    assert on_terminal("hit", two) == coloured.replace(str(one), str(two))
    assert "\033[" not in expect("miss", cache, cubin_command(source=two / "k.cu"), env=env).err


def ptx_of(cache, *options):
    cache.write("k.cu", kernel(1))
    nvcc = need(shutil.which(programs.NVCC_12), "nvcc 12")  # whose PTX every ptxas here takes
    cache.run([nvcc, "-ptx", "-arch=sm_90", *options, "k.cu"])
    return (cache.work / "k.ptx").read_bytes()


@pytest.mark.parametrize("release", [12, 13])
def test_ptxas_hits_under_random_names(cache, release):
    ptxas = tool("ptxas") if release == 13 else CUDA12 / "nvidia/cuda_nvcc/bin/ptxas"
    ptx = ptx_of(cache)
    for outcome in "miss", "hit":
        # As XLA does it, with no endings; and the output is a file that the caller keeps open.
        with tempfile.NamedTemporaryFile() as given, tempfile.NamedTemporaryFile() as made:
            given.write(ptx)
            given.flush()
            options = ["-arch=sm_90", "--warn-on-spills", "-v"]
            done = expect(outcome, cache, [ptxas, given.name, "-o", made.name, *options])
            cache.run([ptxas, given.name, "-o", "plain", *options])
            assert made.read() == (cache.work / "plain").read_bytes()
            assert "registers" in done.err
    assert [(entry["kind"], entry["name"]) for entry in cache.entries()] == [("ptxas", "k")]


def test_an_error_of_ptxas_names_the_callers_file(cache):
    for name, outcome in ("tmpone.ptx", "miss"), ("tmptwo.ptx", "hit"):
        cache.write(name, ".version 8.0\n.target sm_90\nnonsense\n")
        command = [tool("ptxas"), "--gpu-name=sm_90", name, "-o", f"{name}.o"]
        plain = cache.run(command, status=255)
        assert name in plain.stderr
        assert expect(outcome, cache, command, status=255).err == plain.stderr


def test_ptxas_depends_on_the_times_of_the_files_that_the_ptx_names(cache):
    ptx_of(cache, "-lineinfo")
    command = [tool("ptxas"), "-lineinfo", "--gpu-name=sm_90", "k.ptx", "-o", "k.cubin"]
    before = expect_plain_result("miss", cache, command)
    os.utime(cache.work / "k.ptx", (1000, 1000))
    expect_plain_result("hit", cache, command)
    os.utime(cache.work / "k.cu", (1000, 1000))
    assert expect_plain_result("miss", cache, command) != before


def test_the_host_compiler_is_cached_only_with_cudas_headers(cache):
    for name, outcome in ("one", "miss"), ("two", "miss"), ("two", "hit"):
        top = tree(cache, name)
        main = cache.write(top / "main.cpp", HOST)
        command = ["c++", "-MMD", "-MF", "main.o.d", f"-I{top}/include", "-c", main, "-o", "main.o"]
        cuda = ["-isystem", programs.TOOLKIT / "include"]
        expect_plain_result(outcome, cache, [*command, *cuda], output="main.o", cwd=top)
        assert prerequisites(top / "main.o.d") == ["main.o:", str(main), f"{top}/include/v.h"]
    expect("", cache, [*command, *cuda], "--only", "ptxas,nvrtc", cwd=top)
    expect("", cache, ["c++", "-shared", "main.o", *cuda], cwd=top)
    cache.write(main, "int v;\n")
    expect("", cache, command, cwd=top)
    assert cache.counts("hits_hostcc", "misses_hostcc", "bypassed") == (1, 2, 0)


@programs.needs_plain_build
def test_what_is_no_compile_runs_untouched(cache):
    cache.write("k.cu", kernel(1))
    for arguments in (["--version"], ["-M", "k.cu"], ["-E", "k.cu"], ["-c", "--dryrun", "k.cu"]):
        command = [tool("nvcc"), *arguments]
        assert expect("", cache, command).out == cache.run(command).stdout
    assert expect("", cache, [tool("ptxas"), "--version"]).out
    cache.write("k.cu", kernel(1) + "int main() {}")
    expect("", cache, [tool("nvcc"), f"-L{programs.TOOLKIT}/lib", "k.cu", "-o", "whole"])
    cache.run(["./whole"])


@programs.needs_plain_build
def test_only_chooses_among_compilers(cache):
    cache.write("k.cu", kernel(1))
    code = f"""
        import subprocess
        from support import direct
        direct.cubin_of(1)
        subprocess.run([{tool("nvcc")!r}, "-ptx", "k.cu"], check=True)
        subprocess.run([{tool("ptxas")!r}, "k.ptx"], check=True)
    """
    for only in "nvrtc", "nvcc", "ptxas":
        expect("miss", cache, dropin.python(code), "--only", only)
        assert cache.stats()[f"misses_{only}"] == 1
    for wrong in "gcc", "nvcc,", "":
        said = cache.ctl("run", "--only", wrong, "--", "true", status=2).stderr
        assert "nvrtc,nvjitlink,nvvm,nvcc,ptxas" in said


@programs.needs_plain_build
def test_fail_on_miss_covers_programs(cache):
    cache.write("k.cu", kernel(1))
    expect("miss", cache, cubin_command("-DA"), "--fail-on-miss", status=1)
    expect("hit", cache, cubin_command("-DA"), "--fail-on-miss")
    expect("miss", cache, cubin_command(), "--fail-on-miss=all", status=1)
    expect("hit", cache, cubin_command(), "--fail-on-miss=all")


def test_entries_can_be_looked_at(cache):
    top = tree(cache, "app", WARNS + '#include "v.h"\n')
    command = cubin_command(f"-I{top}/include", source=top / "k.cu")
    expect("miss", cache, command, env={"NVCC_APPEND_FLAGS": "-O2"})
    (entry,) = cache.entries()
    shown = cache.ctl("show", entry["id"], "--trace").stdout
    for text in "k.cubin, ", "NVCC_APPEND_FLAGS\n", "REGISTERS", f"{top}/k.cu(1): warning":
        assert text in shown
    cache.ctl("show", entry["id"], "--extract", "cubin", "-o", "shown")
    assert (cache.work / "shown").read_bytes() == (cache.work / "k.cubin").read_bytes()

    expect("miss", cache, command, env={"NVCC_APPEND_FLAGS": "-O3"})
    cache.write(top / "include/v.h", "")
    expect("miss", cache, command, env={"NVCC_APPEND_FLAGS": "-O3"})
    cache.write(top / "k.cu", "")
    expect("miss", cache, command, env={"NVCC_APPEND_FLAGS": "-O3"})
    explained = cache.ctl("explain").stdout
    assert "variable NVCC_APPEND_FLAGS changed" in explained
    assert f"{top}/include/v.h changed" in explained
    assert f"input {top}/k.cu changed" in explained
    assert re.search(r"^  nvcc +0 hit, 4 missed", cache.ctl("stats").stdout, re.MULTILINE)
    metrics = cache.ctl("stats", "--prometheus").stdout
    assert 'cubind_misses_by_compiler_total{compiler="nvcc"} 4' in metrics
    assert "only the program" in cache.ctl("verify", "--recompile", status=1).stdout


def test_a_made_up_source_name_stays_out_of_the_key(cache):
    for outcome in "miss", "hit":
        with tempfile.NamedTemporaryFile("w", suffix=".cu") as file:
            print(kernel(1), file=file, flush=True)
            expect(outcome, cache, cubin_command(source=file.name))


def test_a_library_can_be_loaded_after_a_hit(cache):
    for name, outcome in ("one", "miss"), ("two", "hit"):
        top = tree(cache, name, HOST)
        command = ["g++", "-shared", "-fPIC", "-xc++", "k.cu", "-Iinclude", "-o", f"{name}.so"]
        expect(outcome, cache, [*command, f"-I{programs.TOOLKIT}/include"], cwd=top)
    load = "import ctypes, sys; sys.exit(ctypes.CDLL('two/two.so').v() + 4)"
    cache.run([sys.executable, "-c", load], status=5)
