"""libcubind, as cubind.h declares it."""

from __future__ import annotations

import ctypes
import os
import struct
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NoReturn

from ._errors import BY_STATUS, CompileError, Error, InvalidError

FORMATS = {"cubin": 1, "ptx": 2, "ltoir": 3, "fatbin": 4, "optixir": 7, "tileir": 8}


class Header(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("text", c_char_p), ("text_len", c_size_t))


class CompileRequest(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("source", c_char_p),
        ("source_len", c_size_t),
        ("name", c_char_p),
        ("arch", c_char_p),
        ("options", POINTER(c_char_p)),
        ("option_count", c_size_t),
        ("headers", POINTER(Header)),
        ("header_count", c_size_t),
        ("name_expressions", POINTER(c_char_p)),
        ("name_expression_count", c_size_t),
        ("toolkit", c_char_p),
        ("emit", c_uint32),
        ("flags", c_uint32),
        ("timeout_ms", c_uint64),
    )


class Input(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("data", c_char_p),
        ("size", c_size_t),
        ("result", c_void_p),
        ("format", c_uint32),
        ("reserved", c_uint32),
    )


class LinkRequest(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("inputs", POINTER(Input)),
        ("input_count", c_size_t),
        ("arch", c_char_p),
        ("options", POINTER(c_char_p)),
        ("option_count", c_size_t),
        ("toolkit", c_char_p),
        ("emit", c_uint32),
        ("flags", c_uint32),
        ("timeout_ms", c_uint64),
    )


class KernelInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("registers", c_uint32),
        ("stack_bytes", c_uint32),
        ("shared_bytes", c_uint64),
    )


class LoadRequest(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("input", Input), ("flags", c_uint64))


# cubind_launch_config. On the path of every launch, packing is much quicker than a Structure.
LAUNCH_CONFIG = struct.Struct("N 3I 3I 3I I N P")


class Argument(ctypes.Structure):
    _fields_ = (("value", c_char_p), ("size", c_size_t))


_OUT = POINTER(c_void_p)
_SIZE = POINTER(c_size_t)

# The result's type, then those of the parameters.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "last_error": (c_char_p,),
    "compile": (c_int, POINTER(CompileRequest), _OUT),
    "link": (c_int, POINTER(LinkRequest), _OUT),
    "compile_start": (c_int, POINTER(CompileRequest), _OUT),
    "link_start": (c_int, POINTER(LinkRequest), _OUT),
    "job_done": (c_int, c_void_p),
    "job_fd": (c_int, c_void_p),
    "job_wait": (c_int, c_void_p, _OUT),
    "job_free": (None, c_void_p),
    "origin_name": (c_char_p, c_int),
    "result_free": (None, c_void_p),
    "result_format": (c_int, c_void_p),
    "result_data": (c_void_p, c_void_p, c_int, _SIZE),
    "result_log": (c_char_p, c_void_p),
    "result_lowered_name": (c_char_p, c_void_p, c_char_p),
    "result_name_expression": (c_char_p, c_void_p, c_size_t),
    "result_arch": (c_char_p, c_void_p),
    "result_origin": (c_int, c_void_p),
    "result_bypass_reason": (c_char_p, c_void_p),
    "result_compile_seconds": (c_double, c_void_p),
    "result_id": (c_char_p, c_void_p),
    "result_header_count": (c_int, c_void_p),
    "result_header": (c_char_p, c_void_p, c_size_t),
    "result_kernel": (POINTER(KernelInfo), c_void_p, c_size_t),
    "load": (c_int, POINTER(LoadRequest), _OUT),
    "module_free": (None, c_void_p),
    "module_kernel": (c_int, c_void_p, c_char_p, _OUT),
    "module_global": (c_int, c_void_p, c_char_p, _OUT, _SIZE),
    "module_kernel_name": (c_char_p, c_void_p, c_size_t),
    "module_log": (c_char_p, c_void_p),
    "module_data": (c_void_p, c_void_p, _SIZE),
    "module_culibrary": (c_void_p, c_void_p),
    "module_cumodule": (c_int, c_void_p, _OUT),
    "kernel_cukernel": (c_void_p, c_void_p),
    "kernel_cufunction": (c_int, c_void_p, _OUT),
    "kernel_name": (c_char_p, c_void_p),
    "kernel_parameter_count": (c_int, c_void_p),
    "kernel_parameter_size": (c_size_t, c_void_p, c_size_t),
    "launch": (c_int, c_void_p, c_char_p, POINTER(c_char_p)),
    "launch_checked": (c_int, c_void_p, c_char_p, POINTER(Argument), c_size_t),
    "device_arch": (c_int, POINTER(c_int)),
    "device_alloc": (c_int, c_size_t, _OUT),
    "device_free": (c_int, c_void_p),
    "device_copy": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "device_wait": (c_int, c_void_p),
}


def _open_library() -> ctypes.CDLL:
    carried = Path(__file__).parent / "lib" / "libcubind.so.1"
    path = os.environ.get("CUBIND_LIBRARY") or (str(carried) if carried.exists() else carried.name)
    try:
        library = ctypes.CDLL(str(Path(path).expanduser()) if path.startswith("~/") else path)
        for name, (result, *parameters) in _PROTOTYPES.items():
            function = getattr(library, f"cubind_{name}")
            function.restype, function.argtypes = result, parameters
    except (OSError, AttributeError) as error:
        raise ImportError(
            f"cannot load libcubind: {error}; install the package with pip, "
            "or set CUBIND_LIBRARY to the library's path"
        ) from error
    return library


lib = _open_library()


def decode(text: bytes) -> str:
    """Logs quote the source, which need not be UTF-8."""
    return text.decode(errors="backslashreplace")


def encode(text: str | os.PathLike[str], what: str) -> bytes:
    """For a C string, which would silently end at a NUL."""
    encoded = text.encode(errors="surrogateescape") if isinstance(text, str) else os.fsencode(text)
    if b"\0" in encoded:
        raise InvalidError(f"{what} has a NUL character in it")
    return encoded


def failure(status: int) -> Error:
    """To be called on the thread that had the status, before it calls the library again."""
    error = BY_STATUS.get(status, Error)(decode(lib.cubind_last_error()).rstrip())
    if isinstance(error, CompileError):
        error.log = str(error).partition("\n")[2]
    return error


def check(status: int) -> None:
    if status:
        raise failure(status)


def produce(function: Callable[..., int], *arguments: object) -> int:
    """Calls a function whose last parameter receives a pointer, and returns that."""
    pointer = c_void_p()
    check(function(*arguments, pointer))
    return pointer.value or 0


def texts(function: Callable[[int, int], bytes | None], handle: int) -> list[bytes]:
    """All that a function gives for the indexes from 0, until it gives NULL."""
    found: list[bytes] = []
    while (text := function(handle, len(found))) is not None:
        found.append(text)
    return found


class Handle:
    """Holds a pointer of the library's, and frees it when the last reference goes."""

    def __init__(self, pointer: int, free: Callable[[int], object] | None) -> None:
        self._pointer = pointer
        if free:
            # Not at exit, when a daemon thread or a later exit handler may still use it.
            weakref.finalize(self, free, pointer).atexit = False

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a cubind.{type(self).__name__} cannot be pickled or copied")
