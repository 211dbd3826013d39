"""Adapters fill a framework's own cache from cubind, and store what the framework writes there.

The drop-in calls `attach` as the framework loads. This module only waits for imports, and is kept
small: the adapter itself, and `core`, are loaded once a module that it hooks is there.
"""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

with open(os.path.join(os.path.dirname(__file__), "table.txt"), encoding="utf-8") as _file:
    _rows = [line.split() for line in _file if line.strip() and not line.startswith("#")]
VERSIONS = {row[0]: row[1] for row in _rows}
_awaited: dict[str, list[str]] = {}  # the adapters that each module is to be given to
LOADED: dict[str, float] = {}  # the time that each source file had when it was imported
_path_stats = SourceFileLoader.path_stats


def _install(module_name: str) -> None:
    for name in _awaited.pop(module_name, []):
        module = sys.modules.get(module_name)
        if module is None:  # its import has failed, and may be tried again
            _awaited.setdefault(module_name, []).append(name)
            continue
        try:
            importlib.import_module(f"{__name__}.core").install(name, module)
        except Exception:
            continue


class _ReportingSpec(ModuleSpec):
    """Python clears `_initializing` when a module has run, so one that is running can be hooked."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            _install(self.name)


class _Finder:
    """Leaves the finding to the others."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path if name in _awaited else []:
            if finder is _FINDER or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if type(spec) is ModuleSpec:
                    spec.__class__ = _ReportingSpec
                return spec
        return None


def _note_loading(loader: SourceFileLoader, path: str) -> Any:
    stats = _path_stats(loader, path)
    LOADED[path] = stats["mtime"]
    return stats


_FINDER: Any = _Finder()


def attach(name: str) -> None:
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
        SourceFileLoader.path_stats = _note_loading  # type: ignore[method-assign, assignment]
    for module_name in next(row[3:] for row in _rows if row[0] == name):
        _awaited.setdefault(module_name, []).append(name)
        if module_name not in sys.modules:
            continue
        spec = getattr(sys.modules[module_name], "__spec__", None)
        if spec is not None and getattr(spec, "_initializing", False):
            spec.__class__ = _ReportingSpec
        else:
            _install(module_name)
