"""CuTe DSL: its passes, which lower an MLIR module in place to one that holds the cubin."""

from __future__ import annotations

import copy
import functools
import inspect
import io
import os
import re
import sys
from pathlib import Path
from typing import Any, Callable

from . import core, machine

_FILE = "module.mlirbc"
_LIBRARY = "cutlass._mlir._mlir_libs._cutlass_ir"
_WRITES_FILES = re.compile(r"(dump-|output-)[\w-]*=|preserve-line-info=true")
_DEBUGGING = re.compile(r"CUTE_DSL_.*(KEEP|DUMP|LINEINFO|PRINT|DEBUG|PTXAS_PATH)")


def obstacle(call: dict[str, Any]) -> str:
    for name, value in call.items():
        if value and re.search("remark_output|warning|diagnostics|debug", name):
            return f"{name} is set"
    if _WRITES_FILES.search(call["pipeline"]):
        return "it is to write files or line information"
    return next((f"{name} is set" for name in os.environ if _DEBUGGING.match(name)), "")


def named_files(pipeline: str, text: str) -> list[str]:
    """Libraries to link and files of controls, of which the module and options have only names."""
    lists = [pipeline, *re.findall(r'link-libraries"? = ("[^"]*"|\[[^]]*])', text)]
    words = {word for each in lists for word in re.split(r"""[\s,='"{}()\[\]]""", each)}
    words.update(name for each in lists for name in re.split(r"""[,'"]""", each))
    return sorted(os.path.abspath(word) for word in words if os.path.isfile(word))


def key_of(module: Any, call: dict[str, Any]) -> core.Key:
    text = module.operation.get_asm(print_generic_op_form=True)
    files = named_files(call["pipeline"], text)
    inputs = {
        "module": core.digest(text),
        "options": core.digest(sorted(call.items())),
        "compiler": machine.library_digest(str(sys.modules[_LIBRARY].__file__)),
        **{f"file {path}": core.digest(Path(path).read_bytes()) for path in files},
        **machine.variables(f"CUTE_DSL_|{machine.COMPILER_VARIABLES}", "CACHE_DIR|_LOG|_LIBS"),
        **machine.packages(),
    }
    name = re.search(r'sym_name = "(kernel_[^"]*)"', text)
    arch = re.search(r"cubin-chip='?(sm_\w+)", call["pipeline"])
    return core.Key(
        "cute",
        name[1][:200] if name else "module",
        inputs,
        arch[1] if arch else "",
        (),
        obstacle(call),
    )


def take_contents(module: Any, other: Any) -> None:
    """Callers keep the module that they gave, so it is that one which must change."""
    while len(module.body.operations):
        module.body.operations[len(module.body.operations) - 1].operation.erase()
    while len(other.body.operations):
        module.body.append(other.body.operations[0])
    ours, theirs = module.operation.attributes, other.operation.attributes
    while len(ours):
        del ours[ours[0].name]
    for index in range(len(theirs)):
        ours[theirs[index].name] = theirs[index].attr


def cached(real: Callable[..., Any], ir: Any) -> Callable[..., Any]:
    signature = inspect.signature(real)

    @functools.wraps(real)
    def compile(self: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        lookup = lowered = None
        with core.contained("cute", "a module"):
            call = core.arguments(signature, (self, module, *args), kwargs)
            del call["self"], call["module"]
            key = key_of(module, call)
            lookup = core.Lookup(key)
            try:
                lowered = lookup.hit and ir.Module.parse(lookup.files[_FILE], module.context)
            except ir.MLIRError:
                lookup = core.Lookup(key, core.Mode.REPLACE)
        if not lookup:
            return real(self, module, *args, **kwargs)
        if lowered:
            take_contents(module, lowered)
        else:
            # The hook adds code from facts that are not in the module, so that is not stored.
            without_hook = copy.copy(self)
            without_hook._post_compile_hook = None
            with lookup:
                real(without_hook, module, *args, **kwargs)
                with core.contained("cute", "a module"), io.BytesIO() as bytecode:
                    module.operation.write_bytecode(bytecode)
                    lookup.put({_FILE: bytecode.getvalue()})
        if self._post_compile_hook:
            self._post_compile_hook(module)
        return module

    return compile


def install(compiler: Any) -> None:
    versions = machine.packages()
    core.require_release("CuTe DSL", versions["package nvidia_cutlass_dsl"].split()[0], "4.8", "5")
    real = compiler.Compiler.compile
    core.require_parameters(real, "self", "module", "pipeline")
    if "_post_compile_hook" not in real.__code__.co_names:
        raise NotImplementedError("its compiler has no hook")
    compiler.Compiler.compile = cached(real, compiler.ir)
