"""Triton: its own file manager, with cubind asked first.

A hit's files are written to Triton's directory, where Triton and Inductor expect them, with a note
of the key that they stand for. Files there that have no such note are Triton's own, as in an image
that was warmed without cubind: they are used as they would be, and never stored.
"""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import json
import os
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any, Callable

from . import core, triton_keys
from .core import Lookup, Mode
from .triton_keys import Request

NOTE = "cubind.key"
FileCacheManager: Any = sys.modules["triton.runtime.cache"].FileCacheManager


def watch(lookup: Lookup, thread: int, frame: FrameType) -> None:
    """Triton does not say when a compile raises, but its frame then leaves the stack."""
    while not lookup.closed.wait(0.25):
        each = sys._current_frames().get(thread)
        while each and each is not frame:
            each = each.f_back
        if not each:
            lookup.close()


def loads(path: str) -> bool:
    try:
        ctypes.CDLL(path)
    except OSError:
        return False
    return True


class CubindManager(FileCacheManager):  # type: ignore[misc]
    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key, override=override, dump=dump)
        self.takes_part = not override and not dump
        self.request: Request | None = None
        self.lookup: Lookup | None = None
        self.awaited = ""  # the file or group that ends the compile
        self.is_group = False
        self.written: dict[str, bytes] = {}

    def note_for(self, files: dict[str, bytes]) -> bytes:
        assert self.request
        stamps = [os.stat(path)[6:9:2] for path in self.request.depends]  # sizes and times
        return core.digest(self.request.key.inputs, stamps, core.value_name(files)).encode()

    def write_note(self, files: dict[str, bytes]) -> None:
        with contextlib.suppress(OSError):
            core.write_whole(self._make_path(NOTE), self.note_for(files))

    def still_holds(self, own: dict[str, str]) -> bool:
        with contextlib.suppress(OSError):
            files = {name: Path(path).read_bytes() for name, path in own.items()}
            return Path(self._make_path(NOTE)).read_bytes() == self.note_for(files)
        return False

    def restore(self, files: dict[str, bytes], frame: FrameType) -> dict[str, str]:
        if self.is_group:  # Its metadata has Triton's key.
            metadata = {**json.loads(files[self.awaited]), "hash": frame.f_locals["hash"]}
            files[self.awaited] = json.dumps(metadata).encode()
        self.write_note(files)
        paths = {name: core.write_whole(self._make_path(name), files[name]) for name in files}
        if self.is_group:
            with contextlib.suppress(OSError):
                super().put_group(self.awaited, paths)
        return paths

    def await_compile(self, lookup: Lookup, frame: FrameType) -> None:
        self.lookup = lookup
        lookup.cover_compilers()
        arguments = lookup, threading.get_ident(), frame
        threading.Thread(target=watch, args=arguments, name="cubind", daemon=True).start()

    def find(self, request: Request, own: dict[str, str], frame: FrameType) -> dict[str, str]:
        self.request = request
        lookup = Lookup(request.key, request.mode)
        if lookup.hit:
            paths = self.restore(lookup.files, frame)
            if not request.must_load or loads(paths[self.awaited]):
                return paths
            lookup = Lookup(request.key, Mode.REPLACE)
        elif (
            own and request.mode != Mode.REPLACE and (request.key.obstacle or self.still_holds(own))
        ):
            lookup.close(count=False)
            return own
        self.await_compile(lookup, frame)
        return {}

    def ask(
        self,
        describe: Callable[[str, str, FrameType], Request | None],
        filename: str,
        own: dict[str, str],
        frame: FrameType,
    ) -> dict[str, str]:
        """The paths of the files that Triton is to use; or none, if it is to compile."""
        takes_part, self.takes_part = self.takes_part, False
        is_foreign = own and not os.path.exists(self._make_path(NOTE))
        if not takes_part or (is_foreign and not triton_keys.always_compiles()):
            return own
        self.awaited = filename
        with core.contained("triton", filename):
            request = describe(self.key, filename, frame)
            return self.find(request, own, frame) if request else own
        return own

    def finish(self, names: list[str]) -> None:
        """With no lookup open, Triton has rebuilt what it was given, as that did not load."""
        lookup, self.lookup = self.lookup, None
        with contextlib.suppress(Exception):
            assert self.request
            files = {name: self.written[name] for name in names}
            self.write_note({} if self.request.key.obstacle else files)
            shared = json.loads(files[self.awaited]).get("shared", 0) if self.is_group else 0
            lookup = lookup or Lookup(self.request.key, Mode.REPLACE)
            lookup.put(files, self.request.depends, shared=shared)
        if lookup:
            lookup.close()

    def get_group(self, filename: str) -> dict[str, str] | None:
        self.is_group = True
        own: dict[str, str] = {}
        with contextlib.suppress(ValueError):  # It has been cut short.
            own = super().get_group(filename) or {}
        return self.ask(triton_keys.of_kernel, filename, own, sys._getframe(1)) or None

    def get_file(self, filename: str) -> str | None:
        path = super().get_file(filename)
        own = {filename: path} if path else {}
        return self.ask(triton_keys.of_file, filename, own, sys._getframe(1)).get(filename)

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        data = data if isinstance(data, bytes) else str(data)
        path: str = self._make_path(filename)
        try:
            path = super().put(data, filename, binary=binary)
        except OSError:
            # The directory is full or read-only; but Triton alone would have had no need to write.
            if not self.request or not os.path.exists(path):
                raise
        if self.request:
            self.written[filename] = data if isinstance(data, bytes) else os.fsencode(data)
            if filename == self.awaited and not self.is_group:
                self.finish([filename])
        return path

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        done = super().put_group(filename, group)
        if self.request and filename == self.awaited:
            self.finish(list(group))
        return done


def check_interface() -> None:
    """A release that has changed its methods may also have changed what they mean."""
    version = sys.modules["triton"].__version__
    names = {"get_file", "put", "get_group", "put_group"}
    if not version.startswith("3.") or not hasattr(FileCacheManager, "_make_path"):
        raise NotImplementedError(f"Triton {version}")
    if FileCacheManager.__base__.__abstractmethods__ != names or any(
        list(inspect.signature(getattr(FileCacheManager, name)).parameters)
        != list(inspect.signature(getattr(CubindManager, name)).parameters)
        for name in ("__init__", *names)
    ):
        raise NotImplementedError(f"the cache manager of Triton {version} has other methods")


def install(cache: Any) -> None:
    """Takes the place of the default manager only, so one that the user names stays."""
    check_interface()
    default = "__cache_cls" if hasattr(cache, "__cache_cls") else "FileCacheManager"
    if not os.environ.get("TRITON_CACHE_MANAGER"):
        setattr(cache, default, CubindManager)
