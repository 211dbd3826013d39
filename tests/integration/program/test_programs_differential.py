"""Seeded runs of random changes, after each of which cubind must act as the plain command."""

import os
import random
import shutil
import stat

import pytest
from support import programs
from support.harness import kernel
from support.programs import tool

STEPS = int(os.environ.get("CUBIND_TEST_PROGRAM_STEPS", "16"))
FIRST_SEED = int(os.environ.get("CUBIND_TEST_PROGRAM_SEED", "1"))

# There are few values, so that states recur.
HEADERS = [
    "#define V 1",
    "#define V 2",
    "#warning old\n#define V 1",
    "#define V (",
    "#include <w.h>",
    "#define V (int)sizeof(__FILE__) + __FILE__[sizeof(__FILE__) - 10]",
]
WRAPPERS = [None, None, 'exec /usr/bin/g++ $EXTRA "$@"', '. ./flags; exec /usr/bin/g++ $F "$@"']
VARIABLES = [{}, {"NVCC_APPEND_FLAGS": "-DW=7"}, {"EXTRA": "-DW=8"}, {"EXTRA": "-DW=9", "RANK": 1}]
OLD_OUTPUTS = [None, None, (b"", 0o600), (b"old", 0o640)]
START = "#include <v.h>\n#ifndef W\n#define W 0\n#endif\n"
SOURCES = {
    "nvcc": START + kernel("V + W"),
    "g++": START + "int value() { return V + W; }\n",
}
MAIN = '#include <stdio.h>\nint value(); int main() { printf("%d", value()); }'


class Project:
    def __init__(self, cache, compiler, rng):
        self.cache, self.compiler, self.rng = cache, compiler, rng
        self.tops = [cache.work / "north", cache.work / "south"]
        self.flags, self.env, self.wrapper = [], {}, None
        for top in self.tops:
            cache.write(top / "k.cu", SOURCES[compiler])
            cache.write(top / "low/v.h", "#define V 1\n")
            cache.write(top / "low/w.h", "#define V 3\n")
        cache.write("flags", "F=-DW=4\n")
        cache.run(["g++", "-c", cache.write("main.cc", MAIN)])

    def change(self, top, other):
        choose = self.rng.choice
        action = choose(
            ["edit", "edit", "remove", "copy", "copy", "flags", "env", "wrapper", "none", "none"]
        )
        if action == "edit":
            self.cache.write(top / choose(["high/v.h", "low/v.h"]), choose(HEADERS) + "\n")
        elif action == "remove":
            shutil.rmtree(top / "high", ignore_errors=True)
        elif action == "copy":
            shutil.rmtree(top)
            shutil.copytree(other, top)
        elif action == "flags":
            self.flags = choose([[], ["-DW=5"], ["-g"]])
        elif action == "env":
            self.env = choose(VARIABLES)
            self.cache.write("flags", f"F=-DW={choose('46')}\n")
        elif action == "wrapper":
            text = choose(WRAPPERS)
            self.wrapper = text and programs.script(self.cache, "bin/g++", f"#!/bin/sh\n{text}\n")

    def command(self, top):
        at = self.rng.choice([top, top, top.relative_to(self.cache.work)])
        rest = ["-MD", *self.flags, f"-I{at}/high", "-I", at / "low", at / "k.cu", "-o", at / "k.o"]
        if self.compiler == "nvcc":
            return [
                tool("nvcc"),
                "-ptx",
                *(["-ccbin", self.wrapper] if self.wrapper else []),
                *rest,
            ]
        return [
            self.wrapper or shutil.which("g++"),
            "-c",
            "-xc++",
            f"-I{programs.TOOLKIT}/include",
            *rest,
        ]

    def observe(self, run, top, old):
        """The streams, the files with their modes, and what the linked program prints."""
        files = [top / "k.o", top / "k.d"]
        for file in files if old else []:
            file.write_bytes(old[0])
            file.chmod(old[1])
        status, *seen = run()
        if status == 0 and self.compiler == "g++":
            self.cache.run(["gcc", "main.o", files[0], "-o", "program"])
            seen.append(self.cache.run(["./program"]).stdout)
        for file in files:
            seen.append(file.exists() and (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)))
            file.unlink(missing_ok=True)
        return status, seen


@pytest.mark.parametrize("seed", [FIRST_SEED, FIRST_SEED + 1])
@pytest.mark.parametrize("compiler", sorted(SOURCES))
@pytest.mark.matrix
def test_random_changes_give_what_the_plain_command_gives(cache, compiler, seed):
    rng = random.Random(seed)
    project, outcomes = Project(cache, compiler, rng), []

    def plain():
        done = cache.run(command, env=project.env, status=None)
        return done.returncode, done.stdout, done.stderr

    def cached():
        done = programs.run(cache, command, env=project.env, status=None, launcher=True)
        outcomes.extend(done.outcomes)
        return done.returncode, done.out, done.err

    for _ in range(STEPS * (1 if compiler == "nvcc" else 3)):
        top, other = rng.sample(project.tops, 2)
        project.change(top, other)
        command, old = project.command(top), rng.choice(OLD_OUTPUTS)
        assert project.observe(cached, top, old) == project.observe(plain, top, old)
    assert set(outcomes) == {"hit", "miss"}
