"""The oracle for libNVVM. As a program, it prints all that the calls in its argument give."""

import ctypes
import json
import sys
from pathlib import Path

from support.direct import strings, toolkit_root

LIBDEVICE = "libdevice.10.bc"  # in place of a module's text: a lazy one must be bitcode
HEAD = """target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-\
i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
!nvvmir.version = !{!9}
!9 = !{i32 2, i32 0, i32 3, i32 1}
"""


def kernel_ir(attributes=""):
    """It calls the function of helper_ir, and one of libdevice."""
    return f"""{HEAD}declare i32 @helper()
declare i32 @__nv_popc(i32)
define void @k(i32* %p) {attributes} {{
  %v = call i32 @helper()
  %n = call i32 @__nv_popc(i32 %v)
  store i32 %n, i32* %p
  ret void
}}
!nvvm.annotations = !{{!0}}
!0 = !{{void (i32*)* @k, !"kernel", i32 1}}
"""


def helper_ir(value):
    return f"{HEAD}define i32 @helper() {{ ret i32 {value} }}\n"


def library_path(toolkit=None):
    return next(Path(toolkit or toolkit_root()).resolve().glob("**/libnvvm.so*"))


def calls_for(value=1, arch="compute_90", *options):
    """What numba-cuda does."""
    options = [f"-arch={arch}", *options]
    return [
        ["AddModuleTo", kernel_ir(), "k"],
        ["AddModuleTo", helper_ir(value), ""],
        ["Verify", *options],
        ["LazyAddModuleTo", LIBDEVICE, ""],
        ["Compile", *options],
        ["CompiledResult"],
        ["ProgramLog"],
    ]


def command(*programs, toolkit=None):
    return [sys.executable, "-m", "support.nvvm", library_path(toolkit), json.dumps(programs)]


def call(library, program, name, *arguments):
    if name in ("CompiledResult", "ProgramLog"):
        size = ctypes.c_size_t()
        status = library[f"nvvmGet{name}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(b"?" * size.value)
        return status, library[f"nvvmGet{name}"](program, buffer), buffer.raw
    function = library[f"nvvm{name}Program"]
    if name in ("Verify", "Compile"):
        return function(program, len(arguments), strings(arguments))
    text, label = (each if each is None else each.encode() for each in arguments)
    if arguments[0] == LIBDEVICE:
        text = next(Path(sys.argv[1]).parents[1].glob(f"**/{LIBDEVICE}")).read_bytes()
    return function(program, text, ctypes.c_size_t(len(text)), label)


if __name__ == "__main__":
    library = ctypes.CDLL(sys.argv[1])
    for calls in json.loads(sys.argv[2]):
        program = ctypes.c_void_p()
        assert library.nvvmCreateProgram(ctypes.byref(program)) == 0
        for each in calls:
            print(each[0], call(library, program, *each))
        assert library.nvvmDestroyProgram(ctypes.byref(program)) == 0
