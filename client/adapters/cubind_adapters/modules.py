"""The Python code that this process has loaded, any of which may have shaped a graph.

The program's own modules go into a key, so that another program misses. Installed ones are too many
to read before each question, and some load only to compile, so an entry depends on their files.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import sysconfig
from pathlib import Path
from typing import Iterator

from . import LOADED, core, machine

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + "/"
_INSTALLED = re.compile(r"/(site|dist)-packages/")
# Inductor and Triton name what they generate by its digest. PyTorch writes the other at import.
_GENERATED = re.compile(r"[A-Za-z2-7]{50}|/_remote_module_non_scriptable\.py$")


def _files() -> Iterator[tuple[str, str]]:
    """Each module's name and file. A lazy module's attributes are not touched."""
    for name, module in sys.modules.copy().items():
        try:
            members = object.__getattribute__(module, "__dict__")
        except AttributeError:
            continue
        path = members.get("__file__")
        if not isinstance(path, str) or _GENERATED.search(path) or name.startswith("cubind_"):
            continue
        if not os.path.isabs(path) and name != "__main__":
            continue
        if _INSTALLED.search(path) or not path.startswith(_STANDARD_LIBRARY):
            yield name, getattr(members.get("__loader__"), "archive", path)


def _stamp_as_loaded(path: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except OSError:
        raise core.Obstacle(f"{path} has been loaded, and cannot be read") from None
    is_source = path.endswith(".py")
    if is_source and status.st_ctime > core.STARTED and LOADED.get(path) != status.st_mtime:
        raise core.Obstacle(f"{path} has changed since it was loaded")
    return status.st_ctime_ns, status.st_size


@functools.lru_cache(maxsize=None)
def _digest(path: str, stamp: tuple[int, int]) -> str:
    return core.digest(Path(path).read_bytes())


@functools.lru_cache(maxsize=None)
def _first_imports() -> str:
    """The installed packages in use at the first question: compiling loads more than a hit does."""
    names = {name.partition(".")[0] for name, path in _files() if _INSTALLED.search(path)}
    return core.digest(*sorted(names))


def is_interactive() -> bool:
    return not hasattr(sys.modules["__main__"], "__file__") and sys.argv[:1] != ["-c"]


def inputs(framework: str) -> dict[str, str]:
    """For a key. It raises Obstacle if a file no longer says what has been loaded."""
    digests: dict[str, list[str]] = {}
    for name, path in sorted(_files()):
        top = name.partition(".")[0]
        if top != framework and not _INSTALLED.search(path):
            digests.setdefault(top, []).extend([name, _digest(path, _stamp_as_loaded(path))])
    found = {f"module {top}": core.digest(*parts) for top, parts in digests.items()}
    if not hasattr(sys.modules["__main__"], "__file__") and not is_interactive():
        command = Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1]
        found["module __main__"] = core.digest(*command[1 : len(command) - len(sys.argv) + 1])
    return {**found, "imported packages": _first_imports(), **machine.packages()}


def dependencies(framework: str) -> list[str]:
    """For a put. `framework` is a package whose own key covers its source."""
    paths = {
        path
        for name, path in _files()
        if name.partition(".")[0] != framework
        and name not in ("__main__", "__mp_main__")
        and (path.endswith(".py") or not _INSTALLED.search(path))
    }
    for path in paths:
        _stamp_as_loaded(path)
    return sorted(paths)
