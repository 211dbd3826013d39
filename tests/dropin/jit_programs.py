"""Libraries that run nvcc or ptxas, each as its users call it.

usage: jit_programs.py NAME

Prints a digest of the results, and the seconds that they took with imports left out.
"""

import hashlib
import json
import subprocess
import sys
import time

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
KERNEL = 'extern "C" __global__ void twice(float *x) { x[threadIdx.x] *= 2; }\n'


def load_inline():
    import torch
    from torch.utils import cpp_extension

    x = torch.arange(1000, dtype=torch.float32, device="cuda")
    yield
    module = cpp_extension.load_inline(
        "square", "torch::Tensor square(torch::Tensor x);", CUDA_SOURCE, functions=["square"]
    )
    yield module.square(x).cpu().numpy().tobytes()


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


def pycuda():
    from pycuda import compiler

    yield
    yield compiler.compile(KERNEL, arch="sm_90", no_extern_c=True)


def tilelang():
    from tilelang.contrib import nvcc

    yield
    ptx = bytes(nvcc.compile_cuda(KERNEL, "ptx", arch=["-arch=sm_90a"]))
    yield ptx.partition(b".file")[0]  # its line information names a temporary directory


def flashinfer():
    from flashinfer.jit.page import gen_page_module

    yield
    spec = gen_page_module()
    spec.build(verbose=False)
    symbols = subprocess.check_output(["nm", "-D", "--format=just-symbols", spec.jit_library_path])
    yield symbols  # its objects have nvcc's pid in them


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
