"""An image is baked from a record of FlashInfer or DeepGEMM, and then compiles nothing."""

import json
import re
import shlex
import shutil
import uuid

import pytest
from support import dropin, programs
from support.harness import DEPS
from support.needs import need

pytestmark = [pytest.mark.long, programs.needs_plain_build]

DEEP_GEMM_SOURCE = """#include <deep_gemm/impls/smxx_layout.cuh>
static void instantiate() {
    auto kernel = reinterpret_cast<void *>(&deep_gemm::transpose_fp32<512, 128, 4, 4>);
}
"""
DEEP_GEMM_FLAGS = [
    "-std=c++20",
    "--diag-suppress=39,161,174,177,186,940",
    "--ptxas-options=--register-usage-level=10",
    "--compiler-options=-fPIC,-O3,-fconcepts,-Wno-deprecated-declarations,-Wno-abi",
    "-O3",
    "--expt-relaxed-constexpr",
    "--expt-extended-lambda",
]


def bake(make_cache, archs, built):
    """Builds the record r in an empty store, and returns a node that has only the bundle."""
    builder = make_cache("builder")
    done = builder.ctl("prewarm", "r", "--arch", archs, timeout=900)
    assert done.stdout.startswith(f"{built} built, 0 already cached, 0 failed")
    assert not done.stderr
    builder.ctl("export", "b", "--record", "r")
    return make_cache("node", CUBIND_BUNDLE=str(builder.work / "b"))


def test_flashinfer(cache, make_cache):
    python = need(next(DEPS.glob("libraries/bin/python"), None), "build/deps/libraries")
    workspace = cache.work / "home"

    def build(how, node, arch, *flags):
        env = {**programs.building_with(cache, python), "FLASHINFER_WORKSPACE_BASE": workspace}
        env["FLASHINFER_CUDA_ARCH_LIST"] = arch
        command = [python, dropin.SOURCES / "jit_programs.py", "flashinfer_generated"]
        done = how(node, command, *flags, env=env, timeout=900)
        shutil.rmtree(workspace)
        return done

    assert build(dropin.run, cache, "9.0", "--record", "r").counts == (0, 1, 0)
    node = bake(make_cache, "sm_90,sm_100", 2)
    assert not workspace.exists()
    for arch in "9.0", "10.0":
        plain, served = (build(how, node, arch) for how in (dropin.run_directly, dropin.run))
        assert served.counts == (1, 0, 0), node.ctl("explain").stdout
        assert json.loads(served.stdout)["digest"] == json.loads(plain.stdout)["digest"]


def test_deep_gemm(cache, make_cache):
    """Its extension needs a GPU, so this runs its command on its headers, which vLLM ships."""
    found = DEPS.glob("vllm/lib/*/site-packages/vllm/third_party/deep_gemm/include")
    include = need(next(found, None), "build/deps/vllm")
    temporary = cache.work / "home/.deep_gemm/tmp"

    def build(how, node, arch, *flags):
        source = cache.write(temporary / str(uuid.uuid4()) / "kernel.cu", DEEP_GEMM_SOURCE)
        cubin = source.with_suffix(".cubin")
        words = [programs.tool("nvcc"), source, "-cubin", "-o", cubin, *DEEP_GEMM_FLAGS]
        words += [f"-I{include}", f"--gpu-architecture={arch}"]
        line = f"cd {shlex.quote(str(temporary))} && {shlex.join(map(str, words))} 2>&1"
        done = how(node, ["sh", "-c", line], *flags, timeout=900)
        # Private names have nvcc's pid in them, so only the code can be compared.
        (section,) = set(re.findall(rb"\0(\.text\.\w+)", cubin.read_bytes()))
        done.code = cache.run(["readelf", "-x", section.decode(), cubin]).stdout
        shutil.rmtree(cache.work / "home")
        return done

    assert build(dropin.run, cache, "sm_90a", "--record", "r").counts == (0, 1, 0)
    node = bake(make_cache, "sm_90,sm_100f", 2)
    for arch in "sm_90a", "sm_100f":
        plain, served = (build(how, node, arch) for how in (dropin.run_directly, dropin.run))
        assert served.counts == (1, 0, 0), node.ctl("explain").stdout
        assert (served.stdout, served.code) == (plain.stdout, plain.code)
        assert "0x00000100" in plain.code
