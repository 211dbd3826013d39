"""The keys of Triton's kernels, launchers and timings. Each is at least as strict as Triton's."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import os
import platform
import re
import sys
import sysconfig
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any, NamedTuple, Sequence

from .core import Key, Mode, digest
from .reads import Opaque, Reads

triton: Any = sys.modules["triton"]


class Request(NamedTuple):
    key: Key
    mode: Mode = Mode.LEASE
    depends: Sequence[str] = ()
    must_load: bool = False  # Triton would raise, and not build it again, if it did not


# With these a compile does more than give its files. Each has its name in triton.knobs.compilation.
DEBUG_SETTINGS = {
    "TRITON_KERNEL_DUMP": "dump_ir",
    "TRITON_KERNEL_OVERRIDE": "override",
    "USE_IR_LOC": "use_ir_loc",
    "MLIR_ENABLE_DUMP": "",
    "LLVM_IR_ENABLE_DUMP": "",
    "NVPTX_ENABLE_DUMP": "",
    "TRITON_DUMP_PTXAS_LOG": "",
}
# These change a kernel, and some release leaves each out of its own key.
SETTINGS = {
    "TRITON_STORE_BINARY_ONLY": ("compilation", "store_binary_only"),
    "TRITON_DISABLE_LINE_INFO": ("compilation", "disable_line_info"),
    "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS": ("compilation", "allow_non_constexpr_globals"),
    "LLVM_EXTRACT_DI_LOCAL_VARIABLES": ("compilation", "dump_ir_extract_di_local_variables"),
    "TRITON_F32_DEFAULT": ("language", "fp32_default"),
    "DISABLE_PTXAS_OPT": ("nvidia", "disable_ptxas_opt"),
    "PTXAS_OPTIONS": ("nvidia", "ptxas_options"),
    "TRITON_MOCK_PTX_VERSION": ("nvidia", "mock_ptx_version"),
}
PTXAS_VERSION = re.compile(rb"ptxas[-\w]*: NVIDIA(?:[^\n]*\n){4}Build [^\n]*\n")
PTXAS_SIZE_MIN = 4 << 20
GENERATED_FILE = re.compile(r"[a-z0-9]{40,}\.py")
SWITCHED_OFF = ("", "0", "no", "off", "false")
LAUNCHER_BUILDERS = ("triton.runtime.build", "triton.backends.nvidia.driver")


def knob(group: str, name: str) -> Any:
    """None in a Triton that lacks it."""
    return getattr(getattr(getattr(triton, "knobs", None), group, None), name, None)


def is_on(variable: str, name: str) -> bool:
    return bool(knob("compilation", name)) or os.environ.get(variable, "0") not in ("", "0")


def always_compiles() -> bool:
    return is_on("TRITON_ALWAYS_COMPILE", "always_compile")


def obstacle_to(options: Any) -> str:
    for variable, name in DEBUG_SETTINGS.items():
        if is_on(variable, name):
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


def is_wrapper(ptxas: str) -> bool:
    with open(ptxas, "rb") as file:
        return file.read(4) != b"\x7fELF" or os.fstat(file.fileno()).st_size < PTXAS_SIZE_MIN


class KernelReads(Reads):
    """It also notes where each function lies, which line information and assertions give."""

    def __init__(self) -> None:
        super().__init__("triton")
        self.places = [triton.__file__]

    def add_function(self, function: FunctionType, source: str | None = None) -> None:
        if source:  # It is a JITFunction.
            self.places.append(
                f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"
            )
        super().add_function(function, source)


def what_it_reads(source: Any, options: Any) -> dict[str, str]:
    reads = KernelReads()
    if not hasattr(source, "fn"):
        return {"what the kernel reads": digest()}
    reads.add([source.fn, sorted(source.constants.items(), key=lambda item: str(item[0]))])
    inputs = {"what the kernel reads": digest(*reads.lines)}
    # Triton's own cache also serves a kernel whose line information names another copy.
    wants_paths = os.environ.get("CUBIND_REAL_PATHS", "").lower() not in SWITCHED_OFF
    # Inductor names a file by its contents, and itself reuses its kernels from any directory.
    is_generated = GENERATED_FILE.fullmatch(Path(source.fn.fn.__code__.co_filename).name)
    if (wants_paths or getattr(options, "debug", False)) and not is_generated:
        inputs["the paths of its sources"] = digest(*reads.places)
    return inputs


def of_kernel(key: str, filename: str, frame: FrameType) -> Request | None:
    """Triton's own key has only the version of ptxas, and we depend on its contents instead.

    That version is remembered from before Inductor changes ptxas, but not in Inductor's workers. So
    it would give one kernel two keys, by which process happened to compile it.
    """
    caller = frame.f_locals
    target, options = caller["target"], caller["options"]
    if target.backend != "cuda":
        return None
    ptxas = os.path.abspath(ptxas_for(target.arch))
    if is_wrapper(ptxas):  # It may run anything; the ptxas that it does run is cached by itself.
        return None
    whole = str(caller.get("key")).encode()
    if hashlib.sha256(whole).hexdigest() == caller["hash"]:
        key = digest(PTXAS_VERSION.sub(b"", whole))
    settings = [knob(*place) or os.environ.get(name) for name, place in SETTINGS.items()]
    inputs = {"Triton's key": key, "settings": digest(*settings)}
    obstacle = obstacle_to(options)
    try:
        inputs.update(what_it_reads(caller["src"], options))
    except (Opaque, RecursionError) as error:
        obstacle = str(error)
    arch = f"sm_{target.arch}{'a' * (target.arch >= 90)}"
    made = Key("triton", filename[: -len(".json")], inputs, arch, [ptxas], obstacle)
    return Request(made, Mode.REPLACE if always_compiles() else Mode.LEASE, [ptxas])


def remade_key(caller: dict[str, Any]) -> str | None:
    """Triton's key for its own launchers has Triton's path, and whether `file` is installed.

    None where the build uses more than Triton's own headers and the driver.
    """
    home = os.path.realpath(os.path.dirname(triton.__file__))
    includes = [os.path.realpath(path) for path in caller.get("include_dirs") or []]
    libraries = sorted(caller.get("libraries") or [])
    if not all(path.startswith(home + os.sep) for path in includes):
        return None
    if not set(libraries) <= {"cuda", "libcuda.so.1"} or knob("build", "impl"):
        return None
    folders = [path[len(home) :] for path in includes]
    return digest(caller["src"], folders, libraries, caller.get("ccflags"), caller.get("language"))


def of_launcher(key: str, filename: str, frame: FrameType) -> Request:
    """Triton's own key leaves out the C library and Python's ABI."""
    builder, obstacle = frame.f_globals.get("__name__"), ""
    if builder in LAUNCHER_BUILDERS and "src" in frame.f_locals:
        key = remade_key(frame.f_locals) or ""
        obstacle = "" if key else "it is built with other headers or libraries than Triton's"
    inputs = {
        "Triton's key": key,
        "Triton": triton.__version__,
        "C library": f"{os.confstr('CS_GNU_LIBC_VERSION')} {platform.machine()}",
        "Python": sysconfig.get_config_var("SOABI"),
        "CC": os.environ.get("CC", ""),
    }
    made = Key("triton-file", filename, inputs, obstacle=obstacle)
    return Request(made, must_load=builder == LAUNCHER_BUILDERS[1])


def of_file(key: str, filename: str, frame: FrameType) -> Request | None:
    if filename.endswith(".so"):
        return of_launcher(key, filename, frame)
    if not filename.endswith(".autotune.json"):
        return None
    inputs = {"Triton's key": key, "GPU": sys.modules["torch"].cuda.get_device_name()}
    # Ranks may have to run their benchmarks together, so none waits for another's.
    return Request(Key("triton-file", filename, inputs), Mode.ALONE)
