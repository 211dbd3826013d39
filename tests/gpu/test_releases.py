"""The wheels that PyTorch ships: their code is served from the cache, and runs."""

import pytest
from support import dropin
from support.gpu import gpu_arch
from support.harness import CUDA12, kernel
from support.needs import need
from support.scripts import run_script

pytestmark = pytest.mark.skipif(not gpu_arch(), reason="needs a GPU")

SOURCE = kernel("100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__", "store")
LAUNCH = """
import struct
out = cubind.Buffer(4)
module.kernel("store")(out, grid=1, block=1)
assert struct.unpack("i", out.read()) == (1208,)
"""


@pytest.fixture(autouse=True)
def wheels():
    need(CUDA12.is_dir(), "CUDA 12's wheels")


def test_the_api(cache):
    script = """
result = cubind.compile(sys.argv[1], toolkit=sys.argv[2])
assert result.origin == sys.argv[3], result.origin
module = result.load()
"""
    for origin in ("compiled", "cache"):
        run_script(cache, script + LAUNCH, SOURCE, CUDA12, origin)


def test_the_drop_in(cache):
    code = """
        import pathlib, sys
        from support import direct
        source, arch, toolkit = sys.argv[1:]
        output = direct.compile_source(source, "k.cu", arch=arch, toolkit=pathlib.Path(toolkit))
        pathlib.Path("k.cubin").write_bytes(output.cubin)
    """
    command = dropin.python(code, SOURCE, f"sm_{gpu_arch()}", CUDA12)
    assert [dropin.run(cache, command).counts for _ in range(2)] == [(0, 1, 0), (1, 0, 0)]
    run_script(cache, 'module = cubind.load(open("k.cubin", "rb").read())' + LAUNCH)
