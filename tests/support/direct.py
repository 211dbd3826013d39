"""The oracle: NVRTC and nvJitLink, called directly, with nothing of cubind in between."""

import contextlib
import ctypes
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from support.harness import BUILD, CUDA12, ROOT, kernel


@functools.cache
def toolkit_root():
    """The CUDA 13 toolkit that the tests run against."""
    roots = [os.environ.get("CUDA_HOME"), BUILD / "toolkit/nvidia/cu13"]
    roots += [ROOT / "build/toolkit/nvidia/cu13", "/usr/local/cuda"]
    return next(Path(r) for r in roots if r and any(Path(r).glob("lib*/libnvrtc.so.1[0-9]")))


def library_path(stem, cuda12=False):
    if cuda12:
        return next(CUDA12.glob(f"nvidia/*/lib/{stem}.so.12"))
    return next(toolkit_root().glob(f"lib*/{stem}.so.1[0-9]"))


def default_includes():
    """The options that cubind's API adds after the caller's."""
    include = (toolkit_root() / "include").resolve()
    return [f"-I{path}" for path in (include, include / "cccl") if path.is_dir()]


@functools.cache
def load(stem, cuda12=False):
    path = library_path(stem, cuda12)
    if stem == "libnvrtc":
        ctypes.CDLL(str(next(path.parent.glob("libnvrtc-builtins.so.*.*"))))
    return ctypes.CDLL(str(path))


@dataclass
class Output:
    status: int
    log: str
    cubin: bytes = b""
    ptx: bytes = b""
    ltoir: bytes = b""
    lowered: dict = field(default_factory=dict)


def strings(texts):
    return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))


def fetch(library, getter, handle):
    size = ctypes.c_size_t()
    if getattr(library, getter + "Size")(handle, ctypes.byref(size)) or not size.value:
        return b""
    buffer = ctypes.create_string_buffer(size.value + 1)
    getattr(library, getter)(handle, buffer)
    return buffer.raw[: size.value]


@contextlib.contextmanager
def working_in(directory):
    before = Path.cwd()
    os.chdir(directory or before)
    try:
        yield
    finally:
        os.chdir(before)


def compile_source(
    source, name, *options, arch="sm_90", headers=(), names=(), cuda12=False, own_cache=False
):
    """`headers` holds (name, text) pairs. PTX and log come without their NUL."""
    nvrtc, program = load("libnvrtc", cuda12), ctypes.c_void_p()
    header_names, texts = strings([h[0] for h in headers]), strings([h[1] for h in headers])
    name = name and os.fsencode(name)
    create = nvrtc.nvrtcCreateProgram
    assert not create(
        ctypes.byref(program), os.fsencode(source), name, len(headers), texts, header_names
    )
    for expression in names:
        assert not nvrtc.nvrtcAddNameExpression(program, expression.encode())
    options = [*["--no-cache"] * (not own_cache), *([f"-arch={arch}"] if arch else []), *options]
    status = nvrtc.nvrtcCompileProgram(program, len(options), strings(options))

    output = Output(status, os.fsdecode(fetch(nvrtc, "nvrtcGetProgramLog", program)[:-1]))
    output.cubin = fetch(nvrtc, "nvrtcGetCUBIN", program)
    output.ptx = fetch(nvrtc, "nvrtcGetPTX", program)[:-1]
    output.ltoir = fetch(nvrtc, "nvrtcGetLTOIR", program)
    for expression in names:
        lowered = ctypes.c_char_p()
        if not nvrtc.nvrtcGetLoweredName(program, expression.encode(), ctypes.byref(lowered)):
            output.lowered[expression] = lowered.value.decode()
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return output


def cubin_of(value):
    """That of harness.kernel."""
    return compile_source(kernel(value), "k.cu").cubin


def compile_file(path, *options, cwd=None, **more):
    with working_in(cwd):
        return compile_source(Path(path).read_bytes(), path, *options, **more)


def link(inputs, *options, arch="sm_90", cuda12=False):
    """`inputs` holds the bytes of each; nvJitLink tells their kinds."""
    linker, handle = load("libnvJitLink", cuda12), ctypes.c_void_p()
    options = ["-no-cache", f"-arch={arch}", *options]
    status = linker.nvJitLinkCreate(ctypes.byref(handle), len(options), strings(options))
    for data in inputs:
        size = ctypes.c_size_t(len(data))
        status = status or linker.nvJitLinkAddData(handle, 10, data, size, b"input")
    status = status or linker.nvJitLinkComplete(handle)
    log = fetch(linker, "nvJitLinkGetErrorLog", handle).rstrip(b"\0")
    output = Output(status, os.fsdecode(log))
    output.cubin = b"" if status else fetch(linker, "nvJitLinkGetLinkedCubin", handle)
    linker.nvJitLinkDestroy(ctypes.byref(handle))
    return output
