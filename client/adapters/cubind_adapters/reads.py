"""Describes what a kernel reads outside its own text, such as a constant of another module."""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import inspect
import sys
import sysconfig
import textwrap
from types import FunctionType, MethodType, ModuleType
from typing import Any, Mapping

STEPS_MAX = 20000
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Opaque(Exception):
    """Something that it reads cannot be described."""


@functools.lru_cache(maxsize=1024)
def _dotted_names(source: str) -> list[tuple[str, ...]]:
    """Each name in the source, with the attributes that follow it."""
    found = set()
    pending: list[ast.AST] = [ast.parse(textwrap.dedent(source))]
    while pending:
        node = pending.pop()
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.Name):
            found.add((node.id, *attributes))
        else:
            decorators = getattr(node, "decorator_list", [])
            pending += (child for child in ast.iter_child_nodes(node) if child not in decorators)
    return sorted(found)


class Reads:
    """`frameworks` are the packages whose own code is in the key already."""

    def __init__(self, *frameworks: str) -> None:
        self.frameworks = frameworks
        self.lines: list[str] = []
        self.seen: dict[int, tuple[int, Any]] = {}

    def is_fixed(self, module_name: str | None) -> bool:
        top = (module_name or "").partition(".")[0]
        path = getattr(sys.modules.get(top), "__file__", None) or ""
        standard = path.startswith(_STANDARD_LIBRARY) and "-packages" not in path
        return top in self.frameworks or top in sys.builtin_module_names or standard

    def add(self, value: Any) -> None:
        if len(self.lines) > STEPS_MAX:
            raise Opaque("it reads too much")
        if value is None or isinstance(value, (int, float, complex, str, bytes, range)):
            self.lines.append(repr(value))
        elif id(value) in self.seen:
            self.lines.append(f"as at {self.seen[id(value)][0]}")
        elif isinstance(value, (tuple, list)):
            self.add_all(f"{type(value).__name__}{getattr(value, '_fields', '')}", value)
        else:
            self.seen[id(value)] = len(self.lines), value
            self.add_object(value)

    def add_all(self, label: str, values: Any) -> None:
        self.lines.append(f"{label} {len(values)}")
        for value in values:
            self.add(value)

    def add_object(self, value: Any) -> None:
        if isinstance(value, (set, frozenset)):
            self.add_all("set", sorted(value, key=repr))
        elif isinstance(value, Mapping):
            self.add_all("mapping", list(value.items()))
        elif isinstance(value, enum.Enum):
            self.add_all(str(value), [value.value])
        elif isinstance(value, ModuleType):
            self.add_namespace(value.__name__, value)
        elif isinstance(value, type):
            self.add_all("bases", value.__bases__)
            self.add_namespace(value.__module__, value)
        elif isinstance(value, FunctionType):
            self.add_function(value)
        elif isinstance(value, (MethodType, staticmethod, classmethod)):
            self.add_all("method", [getattr(value, "__self__", None), value.__func__])
        elif isinstance(value, property):
            self.add(value.fget)
        elif isinstance(value, functools.partial):
            self.add_all("partial", [value.func, value.args, value.keywords])
        elif isinstance(inspect.getattr_static(value, "fn", None), FunctionType):
            self.add_function(value.fn, getattr(value, "src", None))
        elif hasattr(value, "__wrapped__"):
            self.add(value.__wrapped__)
        elif hasattr(value, "__dict__") and not hasattr(value, "__array__"):
            self.add_all("object", [type(value), vars(value)])
        elif " at 0x" in repr(value) or "..." in repr(value):
            raise Opaque(f"it reads a {type(value).__name__}")
        else:
            self.lines.append(repr(value))

    def add_namespace(self, module_name: str, owner: Any) -> None:
        """A module or a class that is used as a whole, so that any of its names may be read."""
        self.lines.append(owner.__name__)
        for name, value in [] if self.is_fixed(module_name) else sorted(vars(owner).items()):
            if not name.startswith("__") or isinstance(value, FunctionType):
                with contextlib.suppress(Opaque):
                    self.add_all(name, [] if isinstance(value, ModuleType) else [value])
        if len(self.lines) > STEPS_MAX:
            raise Opaque("it reads too much")

    def add_function(self, function: FunctionType, source: str | None = None) -> None:
        self.lines.append(function.__qualname__)
        if self.is_fixed(function.__module__):
            return
        try:
            source = source or inspect.getsource(function)
            names = _dotted_names(source)
        except (OSError, SyntaxError):
            raise Opaque(f"the source of {function.__qualname__} cannot be read") from None
        self.add_all(source, [function.__defaults__, function.__kwdefaults__])
        code = function.__code__
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        scope = {**function.__globals__, **dict(zip(code.co_freevars, cells))}
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        for name, *attributes in names:
            if name not in scope or name in parameters:
                continue
            value = scope[name]
            while attributes and isinstance(value, (ModuleType, type)):
                value = getattr(value, attributes.pop(0), None)
            # Triton falls back on a global where a local of its name is not set yet.
            with contextlib.suppress(*[Opaque] * (name in code.co_varnames)):
                self.add_all(name, [value])
