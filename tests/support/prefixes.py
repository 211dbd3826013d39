"""Brings a daemon to keep prefixes, and compares what it then serves."""

import sys

from support import staged_cases
from support.harness import ROOT, kernel
from support.scripts import host_variables
from support.sources import BULK

INCLUDE = '#include "big.h"\n'


def start(cache, *flags, header="#define V 1\n", **options):
    cache.write("big.h", header + BULK)
    cache.start("--log-level", "debug", *flags, **options)


def miss(cache, value, *options, lead=INCLUDE, name="k.cu", **more):
    cache.write(name, lead + kernel(value))
    code, origin = cache.compile(name, *options, **more)
    assert origin == "compiled"
    return code


def used(cache):
    return cache.stats()["prefix_compiles"]


def repeats(cache):
    """How many compiles have been done again another way."""
    return cache.log.read_text().count("compiling again")


def all_of(cache, file, *options, flags=(), status=0):
    """The output, the log and the lowered names."""
    done = cache.ctl(
        "compile", file, "--arch", "90", "-o", "out", *flags, "--", *options, status=status
    )
    return (cache.work / "out").read_bytes() if status == 0 else None, done.stderr, done.stdout


def check_generated_cases(make_cache, first_seed, families, toolkit):
    cache, plain = make_cache(), make_cache("plain", CUBIND_WITHOUT="prefix")
    env = host_variables(cache)
    env["PYTHONPATH"] = f"{env['PYTHONPATH']}:{ROOT / 'tests'}"
    cache.start()
    plain.start()
    arguments = [plain.dir, first_seed, families, *[toolkit] * bool(toolkit)]
    cache.run([sys.executable, staged_cases.__file__, *arguments], env=env, timeout=60 * families)
    assert cache.stats()["compiles"] == families * staged_cases.FAMILY_SIZE
    assert used(cache) >= families / 2 and used(plain) == 0
