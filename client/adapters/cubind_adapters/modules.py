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
from typing import Iterator, NamedTuple

from . import LOADED, core, machine

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + "/"
_INSTALLED = re.compile(r"/(site|dist)-packages/")
# Inductor and Triton name what they generate by its digest. PyTorch writes the other at import.
_GENERATED = re.compile(r"[A-Za-z2-7]{50}|/_remote_module_non_scriptable\.py$")


class _File(NamedTuple):
    module: str
    package: str
    path: str
    is_installed: bool


def _files(framework: str) -> Iterator[_File]:
    """All but those of `framework`, whose own key covers its source. No lazy module is loaded."""
    left_out = f"{framework}.", "cubind_"
    for name, module in sys.modules.copy().items():
        if name == framework or name.startswith(left_out):
            continue
        try:
            members = object.__getattribute__(module, "__dict__")
        except AttributeError:
            continue
        path = members.get("__file__")
        file = _file_of(name, path) if isinstance(path, str) else None
        if file:
            archive = getattr(members.get("__loader__"), "archive", None)
            yield file._replace(path=archive) if archive else file


@functools.lru_cache(maxsize=None)
def _file_of(module: str, path: str) -> _File | None:
    if _GENERATED.search(path) or not (path.startswith("/") or module == "__main__"):
        return None
    is_installed = bool(_INSTALLED.search(path))
    if path.startswith(_STANDARD_LIBRARY) and not is_installed:
        return None
    return _File(module, module.partition(".")[0], path, is_installed)


@functools.lru_cache(maxsize=1)
def _own_files(framework: str, _identities: tuple[int, ...]) -> list[_File]:
    """They are listed again only when the modules differ."""
    return sorted(file for file in _files(framework) if not file.is_installed)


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
def _first_imports(framework: str) -> str:
    """The installed packages in use at the first question: compiling loads more than a hit does."""
    return core.digest(*sorted({file.package for file in _files(framework) if file.is_installed}))


@functools.lru_cache(maxsize=None)
def _command() -> str:
    """The program where it is not the module __main__: after -c, or under a profiler."""
    if sys.argv[:1] == ["-c"]:
        words = Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1]
        return core.digest(*words[1 : len(words) - len(sys.argv) + 1])
    script = "".join(sys.argv[:1])
    is_script = script.endswith(".py") and os.path.isfile(script)
    return _digest(script, _stamp_as_loaded(script)) if is_script else ""


def is_interactive() -> bool:
    return not hasattr(sys.modules["__main__"], "__file__") and sys.argv[:1] != ["-c"]


def inputs(framework: str) -> dict[str, str]:
    """For a key. It raises Obstacle if a file no longer says what has been loaded."""
    digests: dict[str, list[str]] = {}
    identities = tuple(map(id, sys.modules.copy().values()))
    for name, package, path, _ in _own_files(framework, identities):
        digests.setdefault(package, []).extend([name, _digest(path, _stamp_as_loaded(path))])
    return {
        **{f"module {package}": core.digest(*parts) for package, parts in digests.items()},
        "command": _command(),
        "imported packages": _first_imports(framework),
        **machine.packages(),
    }


def dependencies(framework: str) -> list[str]:
    """For a put."""
    paths = {
        file.path
        for file in _files(framework)
        if file.package not in ("__main__", "__mp_main__")
        and (file.path.endswith(".py") or not file.is_installed)
    }
    for path in paths:
        _stamp_as_loaded(path)
    return sorted(paths)
