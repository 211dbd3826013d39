"""Each release of libNVVM under the drop-in: equal to a direct call, and then a hit."""

import random
import re

import pytest
from support import direct, dropin, nvvm
from support.releases import each_release, toolkit_of


@each_release()
@pytest.mark.matrix
def test_nvvm_for_each_target(cache, release):
    known = direct.known_archs(toolkit_of(release))
    programs = [
        nvvm.calls_for(7, f"compute_{arch}", *options)
        for arch in sorted({known[0], 90, known[-1]})
        for options in ([], ["-gen-lto"])
    ]
    command = nvvm.command(*programs, toolkit=toolkit_of(release))
    said = dropin.miss_then_hit(cache, command, len(programs))
    assert said.count("Compile 0") == len(programs) and ".entry k(" in said


@each_release()
@pytest.mark.matrix
def test_nvvm_with_calls_in_any_order(cache, release):
    choose = random.Random(1)
    modules = [nvvm.kernel_ir(), nvvm.kernel_ir("noinline align 8"), nvvm.helper_ir(1), "junk", ""]
    modules.append(nvvm.LIBDEVICE)
    options = ["-arch=compute_90", "-gen-lto", "-opt=0", "-g", "-unknown"]

    def any_call(name):
        if "Module" in name:
            return [name, choose.choice(modules), choose.choice(["a.ll", "/b/c.ll", "", None])]
        return [name, *choose.sample(options, choose.randrange(3) * (name in names[2:4]))]

    names = ["AddModuleTo", "LazyAddModuleTo", "Verify", "Compile", "CompiledResult", "ProgramLog"]
    programs = [
        [any_call(name) for name in (names[0], *choose.choices(names, k=6), *names[4:])]
        for _ in range(40)
    ]
    command = nvvm.command(*programs, toolkit=toolkit_of(release))
    want = dropin.run_directly(cache, command).stdout
    cold, warm = (dropin.run(cache, command) for _ in range(2))
    # Up to 12.6, a comment in the PTX counts the calls that the process has compiled before.
    assert len({re.sub(r"callseq \d+", "", text) for text in (want, cold.stdout, warm.stdout)}) == 1
    assert warm.counts[0] > 5 and warm.counts[1] == 0
