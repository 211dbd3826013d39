"""What a result may depend on outside the program: the machine, packages and variables."""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import os
import re
import sys
import threading
from pathlib import Path
from typing import Iterable

from . import core

# Compilers choose x86-64's instructions by these flags. The others differ with the kernel and the
# hypervisor. Nearly all of aarch64's "Features" are instructions, so each of them counts.
_INSTRUCTIONS = re.compile(
    "avx|amx|apx|sse|ssse|fma|f16c|bmi|abm|adx|popcnt|movbe|v?aes|v?pclmul|gfni|sha"
)
_MODEL = "vendor_id", "cpu family", "model", "CPU implementer", "CPU part"
# What NVIDIA's compilers read where a framework has them built in.
COMPILER_VARIABLES = "NVRTC|NV_NVVM|NVVM|LIBNVVM|LLVM_|EDG_|FINALIZER_|PTXAS|CUDA_TOOLKIT"


@functools.lru_cache(maxsize=None)
def processor(with_model: bool = False) -> str:
    """A compiler that tunes for this processor also looks at its model."""
    facts = {}
    with open("/proc/cpuinfo", encoding="utf-8") as lines:
        for line in iter(lines.readline, "\n"):
            if not line:
                break
            name, _, value = line.partition(":")
            facts[name.strip()] = value.strip()
    flags = filter(_INSTRUCTIONS.match, facts.get("flags", "").split())
    features = sorted([*flags, *facts.get("Features", "").split()])
    model = [facts.get(name, "") for name in _MODEL if with_model]
    return " ".join([os.uname().machine, *model, *features])


def python() -> str:
    return f"{sys.implementation.cache_tag}{sys.abiflags} {sys.version_info.micro}"


@functools.lru_cache(maxsize=None)
def search_path() -> list[str]:
    """As it was at the first question: compiling adds to it, and a hit does not."""
    return list(dict.fromkeys(map(os.path.abspath, sys.path)))


@functools.lru_cache(maxsize=None)
def _records() -> dict[Path, bytes]:
    """Each distribution's list of its files, which has their digests."""
    records = {}
    for directory in search_path():
        with contextlib.suppress(OSError):
            for name in sorted(os.listdir(directory)):
                if name.endswith((".dist-info", ".egg-info")):
                    path = Path(directory, name, "RECORD")
                    records[path] = b"\n" + (path.read_bytes() if path.is_file() else b"")
    return records


@functools.lru_cache(maxsize=None)
def packages() -> dict[str, str]:
    """The installed distributions. Their scripts are left out, as each names its own Python."""
    found: dict[str, str] = {}
    for path, record in _records().items():
        name, _, version = path.parent.stem.partition("-")
        files = re.sub(rb"\A(\n\.\./.*)+", b"", record)
        found.setdefault(f"package {name}", f"{version} {core.digest(files)}")
    return dict(sorted(found.items()))


def _recorded_digest(path: Path, status: os.stat_result) -> str | None:
    starts = {
        directory: os.fsencode(f"\n{path.relative_to(directory)},sha256=")
        for directory in search_path()
        if Path(directory) in path.parents
    }
    for record_path, record in _records().items():
        start = starts.get(os.path.dirname(os.path.dirname(record_path)))
        if not start or start not in record:
            continue
        digest, _, size = record.partition(start)[2].split(b"\n", 1)[0].partition(b",")
        with contextlib.suppress(ValueError):
            if int(size) == status.st_size and status.st_mtime <= record_path.stat().st_mtime:
                return base64.urlsafe_b64decode(digest + b"=").hex()
    return None


@functools.lru_cache(maxsize=None)
def library_digest(path: str) -> str:
    """Of a file that may be hundreds of megabytes. If it is as it was installed, it is not read."""
    return _recorded_digest(Path(path), os.stat(path)) or _read_digest(path)


def read_ahead(paths: Iterable[str]) -> None:
    """Hashes those that no distribution lists, while the program is still importing."""

    def read() -> None:
        with contextlib.suppress(OSError):
            for path in paths:
                if "-packages/" not in path:
                    _read_digest(path)

    threading.Thread(target=read, name="cubind", daemon=True).start()


@functools.lru_cache(maxsize=None)
def _read_digest(path: str) -> str:
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 22):
            hashed.update(block)
    return hashed.hexdigest()


def variables(wanted: str, unwanted: str = "(?!)") -> dict[str, str]:
    """Those whose names begin as the first pattern says, and do not hold the second."""
    return {
        f"variable {name}": core.digest(value)
        for name, value in sorted(os.environ.items())
        if re.match(wanted, name) and not re.search(unwanted, name)
    }
