"""cubinctl run --record, and cubinctl prewarm."""

import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import sys

import pytest
from support import direct, dropin, wire
from support.harness import CUBINCTL, CUDA12, ROOT, kernel, wait_until
from support.needs import need
from support.sharing import compile_command, flipped, record

BY_ARCH = """#include "common.h"
#if __CUDA_ARCH__ >= 900
#include "new.h"
#else
#define VALUE 1
#endif
"""
CALLER = "extern __device__ int f(int);\n" + kernel("f(*p)")
CALLEE = "__device__ int f(int x) { return x * __CUDA_ARCH__; }\n"


@pytest.fixture
def fresh(make_cache):
    return make_cache("fresh")


def summary(done):
    """How many were built, were there already, and failed."""
    return tuple(map(int, re.findall(r"(\d+) (?:built|already|failed)", done.stdout)))


def test_builds_for_other_archs_without_the_files(cache, fresh):
    cache.write("app/k.cu", '#include "a.h"\n#include <b.h>\n' + kernel("A + B + __CUDA_ARCH__"))
    cache.write("app/a.h", '#include "../lib/b.h"\n#define A 1\n')
    cache.write("lib/b.h", "#pragma once\nconstexpr int B = 20;\n")
    file = record(cache, "r", compile_command("app/k.cu", "--arch", "sm_80", "--", "-Ilib"))
    assert not list(cache.work.glob("r.*"))
    (cache.work / "moved").mkdir()
    for name in ("app", "lib"):
        shutil.move(cache.work / name, cache.work / "moved")

    assert summary(fresh.ctl("prewarm", file, "--arch", "sm_90,100", cwd="/")) == (2, 0, 0)
    for arch in ("sm_90", "sm_100"):
        code, origin = fresh.compile("moved/app/k.cu", "-Imoved/lib", arch=arch)
        expected = direct.compile_file("moved/app/k.cu", "-Imoved/lib", arch=arch, cwd=cache.work)
        assert (code, origin) == (expected.cubin, "cache")
    assert summary(fresh.ctl("prewarm", file, "--arch", "sm_90")) == (0, 1, 0)
    assert summary(fresh.ctl("prewarm", file)) == (1, 0, 0)
    assert fresh.counts("compiles") == (3,)


def test_hits_and_children_are_recorded_and_each_header_once(cache, fresh):
    header = "// " + "a header that two kernels share " * 100 + "\n#define V 1\n"
    cache.write("h.h", header)
    for name in "ab":
        cache.write(f"{name}.cu", '#include "h.h"\n' + kernel("V", name))
    assert cache.compile("a.cu")[1] == "compiled"
    a, b = (compile_command(f"{name}.cu", "--arch", "sm_90") for name in "ab")
    file = record(cache, "r", f"{a} & {a} & sh -c {shlex.quote(b)}", "wait", a)

    assert file.read_bytes().count(header.encode()) == 1
    assert summary(fresh.ctl("prewarm", file)) == (2, 0, 0)


def test_a_header_edited_during_the_run_gives_two_variants(cache, fresh):
    cache.write("k.cu", '#include "h.h"\n' + kernel("V"))
    line = compile_command("k.cu", "--arch", "sm_80")
    file = record(cache, "r", "echo '#define V 1' >h.h", line, "echo '#define V 2' >h.h", line)
    cache.write("h.h", "#define V 3\n")

    assert summary(fresh.ctl("prewarm", file, "--arch", "90")) == (2, 0, 0)
    for value, origin in ((3, "compiled"), (1, "cache"), (2, "cache")):
        cache.write("h.h", f"#define V {value}\n")
        expected = direct.compile_source(kernel(value), "k.cu").cubin
        assert fresh.compile("k.cu") == (expected, origin)


def test_the_arch_keeps_its_spelling(cache, fresh):
    cache.write("k.cu", kernel("__CUDA_ARCH__"))

    def script(number):
        spellings = [
            [f"--gpu-architecture=compute_{number}"],
            ["-DX", "-arch", f"sm_{number}", "-DY"],
            [f" -arch=sm_{number}a "],
            ["-arch=sm_75", f"-arch=sm_{number}"],
        ]
        return [compile_command("k.cu", "--", *options) for options in spellings]

    file = record(cache, "r", *script(90))
    assert summary(fresh.ctl("prewarm", file, "--arch", "sm_100")) == (4, 0, 0)
    fresh.ctl("run", "--fail-on-miss", "--", "sh", "-ec", "\n".join(script(100)))


def test_real_paths_are_replayed_from_another_directory(cache, fresh):
    cache.write("k.cu", '#include "h.h"\n' + kernel("V"))
    cache.write("h.h", "#define V 1\n")
    file = record(cache, "r", compile_command("k.cu", "--arch", "sm_80", "--", "-lineinfo"))
    fresh.ctl("prewarm", file, "--arch", "sm_90", cwd="/")
    assert fresh.compile("k.cu", "-lineinfo")[1] == "cache"


def test_a_header_that_only_the_new_arch_needs(cache, fresh):
    cache.write("src/k.cu", BY_ARCH + kernel("VALUE + COMMON"))
    cache.write("other.cu", kernel(5))
    cache.write("src/common.h", "#pragma once\nconstexpr int COMMON = 4;\n")
    (cache.work / "src/alias.h").symlink_to("common.h")
    file = record(cache, "r", compile_command("src/k.cu", "other.cu", "--arch", "sm_80"))

    done = fresh.ctl("prewarm", file, "--arch", "sm_90", status=1)
    assert summary(done) == (1, 0, 1)
    assert "cannot build src/k.cu for sm_90" in done.stderr
    assert 'open source file "new.h"' in done.stderr
    assert "/cubind/" not in done.stderr

    # The link to a recorded header must still be one file with it.
    cache.write("src/new.h", '#include "alias.h"\n#define VALUE 2\n')
    assert summary(fresh.ctl("prewarm", file, "--arch", "sm_90")) == (1, 1, 0)
    expected = direct.compile_file("src/k.cu", cwd=cache.work).cubin
    assert fresh.compile("src/k.cu") == (expected, "cache")


def test_another_call_of_the_record_supplies_a_header(cache, fresh):
    files = {
        "k.cu": BY_ARCH + kernel("VALUE"),
        "user.cu": '#include "new.h"\n' + kernel("VALUE"),
        "common.h": "",
        "new.h": "#define VALUE 2\n",
    }
    paths = [cache.write(f"src/{name}", text) for name, text in files.items()]
    file = record(cache, "r", compile_command(*paths[:2], "--arch", "sm_80"))
    shutil.move(cache.work / "src", cache.work / "elsewhere")
    assert summary(fresh.ctl("prewarm", file, "--arch", "sm_90")) == (2, 0, 0)
    assert fresh.compile("elsewhere/k.cu")[1] == "cache"


def link_script(kind, compiled_for, linked_for):
    lines = [
        compile_command(
            f"{name}.cu", "--arch", compiled_for, "--emit", kind, "-o", name, "--", "-rdc=true"
        )
        for name in ("caller", "callee")
    ]
    return [
        *lines,
        f"{shlex.quote(str(CUBINCTL))} link caller callee --arch {linked_for} -o linked",
    ]


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("cubin", "sm_80", "sm_90"),
        ("ltoir", "sm_80", "sm_90"),
        ("ptx", "compute_80", "compute_90"),
        ("ptx", "compute_75", "compute_75"),  # a program that links the same PTX on every GPU
    ],
)
def test_links_are_rebuilt_from_the_new_outputs(cache, fresh, kind, before, after):
    cache.write("caller.cu", CALLER)
    cache.write("callee.cu", CALLEE)
    file = record(cache, "r", *link_script(kind, before, "sm_80"))
    assert summary(fresh.ctl("prewarm", file, "--arch", "sm_90")) == (3, 0, 0)

    script = "\n".join(link_script(kind, after, "sm_90"))
    fresh.ctl("run", "--fail-on-miss", "--", "sh", "-ec", script)
    inputs = [(cache.work / name).read_bytes() for name in ("caller", "callee")]
    expected = direct.link(inputs, *(["-lto"] if kind == "ltoir" else []))
    assert (cache.work / "linked").read_bytes() == expected.cubin != b""


def test_a_link_whose_input_fails_is_listed(cache, fresh):
    cache.write("caller.cu", CALLER)
    cache.write("callee.cu", 'static_assert(__CUDA_ARCH__ < 900, "too new");\n' + CALLEE)
    file = record(cache, "r", *link_script("cubin", "sm_80", "sm_80"))
    done = fresh.ctl("prewarm", file, "--arch", "sm_86,sm_90", status=1)
    assert summary(done) == (4, 0, 2)
    assert "too new" in done.stderr
    assert "a link of caller, callee for sm_90:\n    its input 2 could not be built" in done.stderr


def test_a_program_under_the_drop_in_compiles_and_links_nothing(cache, fresh):
    program = cache.write(
        "program.py",
        f"""import hashlib, sys
from support import direct
arch = sys.argv[1]
units = [
    direct.compile_source(source, name, "-rdc=true", arch=arch, headers=[("h.h", "")])
    for name, source in (("a.cu", {CALLER!r}), ("b.cu", '#include "h.h"\\n' + {CALLEE!r}))
]
assert direct.compile_source("", "banner.cu", arch=None).ptx
assert direct.compile_source("no such thing", "probe.cu", arch=arch).status == 6
linked = direct.link([units[0].cubin, units[1].ptx + b"\\0"], arch=arch)
assert linked.cubin
print(hashlib.sha256(linked.cubin).hexdigest())
""",
    )
    python = [sys.executable, program]
    dropin.run(cache, [*python, "sm_80"], "--record", "r")
    # Four compiles and a link, whose steps are not counted.
    assert summary(fresh.ctl("prewarm", "r", "--arch", "sm_90")) == (5, 0, 0)
    assert len(json.loads(fresh.ctl("ls", "--json", "r").stdout)) == 5
    fresh.ctl("export", "b", "--record", "r")

    cache.stop()
    cache.start("--bundle", "b")
    before = cache.counts("compiles")
    served = dropin.run(cache, [*python, "sm_90"], "--fail-on-miss")
    assert cache.counts("compiles") == before
    assert served.stdout == dropin.run_directly(cache, [*python, "sm_90"]).stdout


def test_another_toolkit_brings_its_own_headers(cache, fresh):
    need(CUDA12.is_dir(), "NVRTC 12")
    cache.write("k.cu", "#if __CUDACC_VER_MAJOR__ > 12\n#include <cuda_fp16.h>\n#endif\n" + CALLEE)
    file = record(cache, "r", compile_command("k.cu", "--arch", "sm_80", "--toolkit", CUDA12))

    assert summary(fresh.ctl("prewarm", file, "--arch", "sm_90")) == (1, 0, 0)
    assert fresh.compile("k.cu", flags=["--toolkit", CUDA12])[1] == "cache"
    done = fresh.ctl("prewarm", file, "--arch", "sm_90", "--toolkit", direct.toolkit_root())
    assert summary(done) == (1, 0, 0)
    assert fresh.compile("k.cu")[1] == "cache"


def test_a_missing_compiler_is_named(cache, fresh):
    done = fresh.ctl("prewarm", ROOT / "tests/fixtures/format-1/app.record", status=1)
    assert re.search(r"recorded build of NVRTC, \S+, is not here.*--toolkit", done.stderr)


def test_what_went_past_the_cache(cache, fresh):
    cache.write("k.cu", '#include "h.h"\n' + kernel("V"))
    cache.write("h.h", "#define V 1\n")
    file = record(
        cache,
        "r",
        "CUBIND_DISABLE=1 " + compile_command("k.cu", "--arch", "sm_80"),
        compile_command("k.cu", "--arch", "sm_80", "--", "--time=times.csv"),
    )
    done = fresh.ctl("prewarm", file, "--arch", "sm_90", status=1)
    assert summary(done) == (1, 0, 1)
    assert "the option --time=times.csv cannot be cached" in done.stderr
    assert fresh.compile("k.cu")[1] == "cache"


def test_a_failing_command_still_leaves_its_record(cache, fresh):
    cache.write("k.cu", kernel(1))
    file = record(cache, "r", compile_command("k.cu", "--arch", "sm_80"), "exit 7", status=7)
    assert summary(fresh.ctl("prewarm", file, file)) == (1, 1, 0)


def test_an_unwritable_record_is_refused_before_the_command_runs(cache):
    done = cache.ctl("run", "--record", "no/such/r", "--", "touch", "ran", status=1)
    assert "cannot record to no/such/r" in done.stderr
    assert not (cache.work / "ran").exists()


def test_bad_records_build_nothing(cache, fresh):
    cache.write("k.cu", kernel(1))
    good = record(cache, "good", compile_command("k.cu", "--arch", "sm_80")).read_bytes()
    cache.ctl("export", "bundle")
    for data, words in [
        (b"", "is not a cubind record"),
        (kernel(1).encode(), "is not a cubind record"),
        ((cache.work / "bundle").read_bytes(), "but a cubind bundle"),
        (good[:12] + b"\2" + good[13:], "version 2 of the record format"),
        (good[:20], "cut short"),
        (good[:-1], "checksum is wrong"),
        (flipped(good, len(good) // 2), "checksum is wrong"),
    ]:
        cache.write("bad", data)
        assert words in fresh.ctl("prewarm", "good", "bad", status=1).stderr
    assert "is not a cubind record" in fresh.ctl("prewarm", "/dev/zero", status=1).stderr
    assert "No such file" in fresh.ctl("prewarm", "absent", status=1).stderr
    assert "is not an arch" in fresh.ctl("prewarm", "good", "--arch", "h100", status=2).stderr
    assert fresh.pid() is None


def test_the_progress_bar_is_for_terminals(cache, fresh):
    cache.write("k.cu", kernel(1))
    file = record(cache, "r", compile_command("k.cu", "--arch", "sm_80"))
    assert fresh.ctl("prewarm", file).stderr == ""

    ours, theirs = pty.openpty()
    fresh.ctl("prewarm", file, "--arch", "86,89,90", stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while data := terminal.read(4096):
            shown += data
    assert re.search(rb"\[#+\] 3/3  0:00 left", shown)
    assert shown.endswith(b"\r\033[K")


def test_live_misses_go_first(cache, fresh):
    cache.write("k.cu", "#include <cuda_fp16.h>\n" + kernel(1))
    live = wire.compile_frame(kernel(2))
    file = record(cache, "r", compile_command("k.cu", "--arch", "sm_80"))
    fresh.start("--workers", "1")
    archs = "75,80,86,87,89,90,100,103,120,121"
    with fresh.popen([CUBINCTL, "prewarm", file, "--arch", archs]) as prewarm:
        # Over one connection, as the start of a process can take as long as several compiles.
        with wire.Peer(fresh.socket) as peer:
            before = wait_until(lambda: peer.command("stats")[0]["compiles"])
            assert peer.ask(live).origin == "compiled"
            during = peer.command("stats")[0]["compiles"] - before
        assert prewarm.wait() == 0
    # Itself, and a job or two at either end; in its turn it would have waited for six or more.
    assert during <= 5
