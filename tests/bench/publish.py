"""Runs a benchmark, and puts what it prints into docs/performance.md.

usage: publish.py NAME [ARGUMENT...]

Nothing is written if it fails or has had to skip a part, so a machine without a GPU leaves the
figures of one that has.
"""

import re
import subprocess
import sys
from pathlib import Path

import report
from support.harness import ROOT

PAGE = ROOT / "docs/performance.md"
# These have a table of their own, which they write in place.
WRITE_THEMSELVES = {"speed": ["--write"], "stacks": []}


def main(name, *arguments):
    script = f"bench_{name}.py"
    command = [sys.executable, Path(__file__).with_name(script), *arguments]
    if name in WRITE_THEMSELVES:
        return subprocess.run([*command, *WRITE_THEMSELVES[name]]).returncode
    place = " ".join([script, *arguments])
    if f"<!-- {place} -->" not in PAGE.read_text():
        return f"{PAGE} has no place for {place}"
    said = subprocess.check_output(command, text=True).rstrip()
    print(said)
    if re.search("[Ss]kipped|not measured", said):
        return "Nothing was written."
    block = said if said.startswith("|") else f"```text\n{said}\n```"
    return report.replace_table(PAGE, place, f"On {report.machine()}:\n\n{block}")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
