"""Checks that each folder includes only those below it, and that few files name a compiler."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down. A folder may include those on later rows, and none beside it.
SHARED = ["compiler/*", "compiler", "proto", "proto/util", "include"]
CLIENT = [
    "client/api client/entry",
    "client/cache",
    "client/rpc",
    "client/fs client/gpu",
    "client/util",
    *SHARED,
]
PROGRAMS = [
    [
        "daemon",
        "daemon/request daemon/admin",
        "daemon/ahead daemon/explain daemon/prefix",
        "daemon/cache daemon/trace daemon/pool",
        "daemon/store daemon/remote",
        "daemon/remote/backend",
        "daemon/net daemon/entry daemon/host",
        "daemon/util",
        *SHARED,
    ],
    ["daemon/worker", *SHARED],
    [
        "client/cli",
        "client/cli/cmd",
        "client/cli/util client/ahead",
        "client/record",
        "client/program",
        "client/tracee",
        *CLIENT,
    ],
    ["client/dropin/frontends", "client/dropin", *CLIENT],
]
COMPILERS = [path.name for path in Path("compiler").iterdir() if path.is_dir()]
MAY_NAME_COMPILERS = re.compile(r"compiler/(\w+/|registry)|client/dropin/frontends/")
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)


def row_of(folder: Path, rows: list[str]) -> int | None:
    for index, row in enumerate(rows):
        if any(
            folder.match(name) and name.count("/") + 1 == len(folder.parts) for name in row.split()
        ):
            return index
    return None


def may_include(folder: Path, other: Path) -> bool:
    if folder == other:
        return True
    if other.parent == Path("compiler"):
        return False
    rows = [(row_of(folder, program), row_of(other, program)) for program in PROGRAMS]
    return any(own is not None and its is not None and own < its for own, its in rows)


def faults(path: Path) -> Iterator[str]:
    text = path.read_text()
    for header in re.findall(r'^#include "(.*/.*\.h)"', text, re.MULTILINE):
        if not may_include(path.parent, Path(header).parent):
            yield f"{path}: {header} is not in a layer below; see docs/architecture.md"
    code = COMMENT_OR_STRING.sub("", text).lower()
    for name in COMPILERS:
        if name in code and not MAY_NAME_COMPILERS.match(str(path)):
            yield f"{path}: names the compiler {name}; ask its descriptor instead"


def main() -> int:
    tops = ("daemon", "client", "compiler", "proto")
    paths = sorted(path for top in tops for path in Path(top).rglob("*.[ch]"))
    found = [fault for path in paths if "examples" not in path.parts for fault in faults(path)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
