"""cubinctl show, against what the compilers say and give when they are called directly."""

import hashlib
import json
import re

import pytest
from support import direct
from support.harness import CUDA12, kernel
from support.needs import need
from support.scripts import run_script
from support.terminal import on_terminal

KERNELS = """
template <int N> __global__ void tile(float *p)
{
    __shared__ float s[N];
    s[threadIdx.x] = p[0];
    __syncthreads();
    p[1] = s[threadIdx.y];
}
template __global__ void tile<300>(float *);
template __global__ void tile<3>(float *);
extern "C" __global__ void plain(int *p) { *p = 1; }
extern "C" __global__ void spill(int *p)
{
    int a[500];
    for (int i = 0; i < p[0]; i++)
        a[i] = p[i];
    *p = a[p[101]];
}
"""


def show_latest(cache, *flags, **options):
    return cache.ctl("show", cache.entries()[-1]["id"], *flags, **options)


def usage_shown(cache):
    rows = re.findall(r"^ +(\d+) +(\d+) +(\d+)  (?:.*  )?(\S+)$", show_latest(cache).stdout, re.M)
    return {symbol: tuple(map(int, numbers)) for *numbers, symbol in rows}


def usage_by_ptxas(arch, toolkit=None):
    log = direct.compile_source(
        KERNELS, "k.cu", "--ptxas-options=-v", arch=arch, toolkit=toolkit
    ).log
    form = r"properties for (\S+)\n\D*(\d+) bytes stack.*\n.*Used (\d+) reg(?:.* (\d+) bytes smem)?"
    usage = {
        symbol: (int(registers), int(shared or 0), int(stack))
        for symbol, stack, registers, shared in re.findall(form, log)
    }
    assert usage["_Z4tileILi300EEvPf"][1] == 1200 and usage["spill"][2] >= 400
    return usage


@pytest.mark.parametrize(
    ("arch", "toolkit"),
    [("sm_75", None), ("sm_89", None), ("sm_90", None), ("sm_120", None), ("sm_90a", CUDA12)],
)
def test_registers_and_shared_memory_are_those_of_ptxas(cache, arch, toolkit):
    flags = ["--toolkit", need(CUDA12.is_dir() and CUDA12, "CUDA 12's wheels")] if toolkit else []
    cache.write("k.cu", KERNELS)
    cache.compile("k.cu", arch=arch, flags=flags)
    assert usage_shown(cache) == usage_by_ptxas(arch, toolkit)
    assert "  tile<300>  _Z4tileILi300EEvPf\n" in show_latest(cache).stdout


def test_ptx_has_names_and_its_link_has_registers(cache):
    cache.write("k.cu", KERNELS)
    cache.write("k.ptx", cache.compile("k.cu", arch="compute_90", flags=["--emit", "ptx"])[0])
    assert "\ntile<3>  _Z4tileILi3EEvPf\n" in show_latest(cache).stdout
    cache.link(["k.ptx"])
    assert usage_shown(cache) == usage_by_ptxas("sm_90")
    assert re.search(r"^inputs +\w{12}  k\.ptx$", show_latest(cache).stdout, re.M)


def test_the_request_the_log_and_the_trace(cache):
    header = "#warning mind\ntemplate <int N> __global__ void t() {}\n"
    cache.write("src/k.cu", '#include "v.h"\n')
    cache.write("inc/v.h", header)
    cache.compile("src/k.cu", "-Iinc", "-DA=b c", flags=["--name", "t<1>"])
    shown = show_latest(cache).stdout
    for line in (
        rf"directory +{cache.work}",
        r"source +\w{12}  src/k\.cu",
        r"(options)? +-Iinc",
        r" +-DA=b c",
        r"name expressions +t<1> is _Z1tILi1EEvv",
        r"inc/v\.h\(1\): warning.*mind",
        r"absent +src/v\.h",
        rf"{hashlib.sha256(header.encode()).hexdigest()[:12]}  inc/v\.h",
    ):
        assert re.search(f"^{line}$", shown, re.M), line
    assert "/cubind/" not in shown.replace(str(direct.toolkit_root().resolve()), "")


def test_each_output_is_extracted_as_the_compiler_gave_it(cache):
    source = "#warning mind\n" + kernel(1)
    cache.write("k.cu", source)

    def extracted(part):
        show_latest(cache, "--extract", part, "-o", "part")
        return (cache.work / "part").read_bytes()

    cache.compile("k.cu")
    expected = direct.compile_source(source, "k.cu")
    assert [extracted(part) for part in ("cubin", "ptx", "log", "source")] == [
        expected.cubin,
        expected.ptx,
        expected.log.encode(),
        source.encode(),
    ]
    assert show_latest(cache, "--extract", "ptx").stdout == expected.ptx.decode()
    assert "has no ltoir" in show_latest(cache, "--extract", "ltoir", status=1).stderr
    said = show_latest(cache, "--extract", "ptx", "-o", "no/such", status=1).stderr
    assert "cannot write no/such" in said

    ltoir, _ = cache.compile("k.cu", flags=["--emit", "ltoir"])
    assert extracted("ltoir") == ltoir


def test_a_terminal_gets_no_code_and_no_escapes(cache):
    cache.write("k.cu", "// \x1b]0;title\x07\n" + kernel(1))
    cache.compile("k.cu")
    show = ["show", cache.entries()[0]["id"], "--extract"]
    assert "not for a terminal" in on_terminal(cache, *show, "cubin")
    assert on_terminal(cache, *show, "source").startswith(r"// \x1b]0;title\x07")


def test_an_imported_entry_has_no_request(cache, make_cache):
    cache.write("k.cu", kernel("N"))
    cubin, _ = cache.compile("k.cu", "-DN=5")
    cache.ctl("export", "all.bundle")
    other = make_cache("other")
    other.ctl("import", "all.bundle")
    assert re.search(r"^options .*-DN=5.* -I<root 1>", show_latest(other).stdout, re.M)
    assert "not kept" in show_latest(other, "--extract", "source", status=1).stderr
    show_latest(other, "--extract", "cubin", "-o", "k.cubin")
    assert (cache.work / "k.cubin").read_bytes() == cubin
    done = other.ctl("verify", "--recompile", status=1)
    assert "1 without a kept request" in done.stdout and "no entry could be built" in done.stderr


def test_compile_errors_do_not_each_keep_their_headers(cache):
    """Jitify compiles again for each missing header, with all earlier ones in memory."""
    script = """
        import random
        headers, source = {}, "".join(f"#include <{i}.h>\\n" for i in range(20))
        for i in range(20):
            with raises(cubind.CompileError, f"{i}.h"):
                cubind.compile(source, arch="sm_90", headers=headers)
            headers[f"{i}.h"] = "// " + random.Random(i).randbytes(10_000).hex()
    """
    run_script(cache, script)
    cache.stop()
    assert cache.stats()["entries"] == 20 and cache.stats()["bytes"] < 100_000


def test_a_long_trace_is_summarised_and_json_has_all_of_it(cache):
    for number in range(30):
        cache.write(f'inc/"{number}.h', f"// {number}\n")
    source = (
        "".join(f'#include <"{number}.h>\n' for number in range(30)) + KERNELS + "#warning hm\n"
    )
    cache.write("k.cu", source)
    cubin = cache.compile("k.cu", "-Inone", "-Iinc", flags=["--name=tile<3>"])[0]
    entry = json.loads(show_latest(cache, "--json").stdout)
    read = [step for step in entry["trace"] if step["state"] == "read"]
    assert [step["path"] for step in read] == [f'inc/"{number}.h' for number in range(30)]
    assert read[7]["digest"] == hashlib.sha256(b"// 7\n").hexdigest()
    assert entry["source_sha256"] == hashlib.sha256(source.encode()).hexdigest()
    assert {"name": "cubin", "bytes": len(cubin)} in entry["outputs"]
    assert entry["id"] == cache.entries()[0]["id"] and "hm" in entry["log"]
    assert entry["arguments"][:3] == ["-arch=sm_90", "-Inone", "-Iinc"]
    usage = {
        k["name"]: (k["registers"], k["shared_bytes"], k["stack_bytes"]) for k in entry["kernels"]
    }
    assert usage == usage_shown(cache) and entry["name_expressions"][0]["lowered"] in usage

    brief, whole = (
        show_latest(cache, *flags).stdout.partition("Trace")[2] for flags in ([], ["--trace"])
    )
    assert len(whole.splitlines()) == 1 + len(entry["trace"]) and len(brief.splitlines()) == 14
    assert f"30 read and {len(entry['trace']) - 30} looked for; --trace" in brief
