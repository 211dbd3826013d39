"""Runs the programs of tests/frameworks, each time as in a new container of one image."""

import re
import shutil

from support import programs
from support.harness import DEPS, ROOT
from support.needs import need

SOURCES = ROOT / "tests" / "frameworks"
LINE = re.compile(r"^cubind\[\d+\]: (\w+) .*?: (hit|miss|passed through \((\w+)\))", re.MULTILINE)
# Frameworks take seconds to import without it.
BYTECODE = {"PYTHONDONTWRITEBYTECODE": None}

# The operator of the tests of Inductor and vLLM. Its body is traced, and is in no key of theirs.
COMPOSITE = """
import torch
library = torch.library.Library("mine", "DEF")
library.define("op(Tensor x) -> Tensor")
library.impl("op", lambda x: {body}, "CompositeImplicitAutograd")
"""


def python(environment):
    path = DEPS / environment / "bin/python"
    return need(path.exists(), f"the environment {environment}") and path


def container(cache, name="home", **more):
    """Variables with an empty home and an empty temporary directory."""
    home = cache.work / name
    shutil.rmtree(home, ignore_errors=True)
    (home / "tmp").mkdir(parents=True)
    places = {"HOME": home, "TMPDIR": home / "tmp", "PYTHONPATH": cache.work / "modules"}
    return {**places, **BYTECODE, **more}


def command(environment, framework, *arguments):
    return [python(environment), SOURCES / f"{framework}_program.py", *arguments]


def plain(cache, command, **variables):
    return cache.run(command, env=container(cache, **variables), timeout=300).stdout


def finish(process, framework):
    """Its `outcomes` are the framework's alone."""
    done = programs.finish(process)
    found = LINE.findall(done.lines)
    done.outcomes = [reason or what for name, what, reason in found if name == framework]
    return done


def expect(outcomes, cache, command, *flags, env=None, **variables):
    framework = command[1].name.partition("_")[0]
    env = env or container(cache, **variables)
    done = finish(programs.start(cache, command, *flags, env=env), framework)
    assert done.outcomes == outcomes.split(), done.lines + done.err + programs.why_missed(cache)
    return done
