"""The drop-in finds the compilers however a program reaches them, and changes nothing else."""

import re
import struct
import subprocess

import pytest
from support import direct, dropin
from support.harness import CUDA12, ROOT
from support.needs import need

DT_SONAME = 14

LOAD_PLUGINS = """
    import ctypes, sys
    plugins = [ctypes.CDLL(path) for path in sys.argv[1:]]
    for plugin in plugins:
        plugin.main()
"""

# Compiles through whatever `find(name)` gives.
COMPILE_WITH_FIND = """
    def call(name, *arguments):
        assert ctypes.CFUNCTYPE(ctypes.c_int)(find(name.encode()))(*arguments) == 0

    program, ptx = ctypes.c_void_p(), ctypes.create_string_buffer(1 << 16)
    call("nvrtcCreateProgram", ctypes.byref(program), b"__device__ int x;", None, 0, None, None)
    call("nvrtcCompileProgram", program, 0, None)
    call("nvrtcGetPTX", program, ptx)
    print(ptx.value)
"""


def compilers(toolkit=None):
    """What to link with. The builtins come along, as NVRTC itself has no search path for them."""
    need(not toolkit or CUDA12.is_dir(), "CUDA 12")
    paths = [direct.library_path(stem, toolkit) for stem in ("libnvrtc", "libnvJitLink")]
    paths.append(next(paths[0].parent.glob("libnvrtc-builtins.so.*.*")))
    search = [f"-Wl,-rpath,{path.parent}" for path in paths]
    return [f"-DCUDA_MAJOR={12 if toolkit else 13}", "-Wl,--no-as-needed", *paths, *search]


def build(cache, source, *flags, name=None):
    out = cache.work / (name or source)
    command = ["cc", "-D_GNU_SOURCE", f"-I{ROOT}", "-O1", "-o", out, dropin.SOURCES / f"{source}.c"]
    subprocess.run([*command, *flags, "-ldl", "-pthread"], check=True)
    return out


def plugin(cache, source, *flags, name=None):
    return build(cache, source, "-shared", "-fPIC", *flags, name=name or f"lib{source}.so")


def altered_nvrtc(cache, text, soname=False):
    """A copy of NVRTC 12 with `text` in place of the name nvrtcGetNVVMSize; also as its soname."""
    need(CUDA12.is_dir(), "CUDA 12")
    real = direct.library_path("libnvrtc", toolkit=CUDA12)
    image = bytearray(real.read_bytes())
    listing = subprocess.check_output(["readelf", "-SW", real], text=True)
    strings, entry = (
        int(re.search(rf"\.{section} +\w+ +\w+ (\w+)", listing)[1], 16)
        for section in ("dynstr", "dynamic")
    )
    at = image.index(b"nvrtcGetNVVMSize\0", strings)
    image[at : at + 16] = text.encode()
    if soname:
        while struct.unpack_from("q", image, entry) != (DT_SONAME,):
            entry += 16
        struct.pack_into("q", image, entry + 8, at - strings)
    copy = cache.write(f"altered/{text if soname else real.name}", bytes(image))
    builtins = next(real.parent.glob("libnvrtc-builtins.so.*.*"))
    (copy.parent / builtins.name).symlink_to(builtins)
    return copy


def test_linked_programs(cache):
    dropin.miss_then_hit(cache, [build(cache, "linked", "-Wl,-z,lazy", *compilers())], 2)
    for flags in (["-Wl,-z,now"], ["-fno-plt", "-DTAKE_ADDRESS"], ["-no-pie", "-fno-pie"]):
        program = build(cache, "linked", *flags, *compilers())
        done = dropin.run(cache, [program])
        assert done.stdout == dropin.run_directly(cache, [program]).stdout
        assert done.counts == (2, 0, 0)


def test_cuda_12_and_13_in_one_process(cache):
    plugins = [
        plugin(cache, "linked", "-DTAKE_ADDRESS", *compilers(toolkit), name=f"{bool(toolkit)}.so")
        for toolkit in (CUDA12, None)
    ]
    out = dropin.miss_then_hit(cache, dropin.python(LOAD_PLUGINS, *plugins), 4)
    assert out.index("release 12.") < out.index("release 13.")


def test_each_plugin_keeps_its_own_renamed_copy(cache):
    """As auditwheel leaves them: the soname differs, and the symbols' version is the same."""
    flags = compilers(toolkit=CUDA12)
    real = direct.library_path("libnvrtc", toolkit=CUDA12)
    copy = altered_nvrtc(cache, "libnvrtc-a.so.12", soname=True)
    own = [copy if flag == real else flag for flag in flags] + [f"-Wl,-rpath,{copy.parent}"]
    plugins = [
        plugin(cache, "linked", "-DTAKE_ADDRESS", *flags, name="first.so"),
        plugin(cache, "linked", "-DTAKE_ADDRESS", *own, name="second.so"),
    ]
    command = dropin.python(LOAD_PLUGINS, *plugins)
    done = dropin.run(cache, command)
    assert done.stdout == dropin.run_directly(cache, command).stdout
    assert f"is in {real}" in done.stdout
    assert f"is in {copy}" in done.stdout
    assert done.counts == (2, 2, 0)


@pytest.mark.parametrize(
    "find",
    [
        "libc.dlsym(handle(os.path.basename(path)), name)",
        "libc.dlsym(handle(path), name)",
        "libc.dlsym(handle('./' + os.path.relpath(path)), name)",
        "libc.dlvsym(handle(path), name, version)",
        "handle(path, os.RTLD_GLOBAL) and libc.dlsym(None, name)",
        "handle(path, os.RTLD_GLOBAL) and libc.dlvsym(None, name, version)",
        "sibling.look_up(None, name, None)",
    ],
)
def test_functions_that_are_looked_up(cache, find):
    path = direct.library_path("libnvrtc")
    # The sibling sees NVRTC only because one library that was loaded locally needs them both.
    sibling = plugin(cache, "lookups")
    parent = plugin(cache, "linked", "-Wl,--no-as-needed", sibling, *compilers())
    code = f"""
    import ctypes, functools, os, sys
    path, parent = sys.argv[1:]
    version = os.path.basename(path).encode()
    libc, sibling = ctypes.CDLL(None), {"ctypes.CDLL(parent)" if "sibling" in find else "None"}
    for function in libc.dlsym, libc.dlvsym, sibling.look_up if sibling else libc.dlsym:
        function.restype = ctypes.c_void_p

    def handle(name, mode=0):
        loaded = ctypes.c_void_p(ctypes.CDLL(name, mode)._handle)
        os.chdir("/")
        return loaded

    def find(name):
        return {find}
    """
    command = dropin.python(code + COMPILE_WITH_FIND, path, parent)
    dropin.miss_then_hit(cache, command, 1, env={"LD_LIBRARY_PATH": path.parent})


@pytest.mark.parametrize("nvrtc", ["absent", "local", "global", "needed", "sibling", "elder"])
@pytest.mark.parametrize("preloaded", [False, True])
def test_lookups_find_and_fail_as_they_would(cache, nvrtc, preloaded):
    library = plugin(cache, "lookups", *(compilers() if nvrtc == "needed" else []))
    if nvrtc == "sibling":
        library = plugin(cache, "linked", "-Wl,--no-as-needed", library, *compilers())
    if nvrtc == "elder":
        library = plugin(cache, "linked", *compilers(), library)
    code = """
        import ctypes, os, sys
        library, path, how = sys.argv[1:]
        lookups = ctypes.CDLL(library)
        if how in ("local", "global"):
            ctypes.CDLL(path, os.RTLD_GLOBAL if how == "global" else os.RTLD_LOCAL)
        lookups.look_up_all(os.path.basename(path).encode())
    """
    command = dropin.python(code, library, direct.library_path("libnvrtc"), nvrtc)
    preload = [library] * preloaded
    expected = dropin.run_directly(
        cache, command, env={"LD_PRELOAD": library if preloaded else None}
    ).stdout
    assert dropin.run(cache, command, preload=preload).stdout == expected
    found = "default nvrtcCompileProgram -: errno kept 1, error none, nvrtcCompileProgram in"
    assert (found in expected) == (nvrtc not in ("absent", "local"))


def test_a_compiler_inside_another_library_is_left_alone(cache):
    inside, linked = plugin(cache, "builtin"), plugin(cache, "linked", *compilers())
    out = dropin.miss_then_hit(cache, dropin.python(LOAD_PLUGINS, linked, inside), 2)
    assert "its own compiler saw" in out

    done = dropin.run(cache, [build(cache, "builtin", "-rdynamic")])
    assert "its own compiler saw" in done.stdout
    assert "no compile was seen" in done.stderr


def test_a_library_preloaded_before_us_sees_the_served_result(cache):
    program, tracer = build(cache, "linked", *compilers()), plugin(cache, "tracer")
    done = dropin.run(cache, [program], preload=[tracer])
    assert done.stdout == "traced nvrtcGetPTX\n" + dropin.run_directly(cache, [program]).stdout
    assert done.counts == (0, 2, 0)


def test_linking_to_an_unknown_function_sends_its_library_straight_through(cache):
    program = build(cache, "linked", "-DPRIVATE_CREATE", *compilers())
    code = """
        import ctypes, sys
        from support import direct
        ctypes.CDLL(sys.argv[1]).main()
        print(direct.compile_source("__device__ int x;", "x.cu").ptx)
    """
    command = dropin.python(code, plugin(cache, "linked", "-DPRIVATE_CREATE", *compilers()))
    for each, passed in ([program], 1), (command, 2):
        done = dropin.run(cache, each, env={"CUBIND_LOG": "1"})
        assert done.stdout == dropin.run_directly(cache, each).stdout
        assert (done.counts[0] + done.counts[1], done.counts[2]) == (1, passed)
    assert "is linked to __nvrtcCPEx, which cubind does not know" in done.stderr


def test_such_a_library_is_noticed_after_a_compile_too(cache):
    code = """
        import ctypes, sys
        from support import direct
        direct.compile_source("__device__ int x;", "x.cu")
        ctypes.CDLL(sys.argv[1])
        direct.compile_source("__device__ int x;", "x.cu")
    """
    command = dropin.python(code, plugin(cache, "linked", "-DPRIVATE_CREATE", *compilers()))
    assert dropin.run(cache, command).counts == (0, 1, 1)


def test_a_newer_getter_finds_the_work_done(cache):
    """The stand-in for a later release has one getter under another name with the same hash."""
    copy = altered_nvrtc(cache, "nvrtcGetNVVMTHze")
    code = """
        import ctypes, sys
        from support.direct import fetch, strings
        ctypes.CDLL(sys.argv[2])
        nvrtc, program, size = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_size_t()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__device__ int x;", None, 0, None, None)
        nvrtc.nvrtcCompileProgram(program, 1, strings(["-dlto"]))
        before = fetch(nvrtc, "nvrtcGetLTOIR", program)
        print(nvrtc.nvrtcGetNVVMTHze(program, ctypes.byref(size)), size.value)
        assert size.value and fetch(nvrtc, "nvrtcGetLTOIR", program) == before
    """
    command = dropin.python(code, copy, *copy.parent.glob("*builtins*"))
    done = dropin.run(cache, command)
    assert done.stdout == dropin.run_directly(cache, command).stdout
    assert done.counts == (0, 1, 1)


def test_a_library_replaced_after_loading_is_not_taken_for_its_successor(cache):
    need(CUDA12.is_dir(), "CUDA 12")
    old, new = (direct.library_path("libnvJitLink", toolkit) for toolkit in (CUDA12, None))
    ptx = direct.compile_source("__device__ int x;", "x.cu", toolkit=CUDA12).ptx
    code = """
        import ctypes, os, sys
        from support import direct
        old, new, ptx = sys.argv[1:]
        link = f"{os.getcwd()}/{os.getpid()}.so"
        os.symlink(old, link)
        linker = ctypes.CDLL(link)
        os.unlink(link)
        os.symlink(new, link)
        direct.load, direct.no_cache = lambda *_: linker, lambda _: []
        print(direct.link([ptx.encode()]))
    """
    command = dropin.python(code, old, new, ptx.decode())
    done = dropin.run(cache, command)
    assert done.stdout == dropin.run_directly(cache, command).stdout
    assert "1 passed through (toolkit: 1)" in done.stderr


def call_unknown_function(cache):
    script = cache.write("version.map", "libnvrtc.so.13 { global: nvrtc*; };")
    flags = [
        "-shared",
        "-fPIC",
        "-DLIBRARY",
        f"-Wl,-soname,libnvrtc.so.13,--version-script={script}",
    ]
    library = build(cache, "arguments", *flags, name="libnvrtc.so.13")
    return build(cache, "arguments", library, f"-Wl,-rpath,{cache.work}")


def test_an_unknown_function_gets_all_its_arguments(cache):
    program = call_unknown_function(cache)
    assert dropin.run_directly(cache, [program]).stdout == "30 255 0.5 285 42 0 direct\n"
    assert dropin.run(cache, [program]).stdout == "30 255 0.5 285 42 0 stub\n"

    disabled = {**dropin.variables(cache, [dropin.DROPIN]), "CUBIND_DISABLE": 1}
    assert cache.run([program], env=disabled).stdout == "30 255 0.5 285 42 0 direct\n"


def test_a_program_built_with_address_sanitizer(cache):
    if dropin.runtime() and "libasan" not in dropin.runtime():
        pytest.skip("two sanitizers cannot share a process")
    program = build(cache, "linked", "-fsanitize=address", *compilers())
    dropin.miss_then_hit(cache, [program], 2, env={"ASAN_OPTIONS": "detect_leaks=0"})


def test_the_driver_is_never_initialised(cache):
    source = cache.write("cuda.c", 'int cuInit(int flags) { return puts("cuInit"), 100; }')
    driver = cache.work / "driver" / "libcuda.so.1"
    driver.parent.mkdir()
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-include", "stdio.h", "-o", driver, source], check=True
    )
    code = "import ctypes, sys; from support import direct; nvrtc = direct.load('libnvrtc')"
    code += "\nfind = lambda name: ctypes.cast(nvrtc[name.decode()], ctypes.c_void_p).value"
    command = dropin.python(code + "\nif True:" + COMPILE_WITH_FIND)
    env = {"LD_LIBRARY_PATH": driver.parent, "CUDA_CACHE_DISABLE": None}
    assert "cuInit" in dropin.run_directly(cache, command, env=env).stdout
    for counts in (0, 1, 0), (1, 0, 0):
        done = dropin.run(cache, command, env=env)
        assert "cuInit" not in done.stdout
        assert done.counts == counts


@pytest.mark.threads
def test_threads(cache):
    done = dropin.run(cache, [build(cache, "crowd", *compilers()), 8, 20, 0])
    assert sum(done.counts) >= 160
    assert done.counts[2] == 0
    assert cache.counts("compiles") == (3,)


def test_fork_in_the_midst_of_requests(cache):
    daemon = cache.start()
    done = dropin.run(cache, [build(cache, "crowd", *compilers()), 3, 2, 3, daemon.pid])
    assert sum(done.counts) >= 1 + 3 * 2 + 3
    assert done.counts[2] == 0
    assert cache.counts("compiles") == (3,)


def test_fork_at_any_moment(cache):
    if dropin.runtime():
        pytest.skip("a sanitizer's allocator does not survive a fork among threads")
    program = build(cache, "crowd", *compilers())
    dropin.run(cache, [program, 1, 3, 0])
    done = dropin.run(cache, [program, 3, 20, 200])
    assert done.counts[0] >= 260
    assert done.counts[1:] == (0, 0)


@pytest.mark.parametrize("flags", [[], ["-DBY_HANDLE"]], ids=["next", "handle"])
def test_behind_another_hook_of_dlsym(cache, flags):
    if dropin.runtime():
        pytest.skip("a sanitizer's start does not survive the hook")
    hook = plugin(cache, "hook", *flags)
    command = dropin.python("from support import direct; print(direct.cubin_of(1))")
    for counts in ((0, 1, 0), (1, 0, 0)):
        done = dropin.run(cache, command, preload=[hook])
        assert (done.counts, done.stdout) == (counts, f"{direct.cubin_of(1)}\n")
        assert "the hook saw it" in done.stderr
