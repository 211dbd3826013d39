"""vLLM: the one file in which it keeps a rank's compiled model."""

from __future__ import annotations

import functools
import os
import sys
import time
from pathlib import Path
from typing import Any, Callable

from . import core, modules, torch_state

_FILE = "model"


def key_of(model: Any, path: Path) -> core.Key:
    """The path ends with vLLM's digest of its settings, the rank, and the file's name."""
    if not sys.modules["vllm.envs"].VLLM_USE_MEGA_AOT_ARTIFACT:
        raise core.Obstacle("VLLM_USE_MEGA_AOT_ARTIFACT is off, so its file names others")
    inputs = {"vLLM's key": path.parts[-3], "rank": path.parts[-2]}
    return torch_state.graph_key("vllm", f"{type(model).__name__} {path.parts[-2]}", inputs)


def identity(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


def has_older_graphs(path: Path) -> bool:
    """Inductor would build on those, though they may be from code that has been edited since."""
    graphs = path.parents[1].glob("inductor_cache/aotautograd/*/*")
    return any(each.stat().st_mtime < core.STARTED for each in graphs)


def store_when_saved(model: Any, path: Path, key: core.Key) -> None:
    """vLLM saves by renaming, and says nothing to its caller if that fails."""
    before, started, collectives = identity(path), time.monotonic(), torch_state.collectives()

    def save() -> None:
        del model.save_aot_compiled_function
        model.save_aot_compiled_function()
        with core.contained("vllm", key.name):
            if identity(path) == before:
                raise core.Obstacle("vLLM could not save it")
            if torch_state.collectives() != collectives:
                raise core.Obstacle("its ranks compile together")
            if has_older_graphs(path):
                raise core.Obstacle("it may have been built from graphs of an earlier run")
            files, depends = {_FILE: path.read_bytes()}, modules.dependencies("torch")
            with core.Lookup(key, core.Mode.REPLACE) as lookup:
                lookup.put(files, depends, seconds=time.monotonic() - started)

    model.save_aot_compiled_function = save


def cached(real: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    @functools.wraps(real)
    def try_load(model: Any, aot_compilation_path: str) -> Any:
        path, key = Path(aot_compilation_path), None
        tried = os.path.exists(path)
        loaded = real(model, aot_compilation_path) if tried else None
        if loaded is not None:
            return loaded
        with core.contained("vllm", type(model).__name__):
            key = key_of(model, path)
            files = core.find(key)
            if files:
                path.parent.mkdir(parents=True, exist_ok=True)
                core.write_whole(str(path), files[_FILE])
                tried = False
        loaded = None if tried else real(model, aot_compilation_path)
        with core.contained("vllm", type(model).__name__):
            if key and loaded is None:
                store_when_saved(model, path, key)
        return loaded

    return try_load


def install(decorators: Any) -> None:
    core.require_release("vLLM", sys.modules["vllm.version"].__version__, "0.36", "2")
    core.require_parameters(decorators._try_load_aot_compiled_fn, "model", "aot_compilation_path")
    decorators._try_load_aot_compiled_fn = cached(decorators._try_load_aot_compiled_fn)
