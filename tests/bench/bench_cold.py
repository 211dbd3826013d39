"""Misses with CUB's headers, beside plain NVRTC. Every compile is in a process of its own.

usage: bench_cold.py [cupy | jitify]

Each round has an empty cache and a running daemon, and takes the two ways in turns. Loading the
compiler is left out of NVRTC's time, and is in that of a round's first miss. `cupy` and `jitify`
are whole scripts, and need CuPy.
"""

import contextlib
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import report
from bench_dropin import Workload
from measuring import CUB_REDUCE, CUB_SORT
from report import Row, print_heading, print_row
from support import direct
from support.harness import CUDA_LATEST, DEPS, ROOT, WHEELS, Cache
from support.scripts import host_variables

ROUNDS = 5
INCLUDE, KERNEL = CUB_REDUCE.split("\n", 1)
TEMPLATE = KERNEL.replace('extern "C"', "template <int SALT>")
DECLARATIONS = "struct Pair { int a, b; };\n__device__ int twice(int x) { return 2 * x; }\n"

COMPILE = """
import json, sys, time
from pathlib import Path
from support import direct
way, case = sys.argv[1], json.loads(sys.argv[2])
source, name, names = case["source"], case["name"], case.get("names", [])
options = [*case.get("options", []), *case["includes"]]
toolkit = case.get("toolkit") and Path(case["toolkit"])
if way == "direct":
    direct.load("libnvrtc", toolkit)
    started = time.perf_counter()
    got = direct.compile_source(source, name, *options, names=names, toolkit=toolkit)
else:
    import cubind
    started = time.perf_counter()
    got = cubind.compile(source, name=name, arch="sm_90", options=options, toolkit=toolkit,
                         name_expressions=names, default_includes=False)
    assert got.origin == "compiled"
print((time.perf_counter() - started) * 1e6)
assert got.cubin
"""


def salted(source, **more):
    return lambda turn: {"source": source.replace("SALT", str(turn)), **more}


def expressions(turn):
    return {"source": f"{INCLUDE}\n{TEMPLATE}", "names": [f"sum<{turn}>"]}


def sweep(turn):
    return {"source": CUB_REDUCE, "options": [f"-DSALT={turn}"]}


def works():
    """For each: its compiles by their turn, and a row for each turn that is timed."""

    def second(work, aim=1 / 4):
        return {1: Row(work, "NVRTC", aim)}

    yield salted(CUB_REDUCE), {0: Row("first miss", "NVRTC", 1.1), **second("second miss")}
    yield salted(CUB_SORT), second("second miss, a radix sort")
    yield salted(DECLARATIONS + CUB_REDUCE), second("second miss, after a struct and a function")
    pre_include = ["--pre-include=cub/block/block_reduce.cuh"]
    yield salted(KERNEL, options=pre_include), second("second miss, by `--pre-include`")
    old = [f"-I{DEPS}/headers-12.4/nvidia/cuda_runtime/include", direct.default_includes()[-1]]
    on_old = salted(CUB_REDUCE, toolkit=str(WHEELS["12.4"]), includes=old)
    yield on_old, second("second miss, on NVRTC 12.4")
    on_latest = salted(CUB_REDUCE, toolkit=str(CUDA_LATEST))
    yield on_latest, second(f"second miss, on NVRTC {list(WHEELS)[-1]}")
    yield expressions, second("second miss, with another name expression")
    yield sweep, {2: Row("third value of a `-D` macro", "NVRTC", 1 / 4)}


def timed(cache, way, case, turn):
    case = {"name": f"kernel{turn}.cu", "includes": direct.default_includes(), **case}
    env = host_variables(cache)
    env["PYTHONPATH"] = f"{env['PYTHONPATH']}:{ROOT / 'tests'}"
    return float(cache.run([sys.executable, "-c", COMPILE, way, json.dumps(case)], env=env).stdout)


def measure(case_for, rows):
    # A first miss is long, and the noise in its time is as large as its margin.
    for _ in range(ROUNDS * (3 if 0 in rows else 1)):
        with tempfile.TemporaryDirectory() as work, contextlib.closing(Cache(work)) as cache:
            cache.start()
            for turn in range(max(rows) + 1):
                ours = timed(cache, "cubind", case_for(turn), turn)
                if turn in rows:
                    rows[turn].ours.append(ours)
                    rows[turn].theirs.append(timed(cache, "direct", case_for(turn), turn))
    return rows.values()


def cupy_script(way, arguments):
    env = {"CUPY_NVRTC_USE_PCH": "1" if way == "pch" else "0"}
    env |= {"CUBIND_WITHOUT": "hoist"} if way == "unhoisted" else {}
    with tempfile.TemporaryDirectory() as work, contextlib.closing(Cache(work, **env)) as empty:
        said = Workload(empty, "cupy", *arguments).run(cubind=way in ("cubind", "unhoisted"))
    return said["seconds"], said["digest"]


def cupy():
    """With every cache empty and no daemon. The four ways run side by side if there is room."""
    print_heading(
        "Script",
        "Times as fast as CuPy alone",
        "As with `CUPY_NVRTC_USE_PCH=1`",
        "As with `--without hoist`",
    )
    for script, *arguments in ["the 62 kernels"], ["other operations", "other"]:
        with ThreadPoolExecutor(4 if len(os.sched_getaffinity(0)) >= 8 else 1) as pool:
            ways = ["cubind", "plain", "pch", "unhoisted"]
            rounds = [list(pool.map(cupy_script, ways, [arguments] * 4)) for _ in range(3)]
        assert len({digest for each in rounds for _, digest in each}) == 1, "the results differ"
        ours, *others = (median(seconds for seconds, _ in way) for way in zip(*rounds))
        print_row(script, *(f"{other / ours:.2f}" for other in others))


def jitify():
    """Cold, this takes as long as it does without cubind: a quarter of an hour or so."""
    with tempfile.TemporaryDirectory() as work, contextlib.closing(Cache(work)) as cache:
        workload = Workload(cache, "jitify", direct.toolkit_root() / "include")
        cold, warm = (workload.run(cubind=True, timeout=3600)["seconds"] for _ in range(2))
        entries, size = cache.counts("entries", "bytes")
    print(
        f"Jitify 1: {cold:.0f} s cold, {warm:.1f} s warm; {size / 1e6:.1f} MB in {entries} entries"
    )


def main():
    if "jitify" in sys.argv:
        return jitify()
    if "cupy" in sys.argv:
        return cupy()
    print_heading("Work", "cubind", "NVRTC", "Times as fast")
    for case_for, rows in works():
        for row in measure(case_for, rows):
            ours, theirs = map(report.duration, row.figures()[0])
            short = f", short of {1 / row.aim:.2f}" * row.misses_aim()
            print_row(row.work, ours, theirs, f"{1 / row.ratio():.2f}{short}")


if __name__ == "__main__":
    main()
