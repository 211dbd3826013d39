"""Programs that compile at run time and know nothing of cubind. The argument names one.

Each checks its own result where that is simple, and prints a digest of it.
"""

import hashlib
import json
import sys

import numpy


def cupy_raw():
    import cupy

    source = """#include <cuda_fp16.h>
        extern "C" __global__ void halve(float *x) {
            x[threadIdx.x] = __half2float(__float2half(x[threadIdx.x] / 2));
        }"""
    x = cupy.arange(64, dtype="float32")
    cupy.RawKernel(source, "halve")((1,), (64,), (x,))
    assert (x.get() == numpy.arange(64) / 2).all()

    source = "template <class T, int N> __global__ void scale(T *x) { x[threadIdx.x] *= N; }"
    names = {"scale<float, 2>": "float32", "scale<double, 2>": "float64", "scale<int, 2>": "int32"}
    module = cupy.RawModule(code=source, name_expressions=list(names))
    results = [x.get()]
    for name, dtype in names.items():
        y = cupy.asarray(numpy.arange(64, dtype=dtype))
        module.get_function(name)((1,), (64,), (y,))
        results.append(y.get())
        assert (results[-1] == 2 * numpy.arange(64)).all()
    return results


def cuda_core_lto():
    import cupy
    from cuda import core

    device = core.Device()
    device.set_current()
    how = {"arch": f"sm_{device.arch}", "link_time_optimization": True}
    units = [
        "extern __device__ float f(float);\n"
        'extern "C" __global__ void apply(float *x) { x[threadIdx.x] = f(x[threadIdx.x]); }',
        "__device__ float f(float x) { return sinf(x) * 3; }",
    ]
    options = core.ProgramOptions(**how)
    objects = [core.Program(unit, "c++", options).compile("ltoir") for unit in units]
    linked = core.Linker(*objects, options=core.LinkerOptions(**how)).link("cubin")

    x = cupy.asarray(numpy.arange(64, dtype="float32"))
    device.sync()
    config = core.LaunchConfig(grid=1, block=64)
    core.launch(device.default_stream, config, linked.get_kernel("apply"), x.data.ptr)
    device.sync()
    assert numpy.allclose(x.get(), numpy.sin(numpy.arange(64)) * 3, atol=1e-5)
    return [x.get(), numpy.frombuffer(bytes(linked.code), "uint8")]


def cufft_callback():
    import cupy

    source = """
        __device__ float2 doubled(void *in, unsigned long long at, void *, void *) {
            float2 value = ((float2 *)in)[at];
            return {2 * value.x, 2 * value.y};
        }"""
    signal = numpy.random.default_rng(1).random((16, 256)).astype("complex64")
    with cupy.fft.config.set_cufft_callbacks(cb_load=source, cb_load_name="doubled", cb_ver="jit"):
        spectrum = cupy.fft.fft(cupy.asarray(signal)).get()
    assert numpy.allclose(spectrum, 2 * numpy.fft.fft(signal), atol=1e-3)
    return [spectrum]


def numba_kernels():
    numpy.row_stack = numpy.vstack  # numba-cuda 0.30 wants it, and NumPy 2.5 has dropped it
    import math

    from numba import cuda

    @cuda.jit
    def wave(x):
        i = cuda.grid(1)
        x[i] = math.sin(x[i]) + 1

    @cuda.jit(lineinfo=True)
    def total(x, out):
        cuda.atomic.add(out, 0, x[cuda.grid(1)])

    results = []
    for dtype in "float32", "float64":
        x = cuda.to_device(numpy.arange(64, dtype=dtype))
        wave[1, 64](x)
        results.append(x.copy_to_host())
        assert numpy.allclose(results[-1], numpy.sin(numpy.arange(64)) + 1, atol=1e-5)
    out = cuda.to_device(numpy.zeros(1, "int32"))
    total[1, 64](cuda.to_device(numpy.arange(64, dtype="int32")), out)
    assert out.copy_to_host()[0] == 2016
    return results


def cudnn_attention():
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    torch.manual_seed(1)
    inputs = [torch.randn(2, 4, 256, 64).half() for _ in range(3)]
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        result = scaled_dot_product_attention(*(each.cuda() for each in inputs)).cpu()
    expected = scaled_dot_product_attention(*(each.float() for each in inputs))
    assert torch.allclose(result.float(), expected, atol=1e-2)
    return [result.numpy()]


if __name__ == "__main__":
    arrays = globals()[sys.argv[1]]()
    print(json.dumps({"digest": hashlib.sha256(b"".join(a.tobytes() for a in arrays)).hexdigest()}))
