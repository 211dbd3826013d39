"""What the adapters of Inductor and vLLM both need to know of PyTorch."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from . import core, machine, modules

_VARIABLES = "TORCH_|TORCHINDUCTOR_|TORCHDYNAMO_|PYTORCH_|INDUCTOR_|TRITON_|ATEN_|CXX$"
_OF_NO_EFFECT = "_DIR$|_HOME$|_LOGS|_NCCL_|TORCH_TRACE$|TORCH_FR_|_RUN_ID$|PYTEST"


def torch() -> Any:
    return sys.modules["torch"]


def world_size() -> int:
    distributed = torch().distributed
    is_up = distributed.is_available() and distributed.is_initialized()
    return int(distributed.get_world_size()) if is_up else 1


def collectives() -> int:
    """How many this process has begun.

    A rank that hit would leave the others waiting for ever in a collective of their compile. So
    such a compile is never stored, and a key has the number of ranks.
    """
    if world_size() == 1:
        return 0
    groups = torch().distributed.distributed_c10d._world.pg_map
    return sum(group._get_sequence_number_for_group() for group in list(groups))


def gpu() -> tuple[str, str]:
    """Its arch, and all else of it that tuning looks at. This never starts CUDA."""
    cuda = torch().cuda
    if not cuda.is_initialized():
        return "", ""
    found = cuda.get_device_properties(cuda.current_device())
    return f"sm_{found.major}{found.minor}", f"{found.name} {found.multi_processor_count}"


def hardware() -> dict[str, str]:
    arch, name = gpu()
    return {
        "GPU": name,
        "processor": machine.processor(with_model=not arch),
        "threads": str(0 if arch else torch().get_num_threads()),
        "ranks": str(world_size()),
    }


@functools.lru_cache(maxsize=None)
def _first_variables() -> dict[str, str]:
    """As they were at the first question: compiling sets more, and a hit does not."""
    found = machine.variables(_VARIABLES, _OF_NO_EFFECT)
    for name, value in os.environ.items():
        if name.startswith("TRITON_") and name.endswith("_PATH") and os.path.isfile(value):
            found[f"variable {name}"] = machine.library_digest(value)
    return found


def graph_key(kind: str, name: str, inputs: dict[str, str]) -> core.Key:
    """Adds what PyTorch's own keys leave out. It may raise Obstacle."""
    if modules.is_interactive():
        raise core.Obstacle("the program is not in a file, so an edit to it could not be seen")
    libraries = sorted(path for path in torch().ops.loaded_libraries if os.path.isfile(path))
    inputs = {
        **inputs,
        "Python": machine.python(),
        **hardware(),
        "libraries of operators": core.digest(*map(machine.library_digest, libraries)),
        **_first_variables(),
        **modules.inputs("torch"),
    }
    return core.Key(kind, name, inputs, gpu()[0], machine.search_path())
