"""The files of NVIDIA's own cache, with a stand-in for the driver."""

import shutil
import subprocess

import pytest
from support import dropin, programs
from support.harness import wait_until

ONE, TWO = "0123456789abcd", "fedcba98765432"
PROGRAM = """
    import ctypes, sys
    driver = ctypes.CDLL(sys.argv[1])
    driver.compile.restype = ctypes.c_char_p
    print(*(driver.compile(name.encode()).decode() for name in sys.argv[2:]), flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def start(cache):
    """Starts the program with the driver's directory empty, unless it is to be kept."""
    directory = cache.work / "nv/ComputeCache"

    def start(*names, version=1, flags=(), keep=False, stdin=subprocess.DEVNULL, **variables):
        library = cache.work / f"libcuda.so.580.{version}"
        if not library.exists():
            cache.run(["cc", "-shared", "-fPIC", dropin.SOURCES / "compute_cache.c", "-o", library])
        if not keep:
            shutil.rmtree(directory.parent, ignore_errors=True)
        env = {"CUDA_CACHE_PATH": directory, **variables}
        command = dropin.python(PROGRAM, library, *names)
        return programs.start(cache, command, *flags, env=env, stdin=stdin)

    return start


def ended(process):
    done = programs.finish(process)
    return " ".join(done.outcomes), done.out.strip()


def test_two_programs_files_add_up_for_one_driver(cache, start):
    assert ended(start(ONE)) == ("miss", "compiled")
    assert ended(start(TWO)) == ("miss", "compiled")
    assert ended(start(ONE, TWO)) == ("hit hit", "found found")
    assert ended(start(ONE, keep=True)) == ("", "found")
    assert {(entry["kind"], entry["name"]) for entry in cache.entries()} == {
        ("driver", name) for name in (ONE, TWO)
    }
    assert ended(start(ONE, version=2)) == ("miss", "compiled")
    assert ended(start(ONE, flags=["--only", "nvrtc"])) == ("", "compiled")
    assert ended(start(ONE, CUBIND_SOCKET=cache.work / "none")) == ("no_daemon", "compiled")


def test_a_service_that_is_killed_has_stored_its_files(cache, start):
    service = start(ONE, stdin=subprocess.PIPE)
    wait_until(cache.entries)
    service.kill()
    service.communicate()
    assert ended(start(ONE)) == ("hit", "found")


def test_a_file_that_the_driver_refuses_is_replaced(start):
    assert ended(start(ONE, CUT_SHORT=1)) == ("miss", "compiled")
    assert ended(start(ONE)) == ("hit miss", "compiled")
    assert ended(start(ONE)) == ("hit", "found")
