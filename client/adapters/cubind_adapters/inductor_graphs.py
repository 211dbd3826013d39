"""Inductor's two caches of graphs. Each has a pickle for each set of guards under a key.

cubind is asked after Inductor's own directory has missed. The outer cache, AOTAutograd's, holds a
forward and a backward graph together, and names their entries in the inner one.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import pickle
import sys
import time
from typing import Any, Callable, NamedTuple

from . import core, modules, torch_state
from .reads import Opaque, Reads

_FILE = "graph.pickle"
_SAVERS = ("_save_graph", "save")
_TORCHS_OPERATORS = ("aten", "prims", "_c10d_functional", "c10d", "_dtensor", "fsdp", "inductor")
_TRACED_KERNELS = ("CompositeImplicitAutograd", "Autograd", "AutogradCPU", "AutogradCUDA")
# With one of these, ranks exchange what they have found as they compile.
_JOINT_DECISIONS = (
    "_functorch.config._sync_decision_cross_ranks",
    "_inductor.config.distributed_max_autotune_gemm",
    "_inductor.config.reorder_for_compute_comm_overlap",
    "_inductor.config.aten_distributed_optimizations.enable_overlap_scheduling",
    "_inductor.config.aten_distributed_optimizations.spmd_check",
)


def is_set(name: str) -> bool:
    try:
        return bool(operator.attrgetter(name)(torch_state.torch()))
    except AttributeError:
        return False


def traced_function() -> str:
    """The function that Dynamo traced, such as "Net.forward", and not a wrapper around it."""
    context = torch_state.torch()._guards.TracingContext.try_get()
    traced = getattr(context, "traced_code", [])
    # The outermost function comes first, and each one that it inlines after those within that.
    for code in [*traced[:1], *reversed(traced)]:
        if "/torch/_dynamo/" not in code.co_filename and not code.co_name.endswith("_call_impl"):
            return str(getattr(code, "co_qualname", code.co_name))
    return "graph"


class Miss(NamedTuple):
    key: core.Key
    name: str
    started: float
    collectives: int
    seconds_counted: float


class Graphs:
    """The inner cache."""

    kind = "inductor"
    seconds_counted = 0.0  # by all entries so far, which an outer one must not count again
    ranks_have_met = False  # in a compile of this process

    def __init__(self) -> None:
        self.misses: dict[str, Miss] = {}

    def describe(self, key: str) -> dict[str, str] | None:
        """What else is in its key; or None if only the inner cache is to take part."""
        return {}

    def name(self) -> str:
        context = torch_state.torch()._guards.TracingContext.try_get()
        is_backward = "backward" in str(getattr(context, "aot_graph_name", ""))
        return traced_function() + (" (backward)" if is_backward else "")

    def key_of(self, cache: Any, key: str, hints: list[int]) -> core.Key | None:
        inputs = self.describe(key)
        if inputs is None or is_set("_inductor.config.unsafe_skip_cache_dynamic_shape_guards"):
            return None
        for name in _JOINT_DECISIONS if torch_state.world_size() > 1 else ():
            if is_set(name):
                raise core.Obstacle(f"its ranks compile together, for torch.{name}")
        if is_set("_inductor.config.trace.enabled"):
            raise core.Obstacle("it is to write files for debugging")
        # A stand-in for the shapes may pass every guard, so its graphs hold for these sizes alone.
        for each in (cache, sys.modules["torch._inductor.codecache"].FxGraphCache):
            shapes = type(each._get_shape_env())
            if not shapes.__module__.startswith(("torch.", "builtins")):
                inputs["sizes"] = f"{shapes.__name__} {hints}"
        return torch_state.graph_key(self.kind, key, {"Inductor's key": key, **inputs})

    def find(self, cache: Any, call: dict[str, Any]) -> Any:
        self.misses.pop(call["key"], None)
        key = self.key_of(cache, call["key"], call["hints"])
        if not key:
            return None
        self.misses[call["key"]] = Miss(
            key, self.name(), time.monotonic(), torch_state.collectives(), Graphs.seconds_counted
        )
        for files in core.values(key):
            try:
                graph = pickle.loads(files[_FILE])
            except Exception:
                continue
            if not graph.guards_expr or call["evaluate_guards"](graph.guards_expr, call["hints"]):
                del self.misses[call["key"]]
                return graph, files[_FILE], {"cache_status_detailed": "hit"}
        return None

    def check_collectives(self, miss: Miss) -> None:
        Graphs.ranks_have_met |= torch_state.collectives() != miss.collectives

    def store(self, key: str, content: bytes) -> None:
        miss = self.misses.pop(key, None)
        if not miss:
            return
        self.check_collectives(miss)
        if Graphs.ranks_have_met:
            raise core.Obstacle("its ranks compile together")
        within = Graphs.seconds_counted - miss.seconds_counted
        seconds = max(time.monotonic() - miss.started - within, 0)
        Graphs.seconds_counted += seconds
        depends = modules.dependencies("torch")
        with core.Lookup(miss.key, core.Mode.REPLACE) as lookup:
            lookup.put({_FILE: content}, depends, one_of_many=True, seconds=seconds, name=miss.name)


class OperatorReads(Reads):
    def add_object(self, value: Any) -> None:
        torch = torch_state.torch()
        if inspect.isbuiltin(value) and value.__qualname__.startswith("_VariableFunctionsClass."):
            self.lines.append(value.__qualname__)
        elif isinstance(value, torch._ops.OpOverloadPacket):
            self.add_all("overloads", [getattr(value, name) for name in value.overloads()])
        elif isinstance(value, torch._library.custom_ops.CustomOpDef):
            self.add(value._opoverload)
        elif isinstance(value, torch._ops.OpOverload):
            self.add_operator(value.name())
        else:
            super().add_object(value)

    def add_operator(self, name: str) -> None:
        torch = torch_state.torch()
        self.lines.append(name)
        definition = torch._library.custom_ops.OPDEFS.get(name.partition(".")[0])
        has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
        if definition:
            traced = ("_abstract_fn", "_backward_fn", "_setup_context_fn", "_vmap_fn")
            self.add_all("definition", [getattr(definition, member) for member in traced])
        elif name.partition(":")[0] not in _TORCHS_OPERATORS and any(
            map(has_kernel, _TRACED_KERNELS)
        ):
            raise Opaque(f"the body of {name} is traced")


def describe_operators(graph: Any) -> str:
    """AOTAutograd traces through custom operators, of which its key has only the names."""
    torch, reads = torch_state.torch(), OperatorReads("torch", "triton")
    ops, definition = torch._ops, torch._library.custom_ops.CustomOpDef
    for module in getattr(graph, "gm", graph).modules():
        nodes = module.graph.nodes if hasattr(module, "graph") else ()
        for target in dict.fromkeys(node.target for node in nodes):
            if isinstance(target, (ops.OpOverloadPacket, ops.OpOverload, definition)):
                reads.add(target)
    if any(word in line for line in reads.lines for word in ("environ", "getenv", "open(")):
        raise Opaque("an operator reads its surroundings")
    return core.digest(*reads.lines)


class AutogradGraphs(Graphs):
    kind = "inductor-aot"

    def __init__(self) -> None:
        super().__init__()
        self.operators: dict[str, str] = {}

    def describe(self, key: str) -> dict[str, str] | None:
        operators = self.operators.pop(key, None)
        return None if operators is None else {"custom operators": operators}

    def check_collectives(self, miss: Miss) -> None:
        """The program runs its own collectives between this miss and the backward graph."""

    def noting_operators(self, real: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real)
        def autograd_cache_key(graph: Any, *args: Any, **kwargs: Any) -> Any:
            found = real(graph, *args, **kwargs)
            try:
                self.operators[found[0]] = describe_operators(graph)
            except Exception:
                self.operators.clear()
            return found

        return autograd_cache_key


def install(cache: Any, graphs: Graphs) -> None:
    find, write = cache.find_guarded_entry.__func__, cache._write_to_local_cache
    signature = core.require_parameters(find, "key", "local", "evaluate_guards", "hints")
    core.require_parameters(write, "key", "content")

    def find_guarded_entry(cls: Any, *args: Any, **kwargs: Any) -> Any:
        found = find(cls, *args, **kwargs)
        with core.contained("inductor", "a graph"):
            call = core.arguments(signature, (cls, *args), kwargs)
            if found[0] is None and call["local"]:
                found = graphs.find(cls, call) or found
                # Inductor's directory is left as a compile would leave it.
                with contextlib.suppress(OSError):
                    if found[0] is not None:
                        write(call["key"], found[1])
        return found

    def write_to_local_cache(key: str, content: bytes) -> None:
        # Others call it to unpack artifacts, which may have been made from any code.
        if sys._getframe(1).f_code.co_name in _SAVERS:
            with core.contained("inductor", key):
                graphs.store(key, content)
        write(key, content)

    cache.find_guarded_entry = classmethod(find_guarded_entry)
    cache._write_to_local_cache = staticmethod(write_to_local_cache)


def install_autograd(module: Any) -> None:
    graphs = AutogradGraphs()
    noting = graphs.noting_operators(module.autograd_cache_key)
    install(module.AOTAutogradCache, graphs)
    module.autograd_cache_key = noting
