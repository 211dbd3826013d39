"""GPUs, drivers and faults that no test machine has, through a fake driver that runs nothing."""

import ctypes

import pytest
from support import direct
from support.harness import NVFATBIN, SAXPY
from support.needs import need
from support.scripts import fake_driver, no_gpu, run_script

LOADED = """
        driver = ctypes.CDLL("libcuda.so.1")
        def use_device(number):
            driver.cuCtxSetCurrent(ctypes.c_size_t(number + 1))
        module = cubind.load(".version 7.0 .entry saxpy() {} .global .u32 counter;")
        saxpy = module.kernel("saxpy")
        ARGUMENTS = ctypes.c_float(2), 0x10, 0x20, ctypes.c_int(3)
"""


def test_no_gpu_says_how_to_compile_anyway(cache):
    script = """
        with raises(cubind.NoGpuError, "give an arch such as sm_90"):
            cubind.compile(SAXPY)
        with raises(cubind.NoGpuError):
            cubind.compile(SAXPY, arch="sm_90").load()
    """
    run_script(cache, script, env=no_gpu())


@pytest.mark.parametrize(
    ("gpu", "arch", "kind"),
    [("90", "sm_90", "cubin"), ("95", "sm_90", "cubin"), ("250", "", "ptx")],
)
def test_gpu_newer_than_nvrtc_gets_what_it_can_run(cache, gpu, arch, kind):
    script = """
        result = cubind.compile(SAXPY)
        result.load().kernel("saxpy")
        pathlib.Path("code").write_bytes(result.data)
        print(result.arch, result.format, result.origin)
    """
    arch = arch or f"compute_{max(direct_archs())}"
    for origin in ("compiled", "cache"):
        assert run_script(cache, script, env=fake_driver(gpu)).split() == [arch, kind, origin]
    expected = direct.compile_source(SAXPY, None, arch=arch)
    assert (cache.work / "code").read_bytes() == getattr(expected, kind)


def direct_archs():
    nvrtc, count = direct.load("libnvrtc"), ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    archs = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(archs)
    return list(archs)


@pytest.mark.parametrize(("gpu", "emit"), [("250", "cubin"), ("35", None)])
def test_gpu_that_nvrtc_cannot_serve_names_both(cache, gpu, emit):
    script = f"""
        with raises(cubind.ArchError, "the GPU is sm_{gpu}", "NVRTC 1", "sm_80, sm_86"):
            cubind.compile(SAXPY, emit={emit!r})
    """
    run_script(cache, script, env=fake_driver(gpu))


def test_arch_follows_the_threads_context_and_makes_none(cache):
    script = """
        import threading
        driver = ctypes.CDLL("libcuda.so.1")
        print(cubind.compile(SAXPY).arch)
        driver.cuCtxSetCurrent(ctypes.c_size_t(2))
        print(cubind.compile_async(SAXPY).result().arch)
        other = threading.Thread(target=lambda: print(cubind.device_arch()))
        other.start(), other.join()
        print(cubind.compile(SAXPY).arch, cubind.link([cubind.compile(SAXPY).ptx]).arch)
        # A sanitizer's allocator does not survive a fork while a thread is exiting.
        while os.path.exists(f"/proc/self/task/{other.native_id}"):
            os.sched_yield()
        if os.fork() == 0:
            print(cubind.compile(SAXPY).arch)
            os._exit(0)
        os.wait()
    """
    output = run_script(cache, script, env=fake_driver("90,80", trace=True))
    assert output.split() == ["sm_90", "sm_80", "sm_90", "sm_80", "sm_80", "sm_80"]


def test_each_device_opts_in_once_and_the_callers_context_stays(cache):
    script = """
        launch = lambda **more: saxpy(*ARGUMENTS, grid=16, block=1, **more)
        launch(shared_bytes=47 * 1024)
        launch(shared_bytes=47 * 1024 + 1)
        launch(shared_bytes=60000, stream=257)
        launch(shared_bytes=70000)
        use_device(1)
        launch(shared_bytes=70000, cluster=16)
        del saxpy, module
    """
    output = run_script(cache, LOADED + script, env=fake_driver("90,90", trace=True))
    launch = "launch device={} grid=16,1,1 block=1,1,1 shared={} stream={} 40000000 10 20 3".format
    assert output.splitlines() == [
        "retain 0",
        launch(0, 48128, 0),
        f"set attribute=8 value={99 * 1024} device=0",
        launch(0, 48129, 0),
        f"set attribute=8 value={100 * 1024} device=1",
        launch(1, 60000, 257),
        launch(0, 70000, 0),
        "set attribute=14 value=1 device=1",
        launch(1, 70000, 0),
        "unload",
    ]


def test_code_for_another_gpu_names_both_and_stays_cached(cache):
    script = """
        for _ in range(2):
            with raises(cubind.ArchError, "code for sm_90", "GPU that is sm_80"):
                cubind.compile(SAXPY, arch="sm_90").load()
    """
    run_script(cache, script, env=fake_driver("80"))
    assert cache.counts("compiles", "hits", "evictions", "entries") == (1, 1, 0, 1)


@pytest.mark.parametrize(
    ("fail", "error", "words"),
    [
        ("cuInit=100", "NoGpuError", "finds no GPU"),
        ("cuInit=3", "NoGpuError", "forked"),
        ("cuDevicePrimaryCtxRetain=2", "OutOfMemoryError", "context on device 0"),
        ("cuLibraryGetModule=218", "CompileError", "the JIT's complaint"),
        ("cuLibraryGetModule=222", "DriverError", "update the driver"),
        ("cuKernelGetFunction=200", "DriverError", "-rdc and not linked"),
        ("cuLaunchKernel=719", "DriverError", "saxpy with a grid of 2x3x1"),
    ],
)
def test_refusals(cache, fail, error, words):
    script = f"""
        with raises(cubind.{error}, {words!r}, "FAKE_ERROR_{fail.partition("=")[2]}"):
            kernel = cubind.load(".version 7.0 .entry saxpy() {{}}").kernel("saxpy")
            kernel(b"1234", 0, 0, b"1234", grid=(2, 3), block=1)
    """
    run_script(cache, script, env=fake_driver(fail=fail))


def test_driver_of_cuda_11_tells_the_arch_but_cannot_load(cache):
    script = """
        assert cubind.device_arch() == "sm_80"
        with raises(cubind.DriverError, "CUDA 11.8", "12.0 or later"):
            cubind.load(".version 7.0")
    """
    run_script(cache, script, env=fake_driver("80", version=11080))


def test_driver_that_cannot_tell_parameters_launches_unchecked(cache):
    script = """
        assert saxpy.parameter_sizes is None
        saxpy(*ARGUMENTS, grid=1, block=1)
    """
    output = run_script(cache, LOADED + script, env=fake_driver(version=12020, trace=True))
    assert output.splitlines()[-1].endswith(" 40000000 10 20 3")


NAMED = """
namespace ns { __device__ int counter; __global__ void step(int by) { counter += by; } }
__constant__ float table[4];
template <typename T, int N> __global__ void reduce(T *p) { __shared__ T s[N]; *p = s[N / 2]; }
__device__ __noinline__ int helper(int x) { return x + table[x]; }
__global__ void hello() { printf("%d", helper(threadIdx.x)); }
"""


@pytest.mark.parametrize("form", ["result.cubin", "result.ptx", "result"])
def test_names(cache, form):
    script = f"""
        wanted = ["reduce<float, 256>", "reduce<unsigned, 2 * 4>"]
        result = cubind.compile({NAMED!r}, name_expressions=wanted)
        module = cubind.load({form})
        assert len(module.kernel_names) == 4
        assert module.kernel("hello").name == "_Z5hellov"
        assert module.kernel("step").name == module.kernel("ns::step").name == "_ZN2ns4stepEi"
        assert module.kernel("reduce<float,256>").name == result.lowered_names[wanted[0]]
        second = wanted[1] if {form} is result else "reduce<unsigned int, 8>"
        assert module.kernel(second).name == result.lowered_names[wanted[1]]
        with raises(cubind.NotFoundError, "fits 2 kernels", wanted[0], second):
            module.kernel("reduce")
        with raises(cubind.NotFoundError, 'no kernel "helper"', "hello  (_Z5hellov)", "ns::step"):
            module.kernel("helper")
        try:
            module.variable("s")
        except cubind.NotFoundError as error:
            listed = sorted(line.split()[0] for line in str(error).splitlines()[1:])
        assert listed == ["ns::counter", "table"]
        module.variable("counter")
    """
    assert "global _ZN2ns7counterE\n" in run_script(cache, script, env=fake_driver(trace=True))


def test_code_that_must_be_linked_first(cache):
    script = """
        with raises(cubind.InvalidError, "-rdc", "must be linked"):
            cubind.compile(SAXPY, options=["-rdc=true"]).load()
        with raises(cubind.InvalidError, "is LTO-IR", "linked"):
            cubind.compile(SAXPY, emit="ltoir").load()
    """
    run_script(cache, script, env=fake_driver())


def test_code_cut_short_or_damaged_never_reaches_the_driver(cache):
    need(NVFATBIN.is_dir(), "nvFatbin")
    script = """
        import struct
        cubin = cubind.compile(SAXPY).data
        fatbin = cubind.compile(SAXPY, arch=["sm_80", "sm_90", "compute_90"]).data
        for code in cubin, fatbin:
            assert cubind.load(code).kernel_names == ["saxpy"]
            for size in [*range(4, 200), *range(200, len(code), 13), len(code) - 1]:
                with raises(cubind.InvalidError, "cut short"):
                    cubind.load(code[:size])

        def changed(code, offset, layout, value):
            copy = bytearray(code)
            struct.pack_into(layout, copy, offset, value)
            return copy

        table, = struct.unpack_from("Q", cubin, 40)
        sections = range(table, table + 64 * struct.unpack_from("H", cubin, 60)[0], 64)
        by_type = {struct.unpack_from("I", cubin, at + 4)[0]: at for at in sections}
        start = lambda kind: struct.unpack_from("Q", cubin, by_type[kind] + 24)[0]
        SYMBOLS, RELOCATIONS, ATTRIBUTES = 2, 4, 0x70000000
        for offset, layout, value in [
            (32, "Q", 2**64 - 8), (40, "Q", 2**63), (58, "H", 1), (60, "H", 9999), (62, "H", 999),
            (by_type[SYMBOLS], "I", 2**31), (by_type[SYMBOLS] + 24, "Q", 2**64 - 1),
            (by_type[SYMBOLS] + 32, "Q", 2**40), (by_type[SYMBOLS] + 40, "I", 999),
            (start(SYMBOLS) + 24, "I", 2**20), (start(SYMBOLS) + 30, "H", 999),
            (start(RELOCATIONS), "Q", 2**30), (start(RELOCATIONS) + 12, "I", 999),
            (start(ATTRIBUTES), "I", 0xFFFF3704),
        ]:
            with raises(cubind.InvalidError, "damaged"):
                cubind.load(changed(cubin, offset, layout, value))
            with raises(cubind.InvalidError, "a cubin for sm_90", "damaged"):
                cubind.load(changed(fatbin, fatbin.index(cubin) + offset, layout, value))
        for offset, layout in (20, "I"), (24, "Q"), (32, "I"), (36, "I"), (48, "I"):
            with raises(cubind.InvalidError, "member 0"):
                cubind.load(changed(fatbin, offset, layout, 2**31))
    """
    run_script(cache, script, env={**fake_driver(), "VIRTUAL_ENV": NVFATBIN})


def test_compressed_fatbin_on_a_driver_that_lists_no_kernels(cache):
    need(NVFATBIN.is_dir(), "nvFatbin")
    script = f"""
        module = cubind.load(cubind.compile({NAMED!r}, arch="compute_90", emit="fatbin").data)
        assert module.kernel_names == []
        module.kernel("_Z5hellov"), module.variable("ns::counter")
        with raises(cubind.NotFoundError, "compressed"):
            module.kernel("absent")
    """
    driver = fake_driver(version=12020, trace=True)
    assert "global _ZN2ns7counterE\n" in run_script(
        cache, script, env={**driver, "VIRTUAL_ENV": NVFATBIN}
    )


def test_ptx_as_people_save_it(cache):
    script = """
        ptx = cubind.compile(SAXPY).ptx
        for encoding in "utf-8-sig", "utf-16":
            pathlib.Path("à b.ptx").write_text(ptx, encoding)
            assert cubind.load(pathlib.Path("à b.ptx")).data == ptx.encode()
        assert cubind.load(b"// caf\\xe9\\n" + ptx.encode()).data == b"// caf?\\n" + ptx.encode()
        with raises(cubind.InvalidError, "NUL"):
            cubind.load(ptx.replace(".target", "\\0.target"))
    """
    run_script(cache, script, env=fake_driver())


def test_python_values_become_the_right_bytes(cache):
    script = """
        import numpy as np

        class Array:
            def __init__(self, stream=None, strides=None):
                self.__cuda_array_interface__ = dict(
                    data=(0xA0, False), shape=(2, 3), typestr="<f4", strides=strides, stream=stream
                )

        class Stream:
            def __cuda_stream__(self):
                return 0, 256

        launch = lambda *values, **more: saxpy(*values, **{"grid": 1, "block": 1, **more})
        half, one = np.float32(0.5), np.array(1, np.int32)
        launch(half, -1, None, one)
        launch(b"\\1\\2\\3\\4", 0.5, ctypes.c_void_p(7), np.zeros((), "u2,u2")[()], stream=Stream())
        launch(half, Array(stream=257, strides=(12, 4)), Array(), one, grid=(np.int64(2), 3, 4))

        for values, words in [
            ((0.5, 0, 0, one), ["argument 1 of saxpy takes 4 bytes", "numpy.int32"]),
            ((half, 0, 0), ["takes 4 arguments"]),
            ((half, np.zeros(2), 0, one), ["argument 2", "host memory"]),
            ((half, 0, "x", one), ["argument 3 is a str"]),
            ((half, 2**64, 0, one), ["64 bits"]),
            ((half, Array(strides=(4, 8)), 0, one), ["not C-contiguous"]),
            ((half, Array(stream=256), Array(stream=257), one), ["different streams"]),
        ]:
            with raises(cubind.ArgumentError, *words):
                launch(*values)
        for wrong in 0, -1, 2**32 + 1, (1, 0), (), (1, 1, 1, 1):
            with raises(cubind.InvalidError, "grid is"):
                launch(half, 0, 0, one, grid=wrong)
        with raises(cubind.InvalidError, "do not fit"):
            module.variable("counter").write(bytes(5))
    """
    output = run_script(cache, LOADED + script, env=fake_driver("90,90", trace=True))
    launches = [line for line in output.splitlines() if line.startswith("launch")]
    assert [line.partition("stream=")[2] for line in launches] == [
        "0 3f000000 ffffffffffffffff 0 1",
        "256 4030201 3fe0000000000000 7 0",
        "257 3f000000 a0 a0 1",
    ]
    assert "grid=2,3,4 " in launches[2]
