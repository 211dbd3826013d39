"""The Debian package under a booted systemd. Only the tests in a guest use this."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from support import direct, load
from support.harness import ROOT, kernel, wait_until
from support.installing import output

SETTINGS = Path("/etc/default/cubind")
OVERRIDE = Path("/run/systemd/system/cubind.service.d/test.conf")


def systemctl(*arguments):
    return output("systemctl", *arguments).strip()


def show(name, *manager, unit="cubind.service"):
    return systemctl(*manager, "show", "--value", "--property", name, unit)


def poll(condition):
    """Slowly, as an emulated guest's clock all but stops while it is busy."""
    return wait_until(lambda: condition() or time.sleep(1), timeout=120)


def await_state(state, *manager):
    poll(lambda: show("ActiveState", *manager) == state)


def journal(unit="cubind.service"):
    """Of the unit's latest run."""
    output("journalctl", "--sync")
    return output("journalctl", f"_SYSTEMD_INVOCATION_ID={show('InvocationID', unit=unit)}")


def install(package=None):
    if not Path("/usr/local/cuda").exists():
        Path("/usr/local/cuda").symlink_to(direct.toolkit_root())
    output("dpkg", "--force-confold", "--install", package or next((ROOT / "dist").glob("*.deb")))


def purge():
    OVERRIDE.unlink(missing_ok=True)
    output("dpkg", "--purge", "cubind")
    subprocess.run(["systemctl", "reset-failed", "cubind*"], check=True)


def override(*lines):
    """As `systemctl edit` does."""
    OVERRIDE.parent.mkdir(exist_ok=True)
    OVERRIDE.write_text("\n".join(["[Service]", *lines, ""]))
    systemctl("daemon-reload")


def configure(**variables):
    SETTINGS.write_text("".join(f'{name}="{value}"\n' for name, value in variables.items()))


def as_installed(cache):
    """Has the cache use the installed programs, and find its daemon as any client does."""
    assert os.uname().nodename == "guest", "these tests change the machine; run them by `make vm`"
    cache.bin = Path("/usr/bin")
    cache.env = {name: value for name, value in cache.env.items() if "CUBIND" not in name}
    return cache


def expect(origin, cache, value, **options):
    cache.write("k.cu", kernel(value))
    assert cache.compile("k.cu", **options) == (direct.cubin_of(value), origin)


@contextlib.contextmanager
def under_load(cache):
    """Every request must be answered by a daemon, and none in its client."""
    library = {"CUBIND_LIBRARY": "/usr/lib/libcubind.so.1"}
    with load.under_load(cache, library, clients=1) as clients:
        yield clients
    assert {"compiled", "cache"} <= set(clients.origins) <= {"compiled", "cache", "coalesced"}
