"""What every adapter uses: keys, lookups and puts, by way of client/dropin/adapter.h."""

from __future__ import annotations

import contextlib
import ctypes
import enum
import hashlib
import importlib
import inspect
import os
import re
import threading
import time
import uuid
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple, Sequence

from . import VERSIONS

INSIDE_VARIABLE = "CUBIND_INSIDE"


class State(enum.IntEnum):
    """enum entry_state"""

    PENDING = 0
    HIT = 1
    LEASED = 2
    ABSENT = 3
    REFUSED = 4


class Mode(enum.IntEnum):
    """How to ask, as bits of enum compile_flag."""

    LEASE = 0  # After a miss, others who ask wait for this caller's result.
    ALONE = 1 << 9  # It waits for nobody, and does not ask the remote.
    PEEK = 1 << 2 | 1 << 10  # It takes no lease, and the daemon counts nothing.
    LOOK = PEEK | 1 << 7  # It takes no lease.
    REPLACE = 1 << 11  # It looks for nothing, and what it puts takes an equal entry's place.


class Reason(enum.IntEnum):
    """enum bypass"""

    OPTION = 5
    UNSUPPORTED = 13


class Obstacle(Exception):
    """Why something is not to be cached."""


class Key(NamedTuple):
    kind: str  # the adapter's name, perhaps with a dash and a word after it
    name: str
    inputs: Mapping[str, str]  # `cubinctl show` prints them, so give a digest of anything private
    arch: str = ""
    roots: Sequence[str] = ()  # paths that may differ: dependencies are named from them
    obstacle: str = ""  # why it is not to be cached
    reason: Reason = Reason.OPTION


class _File(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


_Texts = ctypes.POINTER(ctypes.c_char_p)
_HashFile = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_int, ctypes.c_void_p)


class _Request(ctypes.Structure):
    _fields_ = (
        ("id", ctypes.c_char_p),
        ("name", ctypes.c_char_p),
        ("option", ctypes.c_char_p),
        ("inputs", ctypes.POINTER(_File)),
        ("roots", _Texts),
        ("skipped", _Texts),
        ("hash_file", _HashFile),
        ("obstacle", ctypes.c_char_p),
        ("bypass", ctypes.c_int),
        ("flags", ctypes.c_uint),
    )


class _Result(ctypes.Structure):
    _fields_ = (
        ("files", ctypes.POINTER(_File)),
        ("dependencies", _Texts),
        ("value_name", ctypes.c_char_p),
        ("name", ctypes.c_char_p),
        ("compile_us", ctypes.c_uint64),
        ("shared", ctypes.c_uint64),
    )


_dropin = ctypes.CDLL(str(Path(__file__).parents[3] / "libcubind-dropin.so"))
_dropin.cubind_adapter_open.restype = ctypes.c_void_p
_dropin.cubind_adapter_next_file.restype = ctypes.c_bool
# When this program began, in seconds since 1970.
STARTED = ctypes.c_int64.in_dll(_dropin, "cubind_adapter_started_us").value / 1e6


def _texts(texts: Iterable[str]) -> Any:
    encoded = [*map(os.fsencode, texts), None]
    return (ctypes.c_char_p * len(encoded))(*encoded)


def _files(files: Mapping[str, bytes]) -> Any:
    """The array keeps the bytes alive."""
    array = (_File * (len(files) + 1))()
    for slot, (name, data) in zip(array, files.items()):
        slot.name, slot.size = os.fsencode(name), len(data)
        slot.data = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p)
    array.data = list(files.values())  # type: ignore[attr-defined]
    return array


def _hash_file(fd: int, out: int) -> bool:
    """The drop-in has no SHA-256 of its own, as it uses libc alone."""
    hashed = hashlib.sha256()
    try:
        while block := os.read(fd, 1 << 22):
            hashed.update(block)
    except OSError:
        return False
    ctypes.memmove(out, hashed.digest(), hashed.digest_size)
    return True


_HASH_FILE = _HashFile(_hash_file)


def digest(*parts: object) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else str(part).encode(errors="surrogateescape")
        hashed.update(len(data).to_bytes(8, "little"))
        hashed.update(data)
    return hashed.hexdigest()


def value_name(files: Mapping[str, bytes]) -> str:
    return digest(*(part for item in sorted(files.items()) for part in item))[:32]


_compiling: set[Lookup] = set()


class Lookup:
    """One question to the cache. After a miss it lasts until `put` or `close`."""

    def __init__(self, key: Key, mode: Mode = Mode.LEASE, skipped: Iterable[str] = ()) -> None:
        inputs = {name: os.fsencode(text) for name, text in key.inputs.items()}
        self._inputs = _files(inputs)
        self._request = _Request(
            f"{key.kind}-{VERSIONS[key.kind.partition('-')[0]]}".encode(),
            os.fsencode(key.name),
            f"-arch={key.arch}".encode() if key.arch else None,
            self._inputs,
            _texts(key.roots),
            _texts(skipped),
            _HASH_FILE,
            os.fsencode(key.obstacle) or None,
            key.reason,
            mode,
        )
        handle = _dropin.cubind_adapter_open(ctypes.byref(self._request))
        if not handle:
            raise MemoryError
        self._handles = [ctypes.c_void_p(handle)]  # Whichever thread pops it closes it.
        self._pid = os.getpid()
        self.closed = threading.Event()
        self.state = State.PENDING
        self.files: dict[str, bytes] = {}
        try:
            self._wait(self._handles[0])
        except BaseException:
            self.close(count=False)
            raise
        self._started = time.monotonic()
        if self.state in (State.HIT, State.ABSENT):
            self.close(count=self.state == State.HIT and mode != Mode.PEEK)

    def _wait(self, handle: ctypes.c_void_p) -> None:
        file = _File()
        while self.state == State.PENDING:
            self.state = State(_dropin.cubind_adapter_wait(handle))
        while self.hit and _dropin.cubind_adapter_next_file(handle, ctypes.byref(file)):
            name = os.path.basename(os.fsdecode(file.name))
            self.files[name] = ctypes.string_at(file.data or 0, file.size)

    @property
    def hit(self) -> bool:
        return self.state == State.HIT

    def cover_compilers(self) -> None:
        """Until it is closed, the compilers that this process runs are not cached by themselves."""
        _compiling.add(self)
        os.environ[INSIDE_VARIABLE] = str(self._pid)

    def put(
        self,
        files: Mapping[str, bytes],
        depends: Iterable[str] = (),
        *,
        one_of_many: bool = False,
        seconds: float | None = None,
        shared: int = 0,
        name: str = "",
    ) -> None:
        """It is served only while each file in `depends` has the contents that it has now.

        `name` is what listings show in place of the key's name. It plays no part in a hit.
        """
        took = time.monotonic() - self._started if seconds is None else seconds
        array = _files(files)
        value = value_name(files).encode() if one_of_many else None
        shown = os.fsencode(name) or None
        result = _Result(array, _texts(depends), value, shown, int(took * 1e6), shared)
        self._end(ctypes.byref(result), True)

    def close(self, count: bool = True) -> None:
        """Gives up any lease. With `count`, that is a compile which passed through."""
        self._end(None, count)

    def _end(self, result: Any, count: bool) -> None:
        try:
            handle = self._handles.pop()
        except IndexError:
            return
        self.closed.set()
        if self in _compiling:
            _compiling.discard(self)
            if not _compiling:
                os.environ.pop(INSIDE_VARIABLE, None)
        if self._pid == os.getpid():
            _dropin.cubind_adapter_close(handle, result, ctypes.c_bool(count))

    def __enter__(self) -> Lookup:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def find(key: Key, mode: Mode = Mode.LOOK, skipped: Iterable[str] = ()) -> dict[str, bytes]:
    """A hit's files, or none. It takes no lease, and counts only a hit."""
    lookup = Lookup(key, mode, skipped)
    lookup.close(count=False)
    return lookup.files


def values(key: Key) -> Iterator[dict[str, bytes]]:
    """Each of a key's values that holds, the latest first. It takes no lease."""
    seen: list[str] = []
    while files := find(key, Mode.PEEK if seen else Mode.LOOK, seen):
        # A name takes time to make, and most callers want only the first value.
        if seen and value_name(files) in seen:
            return
        yield files
        seen.append(value_name(files))


def step_aside(adapter: str, name: str, why: str) -> None:
    """Counts work that the framework does alone."""
    Lookup(Key(adapter, name, {}, obstacle=why, reason=Reason.UNSUPPORTED)).close()


@contextlib.contextmanager
def contained(adapter: str, name: str) -> Iterator[None]:
    """An adapter's own code runs within this. What it raises is counted, and goes no further."""
    try:
        yield
    except Exception as error:
        why = str(error) if isinstance(error, Obstacle) else f"the adapter failed: {error!r}"
        with contextlib.suppress(Exception):
            step_aside(adapter, name, why)


def require_release(title: str, version: str, oldest: str, too_new: str) -> None:
    def numbers(text: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", text)[:2]]

    if not numbers(oldest) <= numbers(version) < numbers(too_new):
        raise NotImplementedError(f"{title} {version}")


def require_parameters(function: Callable[..., Any], *names: str) -> inspect.Signature:
    signature = inspect.signature(function)
    if not set(names) <= set(signature.parameters):
        raise NotImplementedError(f"{function.__qualname__} has other parameters")
    return signature


def arguments(signature: inspect.Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    """A call's arguments by name, with its defaults."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def install(adapter: str, module: ModuleType) -> None:
    """An adapter raises if it does not recognise a release, and must then have changed nothing."""
    try:
        importlib.import_module(f"{__package__}.{adapter}").install(module)
    except Exception as error:
        step_aside(adapter, module.__name__, f"this release is not known: {error}")


def write_whole(path: str, data: bytes) -> str:
    """Leaves a file alone that has those contents already, as its directory may be read-only."""
    with contextlib.suppress(OSError):
        if Path(path).read_bytes() == data:
            return path
    temporary = os.path.join(os.path.dirname(path), f"tmp.{uuid.uuid4()}")
    try:
        Path(temporary).write_bytes(data)
        os.replace(temporary, path)
    except OSError:
        Path(temporary).unlink(missing_ok=True)
        raise
    return path
