"""Which of NVIDIA's releases the tests run on: three in CI, and all under `make compat`."""

import os

import pytest

from support.harness import CUDA12, CUDA_LATEST, WHEELS
from support.needs import need

# None is the machine's toolkit, CUDA 13.0.
TOOLKITS = WHEELS
if not os.environ.get("CUBIND_TEST_COMPAT"):
    TOOLKITS = {"12.8": CUDA12, "13.0": None, list(WHEELS)[-1]: CUDA_LATEST}


def numbers(release):
    return tuple(map(int, release.split(".")))


def each_release(since="12.1"):
    """Gives a test the parameter `release`, as text."""
    return pytest.mark.parametrize(
        "release", [each for each in TOOLKITS if numbers(each) >= numbers(since)]
    )


def toolkit_of(release):
    toolkit = TOOLKITS[release]
    return toolkit and need(toolkit.is_dir() and toolkit, f"the wheels of CUDA {release}")


def flags_for(release):
    """For `cubinctl compile` and `link`."""
    toolkit = toolkit_of(release)
    return ["--toolkit", toolkit] if toolkit else []
