"""What `make vm` runs. The tests in inside/ change the machine, and are for a guest alone."""

import platform
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import exchange
from support.harness import DEPS, ROOT
from support.installing import output

EARLIER = "3f6155b"


@pytest.fixture
def foreign(guest):
    if guest.processor == platform.machine():
        pytest.skip("`make check` tests this machine's own processor")
    return guest


def test_unit_tests(foreign):
    for source in sorted((ROOT / "tests/unit").glob("test_*.c")):
        foreign.run(f"build/unit/{source.stem}")


def test_integration_tests(foreign):
    listed = (ROOT / "tests/vm/integration.txt").read_text().splitlines()
    foreign.pytest(*(f"tests/{test}" for test in listed if test and not test.startswith("#")))


def test_what_is_peculiar_to_aarch64(foreign):
    foreign.pytest("tests/vm/inside/test_aarch64.py")


@pytest.fixture
def shared():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        yield Path(directory)


def test_the_guest_opens_what_this_machine_stored(foreign, shared):
    exchange.make(shared)
    foreign.copy(f"{shared}/", f"guest:{shared}")
    foreign.run("python3", "-m", "support.exchange", "use", shared)


def test_this_machine_opens_what_the_guest_stored(foreign, shared):
    foreign.copy(f"{shared}/", f"guest:{shared}")
    foreign.run("python3", "-m", "support.exchange", "make", shared)
    foreign.copy(f"guest:{shared}/", shared)
    exchange.use(shared)


@pytest.fixture(scope="session")
def packaged(guest):
    guest.run("sh", "-ec", "rm -rf dist; make -s --old-file=all deb")
    return guest


def test_the_service(packaged):
    packaged.pytest("tests/vm/inside/test_service.py")


def test_prewarming_at_boot(packaged):
    packaged.pytest("tests/vm/inside/test_boot.py::test_before")
    packaged.reboot()
    packaged.pytest("tests/vm/inside/test_boot.py::test_after")


def earlier_package(work):
    kept = DEPS / "vm" / EARLIER
    if not any(kept.glob("*.deb")):
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", EARLIER])
        subprocess.run(["tar", "-xC", work], input=archive, check=True)
        output("make", "-j2", "-C", work, "deb", "CFLAGS=-O0", "DEB_REVISION=0", f"DIST={kept}")
    return next(kept.glob("*.deb"))


def test_an_upgrade_from_an_earlier_release(packaged, tmp_path):
    if not packaged.processor == platform.machine() == "x86_64":
        pytest.skip(f"{EARLIER} is for x86-64 alone")
    packaged.copy(earlier_package(tmp_path), "guest:/var/tmp/earlier.deb")
    packaged.pytest("tests/vm/inside/test_upgrade.py")
