"""cubind reads options as NVRTC does: random spellings give a direct call's answer."""

import os

import pytest
from support import dropin
from support.releases import each_release, toolkit_of

COUNT = int(os.environ.get("CUBIND_TEST_OPTION_LISTS", 120))

# Every directory has a header of its own, so the PTX tells which was searched first.
PROGRAM = r"""
    import os, pathlib, random, sys
    from support import direct
    from support.harness import kernel
    toolkit = pathlib.Path(sys.argv[1]) if sys.argv[1] else None
    BLANKS = ["", "", "", " ", "  ", "\t", "\n", "\r", "\v", "\f"]
    NAMES = ["a", "b", "a b", "=a", "-Ia", "-G", "a/"]
    for index, name in enumerate(blank + name for blank in sorted({*BLANKS}) for name in NAMES):
        os.makedirs(name, exist_ok=True)
        pathlib.Path(name, "h.h").write_text(f"#define V {index}\n")

    def spell(rng, short, long, value):
        pad = lambda text: rng.choice(BLANKS) + text + rng.choice(BLANKS)
        name = rng.choice([short, long])
        joints = ["=", "=", "= "] + ["", "", " ", " =", *BLANKS] * (len(name) == 2)
        if rng.random() < 0.3:
            return [pad(name), pad(value)]
        return [pad(name + rng.choice(joints) + value)]

    def option(rng):
        name, here = rng.choice(NAMES), os.getcwd()
        return rng.choice([
            *[spell(rng, "-I", "--include-path", name)] * 4,
            spell(rng, "-I", "--include-path", f"{here}/{name}"),
            spell(rng, "-include", "--pre-include", f"{here}/{name}/h.h"),
            spell(rng, "-D", "--define-macro", rng.choice(["W=-Ib", "-Ib"])),
            [rng.choice(BLANKS) + rng.choice(["-lineinfo", "-w"]) + rng.choice(BLANKS)],
        ])

    source = "#ifndef V\n#include <h.h>\n#endif\n" + kernel("V")
    for seed in range(int(sys.argv[2])):
        rng = random.Random(seed)
        options = [text for _ in range(rng.randint(1, 3)) for text in option(rng)] + ["-Ib"]
        output = direct.compile_source(source, "k.cu", *options, arch="compute_80", toolkit=toolkit)
        # Line information has the files' dates, which cubind fixes.
        lines = [line.partition(b'",')[0] for line in output.ptx.splitlines()]
        print(options, output.status, repr(output.log), lines)
"""


@each_release()
@pytest.mark.long
def test_random_spellings(cache, release):
    command = dropin.python(PROGRAM, toolkit_of(release) or "", COUNT)
    want = dropin.run_directly(cache, command).stdout.splitlines()
    done = dropin.run(cache, command)
    assert sum(".entry k" in line for line in want) > COUNT / 2
    for got, expected in zip(done.stdout.splitlines(), want, strict=True):
        assert got == expected
    assert done.counts[2] == 0
