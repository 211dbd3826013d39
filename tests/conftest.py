import contextlib
import tempfile
from pathlib import Path

import pytest
from support.harness import Cache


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
