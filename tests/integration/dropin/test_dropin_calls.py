"""What the drop-in caches, what it passes through, and that a program never fails for it."""

import signal

import pytest
from support import direct, dropin
from support.harness import CUBINCTL, SAXPY, children, kernel, wait_until

COMPILE = """
    import sys
    from support import direct
    print(direct.compile_source(sys.argv[1], "k.cu", *sys.argv[2:]))
"""

CUDA_BINDINGS = """
    from cuda.bindings import nvjitlink, nvrtc

    def checked(result):
        assert result[0] == nvrtc.nvrtcResult.NVRTC_SUCCESS, result
        return result[-1]

    def fetch(size, copy, handle):
        out = b" " * checked(size(handle))
        checked(copy(handle, out))
        return out

    def build(source):
        program = checked(nvrtc.nvrtcCreateProgram(source, b"t.cu", 0, [], []))
        checked(nvrtc.nvrtcAddNameExpression(program, b"t<3>"))
        print(nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_90"]))
        print(fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program))
        return program

    build(b"not C++")
    program = build(b"template <int N> __global__ void t(int *p) { int unused; *p = N; }")
    print(checked(nvrtc.nvrtcGetLoweredName(program, b"t<3>")))
    print(fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, program))
    ptx = fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, program)
    checked(nvrtc.nvrtcDestroyProgram(program))

    link = nvjitlink.create(1, ["-arch=sm_90"])
    nvjitlink.add_data(link, nvjitlink.InputType.PTX, ptx, len(ptx), "t.ptx")
    nvjitlink.complete(link)
    cubin = bytearray(nvjitlink.get_linked_cubin_size(link))
    nvjitlink.get_linked_cubin(link, cubin)
    nvjitlink.destroy(link)
    print(cubin)
"""

CUDA_CORE = """
    from cuda.core import Linker, LinkerOptions, Program, ProgramOptions

    options = ProgramOptions(arch="sm_90", link_time_optimization=True)
    units = [
        'extern __device__ int f(); extern "C" __global__ void k(int *p) { *p = f(); }',
        "__device__ int f() { return 42; }",
    ]
    objects = [Program(unit, "c++", options).compile("ltoir") for unit in units]
    linker = Linker(*objects, options=LinkerOptions(arch="sm_90", link_time_optimization=True))
    print(bytes(linker.link("cubin").code), linker.get_error_log(), linker.get_info_log())

    template = "template <class T> __global__ void t(T *p) { *p = 1; }"
    program = Program(template, "c++", ProgramOptions(arch="sm_90"))
    code = program.compile("cubin", name_expressions=("t<int>", "t<float>"))
    print(bytes(code.code), code.symbol_mapping)
"""


@pytest.mark.parametrize(
    ("code", "count"), [(CUDA_BINDINGS, 3), (CUDA_CORE, 4)], ids=["bindings", "core"]
)
def test_nvidias_python_packages(cache, code, count):
    env = {"CUDA_HOME": direct.toolkit_root()}
    dropin.miss_then_hit(cache, dropin.python(code), count, env=env)


def test_a_moved_tree_hits_and_an_edited_header_misses(cache):
    def run(root, value):
        cache.write(f"{root}/value.h", f"#warning here\n#define VALUE {value}\n")
        command = dropin.python(COMPILE, "#include <value.h>\n" + kernel("VALUE"), f"-I{root}")
        done = dropin.run(cache, command)
        assert done.stdout == dropin.run_directly(cache, command).stdout
        assert f"{root}/value.h" in done.stdout
        return done.counts

    assert [run("one", 1), run("two", 1), run("two", 2)] == [(0, 1, 0), (1, 0, 0), (0, 1, 0)]


def test_real_paths(cache):
    code = """
        from support import direct
        ptx = direct.compile_source("__device__ char s[] = __FILE__;", "/a/k.cu").ptx
        print(bytes(map(int, ptx.partition(b"{")[2].partition(b"}")[0].split(b","))))
    """
    assert "b'/a/k.cu" in dropin.run(cache, dropin.python(code)).stdout
    cache.ctl("clear")
    assert "b'/a/k.cu" in dropin.miss_then_hit(cache, dropin.python(code), 1, "--real-paths")


def test_automatic_precompiled_headers_are_only_a_hint(cache):
    cache.write("big.h", "#define VALUE 3\n")
    source = "#include <big.h>\n" + kernel("VALUE")
    plain = dropin.run(cache, dropin.python(COMPILE, source, "-I."))
    hinted = dropin.run(cache, dropin.python(COMPILE, source, "-I.", "--pch"))
    assert (hinted.stdout, hinted.counts) == (plain.stdout, (1, 0, 0))

    explicit = dropin.run(cache, dropin.python(COMPILE, source, "-I.", "--create-pch=big.pch"))
    assert "1 passed through (option: 1)" in explicit.stderr
    assert (cache.work / "big.pch").stat().st_size > 0


def test_the_private_way_to_make_a_program(cache):
    code = """
        import ctypes
        from support import direct
        nvrtc = direct.load("libnvrtc", None)
        nvrtc.nvrtcCreateProgram = lambda *given: nvrtc["__nvrtcCPEx"](*given, 0, None, None)
        print(direct.compile_source("__device__ int x;", "x.cu"))
    """
    done = dropin.run(cache, dropin.python(code))
    assert done.stdout == dropin.run_directly(cache, dropin.python(code)).stdout
    assert "0 misses, 1 passed through (api: 1)" in done.stderr


def test_a_flow_callback_is_called(cache):
    code = """
        import ctypes
        from support import direct
        nvrtc, program = direct.load("libnvrtc"), ctypes.c_void_p()
        cancel = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 1)
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__device__ int x;", None, 0, None, None)
        nvrtc.nvrtcSetFlowCallback(program, cancel, None)
        print(nvrtc.nvrtcCompileProgram(program, 0, None))
    """
    done = dropin.run(cache, dropin.python(code))
    assert (done.stdout, done.counts) == ("16\n", (0, 0, 1))


def test_a_size_that_was_given_stays_true_after_a_replay(cache):
    """The replay sees real paths and an edited header, and makes longer PTX."""
    code = """
        import ctypes, pathlib
        from support.direct import fetch, load, strings
        nvrtc, program, name = load("libnvrtc"), ctypes.c_void_p(), ctypes.c_char_p()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"#include <h>", None, 0, None, None)
        assert nvrtc.nvrtcCompileProgram(program, 1, strings(["-I."])) == 0
        before = fetch(nvrtc, "nvrtcGetPTX", program)
        pathlib.Path("h").write_text("__device__ int a_much_longer_name;")
        assert nvrtc.nvrtcGetLoweredName(program, b"absent", ctypes.byref(name)) != 0
        assert fetch(nvrtc, "nvrtcGetPTX", program) == before
    """
    cache.write("h", "__device__ int x;")
    assert dropin.run(cache, dropin.python(code)).counts == (0, 1, 1)


def test_a_link_of_many_inputs(cache):
    ptx = direct.compile_source(kernel(1, "kernel_0"), "k.cu").ptx.decode()
    code = """
        import sys
        from support import direct
        print(direct.link([sys.argv[1].replace("_0", f"_{n}").encode() for n in range(6)]))
    """
    assert "status=0" in dropin.miss_then_hit(cache, dropin.python(code, ptx), 1)


def test_steps_are_bounded(cache):
    """Past the bound, inputs are added for real, and the end of the link is still cached."""
    ptx = direct.compile_source(kernel(1), "k.cu").ptx.decode()
    code = """
        import sys
        from support import direct
        empty = sys.argv[1].partition(".visible")[0].encode()
        print(direct.link([sys.argv[1].encode() + bytes(48 << 20), *[empty] * 12]))
    """
    if dropin.runtime():
        pytest.skip("too slow under a sanitizer")
    command = dropin.python(code, ptx)
    done = dropin.run(cache, command)
    assert done.stdout == dropin.run_directly(cache, command).stdout
    assert "1 miss, 1 passed through (limit: 1)" in done.stderr


def test_without_a_daemon(make_cache):
    cache = make_cache(CUBIND_DAEMON="/nonexistent/cubind")
    command = dropin.python(CUDA_BINDINGS)
    env = {"CUDA_HOME": direct.toolkit_root()}
    done = dropin.run(cache, command, env=env)
    assert done.stdout == dropin.run_directly(cache, command, env=env).stdout
    assert "0 hits, 0 misses, 3 passed through (no_daemon: 3)" in done.stderr


def test_a_daemon_that_has_stopped_answering(cache):
    cache.start().send_signal(signal.SIGSTOP)
    command = dropin.python(COMPILE, SAXPY)
    env = {**dropin.variables(cache), "CUBIND_TIMEOUT": 1}
    done = cache.run([CUBINCTL, "run", "--summary", "--", *command], env=env)
    assert done.stdout == dropin.run_directly(cache, command).stdout
    assert "1 passed through (no_daemon: 1)" in done.stderr


def test_a_compile_that_the_worker_is_given_no_time_for(cache):
    cache.start("--compile-timeout", "1ms")
    source = "#include <cub/block/block_reduce.cuh>\n" + SAXPY
    done = dropin.run(cache, dropin.python(COMPILE, source, *direct.default_includes()))
    assert "status=0" in done.stdout
    assert ".entry saxpy" in done.stdout
    assert done.counts == (0, 0, 1)


def test_it_is_silent_unless_asked(cache):
    command = [CUBINCTL, "run", "--", *dropin.python(COMPILE, SAXPY)]
    env = dropin.variables(cache)
    assert cache.run(command, env=env).stderr == ""
    assert "NVRTC k.cu: hit, status 0" in cache.run(command, env={**env, "CUBIND_LOG": 1}).stderr

    assert cache.run([*command, "--time=t.csv"], env={**env, "CUBIND_LOG": "log"}).stderr == ""
    assert "passed through (option): the option --time=t.csv" in (cache.work / "log").read_text()


def test_a_log_that_nobody_reads_does_not_end_the_program(cache):
    code = """
        import os, signal
        from support import direct
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        reader, writer = os.pipe()
        os.dup2(writer, 2)
        os.close(reader)
        print(direct.compile_source("", "k.cu").status)
    """
    assert dropin.run(cache, dropin.python(code), env={"CUBIND_LOG": "stderr"}).stdout == "0\n"


def test_disable(cache):
    command = dropin.python(COMPILE, SAXPY)
    done = dropin.run(cache, command, env={"CUBIND_DISABLE": 1})
    assert done.stdout == dropin.run_directly(cache, command).stdout
    assert "1 passed through (disabled: 1)" in done.stderr
    assert cache.counts("hits", "misses") == (0, 0)


def test_a_user_of_libcubind_is_counted_once(cache):
    command = [CUBINCTL, "compile", cache.write("k.cu", SAXPY), "--arch", "sm_90", "-o", "out"]
    assert dropin.run(cache, command).counts == (0, 1, 0)
    assert dropin.run(cache, [*command, "--", "--time=t.csv"]).counts == (0, 0, 1)


def test_the_daemon_and_its_workers_do_not_get_the_drop_in(cache):
    cache.run([CUBINCTL, "run", *dropin.python(COMPILE, SAXPY)], env=dropin.variables(cache))
    daemon = wait_until(cache.pid)
    for pid in daemon, *children(daemon):
        with open(f"/proc/{pid}/maps") as maps:
            assert dropin.DROPIN.name not in maps.read()


def test_ranks_that_start_together_compile_once(cache):
    command = ["sh", "-c", '"$@" & "$@" & "$@" & wait', "-", *dropin.python(COMPILE, SAXPY)]
    assert sum(dropin.run(cache, command).counts[:2]) == 3
    assert cache.counts("compiles") == (1,)
