"""The daemon's log, in each place that it may go, and its answers to wrong flags."""

import contextlib
import os
import re
import socket

import pytest
from support.harness import CUBIND, wait_until

NO_BUNDLE = ["--bundle", "/no\nsuch\033[0m"]


def served(cache, *flags, **options):
    """Has a daemon serve one client, and stops it."""
    cache.process = cache.popen([CUBIND, *flags], **options)
    wait_until(cache.pid)
    cache.ctl("stop")
    return cache.process.communicate(timeout=60)[1]


def test_each_level_adds_to_the_one_before(cache):
    assert served(cache, "--log-level", "warn") == ""
    usual = served(cache)
    assert re.match(r"cubind: \S+ is listening on", usual) and "debug" not in usual
    every = served(cache, env={"CUBIND_LOG_LEVEL": "debug"})
    assert "is listening" in every and "cubind: debug: pid " in every


def test_an_event_is_one_line_whatever_it_quotes(cache):
    said = cache.run([CUBIND, "--log-level", "error", *NO_BUNDLE], status=1).stderr
    assert re.fullmatch(r"cubind: error: .*/no\\x0asuch\\x1b\[0m.*\n", said)


def test_the_journal_is_given_priorities(cache):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        stream = os.fstat(theirs.fileno())
        journal = {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
        served(cache, "--log-level", "debug", stderr=theirs, env=journal)
        cache.run([CUBIND, *NO_BUNDLE], stderr=theirs, env=journal, status=1)
        lines = ours.recv(1 << 16).decode().splitlines()
    assert {line[:3] for line in lines} == {"<3>", "<6>", "<7>"}
    assert served(cache, env=journal).startswith("cubind: ")


def test_a_file_is_given_dates(cache):
    cache.stats()
    cache.ctl("stop")
    assert re.match(r"\d{4}-\d\d-\d\dT[\d:]{8}Z cubind: ", (cache.dir / "log").read_text())


@pytest.mark.parametrize(("no_color", "coloured"), [(None, True), ("1", False)])
def test_colour_is_for_a_terminal(cache, no_color, coloured):
    with contextlib.ExitStack() as stack:
        ours, theirs = (stack.enter_context(open(fd, "r+b", 0)) for fd in os.openpty())
        env = {"TERM": "xterm", "NO_COLOR": no_color}
        cache.run([CUBIND, *NO_BUNDLE], stderr=theirs, env=env, status=1)
        assert (b"\033[1;31merror: " in ours.read(4096)) == coloured
    assert "\033" not in cache.run([CUBIND, *NO_BUNDLE], env=env, status=1).stderr


@pytest.mark.parametrize(
    ("flag", "answer"),
    [
        ("--max_size=1G", "--max_size is not an option (did you mean --max-size?)"),
        ("--wrokers", "(did you mean --workers?)"),
        ("-system", "(did you mean --system?)"),
        ("--remot-url=redis://:secret@host", "--remot-url is not an option"),
        ("--frobnicate", "--frobnicate is not an option;"),
        ("--system=yes", "--system takes no value"),
        ("--dir", "--dir needs a value"),
        ("--log-level=loud", 'takes error, warn, info or debug, not "loud"'),
    ],
)
def test_a_wrong_flag_is_explained(cache, flag, answer):
    said = cache.run([CUBIND, flag], status=2).stderr
    assert answer in said and "secret" not in said
