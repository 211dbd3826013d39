"""Puts what an earlier release stored where a daemon finds it. See tests/fixtures/README.md."""

import shutil

from support.harness import ROOT, WHEELS
from support.needs import need

FIRST, SECOND = ROOT / "tests/fixtures/c44c145", ROOT / "tests/fixtures/3f6155b"


def toolkit_flags():
    """The compiler that made the NVRTC entries."""
    need(WHEELS["13.5"].is_dir(), "the wheels of CUDA 13.5")
    return ["--toolkit", WHEELS["13.5"]]


def restore(cache, release, store="store.db"):
    cache.dir.mkdir(mode=0o700)
    shutil.copyfile(release / store, cache.dir / "store.db")


def fill_remote(redis, release):
    """Returns the flags of a daemon that reads it."""
    for path in (release / "remote").iterdir():
        redis.put(path.name, path.read_bytes())
    return ["--remote", redis.url, "--remote-timeout", "20", "--trust-key", release / "signer.pub"]
