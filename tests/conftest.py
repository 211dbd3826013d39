import contextlib
import os
import signal
import tempfile
from pathlib import Path

import pytest
from support.harness import Cache
from support.isolation import DAEMON, as_user, install_for_all, need_root

# Children would inherit a SIGINT that a shell ignores for a background job, or a profiler blocks.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.pthread_sigmask(signal.SIG_SETMASK, [])


def pytest_collection_modifyitems(config, items):
    """Leaves the long tests to `make compat`, which runs those and tests/compat."""
    if any("::" in argument for argument in config.args):
        return
    seen, left_out = set(), []
    for item in items:
        test = (item.path, item.originalname)
        is_long = item.get_closest_marker("long") or (
            item.get_closest_marker("matrix") and test in seen
        )
        seen.add(test)
        if os.environ.get("CUBIND_TEST_COMPAT"):
            wanted = is_long or item.path.parent.name == "compat"
        else:
            wanted = not is_long
        if not wanted:
            left_out.append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def make_cache(tmp_path, runtime):
    """Makes caches in the test's directory, and stops their daemons before `runtime` is deleted."""
    with contextlib.ExitStack() as stack:

        def make(name="cache", work=tmp_path, **variables):
            return stack.enter_context(contextlib.closing(Cache(work, name, **variables)))

        yield make


@pytest.fixture
def cache(make_cache):
    return make_cache()


@pytest.fixture
def runtime():
    """A directory for sockets: its path is short, as an address has room for 107 bytes."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        yield Path(directory)


@pytest.fixture
def system(make_cache):
    """A cache that is not started yet, in a directory that every user may use."""
    need_root()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        os.chmod(work, 0o777)
        cache = make_cache(work=work, CUBIND_TRUST_UID=str(DAEMON))
        cache.bin = install_for_all(Path(work))
        cache.env["CUBIND_SOCKET"] = str(cache.socket)
        cache.serve = lambda *flags: cache.start("--system", *flags, **as_user(DAEMON))
        yield cache
        cache.close()
