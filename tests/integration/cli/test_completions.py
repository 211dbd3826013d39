"""The installed completions, asked through each real shell."""

import os
import re
import select
import shlex

import pytest
from support.installing import make, output, plain_build_only
from support.needs import need_program

pytestmark = plain_build_only

# Each shell is typed at, as only then does it split words and choose candidates as for a user.
SETUP = {
    "bash": ("--norc", "PS1=; source {share}/bash-completion/completions/cubinctl"),
    "zsh": (
        "-f",
        "PS1=; fpath=({share}/zsh/site-functions $fpath); autoload compinit; compinit -uD",
    ),
}

TYPED = {
    "cubinctl prew": "cubinctl prewarm",
    "cubinctl help prew": "cubinctl help prewarm",
    "cubinctl compile --no-def": "cubinctl compile --no-default-includes",
    "cubinctl compile --emit lt": "cubinctl compile --emit ltoir",
    "cubinctl compile --emit=lt": "cubinctl compile --emit=ltoir",
    "cubinctl env --format dock": "cubinctl env --format docker",
    "cubinctl compile sax": "cubinctl compile saxpy.cu",
    "cubinctl compile -o sax": "cubinctl compile -o saxpy.cu",
    "cubinctl run -- cubinc": "cubinctl run -- cubinctl",
    "cubind --max": "cubind --max-size",
    "cubind --log-level de": "cubind --log-level debug",
    "cubind --bundle=sax": "cubind --bundle=saxpy.cu",
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed") / "a prefix"
    make("install", f"PREFIX={prefix}")
    return prefix


@pytest.fixture
def user(cache, prefix):
    cache.write("saxpy.cu", "")
    path = f"{prefix}/bin:{os.environ['PATH']}"
    cache.env.update(PATH=path, HOME=str(cache.work), TERM="dumb", XDG_DATA_DIRS=f"{prefix}/share")
    return cache


def offered(prefix, program, *words):
    lines = output(prefix / "share/cubind/complete", prefix / "bin" / program, *words).splitlines()
    return {line.partition("\t")[0] for line in lines}


def flags_in(told):
    listed = re.findall(r"^usage: (?:.+\n)+|^  (?:-\w, )?--\S+", told, re.MULTILINE)
    return set(re.findall(r"--[a-z][-a-z]*", " ".join(listed))) | {"--help"}


def test_every_command_and_flag_is_offered(prefix):
    cubinctl = prefix / "bin/cubinctl"
    commands = set(re.findall(r"^  (\w\S*) ", output(cubinctl, "--help"), re.MULTILINE))
    assert {"compile", "stats"} < commands
    assert offered(prefix, "cubinctl", "") == commands | {"--help", "--version"}
    for command in commands:
        told = output(cubinctl, command, "--help")
        assert offered(prefix, "cubinctl", command, "-") == flags_in(told), command
    assert offered(prefix, "cubind", "-") == flags_in(output(prefix / "bin/cubind", "--help"))
    assert offered(prefix, "cubinctl", "compile", "--", "-") == set()
    assert offered(prefix, "cubinctl", "nonsense", "-") == set()


@pytest.mark.parametrize("shell", SETUP)
def test_the_tab_key(shell, user, prefix):
    flag, setup = SETUP[shell]
    ours, theirs = os.openpty()
    with open(ours, "r+b", 0) as terminal, open(theirs, "r+b", 0):
        command = ["setsid", "--ctty", need_program(shell), flag, "-i"]
        user.popen(command, stdin=theirs, stdout=theirs, stderr=theirs)

        def enter(keys):
            """Returns what the line prints in double braces."""
            terminal.write(f"{keys}\r".encode())
            shown = ""
            while not (found := re.search(r"\{\{(.*)\}\}", shown)):
                assert select.select([terminal], [], [], 30)[0], shown
                shown += terminal.read(4096).decode(errors="replace")
            return found[1]

        share = shlex.quote(f"{prefix}/share")
        show = r"""show() { printf '{%s%s%s}\n' '{' "$*" '}'; }"""
        enter(f"{setup.format(share=share)}; set -o emacs; {show}; show")
        # Control-A goes to the start of the line.
        assert {typed: enter(f"{typed}\t\x01show ") for typed in TYPED} == TYPED


def test_fish(user):
    for typed, completed in TYPED.items():
        command = [need_program("fish"), "-c", "complete --do-complete=$argv[1]", "--", typed]
        candidates = [line.partition("\t")[0] for line in user.run(command).stdout.splitlines()]
        assert candidates[:1] == [completed.split()[-1]], typed
