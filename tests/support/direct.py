"""The oracle: NVRTC and nvJitLink, called directly, with nothing of cubind in between."""

import contextlib
import ctypes
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from support.harness import BUILD, ROOT, kernel


@functools.cache
def toolkit_root():
    """The CUDA 13 toolkit that the tests run against."""
    roots = [os.environ.get("CUDA_HOME"), BUILD / "toolkit/nvidia/cu13"]
    roots += [ROOT / "build/toolkit/nvidia/cu13", "/usr/local/cuda"]
    return next(Path(r) for r in roots if r and any(Path(r).glob("lib*/libnvrtc.so.1[0-9]")))


def library_path(stem, toolkit=None):
    """Here and below, `toolkit` is a directory of wheels, or None for the usual toolkit."""
    if toolkit:
        return next(toolkit.glob(f"nvidia/*/lib/{stem}.so.1[0-9]"))
    return next(toolkit_root().glob(f"lib*/{stem}.so.1[0-9]"))


def default_includes():
    """The options that cubind's API adds after the caller's."""
    include = (toolkit_root() / "include").resolve()
    return [f"-I{path}" for path in (include, include / "cccl") if path.is_dir()]


@functools.cache
def load(stem, toolkit=None):
    path = library_path(stem, toolkit)
    if stem == "libnvrtc":
        ctypes.CDLL(str(next(path.parent.glob("libnvrtc-builtins.so.*.*"))))
    return ctypes.CDLL(str(path))


def release(toolkit=None):
    major, minor = ctypes.c_int(), ctypes.c_int()
    load("libnvrtc", toolkit).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def known_archs(toolkit=None):
    nvrtc, count = load("libnvrtc", toolkit), ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    archs = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(archs)
    return sorted(archs)


def no_cache(toolkit):
    """The option that turns NVIDIA's own cache off, where there is one."""
    return ["-no-cache"] * (release(toolkit) >= (12, 9))


@dataclass
class Output:
    status: int
    log: str
    cubin: bytes = b""
    ptx: bytes = b""
    ltoir: bytes = b""
    tileir: bytes = b""
    lowered: dict = field(default_factory=dict)


def strings(texts):
    return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))


def function(library, name):
    """None if the release has none. Before 12.3, nvJitLink has only names with a suffix."""
    return getattr(library, name, None) or getattr(library, f"__{name}_12_0", None)


def fetch(library, getter, handle):
    size, get_size = ctypes.c_size_t(), function(library, getter + "Size")
    if not get_size or get_size(handle, ctypes.byref(size)) or not size.value:
        return b""
    buffer = ctypes.create_string_buffer(size.value + 1)
    function(library, getter)(handle, buffer)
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
    source, name, *options, arch="sm_90", headers=(), names=(), toolkit=None, own_cache=False
):
    """`headers` holds (name, text) pairs. PTX and log come without their NUL."""
    nvrtc, program = load("libnvrtc", toolkit), ctypes.c_void_p()
    header_names, texts = strings([h[0] for h in headers]), strings([h[1] for h in headers])
    name = name and os.fsencode(name)
    create = nvrtc.nvrtcCreateProgram
    assert not create(
        ctypes.byref(program), os.fsencode(source), name, len(headers), texts, header_names
    )
    for expression in names:
        assert not nvrtc.nvrtcAddNameExpression(program, expression.encode())
    options = [*no_cache(toolkit) * (not own_cache), *([f"-arch={arch}"] if arch else []), *options]
    status = nvrtc.nvrtcCompileProgram(program, len(options), strings(options))

    output = Output(status, os.fsdecode(fetch(nvrtc, "nvrtcGetProgramLog", program)[:-1]))
    output.cubin = fetch(nvrtc, "nvrtcGetCUBIN", program)
    output.ptx = fetch(nvrtc, "nvrtcGetPTX", program)[:-1]
    output.ltoir = fetch(nvrtc, "nvrtcGetLTOIR", program)
    output.tileir = fetch(nvrtc, "nvrtcGetTileIR", program)
    for expression in names:
        lowered = ctypes.c_char_p()
        if not nvrtc.nvrtcGetLoweredName(program, expression.encode(), ctypes.byref(lowered)):
            output.lowered[expression] = lowered.value and lowered.value.decode()
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return output


def cubin_of(value):
    """That of harness.kernel."""
    return compile_source(kernel(value), "k.cu").cubin


def compile_file(path, *options, cwd=None, **more):
    with working_in(cwd):
        return compile_source(Path(path).read_bytes(), path, *options, **more)


def link(inputs, *options, arch="sm_90", toolkit=None, kind=10):
    """`inputs` holds the bytes of each. Without an nvJitLinkInputType, nvJitLink tells it."""
    linker, handle = load("libnvJitLink", toolkit), ctypes.c_void_p()
    options = [*no_cache(toolkit), f"-arch={arch}", *options]
    create, add = function(linker, "nvJitLinkCreate"), function(linker, "nvJitLinkAddData")
    status = create(ctypes.byref(handle), len(options), strings(options))
    for data in inputs:
        status = status or add(handle, kind, data, ctypes.c_size_t(len(data)), b"input")
    status = status or function(linker, "nvJitLinkComplete")(handle)
    log = fetch(linker, "nvJitLinkGetErrorLog", handle).rstrip(b"\0")
    output = Output(status, os.fsdecode(log))
    if not status:
        output.cubin = fetch(linker, "nvJitLinkGetLinkedCubin", handle)
        output.ptx = fetch(linker, "nvJitLinkGetLinkedPtx", handle).rstrip(b"\0")
    function(linker, "nvJitLinkDestroy")(ctypes.byref(handle))
    return output
