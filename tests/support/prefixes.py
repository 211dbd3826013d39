"""Brings a daemon to make precompiled headers, and compares what it then serves."""

from support.harness import kernel, wait_until
from support.sources import BULK

INCLUDE = '#include "big.h"\n'

# What a header can leave behind in the compiler, beside declarations.
SUBTLE = """#pragma once
#pragma nv_diag_suppress 177
#pragma pack(push, 2)
static __device__ int counter = 3;
namespace { struct A { int x; }; __device__ int hidden = 4; }
template <class T> __device__ __noinline__ T add(T x) { static __device__ T sum; return sum += x; }
__device__ __noinline__ float twice(float x) { return add([](float y) { return y * 2; }(x)); }
template <class T> __device__ T narrow(double x) { T t = {1 / 0}; return t; }
template <class T> __global__ void fill(T *p) { *p = add(*p); assert(*p); }
inline __device__ const char *where() { return __FILE__; }
"""
SUBTLE_BODY = """#include "./big.h"
#include "late.h"
struct Packed { char a; int b; };
#pragma pack(pop)
static __device__ int mine;
extern "C" __global__ void k(int *p) {
    int unused;
    p[0] = sizeof(Packed) + counter++ + hidden++ + mine++ + add(p[1]) + twice(p[2]) + LATE;
    printf("%s %s %s %d", where(), __FILE__, __BASE_FILE__, __LINE__);
    p[1] = narrow<int>(1);
}
"""


def start(cache, *flags, header="#define V 1\n"):
    cache.write("big.h", header + BULK)
    cache.start("--log-level", "debug", *flags)


def miss(cache, value, *options, lead=INCLUDE, name="k.cu", **more):
    cache.write(name, lead + kernel(value))
    code, origin = cache.compile(name, *options, **more)
    assert origin == "compiled"
    return code


def repeat(cache, *options, first=100, **more):
    """Two misses with the same lead. Returns what the daemon then says of its prefix."""
    start_of_log = len(cache.log.read_text())
    for value in (first, first + 1):
        miss(cache, value, *options, **more)
    return wait_until(
        lambda: "".join(
            line
            for line in cache.log.read_text()[start_of_log:].splitlines()
            if "precompiled headers" in line
        )
    )


def used(cache):
    return cache.stats()["prefix_compiles"]


def all_of(cache, file, *options, flags=(), status=0):
    """The output, the log and the lowered names."""
    done = cache.ctl(
        "compile", file, "--arch", "90", "-o", "out", *flags, "--", *options, status=status
    )
    return (cache.work / "out").read_bytes() if status == 0 else None, done.stderr, done.stdout
