"""Entries that one processor makes and the other opens: exchange.py make|use DIRECTORY.

The directory has one path on both, so the commands are the same.
"""

import contextlib
import json
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from support import direct, programs, stored, wire
from support.harness import Cache, kernel
from support.remotes import await_uploads
from support.servers import Redis
from support.sharing import keygen

SOURCE = '#include "v.h"\n' + kernel("V")
HEADERS = {"v.h": "#define V 7\n"}


def compile_host_code(outcome, cache):
    cache.write("m.c", "int twice(int x) { return 2 * x; }\n")
    command = ["gcc", "-c", "-Icuda", "m.c", "-o", "m.o"]
    cache.write("cuda/cuda_runtime.h", "")
    return programs.expect_plain_result(outcome, cache, command, output="m.o")


def request_frame(directory):
    """The compiler's id is taken from an entry, as it is not made of build-ids alone on aarch64."""
    with contextlib.closing(Cache(directory, "probe")) as cache:
        cache.compile(cache.write("k.cu", kernel(1)))
        shown = json.loads(cache.ctl("show", "--json", cache.entries()[0]["id"]).stdout)
    return wire.compile_frame(SOURCE, identity=shown["compiler"], library=shown["library"])


def make(directory):
    """Writes a store, a bundle and a remote's objects, each with device code and host code."""
    with (
        contextlib.closing(Redis(directory)) as redis,
        contextlib.closing(Cache(directory, "maker")) as cache,
    ):
        sign, _ = keygen(cache, "signer")
        cache.start("--remote", redis.url, "--remote-timeout", "20", *sign)
        compile_host_code("miss", cache)
        frame = cache.write("request", request_frame(directory)).read_bytes()
        with wire.Peer(cache.socket, HEADERS) as peer:
            assert peer.ask(frame).origin == "compiled"
        cache.write("cubin", direct.cubin_of(7))
        await_uploads(cache, 2)
        cache.ctl("export", "app.bundle")
        cache.write("entries", json.dumps([entry["id"] for entry in cache.entries()]))
        for name in redis.names():
            cache.write(f"remote/{name}", redis.get(name))
        cache.stop()
        shutil.move(cache.dir / "store.db", directory)
    (directory / "processor").write_text(platform.machine())


def use(directory):
    """The maker's own request hits from each, and the same command for host code does not."""
    assert (directory / "processor").read_text() != platform.machine()
    theirs = (directory / "m.o").read_bytes()
    for way in "store", "bundle", "remote":
        with (
            contextlib.closing(Redis(directory)) as redis,
            contextlib.closing(Cache(directory, tempfile.mkdtemp(dir=directory) + "/c")) as cache,
        ):
            flags = {
                "store": [],
                "bundle": ["--bundle", "app.bundle", "--trust-key", "signer.pub"],
                "remote": stored.fill_remote(redis, directory),
            }[way]
            if way == "store":
                stored.restore(cache, directory)
            cache.start(*flags)
            if way == "store":
                listed = [entry["id"] for entry in cache.entries()]
                assert sorted(listed) == sorted(json.loads((directory / "entries").read_text()))
                assert cache.ctl("verify").stdout.startswith("2 entries checked, 0 damaged")
            with wire.Peer(cache.socket, HEADERS) as peer:
                answer = peer.ask((directory / "request").read_bytes())
            assert answer.origin == way.replace("store", "cache"), answer
            assert answer.cubin == (directory / "cubin").read_bytes()
            assert compile_host_code("miss", cache) != theirs
            compile_host_code("hit", cache)


if __name__ == "__main__":
    {"make": make, "use": use}[sys.argv[1]](Path(sys.argv[2]))
