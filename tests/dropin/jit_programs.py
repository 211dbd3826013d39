"""Libraries that compile as they start, each as its users call it.

usage: jit_programs.py NAME

Prints a digest of the results, and the seconds that they took with imports left out.
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CUDA_SOURCE = """
__global__ void square_kernel(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * x[i] + sinf(x[i]);
}
torch::Tensor square(torch::Tensor x) {
    auto y = torch::empty_like(x);
    square_kernel<<<(x.numel() + 255) / 256, 256>>>(
        x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
}
"""
PTX = """.version 8.0
.target sm_75
.address_size 64
.visible .entry chain(.param .u64 out) {
    .reg .f32 %%v; .reg .u64 %%p; .reg .u32 %%t;
    ld.param.u64 %%p, [out]; mov.u32 %%t, %%ntid.x; cvt.rn.f32.u32 %%v, %%t;
    %s
    st.f32 [%%p], %%v; ret;
}
"""
KERNEL = 'extern "C" __global__ void twice(float *x) { x[threadIdx.x] *= 2; }\n'


def load_inline():
    import torch
    from torch.utils import cpp_extension

    x = torch.arange(1000.0, device="cuda" if torch.cuda.is_available() else "cpu")
    yield
    module = cpp_extension.load_inline(
        "square", "torch::Tensor square(torch::Tensor x);", CUDA_SOURCE, functions=["square"]
    )
    yield module.square(x).cpu().numpy().tobytes() if x.is_cuda else module.square.__doc__.encode()


def jax():
    import jax
    import jax.numpy as jnp
    import numpy

    x = jax.device_put(numpy.linspace(0.1, 2, 4096, dtype="float32").reshape(64, 64))
    yield
    functions = [jnp.sin, jnp.cumsum, jnp.sort, jnp.var, jax.nn.softmax, jax.nn.gelu, jnp.argmax]
    for function in functions:
        yield numpy.asarray(jax.jit(function)(x)).tobytes()
        yield numpy.asarray(jax.jit(lambda y, f=function: f(y * y + 1))(x)).tobytes()


def flax():
    import flax.linen as nn
    import jax
    import numpy

    class Transformer(nn.Module):
        @nn.compact
        def __call__(self, x):
            for _ in range(4):
                x = x + nn.SelfAttention(num_heads=4)(nn.LayerNorm()(x))
                x = x + nn.Dense(128)(nn.gelu(nn.Dense(512)(nn.LayerNorm()(x))))
            return x

    model, x = Transformer(), jax.device_put(numpy.ones((2, 32, 128), "float32"))
    yield
    weights = jax.jit(model.init)(jax.random.key(1), x)
    loss, _ = jax.jit(jax.value_and_grad(lambda w: model.apply(w, x).var()))(weights)
    yield f"{loss:.3g}".encode()  # XLA's tuning may choose kernels that round otherwise


def inductor():
    """PyTorch, set so that no timing picks among reductions that round otherwise; and a device."""
    import torch
    from torch._inductor import config

    config.deterministic = True
    torch.manual_seed(1)
    return torch, "cuda" if torch.cuda.is_available() else "cpu"


def torch_compile():
    from transformers import LlamaConfig, LlamaModel

    torch, device = inductor()
    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 1000}
    model = LlamaModel(LlamaConfig(num_hidden_layers=2, num_attention_heads=4, **sizes))
    torch.backends.cuda.enable_cudnn_sdp(False)  # which has a row of its own
    model = model.to(device, torch.half if device == "cuda" else torch.float).eval()
    tokens = torch.randint(1000, (2, 64)).to(device)
    yield
    with torch.no_grad():
        yield torch.compile(model)(tokens, use_cache=False)[0].cpu().numpy().tobytes()


def resnet():
    from transformers import ResNetConfig, ResNetModel

    torch, device = inductor()
    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
    model, images = ResNetModel(ResNetConfig(**sizes)).to(device), torch.randn(8, 3, 64, 64)
    yield
    loss = torch.compile(model)(images.to(device)).pooler_output.mean()
    loss.backward()
    yield f"{loss.item():.3g}".encode()


def max_autotune():
    import torch

    x = torch.ones(512, 512, dtype=torch.half, device="cuda") / 64
    yield
    function = torch.compile(lambda x: (x @ x).relu() @ x[:, :256], mode="max-autotune")
    yield function(x).cpu().numpy().tobytes()


def warp():
    import warp as wp

    @wp.kernel
    def spread(x: wp.array(dtype=wp.vec3)):
        x[wp.tid()] = wp.normalize(wp.cross(x[wp.tid()], wp.vec3(1.0, 2.0, 3.0)))

    x = wp.ones(64, dtype=wp.vec3)
    yield
    wp.launch(spread, 64, [x])
    yield x.numpy().tobytes()


def cudnn():
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    torch.manual_seed(1)
    shapes = [(2, 4, length, width) for length in (128, 256, 512, 1024) for width in (64, 128)]
    inputs = [torch.randn(shape).half().cuda() for shape in shapes]
    yield
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        for x in inputs:
            yield torch.nn.functional.scaled_dot_product_attention(x, x, x).cpu().numpy().tobytes()


def driver_ptx():
    import ctypes

    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert not driver.cuInit(0)
    assert not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    assert not driver.cuCtxSetCurrent(context)
    data, value = ctypes.c_uint64(), ctypes.c_float()
    assert not driver.cuMemAlloc_v2(ctypes.byref(data), ctypes.c_size_t(4))
    step = "div.rn.f32 %v, 0f40400000, %v; sqrt.rn.f32 %v, %v; add.rn.f32 %v, %v, 0f3F800000;\n"
    yield
    for steps in range(500, 505):
        module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
        assert not driver.cuModuleLoadData(ctypes.byref(module), (PTX % (step * steps)).encode())
        assert not driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"chain")
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(data))
        assert not driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
        assert not driver.cuMemcpyDtoH_v2(ctypes.byref(value), data, ctypes.c_size_t(4))
        yield bytes(value)


def numba():
    import numpy

    numpy.row_stack = numpy.vstack  # numba-cuda 0.30 wants it, and NumPy 2.5 has dropped it
    from gpu_programs import numba_kernels
    from numba import cuda

    cuda.synchronize()
    yield
    yield from (array.tobytes() for array in numba_kernels())


def pycuda():
    from pycuda import compiler

    yield
    yield compiler.compile(KERNEL, arch="sm_90", no_extern_c=True)


def tilelang():
    from tilelang.contrib import nvcc

    yield
    cubin = bytes(nvcc.compile_cuda(KERNEL, "cubin", arch=["-arch=sm_90a"]))
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        # Its line information names a temporary directory, so only the code is compared.
        yield subprocess.check_output(["readelf", "--hex-dump=.text.twice", file.name])


def flashinfer():
    from flashinfer.jit.page import gen_page_module

    yield
    spec = gen_page_module()
    spec.build(verbose=False)
    symbols = subprocess.check_output(["nm", "-D", "--format=just-symbols", spec.jit_library_path])
    yield symbols  # its objects have nvcc's pid in them


def flashinfer_generated():
    """A module whose source FlashInfer writes into its own cache."""
    from flashinfer.jit.activation import gen_act_and_mul_module

    yield
    spec = gen_act_and_mul_module("silu")
    spec.build(verbose=False)
    (output,) = Path(spec.jit_library_path).parent.glob("*.o")
    yield re.sub(rb"tmpxft_[0-9a-f]{8}", b"", output.read_bytes())


def main():
    steps = globals()[sys.argv[1]]()
    next(steps)
    started = time.perf_counter()
    results = list(steps)
    seconds = time.perf_counter() - started
    assert all(results)
    print(json.dumps({"digest": hashlib.sha256(b"".join(results)).hexdigest(), "seconds": seconds}))


if __name__ == "__main__":
    main()
