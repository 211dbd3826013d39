"""Compiles with Triton, which needs no GPU, and knows nothing of cubind.

usage: triton_program.py STEP...

A number compiles a kernel for that block size. `launcher` builds a C module, `bad` compiles a
kernel that raises, and `wait` waits for the end of standard input, as each later compile does
after `slow`. A path changes ptxas, as Inductor does once Triton has asked for its version. Each
step prints a line.
"""

import hashlib
import inspect
import os
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

MODULE = """#include <Python.h>
static struct PyModuleDef module = { PyModuleDef_HEAD_INIT, "launch", "%s", -1 };
PyMODINIT_FUNC PyInit_launch(void) { return PyModule_Create(&module); }
"""


@triton.jit
def total(x, out, BLOCK: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, BLOCK))))


def compile_kernel(block):
    signature = {"x": "*fp32", "out": "*fp32"}
    if "constexprs" in inspect.signature(triton.compiler.ASTSource).parameters:
        signature["BLOCK"] = "constexpr"
    source = triton.compiler.ASTSource(total, signature, {"BLOCK": block})
    kernel = triton.compile(source, GPUTarget("cuda", int(os.environ.get("ARCH", "90")), 32))
    assert kernel.metadata.hash == kernel.hash
    digest = hashlib.sha256(repr(sorted(kernel.asm.items())).encode()).hexdigest()
    return f"{kernel.name} {kernel.metadata.shared} {digest}"


def build_launcher():
    from triton.backends.nvidia import driver
    from triton.runtime import build

    if hasattr(build, "compile_module_from_src"):
        return build.compile_module_from_src(
            MODULE % "built", "launch", [], driver.include_dirs
        ).__doc__
    return driver.compile_module_from_src(MODULE % "built", "launch").__doc__


def wait_in_compile(*_):
    print("in", flush=True)
    sys.stdin.read()


def main():
    errors = []  # kept, as an autotuner keeps them, and with them the frames of their compiles
    for step in sys.argv[1:]:
        if step == "bad":
            try:
                compile_kernel(3)
            except triton.CompilationError as error:
                errors.append(error)
            said = f"{len(errors)} raised"
        elif step.startswith("/"):
            triton.compiler.make_backend(GPUTarget("cuda", 90, 32)).hash()
            said = os.environ["TRITON_PTXAS_PATH"] = step
        elif step == "slow":
            triton.compiler.ASTSource.make_ir = wait_in_compile
            said = step
        elif step == "wait":
            said = sys.stdin.read()
        else:
            said = build_launcher() if step == "launcher" else compile_kernel(int(step))
        print(said, flush=True)


if __name__ == "__main__":
    main()
