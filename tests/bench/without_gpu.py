"""Runs a CuPy script where there is no GPU: its compiles are real, and nothing is launched.

usage: without_gpu.py SCRIPT [ARGUMENT...]

CuPy's modules reach CUDA through Cython's tables of functions, which this replaces before they are
read. Every array reads as zeros, so the script's results mean nothing.
"""

import ctypes
import itertools
import os
import runpy
import sys

from cupy_backends.cuda.api import driver, runtime

WORD = ctypes.c_ssize_t
# By cudaDeviceAttr, for an H100.
ATTRIBUTES = {1: 1024, 2: 1024, 3: 1024, 4: 64, 5: 2**31 - 1, 6: 65535, 7: 65535, 8: 49152}
ATTRIBUTES |= {10: 32, 16: 132, 75: 9, 76: 0, 97: 232448}
CONSTANTS = {
    None: "deviceSynchronize setDevice eventDestroy eventSynchronize free freeHost memset"
    " streamSynchronize memsetAsync eventRecord moduleUnload funcSetAttribute launchKernel"
    " _ensure_context ctxSetCurrent",
    0: "getDevice ctxGetDevice streamIsCapturing pointerGetMemoryType eventQuery",
    1: "getDeviceCount ctxGetCurrent moduleLoadData moduleGetFunction moduleGetGlobal eventCreate"
    " eventCreateWithFlags",
    1024: "funcGetAttribute",
    13000: "driverGetVersion runtimeGetVersion",
}
DEVICE_TO_HOST = 2
kept, addresses = [], itertools.count(1 << 40, 1 << 32)


def host_alloc(size, *_):
    kept.append(ctypes.create_string_buffer(size))
    return ctypes.addressof(kept[-1])


def copy(to, _source, size, kind, *_):
    if ctypes.c_int(kind).value == DEVICE_TO_HOST:
        ctypes.memset(to, 0, size)


def replace(module, name, function):
    name_of, new = ctypes.pythonapi.PyCapsule_GetName, ctypes.pythonapi.PyCapsule_New
    name_of.restype, name_of.argtypes = ctypes.c_void_p, [ctypes.py_object]
    new.restype, new.argtypes = ctypes.py_object, [ctypes.c_void_p] * 3
    capsule = module.__pyx_capi__[name]
    returns = ctypes.py_object if ctypes.string_at(name_of(capsule))[:8] == b"PyObject" else WORD
    callback = ctypes.CFUNCTYPE(returns, *[WORD] * 4)(function)
    kept.extend([capsule, callback])
    module.__pyx_capi__[name] = new(ctypes.cast(callback, ctypes.c_void_p), name_of(capsule), None)
    setattr(module, name, function)


def main():
    functions = {
        name: lambda *_, value=value: value
        for value, names in CONSTANTS.items()
        for name in names.split()
    }
    functions.update(hostAlloc=host_alloc, memcpy=copy, memcpyAsync=copy)
    functions["malloc"] = lambda *_: next(addresses)
    functions["deviceGetAttribute"] = lambda which, *_: ATTRIBUTES.get(ctypes.c_int(which).value, 0)
    for module in runtime, driver:
        for name in functions.keys() & module.__pyx_capi__.keys():
            replace(module, name, functions[name])
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
    # CuPy's destructors would call the functions after the interpreter has freed them.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
