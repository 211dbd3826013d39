"""Runs tests/compat on every release, and the long tests. Writes a table into the named page."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from support import direct
from support.harness import ROOT, WHEELS

START, END = "<!-- make compat writes from here -->", "<!-- to here -->"
COLUMNS = {
    "cubin": r"test_compile\[cubin",
    "PTX": r"test_compile\[ptx",
    "LTO-IR": r"test_compile\[ltoir",
    "Links": r"test_link|test_a_link",
    "Drop-in": r"test_dropin|test_random_spellings|test_a_directory|test_split",
    "Paused compiles": r"test_staging",
    "libNVVM": r"test_nvvm",
    "Tile kernels": r"test_tile",
    "Bundled headers": r"test_bundled",
}


def cell(outcomes, release, pattern):
    """An empty cell is a feature that the release lacks."""
    found = [
        outcome
        for test, outcome in outcomes.items()
        if re.search(pattern, test) and test.endswith((f"[{release}]", f"-{release}]"))
    ]
    return "" if not found else "yes" if set(found) == {"passed"} else "**no**"


def table(outcomes):
    rows = [["Release", "Targets tried", *COLUMNS], ["---"] * (2 + len(COLUMNS))]
    for release, toolkit in WHEELS.items():
        known = direct.known_archs(toolkit)
        archs = ", ".join(f"sm_{arch}" for arch in sorted({known[0], 90, known[-1]}))
        rows.append([release, archs, *(cell(outcomes, release, each) for each in COLUMNS.values())])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def run(*arguments):
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "tests/pytest.ini", "-q", "-nauto"]
    env = {**os.environ, "CUBIND_TEST_COMPAT": "1"}
    return subprocess.run([*command, *arguments], env=env).returncode


def main(page):
    with tempfile.NamedTemporaryFile("r") as report:
        status = run("-p", "support.outcomes", f"--outcomes={report.name}", Path(__file__).parent)
        outcomes = json.load(report)
    # These get new processes: one that has loaded every release of the compilers can crash.
    status |= run(ROOT / "tests/integration")
    before, _, rest = page.read_text().partition(START)
    page.write_text(f"{before}{START}\n\n{table(outcomes)}\n{END}{rest.partition(END)[2]}")
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
