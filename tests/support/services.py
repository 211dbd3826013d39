"""Starts tests/dropin/service.py, and holds it in its imports for as long as a test wants."""

import subprocess
import sys
from pathlib import Path

from support import dropin
from support.harness import CUBINCTL, process_name, wait_until


def command(*numbers, include="include"):
    return [sys.executable, dropin.SOURCES / "service.py", include, *numbers]


def write_header(cache, value, include="include"):
    cache.write(f"{include}/h.h", f"#define V {value}\n")


def start(cache, *numbers, flags=(), env=None, wrapper=None, **more):
    """Under `cubinctl run --summary`, unless `wrapper` is given."""
    front = [CUBINCTL, "run", "--summary", *flags, "--"] if wrapper is None else wrapper
    env = {**dropin.variables(cache), **(env or {})}
    process = cache.popen([*front, *command(*numbers, **more)], env=env, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "importing\n", process.stderr.read()
    return process


def finish(process, status=0):
    """Lets it compile. Adds `out` and `summary`."""
    process.out, errors = process.communicate("\n", timeout=120)
    assert process.returncode == status, errors
    process.summary = errors
    return process


def run(cache, *numbers, **options):
    return finish(start(cache, *numbers, **options))


def plain(cache, *numbers, env=None, **more):
    done = dropin.run_directly(cache, command(*numbers, **more), env=env, stdin=subprocess.DEVNULL)
    return done.stdout.removeprefix("importing\n")


def await_count(cache, name, count):
    """It starts no daemon."""
    wait_until(cache.pid)
    wait_until(lambda: cache.stats()[name] >= count)
    assert cache.stats()[name] == count


def helpers(cache):
    """The processes that do work ahead for this cache's services."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        try:
            is_helper = process_name(path.name) == "cubind-ahead"
            if (
                is_helper
                and f"CUBIND_DIR={cache.dir}\0".encode() in (path / "environ").read_bytes()
            ):
                found.append(int(path.name))
        except OSError:
            continue
    return found


def await_idle(cache):
    wait_until(lambda: not helpers(cache))
