"""Warp: its two functions that turn a module's generated source into a file of code."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from pathlib import Path
from typing import Any, Callable

from . import core, machine

_INCLUDE = re.compile(rb"^[ \t]*#[ \t]*(?:include|import|embed)\w*[ \t]*(.*)|__has_include", re.M)
# The arguments that name the source and the output, and the library that compiles.
_BUILDERS = {
    "build_cuda": ("cu_path", "output_path", "warp.so"),
    "build_cpu": ("cpp_path", "obj_path", "warp-clang.so"),
}


def obstacle(source: bytes, options: dict[str, Any], headers: Path) -> str:
    for name in ("extra_include_dirs", "compile_time_trace", "llvm_cuda", "verbose"):
        if options.get(name):
            return f"{name} is set"
    if re.search("-I|include|file|[/@]", options.get("extra_flags", "")):
        return "its flags may name files"
    for operand in _INCLUDE.findall(source):
        header = re.fullmatch(rb'"(\w+\.h)"\s*', operand)
        if not header or not (headers / header[1].decode()).is_file():
            return "it includes a header that is not Warp's"
    return "it uses the date or the time" if re.search(rb"__(DATE|TIME)", source) else ""


def key_of(source: Path, output: Path, options: dict[str, Any], library: Path) -> core.Key:
    home, text = library.parents[1], source.read_bytes()
    for name in ("ltoirs", "fatbins"):
        options[name] = core.digest(*options.get(name) or [])
    inputs = {
        "source": core.digest(text),
        "names": f"{source.name} {output.name}",
        "options": repr(sorted(options.items())),
        "compiler": machine.library_digest(str(library)),
        "directory of the headers": str(home),
        "processor": "" if "arch" in options else machine.processor(with_model=True),
        **machine.variables(f"WARP_|{machine.COMPILER_VARIABLES}", "CACHE"),
        **machine.packages(),
    }
    arch = f"sm_{options['arch']}{options.get('arch_suffix', '')}" if "arch" in options else ""
    return core.Key("warp", source.stem, inputs, arch, (), obstacle(text, options, home / "native"))


def cached(real: Callable[..., None], home: Path) -> Callable[..., None]:
    source_name, output_name, library = _BUILDERS[real.__name__]
    signature = inspect.signature(real)

    @functools.wraps(real)
    def build(*args: Any, **kwargs: Any) -> None:
        lookup = None
        with core.contained("warp", real.__name__):
            options = core.arguments(signature, args, kwargs)
            source, output = Path(options.pop(source_name)), Path(options.pop(output_name))
            options.pop("pch_dir", None)
            lookup = core.Lookup(key_of(source, output, options, home / "bin" / library))
            if lookup.hit:
                output.write_bytes(lookup.files[output.name])
                return
        try:
            real(*args, **kwargs)
            with core.contained("warp", real.__name__):
                if lookup:
                    headers = sorted(map(str, (home / "native").rglob("*.h")))
                    lookup.put({output.name: output.read_bytes()}, headers)
        finally:
            if lookup:
                lookup.close()

    return build


def install(build: Any) -> None:
    core.require_release("Warp", sys.modules["warp"].config.version, "1.12", "2")
    for name, (source_name, output_name, _) in _BUILDERS.items():
        core.require_parameters(getattr(build, name), source_name, output_name)
    home = Path(build.warp_home)
    for name in _BUILDERS:
        setattr(build, name, cached(getattr(build, name), home))
