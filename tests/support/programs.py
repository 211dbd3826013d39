"""For tests of compilers that are run as programs."""

import os
import shutil
from pathlib import Path

from support.harness import DEPS, ROOT
from support.needs import need


def _toolkit_of_13():
    roots = [ROOT / "build/toolkit/nvidia/cu13", os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
    return next((Path(root) for root in roots if root and Path(root, "bin/nvcc").exists()), None)


TOOLKIT = _toolkit_of_13()
NVCC_12 = DEPS / "cuda-nvcc-impl/bin/nvcc"


def tool(name):
    return need(TOOLKIT and shutil.which(name, path=TOOLKIT / "bin"), name)
