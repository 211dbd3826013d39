"""Writes the logs that `cubinctl report` reads, as client/cache/run_log.c does."""

import os
import struct

from support import wire

COMPILED, HIT, PASSED, REMOTE = 1, 2, 4, 6
EPOCH = 1_700_000_000


def event(
    origin,
    began,
    waited,
    compile=0,
    *,
    pid=1,
    born=0,
    run=0,
    name="k",
    service="s",
    bypass=0,
    ahead=0,
):
    """One request of a run's log. Times are in seconds."""
    spans = [round(each * 1e6) for each in (compile, waited)]
    times = [round((EPOCH + each) * 1e6) for each in (run, born, began + waited)]
    numbers = struct.pack("<4H2I2Q3q", origin, bypass, ahead, bool(ahead), pid, pid, *spans, *times)
    texts = [(3, service), (4, "nvcc"), (5, os.fsencode(name) + b"\0"), (8, "python")]
    return wire.field(1, wire.field(2, numbers) + b"".join(wire.field(*text) for text in texts))


def write_log(cache, *events, name="log"):
    cache.dir.mkdir(0o700, exist_ok=True)
    cache.write(cache.dir / "runs" / name, b"".join(events))
