"""Compiling and linking. Texts go to the library as bytes with a length, and it cleans them."""

from __future__ import annotations

import ctypes
import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union, overload

from . import _native
from ._errors import Error, FileError, InvalidError, NotCachedError
from ._jobs import sleep, watch
from ._native import FORMATS, decode, encode, lib

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._module import Module

PathName = Union[str, "os.PathLike[str]"]
Source = Union[str, bytes, bytearray, memoryview, "os.PathLike[str]"]
Code = Union[Source, "Result"]
Format = Literal["cubin", "ptx", "ltoir", "fatbin", "optixir", "tileir"]

_NO_DEFAULT_INCLUDES, _REAL_PATHS, _NO_CACHE, _BACKGROUND = 1, 2, 4, 8
_STD_HEADERS, _LOOKUP_ONLY = 16, 32


class LinkSettings(TypedDict, total=False):
    """The keywords of `link`. They mean what a Request's fields do."""

    arch: str | int | Iterable[str | int] | None
    options: Iterable[str]
    emit: Format | None
    toolkit: PathName | None
    cache: bool
    background: bool
    lookup_only: bool
    timeout: float | None


class CompileSettings(LinkSettings, total=False):
    """The keywords of `compile`."""

    name: PathName | None
    headers: Mapping[str, Source]
    name_expressions: Iterable[str]
    default_includes: bool
    real_paths: bool
    std_headers: bool


@dataclasses.dataclass(frozen=True)
class Request:
    """What to compile, and how."""

    source: Source
    """CUDA C++ as a str or bytes, or a file as a Path."""
    name: PathName | None = None
    """For the log. Its directory is searched for "quoted" includes."""
    arch: str | int | Iterable[str | int] | None = None
    """Such as "sm_90"; several give a fatbin. None is the current GPU."""
    options: Iterable[str] = ()
    """NVRTC's."""
    headers: Mapping[str, Source] = dataclasses.field(default_factory=dict)
    """What `#include "name"` finds before any file."""
    name_expressions: Iterable[str] = ()
    """Templates to instantiate, such as "reduce<float, 256>"."""
    emit: Format | None = None
    """The main output. None leaves it to the options: usually a cubin."""
    toolkit: PathName | None = None
    """A toolkit's directory or libnvrtc's path. None searches."""
    default_includes: bool = True
    """Whether the toolkit's include directories follow the caller's."""
    real_paths: bool = False
    """Makes __FILE__ a real path. Moving a tree then misses."""
    cache: bool = True
    """False compiles in this process, and neither reads nor fills the cache."""
    background: bool = False
    """Lets other clients' misses go first."""
    std_headers: bool = False
    """Supplies <stdint.h>, <math.h>, <type_traits> and the like."""
    lookup_only: bool = False
    """Raises NotCachedError where it would have to compile."""
    timeout: float | None = None
    """Seconds until TimedOutError. The compile then goes on, so that a later call hits."""


@dataclasses.dataclass(frozen=True)
class KernelInfo:
    """What the compiler gave a kernel."""

    name: str
    """Its symbol."""
    registers: int
    shared_bytes: int
    """Static shared memory."""
    stack_bytes: int


class Result(_native.Handle):
    """All that a compile or link gave. It never changes."""

    def __init__(self, pointer: int) -> None:
        super().__init__(pointer, lib.cubind_result_free)

    def __repr__(self) -> str:
        return f"<cubind.Result {self.format} for {self.arch}: {self.origin}>"

    def _output(self, number: int) -> bytes | None:
        size = ctypes.c_size_t()
        start = lib.cubind_result_data(self._pointer, number, size)
        return ctypes.string_at(start, size.value) if start else None

    @property
    def data(self) -> bytes:
        """The main output."""
        return self._output(0) or b""

    @property
    def format(self) -> str | None:
        """What `data` is: "cubin", "ptx", "ltoir", "fatbin", "optixir" or "tileir"."""
        number = lib.cubind_result_format(self._pointer)
        return next((name for name in FORMATS if FORMATS[name] == number), None)

    @property
    def cubin(self) -> bytes | None:
        return self._output(FORMATS["cubin"])

    @property
    def ptx(self) -> str | None:
        code = self._output(FORMATS["ptx"])
        return None if code is None else code.decode(errors="surrogateescape")

    @property
    def ltoir(self) -> bytes | None:
        return self._output(FORMATS["ltoir"])

    @property
    def fatbin(self) -> bytes | None:
        return self._output(FORMATS["fatbin"])

    @property
    def tileir(self) -> bytes | None:
        return self._output(FORMATS["tileir"])

    @property
    def log(self) -> str:
        """The compiler's log, with its warnings, also on a hit."""
        return decode(lib.cubind_result_log(self._pointer))

    @property
    def lowered_names(self) -> dict[str, str]:
        """The mangled name for each of the request's name expressions."""
        expressions = _native.texts(lib.cubind_result_name_expression, self._pointer)
        names = {each: lib.cubind_result_lowered_name(self._pointer, each) for each in expressions}
        return {decode(each): decode(name) for each, name in names.items() if name}

    @property
    def arch(self) -> str:
        return decode(lib.cubind_result_arch(self._pointer))

    @property
    def origin(self) -> str:
        """One of "compiled", "cache", "coalesced", "in-process", "bundle" and "remote"."""
        return decode(lib.cubind_origin_name(lib.cubind_result_origin(self._pointer)))

    @property
    def bypass_reason(self) -> str | None:
        """Why it was compiled in this process, if it was."""
        reason = lib.cubind_result_bypass_reason(self._pointer)
        return None if reason is None else decode(reason)

    @property
    def compile_seconds(self) -> float:
        """How long the compiler took when it made this, which is what a hit saves."""
        return float(lib.cubind_result_compile_seconds(self._pointer))

    @property
    def id(self) -> str | None:
        """Its entry's, for `cubinctl show`. None if it has no entry, or one for each arch."""
        text = lib.cubind_result_id(self._pointer)
        return None if text is None else decode(text)

    @property
    def headers(self) -> list[Path] | None:
        """The files that it included. None if it was compiled in this process."""
        if lib.cubind_result_header_count(self._pointer) < 0:
            return None
        paths = _native.texts(lib.cubind_result_header, self._pointer)
        return [Path(os.fsdecode(path)) for path in paths]

    @property
    def kernels(self) -> list[KernelInfo]:
        """Those of its cubin. This needs no GPU."""
        found: list[KernelInfo] = []
        while pointer := lib.cubind_result_kernel(self._pointer, len(found)):
            info = pointer.contents
            found.append(
                KernelInfo(decode(info.name), info.registers, info.shared_bytes, info.stack_bytes)
            )
        return found

    def load(self) -> Module:
        """Loads the main output for launching."""
        from ._module import load  # which imports this file

        return load(self)


def _contents(source: Source, what: str) -> bytes:
    if isinstance(source, str):
        return source.encode(errors="surrogateescape")
    if isinstance(source, (bytes, bytearray, memoryview)):
        return bytes(source)
    if not isinstance(source, os.PathLike):
        raise TypeError(f"{what} must be a str, bytes or a Path, not {type(source).__name__}")
    try:
        return Path(source).read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {os.fspath(source)}: {error.strerror}") from error


def _strings(texts: Iterable[str], what: str) -> tuple[ctypes.Array[ctypes.c_char_p], int]:
    if isinstance(texts, (str, bytes)):
        raise TypeError(f"{what} must be a list of strings, not one string")
    encoded = [encode(text, f"one of the {what}") for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded), len(encoded)


def _fill_common(native: Any, request: Request) -> None:
    """The fields that a compile's struct and a link's both have."""
    native.struct_size = ctypes.sizeof(native)
    if request.arch is not None:
        archs = [request.arch] if isinstance(request.arch, (str, int)) else request.arch
        native.arch = encode(",".join(map(str, archs)), "arch")
    native.options, native.option_count = _strings(request.options, "options")
    if request.toolkit is not None:
        native.toolkit = encode(request.toolkit, "toolkit")
    if request.emit is not None:
        if request.emit not in FORMATS:
            raise InvalidError(f"emit is {request.emit!r}; it must be one of {', '.join(FORMATS)}")
        native.emit = FORMATS[request.emit]
    native.flags = (
        (0 if request.default_includes else _NO_DEFAULT_INCLUDES)
        | (_REAL_PATHS if request.real_paths else 0)
        | (0 if request.cache else _NO_CACHE)
        | (_BACKGROUND if request.background else 0)
        | (_STD_HEADERS if request.std_headers else 0)
        | (_LOOKUP_ONLY if request.lookup_only else 0)
    )
    if request.timeout is not None:
        if not request.timeout >= 0:
            raise InvalidError(f"timeout is {request.timeout!r}; it must be 0 or more seconds")
        native.timeout_ms = max(1, math.ceil(min(request.timeout * 1000, 2**63)))


def _compile_request(source: Source | Request, settings: CompileSettings) -> _native.CompileRequest:
    if isinstance(source, Request):
        request = dataclasses.replace(source, **settings)
    else:
        request = Request(source, **settings)
    native = _native.CompileRequest()
    _fill_common(native, request)

    if isinstance(request.source, os.PathLike) and request.name is None:
        native.name = encode(request.source, "the source's path")
    else:
        native.source = text = _contents(request.source, "the source")
        native.source_len = len(text)
        native.name = None if request.name is None else encode(request.name, "name")

    headers = []
    for name, header in request.headers.items():
        text = _contents(header, f"the header {name}")
        headers.append(_native.Header(encode(name, "a header's name"), text, len(text)))
    native.headers, native.header_count = (_native.Header * len(headers))(*headers), len(headers)
    native.name_expressions, native.name_expression_count = _strings(
        request.name_expressions, "name_expressions"
    )
    return native


def native_input(code: Code) -> _native.Input:
    """Does not keep a Result alive."""
    if isinstance(code, Result):
        return _native.Input(result=code._pointer)
    if isinstance(code, os.PathLike):
        return _native.Input(name=encode(code, "an input's path"))
    data = _contents(code, "an input that is no Result")
    return _native.Input(data=data, size=len(data))


def _listed(items: Iterable[Any], what: str) -> list[Any]:
    if isinstance(items, (str, bytes, bytearray, memoryview, os.PathLike, Result, Request)):
        raise TypeError(f"{what} must be a list, even if there is only one")
    return list(items)


def _link_request(inputs: list[Code], settings: LinkSettings) -> _native.LinkRequest:
    if unknown := settings.keys() - LinkSettings.__annotations__.keys():
        raise TypeError(f"a link has no keyword {min(unknown)!r}")
    native = _native.LinkRequest()
    _fill_common(native, Request("", **settings))
    native.inputs = (_native.Input * len(inputs))(*map(native_input, inputs))
    native.input_count = len(inputs)
    return native


def _obtain(function: Callable[..., int], argument: object) -> Result:
    pointer = ctypes.c_void_p()
    status = function(argument, pointer)
    if not status:
        return Result(pointer.value or 0)
    error = _native.failure(status)
    if pointer.value:
        error.log = Result(pointer.value).log
    raise error


def _begin(function: Callable[..., int], request: object) -> Future[Result]:
    try:
        job = _native.produce(function, request)
    except Error as error:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        return failed
    return watch(job, lambda done: _obtain(lib.cubind_job_wait, done))


def _await(function: Callable[..., int], request: object) -> Result:
    """Runs it as a job, as Python handles no signal while a thread is inside the library."""
    job = _native.produce(function, request)
    try:
        while not lib.cubind_job_done(job):
            sleep([lib.cubind_job_fd(job)])
    except BaseException:
        lib.cubind_job_free(job)
        raise
    return _obtain(lib.cubind_job_wait, job)


def compile(source: Source | Request, **settings: Unpack[CompileSettings]) -> Result:
    """Fetches or compiles. The keywords are a Request's fields."""
    return _await(lib.cubind_compile_start, _compile_request(source, settings))


def lookup(source: Source | Request, **settings: Unpack[CompileSettings]) -> Result | None:
    """Never compiles: gives None for what the store, the bundles and the remote lack."""
    settings["lookup_only"] = True
    try:
        return compile(source, **settings)
    except NotCachedError:
        return None


def compile_async(source: Source | Request, **settings: Unpack[CompileSettings]) -> Future[Result]:
    """`compile` without blocking. Cancelling the future abandons the work."""
    return _begin(lib.cubind_compile_start, _compile_request(source, settings))


@overload
def compile_many(
    sources: Iterable[Source | Request],
    *,
    return_exceptions: Literal[False] = False,
    **settings: Unpack[CompileSettings],
) -> list[Result]: ...


@overload
def compile_many(
    sources: Iterable[Source | Request],
    *,
    return_exceptions: bool,
    **settings: Unpack[CompileSettings],
) -> list[Result | BaseException]: ...


def compile_many(
    sources: Iterable[Source | Request],
    *,
    return_exceptions: bool = False,
    **settings: Unpack[CompileSettings],
) -> list[Any]:
    """Compiles side by side. The keywords apply to all, and override a Request's fields.

    Once all are done it raises the first failure, or with `return_exceptions` lists each failure
    in its result's place.
    """
    shared: Any = {
        key: list(value) if isinstance(value, Iterator) else value
        for key, value in settings.items()
    }
    requests = [_compile_request(each, shared) for each in _listed(sources, "sources")]
    futures: list[Future[Result]] = []
    try:
        futures.extend(_begin(lib.cubind_compile_start, request) for request in requests)
        errors = [future.exception() for future in futures]
    finally:
        for future in futures:
            future.cancel()
    return [
        error if error and return_exceptions else future.result()
        for future, error in zip(futures, errors)
    ]


def link(inputs: Iterable[Code], **settings: Unpack[LinkSettings]) -> Result:
    """Links Results, PTX as a str, any device code as bytes, and files as Paths."""
    held = _listed(inputs, "inputs")
    return _await(lib.cubind_link_start, _link_request(held, settings))


def link_async(inputs: Iterable[Code], **settings: Unpack[LinkSettings]) -> Future[Result]:
    """`link` without blocking."""
    held = _listed(inputs, "inputs")
    return _begin(lib.cubind_link_start, _link_request(held, settings))
