"""Triton's cache manager for cubind, which `cubinctl run` names in TRITON_CACHE_MANAGER.

It is Triton's own file manager, with cubind asked first. A hit's files are written to Triton's
directory, where Triton and Inductor expect them. Whatever goes wrong here leaves Triton to work
as it does alone. It is one module, since it lies on the path of every Python that is started.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import importlib
import inspect
import json
import os
import platform
import re
import shutil
import sys
import sysconfig
import threading
import uuid
from pathlib import Path
from types import FrameType
from typing import Any, Callable, NamedTuple

triton: Any = importlib.import_module("triton")
FileCacheManager: Any = importlib.import_module("triton.runtime.cache").FileCacheManager

# These repeat client/dropin/plugin.h and client/util/python_plugin.h.
PENDING, HIT, LEASED, REFUSED = range(4)
INSIDE_VARIABLE = "CUBIND_INSIDE"


class File(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


class Request(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_char_p),
        ("name", ctypes.c_char_p),
        ("option", ctypes.c_char_p),
        ("inputs", ctypes.POINTER(File)),
        ("input_count", ctypes.c_size_t),
        ("obstacle", ctypes.c_char_p),
        ("alone", ctypes.c_bool),
    )


@functools.cache
def dropin() -> ctypes.CDLL:
    library = ctypes.CDLL(str(Path(__file__).parents[2] / "libcubind-dropin.so"))
    library.cubind_plugin_open.restype = ctypes.c_void_p
    library.cubind_plugin_next_file.restype = ctypes.c_bool
    return library


def file_array(files: dict[str, bytes]) -> ctypes.Array[File]:
    """It borrows the bytes."""
    return (File * len(files))(
        *(
            File(os.fsencode(name), ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p), len(data))
            for name, data in files.items()
        )
    )


# ---- Keys ----


class Key(NamedTuple):
    kind: str
    name: str
    inputs: dict[str, str]
    arch: str = ""
    obstacle: str = ""
    alone: bool = False


# With these a compile does more than give its files. Each has its name in triton.knobs.compilation.
DEBUG_SETTINGS = {
    "TRITON_ALWAYS_COMPILE": "always_compile",
    "TRITON_KERNEL_DUMP": "dump_ir",
    "TRITON_KERNEL_OVERRIDE": "override",
    "USE_IR_LOC": "use_ir_loc",
    "MLIR_ENABLE_DUMP": "",
    "LLVM_IR_ENABLE_DUMP": "",
    "NVPTX_ENABLE_DUMP": "",
    "TRITON_DUMP_PTXAS_LOG": "",
}


PTXAS_VERSION = re.compile(rb"ptxas[-\w]*: NVIDIA(?:[^\n]*\n){4}Build [^\n]*\n")


def knob(group: str, name: str) -> Any:
    """None in a Triton that lacks it."""
    return getattr(getattr(getattr(triton, "knobs", None), group, None), name, None)


def obstacle_to(options: Any) -> str:
    for variable, name in DEBUG_SETTINGS.items():
        if knob("compilation", name) or os.environ.get(variable, "0") not in ("", "0"):
            return f"{variable} is set"
    if getattr(options, "ir_override", None) or knob("runtime", "add_stages_inspection_hook"):
        return "its stages are overridden"
    return ""


def ptxas_for(arch: int) -> str:
    backend: Any = importlib.import_module("triton.backends.nvidia.compiler")
    if not hasattr(backend, "get_ptxas"):
        return str(backend._path_to_binary("ptxas")[0])
    found = backend.get_ptxas(*[arch][: len(inspect.signature(backend.get_ptxas).parameters)])
    return str(found[0] if isinstance(found, tuple) else found.path)


@functools.cache
def digest_of_file(path: str, _stamp: tuple[int, int]) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def kernel_key(key: str, filename: str, caller: dict[str, Any]) -> Key | None:
    """Triton's own key has only the version of ptxas, and we take its contents instead.

    That version is remembered from before Inductor changes ptxas, but not in Inductor's workers. So
    it would give one kernel two keys, by which process happened to compile it.
    """
    target = caller["target"]
    if target.backend != "cuda":
        return None
    whole = str(caller.get("key")).encode()
    if hashlib.sha256(whole).hexdigest() == caller["hash"]:
        key = hashlib.sha256(PTXAS_VERSION.sub(b"", whole)).hexdigest()
    ptxas = ptxas_for(target.arch)
    status = os.stat(ptxas)
    inputs = {
        "Triton's key": key,
        "ptxas": digest_of_file(ptxas, (status.st_ino, status.st_ctime_ns)),
        "binary only": str(bool(knob("compilation", "store_binary_only"))),
    }
    arch = f"sm_{target.arch}{'a' * (target.arch >= 90)}"
    name = filename.removesuffix(".json")
    return Key("triton", name, inputs, arch, obstacle_to(caller["options"]))


def launcher_key(key: str, filename: str, caller: dict[str, Any]) -> Key:
    """Triton's own key leaves out the C library and Python's ABI.

    It also has what differs between machines to no effect: Triton's path, and whether `file` is
    installed. So it is made anew from the source.
    """
    if "src" in caller:
        home = Path(triton.__file__).parent
        settings = (
            repr(caller.get("config")).replace(str(home), "").replace(str(home.resolve()), "")
        )
        key = hashlib.sha256(os.fsencode(caller["src"]) + settings.encode()).hexdigest()
    inputs = {
        "Triton's key": key,
        "Triton": triton.__version__,
        "C library": f"{os.confstr('CS_GNU_LIBC_VERSION')} {platform.machine()}",
        "Python": sysconfig.get_config_var("SOABI"),
        "CC": os.environ.get("CC", ""),
    }
    return Key("triton-file", filename, inputs)


def timings_key(key: str, filename: str) -> Key:
    """Ranks may have to run their benchmarks together, so none waits for another's."""
    gpu = sys.modules["torch"].cuda.get_device_name()
    return Key("triton-file", filename, {"Triton's key": key, "GPU": gpu}, alone=True)


def file_key(key: str, filename: str, caller: dict[str, Any]) -> Key | None:
    if filename.endswith(".so"):
        return launcher_key(key, filename, caller)
    return timings_key(key, filename) if filename.endswith(".autotune.json") else None


# ---- Lookups ----

compiling: set[Lookup] = set()


class Lookup:
    """One question to the cache; after a miss, it lasts until the compile has ended."""

    def __init__(self, key: Key) -> None:
        inputs = {name: text.encode() for name, text in key.inputs.items()}
        request = Request(
            key.kind.encode(),
            os.fsencode(key.name),
            f"-arch={key.arch}".encode() if key.arch else None,
            file_array(inputs),
            len(inputs),
            key.obstacle.encode() or None,
            key.alone,
        )
        handle = dropin().cubind_plugin_open(ctypes.byref(request))
        # Whichever thread pops it closes it.
        self.handles = [ctypes.c_void_p(handle)] if handle else []
        self.pid = os.getpid()
        self.closed = threading.Event()
        self.files: dict[str, bytes] = {}
        self.state = PENDING

    def wait(self) -> None:
        (handle,) = self.handles
        file = File()
        while self.state == PENDING:
            self.state = dropin().cubind_plugin_wait(handle)
        while self.state == HIT and dropin().cubind_plugin_next_file(handle, ctypes.byref(file)):
            name = os.path.basename(os.fsdecode(file.name))
            self.files[name] = ctypes.string_at(file.data or 0, file.size)

    def await_compile(self, frame: FrameType) -> None:
        """Its ptxas or gcc is part of this entry, and is not to be cached by itself."""
        compiling.add(self)
        os.environ[INSIDE_VARIABLE] = str(self.pid)
        arguments = threading.get_ident(), frame
        threading.Thread(target=self.watch, args=arguments, name="cubind", daemon=True).start()

    def watch(self, thread: int, frame: FrameType) -> None:
        """Triton does not say when a compile raises, but its frame then leaves the stack."""
        while not self.closed.wait(0.25):
            each = sys._current_frames().get(thread)
            while each and each is not frame:
                each = each.f_back
            if not each:
                self.close()

    def close(self, made: dict[str, bytes] | None = None, shared: int = 0) -> None:
        try:
            handle = self.handles.pop()
        except IndexError:
            return
        self.closed.set()
        if self in compiling:
            compiling.discard(self)
            os.environ[INSIDE_VARIABLE] = str(self.pid) if compiling else ""
        if self.pid != os.getpid():
            return
        if made:
            size = ctypes.c_size_t(len(made))
            dropin().cubind_plugin_put(handle, file_array(made), size, ctypes.c_uint64(shared))
        dropin().cubind_plugin_close(handle)


def has_c_compiler() -> bool:
    return any(map(shutil.which, [os.environ.get("CC", "gcc"), "clang"]))


def write_whole(path: str, data: bytes) -> str:
    """What lies there may be cut short, or may be from another ptxas."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read() == data:
            return path
    temporary = os.path.join(os.path.dirname(path), f"tmp.{uuid.uuid4()}")
    try:
        Path(temporary).write_bytes(data)
        os.replace(temporary, path)
    except OSError:
        Path(temporary).unlink(missing_ok=True)
        raise
    return path


# ---- The manager ----


class CubindManager(FileCacheManager):  # type: ignore[misc]
    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key, override=override, dump=dump)
        self.takes_part = not override and not dump
        self.lookup: Lookup | None = None
        self.awaited = ""  # the file or group that ends the compile
        self.is_group = False
        self.written: dict[str, bytes] = {}

    def ask(
        self,
        find_key: Callable[[str, str, dict[str, Any]], Key | None],
        filename: str,
        frame: FrameType,
    ) -> dict[str, str] | None:
        """A hit's paths; none after a miss; or None if Triton's directory is to answer."""
        if not self.takes_part:
            return None
        self.takes_part = False
        lookup = None
        try:
            key = find_key(self.key, filename, frame.f_locals)
            if not key or not (lookup := Lookup(key)).handles:
                return None
            lookup.wait()
            if lookup.state == HIT:
                if self.is_group:  # Its metadata has Triton's key.
                    metadata = {
                        **json.loads(lookup.files[filename]),
                        "hash": frame.f_locals["hash"],
                    }
                    lookup.files[filename] = json.dumps(metadata).encode()
                files = lookup.files.items()
                return {name: write_whole(self._make_path(name), data) for name, data in files}
            lookup.await_compile(frame)
            self.lookup, self.awaited = lookup, filename
            return {} if lookup.state == LEASED else None
        except Exception:
            return None
        finally:
            if lookup and lookup is not self.lookup:
                lookup.close()

    def finish(self, names: list[str], shared: int = 0) -> None:
        lookup, self.lookup = self.lookup, None
        if lookup and all(name in self.written for name in names):
            lookup.close({name: self.written[name] for name in names}, shared)
        elif lookup:
            lookup.close()

    def get_group(self, filename: str) -> dict[str, str] | None:
        self.is_group = True
        group = self.ask(kernel_key, filename, sys._getframe(1))
        if group:
            with contextlib.suppress(OSError):
                super().put_group(filename, group)
        elif group is None:
            group = super().get_group(filename)
            if group and not obstacle_to(None):
                self.finish([])
        return group or None

    def get_file(self, filename: str) -> str | None:
        files = self.ask(file_key, filename, sys._getframe(1))
        # A launcher that lies there is better than none.
        if files is None or (not files and filename.endswith(".so") and not has_c_compiler()):
            files = {filename: super().get_file(filename)}
        path = files.get(filename)
        if path and filename == self.awaited:
            self.finish([])
        return path

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        data = data if isinstance(data, bytes) else str(data)
        path: str = self._make_path(filename)
        try:
            path = super().put(data, filename, binary=binary)
        except OSError:
            # The directory is full or read-only; but Triton alone would have had no need to write.
            if not self.awaited or not os.path.exists(path):
                raise
        if self.lookup:
            self.written[filename] = data if isinstance(data, bytes) else os.fsencode(data)
            if filename == self.awaited and not self.is_group:
                self.finish([filename])
        return path

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        done = super().put_group(filename, group)
        if self.lookup and filename == self.awaited:
            shared = json.loads(self.written.get(filename, b"{}")).get("shared")
            self.finish(list(group), shared if isinstance(shared, int) else 0)
        return done


def interface_is_known() -> bool:
    """A release that has changed its methods may also have changed what they mean."""
    if not triton.__version__.startswith("3.") or not hasattr(FileCacheManager, "_make_path"):
        return False
    names = {"get_file", "put", "get_group", "put_group"}
    return getattr(FileCacheManager.__base__, "__abstractmethods__", None) == names and all(
        list(inspect.signature(getattr(FileCacheManager, name)).parameters)
        == list(inspect.signature(getattr(CubindManager, name)).parameters)
        for name in ("__init__", *names)
    )


Manager = CubindManager if interface_is_known() else FileCacheManager
