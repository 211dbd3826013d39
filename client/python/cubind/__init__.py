"""Compile a CUDA kernel once, and serve it to every process that asks again.

>>> module = cubind.compile('__global__ void hello() { printf("hi"); }').load()
>>> module.kernel("hello")(grid=1, block=1)
"""

from . import _native
from ._compile import (
    KernelInfo,
    Request,
    Result,
    compile,
    compile_async,
    compile_many,
    link,
    link_async,
    lookup,
)
from ._device import Buffer, device_arch, synchronize
from ._errors import (
    ArchError,
    ArgumentError,
    CompileError,
    CrashError,
    DriverError,
    Error,
    FileError,
    InvalidError,
    LimitError,
    NoGpuError,
    NotCachedError,
    NotFoundError,
    OutOfMemoryError,
    TimedOutError,
    ToolkitError,
)
from ._module import Kernel, Module, load

__version__ = _native.decode(_native.lib.cubind_version())

__all__ = [
    "ArchError",
    "ArgumentError",
    "Buffer",
    "CompileError",
    "CrashError",
    "DriverError",
    "Error",
    "FileError",
    "InvalidError",
    "Kernel",
    "KernelInfo",
    "LimitError",
    "Module",
    "NoGpuError",
    "NotCachedError",
    "NotFoundError",
    "OutOfMemoryError",
    "Request",
    "Result",
    "TimedOutError",
    "ToolkitError",
    "compile",
    "compile_async",
    "compile_many",
    "device_arch",
    "link",
    "link_async",
    "load",
    "lookup",
    "synchronize",
]
