"""Inductor: its graphs, its tuning, and its runs of the host compiler."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, Callable

from . import core, inductor_graphs, inductor_tuning

ANY_COMPILE_VARIABLE = "CUBIND_ANY_COMPILE"


def tracing(real: Callable[..., Any]) -> Callable[..., Any]:
    """The drop-in leaves a host compile alone that has nothing to do with CUDA, unless told."""

    @functools.wraps(real)
    def run(cmd_line: str, *args: Any, **kwargs: Any) -> Any:
        # Clang refuses a precompiled header once the times of its files differ.
        if "clang" not in cmd_line.partition(" ")[0] and os.access("/usr/bin/env", os.X_OK):
            cmd_line = f"/usr/bin/env {ANY_COMPILE_VARIABLE}=1 {cmd_line}"
        return real(cmd_line, *args, **kwargs)

    return run


def install(module: Any) -> None:
    core.require_release("PyTorch", sys.modules["torch"].__version__, "2.11", "3")
    name = module.__name__.rpartition(".")[2]
    if name == "codecache":
        inductor_tuning.check_timings(module.PersistentCache)
        inductor_graphs.install(module.FxGraphCache, inductor_graphs.Graphs())
        inductor_tuning.install_timings(module.PersistentCache)
    elif name == "autograd_cache":
        inductor_graphs.install_autograd(module)
    elif name == "autotune_cache":
        inductor_tuning.install_best_configs(module)
    else:
        core.require_parameters(module.run_compile_cmd, "cmd_line")
        module.run_compile_cmd = tracing(module.run_compile_cmd)
