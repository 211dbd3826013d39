"""JAX: cubind takes the place of its persistent cache, in a program that has not named one."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import shutil
import sys
import threading
from typing import Any, Callable, Iterator

from . import core, machine, modules
from .core import Lookup, Mode

_FILE = "executable"
_GPU_LIBRARIES = ("cudnn", "cublas", "cuda_runtime", "cuda_driver")
_thread = threading.local()


class OneEntry:
    """What JAX takes for its cache while it reads or writes one executable."""

    _path = "cubind"

    def __init__(self, value: bytes = b"") -> None:
        self.value = value

    def get(self, key: str) -> bytes:
        return self.value

    def put(self, key: str, value: bytes) -> None:
        self.value = value


@contextlib.contextmanager
def as_cache(entry: OneEntry) -> Iterator[Any]:
    _thread.cache = entry
    try:
        yield sys.modules["jax._src.compilation_cache"]
    finally:
        _thread.cache = None


def setting(name: str) -> Any:
    return getattr(getattr(sys.modules["jax._src.config"], name, None), "value", None)


def takes_part() -> bool:
    return bool(setting("enable_compilation_cache")) and not setting("compilation_cache_dir")


def tool_paths() -> dict[str, str]:
    """XLA tries these toolkits in turn."""
    on_path = os.path.dirname(os.path.dirname(shutil.which("ptxas") or ""))
    toolkits = [sys.modules["jax._src.lib"].cuda_path, on_path, "/usr/local/cuda"]
    found = {}
    for name in ("bin/ptxas", "bin/nvlink", "nvvm/libdevice/libdevice.10.bc"):
        paths = (os.path.join(toolkit, name) for toolkit in toolkits if toolkit)
        found[name] = next(filter(os.path.isfile, paths), "")
    return found


@functools.lru_cache(maxsize=None)
def gpu_tools() -> dict[str, str]:
    """The libraries have chosen the algorithms that XLA keeps."""
    versions = sys.modules["jax._src.lib"].cuda_versions
    found = {name: path and machine.library_digest(path) for name, path in tool_paths().items()}
    for name in _GPU_LIBRARIES:
        found[name] = str(getattr(versions, f"{name}_get_version")())
    return found


def obstacle(backend: Any, options: Any) -> str:
    if sys.modules["jax._src.distributed"].global_state.num_processes > 1:
        return "it has several processes, which share out XLA's tuning"
    if backend.platform != "cpu" and "cuda" not in backend.platform_version:
        return f"it runs on {backend.platform}"
    if setting("enable_pgle") or setting("compilation_cache_expect_pgle"):
        return "it is guided by a profile"
    if setting("remove_custom_partitioning_ptr_from_cache_key"):
        return "JAX's key is set to leave out its partitioning"
    flags = f"{os.environ.get('XLA_FLAGS', '')} {options.env_option_overrides}"
    if any(word in flags for word in ("dump", "/", "_file", "_from", "_path", "_dir")):
        return "an option of XLA names a file"
    return ""


def key_of(call: dict[str, Any]) -> core.Key:
    backend, name = call["backend"], call["module_name"]
    why = obstacle(backend, call["compile_options"])
    if why:
        return core.Key("jax", name, {}, obstacle=why, reason=core.Reason.UNSUPPORTED)
    on_cpu = backend.platform == "cpu"
    capability = "" if on_cpu else backend.devices()[0].compute_capability
    inputs = {
        "JAX's key": call["cache_key"],
        "processor": machine.processor(with_model=on_cpu),
        "threads": str(len(os.sched_getaffinity(0)) if on_cpu else 0),
        **({} if on_cpu else gpu_tools()),
        **machine.variables(f"XLA_|TF_|NVIDIA_TF32|CUDNN_|{machine.COMPILER_VARIABLES}", "_LOG"),
        # An executable names the lines that it came from, which JAX's key leaves out.
        **modules.inputs("jax"),
    }
    return core.Key("jax", name, inputs, capability and f"sm_{capability.replace('.', '')}")


def reading(real: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(real)

    @functools.wraps(real)
    def cache_read(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):  # The compile that follows is counted.
            call = core.arguments(signature, args, kwargs)
            files = core.find(key_of(call)) if takes_part() else {}
            if files:
                del call["module_name"]
                with as_cache(OneEntry(files[_FILE])) as cache:
                    return cache.get_executable_and_time(**call)
        return real(*args, **kwargs)

    return cache_read


def store(lookup: Lookup, call: dict[str, Any], executable: Any) -> None:
    entry = OneEntry()
    with as_cache(entry) as cache:
        cache.put_executable_and_time(
            call["cache_key"], call["module_name"], executable, call["backend"], 0
        )
    if entry.value:
        lookup.put({_FILE: entry.value})


def compiling(real: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(real)

    @functools.wraps(real)
    def compile_and_write(*args: Any, **kwargs: Any) -> Any:
        lookup = None
        with core.contained("jax", "an executable"):
            call = core.arguments(signature, args, kwargs)
            # A callback into Python is named by its address in some releases.
            if takes_part() and not call["host_callbacks"]:
                lookup = Lookup(key_of(call), Mode.REPLACE)
                if lookup.state == core.State.LEASED:
                    lookup.cover_compilers()
        with lookup or contextlib.nullcontext():
            executable = real(*args, **kwargs)
            with contextlib.suppress(Exception):  # Not every executable can be serialized.
                if lookup and lookup.state == core.State.LEASED:
                    store(lookup, call, executable)
            return executable

    return compile_and_write


def install(compiler: Any) -> None:
    core.require_release("JAX", sys.modules["jax.version"].__version__, "0.8", "1")
    cache: Any = sys.modules["jax._src.compilation_cache"]
    common = ("backend", "cache_key", "module_name", "compile_options")
    core.require_parameters(compiler._cache_read, *common)
    core.require_parameters(compiler._compile_and_write_cache, *common, "host_callbacks")
    if any(name.startswith("jax_cuda") for name in list(sys.modules)):
        machine.read_ahead([path for path in tool_paths().values() if path])
    own = cache._get_cache
    cache._get_cache = lambda *args: getattr(_thread, "cache", None) or own(*args)
    compiler._cache_read = reading(compiler._cache_read)
    compiler._compile_and_write_cache = compiling(compiler._compile_and_write_cache)
