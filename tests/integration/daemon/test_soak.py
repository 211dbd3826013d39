"""A few seconds of `make soak`."""

import subprocess
import sys

import pytest
from support.harness import ROOT


@pytest.mark.long
def test_a_short_soak():
    command = [sys.executable, "-m", "soak.soak", "--connections=32", "--requests=40000"]
    command += ["--cases=16", "--daemon-kills=2", "--removals=8", "--seconds=300"]
    done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "40000 requests" in done.stdout
    assert "wrong: 0, failed: 0" in done.stdout
