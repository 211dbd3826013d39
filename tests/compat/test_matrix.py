"""Each release, for its oldest and newest arch and sm_90: equal to a direct call, then a hit."""

import json

import pytest
from support import direct, dropin
from support.harness import kernel
from support.releases import each_release, flags_for, toolkit_of

SOURCE = '#include "v.h"\n__device__ float f(float x) { return sinf(x); }\n' + kernel("f(*p) + V")
TILE = "#include <cuda_tile.h>\n__tile_global__ void t(int *p) { *p = 1; }\n" + kernel(1)
KINDS = {"ptx": 2, "ltoir": 3}
each_target = pytest.mark.parametrize("target", ["oldest", "sm_90", "newest"])

# Prints every output of one compile, and of a link of it.
PROGRAM = """
    import json, pathlib, sys
    from support import direct
    toolkit, source, arch, options, link_options = json.loads(sys.argv[1])
    how = {"toolkit": toolkit and pathlib.Path(toolkit), "arch": arch}
    outputs = [direct.compile_source(source, "k.cu", *options, **how)]
    if link_options is not None:
        made, kind = (outputs[0].ltoir, 3) if outputs[0].ltoir else (outputs[0].ptx, 2)
        outputs.append(direct.link([made], *link_options, kind=kind, **how))
    assert not any(output.status for output in outputs), outputs
    print(outputs)
"""


def arch_of(release, target):
    known = direct.known_archs(toolkit_of(release))
    return {"oldest": f"sm_{known[0]}", "newest": f"sm_{known[-1]}"}.get(target, target)


def program(release, source, arch, options=(), link=None):
    toolkit = toolkit_of(release)
    return dropin.python(
        PROGRAM, json.dumps([toolkit and str(toolkit), source, arch, options, link])
    )


def compiled(cache, release, arch, emit):
    """What a direct call makes of SOURCE, with its paths as they really are."""
    cache.write("k.cu", SOURCE)
    cache.write("v.h", "#define V 1\n")
    options = ["-dlto"] * (emit == "ltoir")
    want = direct.compile_file(
        "k.cu", *options, arch=arch, cwd=cache.work, toolkit=toolkit_of(release)
    )
    assert getattr(want, emit), want.log
    return getattr(want, emit)


@each_release()
@each_target
@pytest.mark.parametrize("emit", ["cubin", "ptx", "ltoir"])
def test_compile(cache, release, target, emit):
    arch = arch_of(release, target)
    want = compiled(cache, release, arch, emit)
    flags = [*flags_for(release), "--emit", emit, "--no-default-includes"]
    flags += ["--real-paths"] * (emit == "ltoir")
    for origin in ("compiled", "cache"):
        assert cache.compile("k.cu", arch=arch, flags=flags) == (want, origin)


@each_release()
@each_target
@pytest.mark.parametrize("given", KINDS)
@pytest.mark.matrix
def test_link(cache, release, target, given):
    arch = arch_of(release, target)
    code = cache.write("k.in", compiled(cache, release, arch, given)).read_bytes()
    options = ["-lto"] * (given == "ltoir")
    want = direct.link([code], *options, arch=arch, toolkit=toolkit_of(release), kind=KINDS[given])
    for origin in ("compiled", "cache"):
        assert cache.link(["k.in"], arch=arch, flags=flags_for(release)) == (want.cubin, origin)


@each_release()
@each_target
@pytest.mark.matrix
def test_dropin(cache, release, target):
    cache.write("v.h", "#define V 1\n")
    dropin.miss_then_hit(cache, program(release, SOURCE, arch_of(release, target), link=[]), 2)


@each_release()
def test_a_link_to_ptx_that_is_asked_for_its_cubin_first(cache, release):
    command = program(release, kernel(1), "sm_90", ["-dlto"], ["-lto", "-ptx"])
    assert ".entry k" in dropin.miss_then_hit(cache, command, 2, "--real-paths")


@each_release()
@each_target
@pytest.mark.matrix
def test_split_compiles(cache, release, target):
    """With one kernel: with more, even two direct calls may differ."""
    arch, split = arch_of(release, target), ["-split-compile=0"]
    link = ["-lto", *split] if release not in ("12.1", "12.2") else None
    dropin.miss_then_hit(cache, program(release, kernel(1), arch, split), 1)
    if link:
        dropin.miss_then_hit(
            cache, program(release, kernel(1), arch, ["-dlto"], link), 2, "--real-paths"
        )


@each_release("13.3")
@pytest.mark.parametrize("option", ["--enable-tile", "--tile-only"])
def test_tile_kernels(cache, release, option):
    options = ["-std=c++20", option]
    dropin.miss_then_hit(cache, program(release, TILE, "sm_100", options), 1, "--real-paths")
    cache.write("k.cu", TILE)
    want = direct.compile_file(
        "k.cu", *options, arch="sm_100", cwd=cache.work, toolkit=toolkit_of(release)
    )
    flags = [*flags_for(release), "--emit", "tileir", "--real-paths"]
    assert want.tileir == cache.compile("k.cu", *options, arch="sm_100", flags=flags)[0]


@each_release("13.3")
def test_bundled_headers(cache, release):
    source = "#include <cuda/std/version>\n#include <cuda_fp16.h>\n#include <v.h>\n" + kernel("V")
    cache.write("first/v.h", "#define V sizeof(__half)\n")
    outputs = set()
    for directory, counts in (("a", (0, 1, 0)), ("b/c", (1, 0, 0))):
        command = program(
            release, source, "sm_90", ["-Ifirst", f"--use-bundled-headers={directory}"]
        )
        done = dropin.run(cache, command)
        assert done.counts == counts
        assert (cache.work / directory / "cuda_fp16.h").exists()
        outputs |= {done.stdout, dropin.run_directly(cache, command).stdout}
    assert len(outputs) == 1

    cache.write("k.cu", source)
    cache.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # NVRTC leaks its own error's text
    done = cache.ctl(
        "compile", "k.cu", "--arch", "90", *flags_for(release), "--",
        "--use-bundled-headers=/proc/none", status=1,
    )  # fmt: skip
    assert "failed to create directory '/proc/none'" in done.stderr


@each_release()
@pytest.mark.parametrize("option", ["-lineinfo", "-dlto"])
@pytest.mark.matrix
def test_a_directory_that_is_reached_by_a_link(cache, release, option):
    cache.write("real/v.h", "__device__ __noinline__ int v() { return 1; }\n")
    (cache.work / "real/deep").mkdir()
    (cache.work / "link").symlink_to("real/deep")
    link = ["-lto", "-lineinfo"] if option == "-dlto" else None
    command = program(release, '#include "../v.h"\n' + kernel("v()"), "sm_90", [option], link)
    for place in ("link", "real/deep"):
        where = {"cwd": cache.work / place, "env": {"PWD": cache.work / place}}
        want = dropin.run_directly(cache, command, **where).stdout
        for _ in range(2):
            done = dropin.run(cache, command, "--real-paths", **where)
            assert (done.stdout, done.counts[2]) == (want, 0)
        assert done.counts[1] == 0


@each_release()
def test_doctor(cache, release):
    toolkit = toolkit_of(release)
    said = cache.ctl("doctor", env={"CUBIND_TOOLKIT": toolkit, "CUDA_VISIBLE_DEVICES": ""}).stdout
    for arch in ("sm_90", arch_of(release, "newest")):
        assert said.count(f"works (compiled) for {arch}") == 2, said
