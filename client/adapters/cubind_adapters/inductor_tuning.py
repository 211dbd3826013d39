"""What Inductor has measured: each kernel's best configuration, and max-autotune's timings."""

from __future__ import annotations

import functools
import json
import os
import sys
import time
import traceback
from typing import Any

from . import core, machine, torch_state

_KIND = "inductor-tuning"
_FILE = "tuning.json"


def best_config_key(path: str) -> core.Key:
    """The name is a digest of PyTorch and of the kernel's source, which describes the GPU."""
    return core.Key(_KIND, "best configuration", {"name": os.path.basename(path)})


def tuned_kernel() -> str:
    """The cache is told only a digest, but the kernel's autotuner is among its callers."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        caller = frame.f_locals.get("self") if "/_inductor/" in frame.f_code.co_filename else None
        name = getattr(caller, "inductor_meta", {}).get("kernel_name")
        if name:
            return f"{name} (best configuration)"
    return ""


def is_stored(path: str, data: bytes) -> bool:
    stored = core.find(best_config_key(path), core.Mode.PEEK).get(_FILE)
    return stored is not None and json.loads(stored) == json.loads(data)


def install_best_configs(autotune_cache: Any) -> None:
    backend = getattr(autotune_cache, "_LocalAutotuneCacheBackend", None)
    backend = backend or sys.modules["torch._inductor.remote_cache"].LocalCacheBackend
    real_get, real_put = backend._get, backend._put
    core.require_parameters(real_put, "key", "data")

    def get(self: Any, key: str) -> Any:
        data = real_get(self, key)
        with core.contained("inductor", "a best configuration"):
            if data is None and key.endswith(".best_config"):
                found = core.find(best_config_key(key)).get(_FILE)
                return found if found and isinstance(json.loads(found), dict) else None
        return data

    def put(self: Any, key: str, data: bytes) -> None:
        real_put(self, key, data)
        with core.contained("inductor", "a best configuration"):
            # Unpacking an artifact comes here too, with what may have been stored already.
            if key.endswith(".best_config") and not is_stored(key, data):
                seconds = json.loads(data).get("time_taken_ms", 0) / 1000
                with core.Lookup(best_config_key(key), core.Mode.REPLACE) as lookup:
                    lookup.put({_FILE: data}, seconds=seconds, name=tuned_kernel())

    backend._get, backend._put = get, put


def timings_key(cache: Any, call: dict[str, Any]) -> core.Key:
    backends = torch_state.torch().backends
    inputs = {
        "question": core.digest(call["op"], call["inputs"], call.get("hint_override")),
        "choices": core.digest(*(choice.hash_key() for choice in call["choices"])),
        "precision": f"{backends.cuda.matmul.fp32_precision} {backends.mkldnn.fp32_precision}",
        "system": cache.system["hash"],
        **torch_state.hardware(),
        "packages": core.digest(machine.packages()),
    }
    return core.Key(_KIND, f"timings of {call['op']}", inputs, torch_state.gpu()[0])


def check_timings(cache: Any) -> Any:
    return core.require_parameters(cache.lookup, "choices", "op", "inputs", "benchmark")


def install_timings(cache: Any) -> None:
    real, signature = cache.lookup, check_timings(cache)

    def recall(timings: list[float], choices: Any) -> Any:
        return dict(zip(choices, timings))

    def measure(key: core.Key, call: dict[str, Any], collectives: int, choices: Any) -> Any:
        started = time.monotonic()
        timings = call["benchmark"](choices)
        with core.contained("inductor", key.name):
            if torch_state.collectives() != collectives:
                raise core.Obstacle("its ranks measure together")
            data = json.dumps([timings[choice] for choice in call["choices"]]).encode()
            with core.Lookup(key, core.Mode.REPLACE) as lookup:
                lookup.put({_FILE: data}, seconds=time.monotonic() - started)
        return timings

    @functools.wraps(real)
    def lookup(*args: Any, **kwargs: Any) -> Any:
        call = core.arguments(signature, args, kwargs)
        benchmark, config = call["benchmark"], torch_state.torch()._inductor.config
        known = real(**{**call, "benchmark": None})
        if len(known) == len(call["choices"]):
            return known
        with core.contained("inductor", "timings"):
            if config.autotune_local_cache and not config.force_disable_caches:
                key = timings_key(call["self"], call)
                timings = json.loads(core.find(key).get(_FILE, "[]"))
                if len(timings) == len(call["choices"]):
                    benchmark = functools.partial(recall, timings)
                elif benchmark:
                    benchmark = functools.partial(measure, key, call, torch_state.collectives())
        return real(**{**call, "benchmark": benchmark}) if benchmark else known

    cache.lookup = lookup
