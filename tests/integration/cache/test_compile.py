"""What the daemon compiles, and serves again, is what a direct compile gives."""

import os
import shutil
import struct

import pytest
from support import direct
from support.harness import CUDA12, CUDA_LATEST, NVFATBIN, SAXPY, kernel
from support.needs import need, need_program
from support.scripts import run_script

CUB = """#include <cub/block/block_reduce.cuh>
#include <cuda_fp16.h>
template <class T, int N> __global__ void reduce(T *p) {
    __shared__ typename cub::BlockReduce<T, N>::TempStorage storage;
    p[0] = cub::BlockReduce<T, N>(storage).Sum(p[threadIdx.x]) + __half2float(__float2half(1));
}
// With no such function, a direct compile would name private symbols after its process id.
extern "C" __global__ void visible() {}
"""
CALLER = "__device__ int twice(int);\n" + kernel("twice(*p)")
CALLEE = "__device__ int twice(int x) { return 2 * x; }\n"


def test_a_second_process_hits_and_the_counters_say_so(cache):
    cache.write("k.cu", SAXPY)
    expected = direct.compile_source(SAXPY, "k.cu")
    assert cache.compile("k.cu") == (expected.cubin, "compiled")
    assert cache.compile("k.cu") == (expected.cubin, "cache")
    assert cache.compile("k.cu", flags=["--emit", "ptx"]) == (expected.ptx, "cache")
    assert cache.counts("hits", "misses", "compiles", "entries") == (2, 1, 1, 1)


def test_each_arch_and_option_has_its_own_entry(cache):
    cache.write("k.cu", SAXPY)
    cases = [("sm_90",), ("sm_90a",), ("sm_100",), ("sm_100f",), ("sm_90", "--fmad=false")]
    cases += [("sm_90", "-G"), ("sm_90", "-lineinfo"), ("sm_90", "-rdc=true"), ("sm_90", "-w")]
    cases += [("sm_90", "-split-compile=2"), ("sm_90", "-Xptxas=-v")]
    (cache.work / "k.cu").rename(cache.work / "given.cu")
    for origin in ("compiled", "cache"):
        for arch, *options in cases:
            with (cache.work / "given.cu").open() as source, direct.working_in(cache.work):
                got = cache.compile("-", *options, arch=arch, stdin=source)
                if "-G" in options or "-lineinfo" in options:
                    assert got[1] == origin and b".debug_line" in got[0]
                    continue
                expected = direct.compile_source(SAXPY, "stdin", *options, arch=arch)
            assert got == (expected.cubin, origin), (arch, options)


@pytest.mark.parametrize("option", ["-G", "-lineinfo"])
def test_debug_information_has_real_paths(cache, option):
    header = cache.write("inc/v.h", "__device__ __noinline__ int v(int x) { return x * x; }\n")
    os.utime(header, (0, 0))
    source = '#include "v.h"\n' + kernel("v(*p)")
    options = [option, f"-I{header.parent}"]
    with direct.working_in(cache.work):
        expected = direct.compile_source(source, "absent.cu", *options)
    script = f"""
        result = cubind.compile({source!r}, name="absent.cu", arch="sm_90", options={options!r})
        print(result.cubin.hex())
    """
    assert bytes.fromhex(run_script(cache, script)) == expected.cubin
    assert str(header.parent).encode() in expected.cubin and b"v.h" in expected.cubin


def test_cub_needs_no_include_option_and_names_are_lowered(cache):
    cache.write("k.cu", CUB)
    name = "reduce<float, 256>"
    expected = direct.compile_source(CUB, "k.cu", *direct.default_includes(), names=[name])
    for origin in ("compiled", "cache"):
        done = cache.ctl("compile", "k.cu", "--arch", "90", "--name", name, "-v", "-o", "k.cubin")
        assert done.stdout == f"{name}\t{expected.lowered[name]}\n"
        assert done.stderr.endswith(f": {origin}\n")
        assert (cache.work / "k.cubin").read_bytes() == expected.cubin


def test_warnings_and_errors_come_back_on_a_hit_with_real_paths(cache):
    cache.write("inc/w.h", "#warning mind this\n")
    for source, status in ((kernel(1), 0), (kernel("undeclared"), 1)):
        path = cache.write("src/k.cu", "#include <w.h>\n" + source)
        options = [f"-I{cache.work}/inc"]
        log = direct.compile_file(path, *options).log
        for _ in range(2):
            done = cache.ctl("compile", path, "--arch", "sm_90", "--", *options, status=status)
            assert "mind this" in log and log.strip() in done.stderr
    assert cache.counts("hits", "compiles") == (2, 2)


def test_an_old_arch_gets_the_log_and_the_known_archs(cache):
    cache.write("k.cu", SAXPY)
    log = direct.compile_source(SAXPY, "k.cu", arch="compute_30").log
    for arguments in (["--", "-arch=compute_30"], ["--arch", "compute_30"]):
        said = cache.ctl("compile", "k.cu", *arguments, status=1).stderr
        assert log.strip() in said and "sm_75, sm_80" in said


def test_links_are_cached_by_content_for_every_kind_of_input(cache):
    cache.write("a.cu", CALLER)
    cache.write("b.cu", CALLEE)
    for emit, options in (("ptx", ["-rdc=true"]), ("cubin", ["-rdc=true"]), ("ltoir", [])):
        codes = [cache.compile(f, *options, flags=["--emit", emit])[0] for f in ("a.cu", "b.cu")]
        expected = direct.link(codes, *(["-lto"] if emit == "ltoir" else []))
        assert expected.status == 0
        for prefix, origin in (("one", "compiled"), ("elsewhere/other", "cache")):
            files = [cache.write(f"{prefix}-{i}", code) for i, code in enumerate(codes)]
            assert cache.link(files) == (expected.cubin, origin)
        assert cache.link(files[::-1])[1] == "compiled"


def test_lto_ir_is_what_a_direct_compile_gives_under_real_paths(cache):
    cache.write("b.cu", CALLEE)
    flags = ["--emit", "ltoir", "--real-paths", "--no-default-includes"]
    expected = direct.compile_file("b.cu", "-dlto", cwd=cache.work).ltoir
    code, _ = cache.compile("b.cu", flags=flags)
    caller = direct.compile_source(CALLER, "a.cu", "-dlto").ltoir
    assert (
        direct.link([caller, code], "-lto").cubin
        == direct.link([caller, expected], "-lto").cubin
        != b""
    )


def test_objects_fatbins_and_archives_link(cache):
    nvcc = need(next(direct.toolkit_root().glob("bin/nvcc"), None), "nvcc")
    need_program("c++")
    launcher = "__global__ void child() {}\n" + kernel("(child<<<1, 1>>>(), twice(*p))")
    cache.write("a.cu", "__device__ int twice(int);\n" + launcher)
    cache.write("b.cu", CALLEE)
    cache.run([nvcc, "-arch=sm_90", "-dc", "a.cu", "-o", "a.o"])
    cache.run([nvcc, "-arch=sm_90", "-rdc=true", "-fatbin", "b.cu", "-o", "b.fatbin"])
    runtime = next(direct.toolkit_root().glob("lib*/libcudadevrt.a"))
    inputs = [cache.work / "a.o", cache.work / "b.fatbin", runtime]
    expected = direct.link([path.read_bytes() for path in inputs])
    assert cache.link(["a.o", "b.fatbin", "libcudadevrt.a"]) == (expected.cubin, "compiled")
    assert cache.link(inputs) == (expected.cubin, "cache")


def test_bad_ptx_gets_the_assemblers_log(cache):
    ptx = ".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry k() { @p ret; }\n"
    cache.write("k.ptx", ptx)
    said = cache.ctl("link", "k.ptx", "--arch", "sm_90", status=1).stderr
    assert "Unknown symbol 'p'" in said and "k.ptx" in said and "/cubind/" not in said


def fatbin_images(fatbin):
    """The kind (1 is PTX, 2 a cubin) and arch of each image."""
    at, images = 16, []
    while at < len(fatbin):
        kind, _, header, size = struct.unpack_from("<HHIQ", fatbin, at)
        images.append((kind, struct.unpack_from("<I", fatbin, at + 28)[0]))
        at += header + size
    return images


def test_a_fatbin_holds_each_arch_and_shares_their_entries(cache):
    need(NVFATBIN.is_dir(), "nvFatbin")
    cache.write("k.cu", SAXPY)
    archs, env = "sm_80,sm_90,compute_90", {"PYTHONPATH": NVFATBIN}
    fatbin, origin = cache.compile("k.cu", arch=archs, flags=["--emit", "fatbin"], env=env)
    assert (sorted(fatbin_images(fatbin)), origin) == ([(1, 90), (2, 80), (2, 90)], "compiled")
    assert cache.compile("k.cu", arch=archs, env=env) == (fatbin, "cache")
    assert cache.compile("k.cu", arch="sm_80")[1] == "cache"


def test_cuda_12_is_paired_with_its_own_linker(cache):
    need(CUDA12.is_dir(), "CUDA 12's wheels")
    cache.write("k.cu", SAXPY)
    old = {"env": {"CUDA_HOME": CUDA12}}
    ptx, _ = cache.compile("k.cu", flags=["--emit", "ptx"], **old)
    cache.write("k.ptx", ptx)
    assert cache.link(["k.ptx"], **old) == (direct.link([ptx], toolkit=CUDA12).cubin, "compiled")
    assert cache.link(["k.ptx"]) == (direct.link([ptx]).cubin, "compiled")


def test_a_later_release_is_cached_and_traced_too(cache):
    """It makes other system calls than 13.0, and makes its paths absolute."""
    need(CUDA_LATEST.is_dir(), "a later CUDA 13's wheels")
    toolkit = ["--toolkit", CUDA_LATEST, "--emit", "ptx"]
    cache.write("k.cu", '#include "v.h"\n' + kernel("V"))
    for value, origin in ((1, "compiled"), (2, "compiled"), (1, "cache")):
        cache.write("inc/v.h", f"#define V {value}\n")
        ptx, _ = cache.compile("k.cu", "-Iinc", flags=[*toolkit, "--no-cache"])
        assert cache.compile("k.cu", "-Iinc", flags=toolkit) == (ptx, origin)
    cache.write("k.ptx", ptx)
    assert [cache.link(["k.ptx"], flags=toolkit[:2])[1] for _ in range(2)] == ["compiled", "cache"]


def test_several_files_and_archs_go_to_a_directory(cache):
    for name, value in (("a", 1), ("b", 2)):
        cache.write(f"{name}.cu", kernel(value))
    cache.ctl("compile", "a.cu", "b.cu", "--arch", "80,90", "-o", "out", status=2)
    (cache.work / "out").mkdir()
    cache.ctl("compile", "a.cu", "b.cu", "--arch", "80,90", "-o", "out")
    for name, value in (("a", 1), ("b", 2)):
        for arch in ("sm_80", "sm_90"):
            expected = direct.compile_source(kernel(value), f"{name}.cu", arch=arch).cubin
            assert (cache.work / f"out/{name}.{arch}.cubin").read_bytes() == expected


def test_a_failed_compile_leaves_the_old_output(cache):
    cache.write("k.cu", kernel("undeclared"))
    out = cache.write("k.cubin", "precious")
    cache.ctl("compile", "k.cu", "--arch", "90", "-o", out, status=1)
    assert out.read_text() == "precious"


@pytest.mark.parametrize(
    ("options", "env", "reason"),
    [
        (["--time=times.csv"], {}, "option"),
        ([], {"NV_NVVM_VERSION": "nvvm70"}, "environment"),
        ([], {"NVRTC_APPEND_FLAGS": "-DUNUSED"}, "environment"),
    ],
)
def test_what_cannot_be_cached_is_compiled_in_process_and_counted(cache, options, env, reason):
    cache.start()
    cache.write("k.cu", SAXPY)
    code, origin = cache.compile("k.cu", *options, env=env)
    assert (code[:4], origin) == (b"\x7fELF", "in-process")
    assert cache.counts("entries", "bypassed", f"bypassed_{reason}") == (0, 1, 1)
    assert (cache.work / "times.csv").exists() == (reason == "option")


def test_units_with_only_private_symbols_keep_them_apart(cache):
    """Both have one key. NVRTC names such symbols by the process id, which a worker makes up."""
    names = []
    for value in (1, 2):
        cache.write(f"{value}/k.cu", '#include "k.cuh"\n')
        cache.write(
            f"{value}/k.cuh", f"namespace {{ __global__ void k(int *p) {{ *p = {value}; }} }}"
        )
        for _ in range(2):
            ptx, _ = cache.compile(f"{value}/k.cu", "-rdc=true", flags=["--emit", "ptx"])
            names.append(ptx.split(b".entry ")[1].split(b"(")[0])
            cache.ctl("clear")
    assert names[0] == names[1] != names[2] == names[3]


def test_a_hit_loads_no_compiler(cache):
    cache.write("k.cu", SAXPY)
    cache.compile("k.cu")
    done = cache.ctl("compile", "k.cu", "--arch", "90", "-v", env={"LD_DEBUG": "files"})
    assert "file=libc.so.6" in done.stderr and "(sm_90): cache" in done.stderr
    assert "nvrtc" not in done.stderr and "libcuda" not in done.stderr


def test_a_missing_builtins_library_works_once_it_is_there(cache):
    library = direct.library_path("libnvrtc").resolve()
    builtins = next(library.parent.glob("libnvrtc-builtins.so.*.*"))
    (cache.work / "kit").mkdir()
    shutil.copy(library, cache.work / "kit" / direct.library_path("libnvrtc").name)
    cache.write("k.cu", SAXPY)
    done = cache.ctl("compile", "k.cu", "--arch", "90", "--toolkit", "kit", "-v", status=None)
    assert "libnvrtc-builtins" in done.stderr
    assert cache.counts("entries") == (0,)
    shutil.copy(builtins, cache.work / "kit")
    expected = direct.compile_source(SAXPY, "k.cu").cubin
    assert cache.compile("k.cu", flags=["--toolkit", "kit"]) == (expected, "compiled")
    shutil.rmtree(cache.work / "kit")


def test_counting_a_bypass_starts_no_daemon(cache):
    cache.write("k.cu", kernel(1))
    assert cache.compile("k.cu", "--time=times.csv")[1] == "in-process"
    assert not cache.pid()
