"""Copies into a tree of cubind's the shared libraries that its programs need.

The wheel and the tarball both do this. The programs look in lib/cubind before the system.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

PRODUCTS = ("bin/*", "lib/cubind/cubind-*", "lib/libcubind.so.1", "lib/libcubind-*.so")

# Every system has these, and they must match its own loader and NVIDIA's libraries.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|anl|gcc_s|stdc\+\+))\.so")

ON_DEMAND = re.compile(rb"lib(?:curl|hiredis|microhttpd|ssl)\.so\.[0-9.]*[0-9]")


def loaded_on_demand(programs: list[Path]) -> dict[str, Path]:
    """By soname, what the programs open for a remote tier or for metrics, if built with those."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    found = {}
    for soname in map(
        bytes.decode, set(ON_DEMAND.findall(b"".join(map(Path.read_bytes, programs))))
    ):
        path = subprocess.check_output([*compiler, f"-print-file-name={soname}"], text=True).strip()
        if os.path.isabs(path):
            found[soname] = Path(path)
    return found


def needed_by(files: list[Path]) -> dict[str, Path]:
    """By soname, the shared libraries that the files need and that a system may lack."""
    listing = subprocess.check_output(["ldd", *files], text=True)
    if missing := sorted(set(re.findall(r"(\S+) => not found", listing))):
        raise SystemExit(f"the loader cannot find {', '.join(missing)}; set LD_LIBRARY_PATH")
    found = re.findall(r"^\s*(\S+) => (/.*) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not SYSTEM.match(Path(name).name)}


def carry_licenses(libraries: list[Path], directory: Path) -> None:
    """Those of the carried libraries, where the distribution's package manager knows them."""
    if not libraries or not shutil.which("dpkg-query"):
        return
    patterns = [f"*/{library.resolve().name}" for library in libraries]
    owners = subprocess.run(["dpkg-query", "-S", *patterns], capture_output=True, text=True)
    for package in {line.partition(":")[0] for line in owners.stdout.splitlines()}:
        notice = Path("/usr/share/doc", package, "copyright")
        if notice.is_file():
            directory.mkdir(exist_ok=True)
            shutil.copyfile(notice, directory / package)


def carry(tree: Path, licenses: Path) -> None:
    # These too, as a system's own copies may not work with the libcrypto that is carried.
    libraries = loaded_on_demand(list(tree.glob("bin/*")))
    ours = [path for pattern in PRODUCTS for path in tree.glob(pattern)]
    libraries.update(needed_by([*ours, *libraries.values()]))
    for soname, path in libraries.items():
        shutil.copy(path, tree / "lib/cubind" / soname)
    carry_licenses(list(libraries.values()), licenses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("licenses", type=Path, help="where the libraries' licenses go")
    arguments = parser.parse_args()
    carry(arguments.tree, arguments.licenses)
