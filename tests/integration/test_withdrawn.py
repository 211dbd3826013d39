"""What the first release may have miscompiled is not served, and the rest of its entries are."""

import contextlib

import pytest
from support import direct
from support.harness import WHEELS, kernel, wait_until
from support.needs import need
from support.prefixes import INCLUDE, miss, start
from support.releases import first_release
from support.servers import HOST, REDIS, Redis
from support.sharing import keygen

PACKED = "#pragma pack(push, 1)\nstruct Wire { char a; int b; };\n#pragma pack(pop)\n"
SIZED = INCLUDE + "struct S { char a; long long b; };\n" + kernel("sizeof(S)")
FAULTY = ["--toolkit", WHEELS["13.5"]]


def sixteen():
    return direct.compile_source(kernel(16), "k.cu", toolkit=WHEELS["13.5"]).cubin


def miscompile(old, *flags):
    """Has the first release make a wrong entry, and two that cannot be wrong."""
    need(WHEELS["13.5"].is_dir(), "the wheels of CUDA 13.5")
    old.bin = first_release() / "bin"
    start(old, *flags, header=PACKED)
    for value in 100, 101:
        miss(old, value, flags=FAULTY)
    wait_until(lambda: old.stats()["prefix_builds"])
    old.write("sized.cu", SIZED)
    old.write("plain.cu", kernel(1))
    assert old.compile("sized.cu", flags=FAULTY)[0] != sixteen()
    old.compile("plain.cu", flags=FAULTY)
    old.compile("sized.cu")


def check(cache, origin):
    assert cache.compile("sized.cu", flags=FAULTY) == (sixteen(), "compiled")
    assert cache.compile("plain.cu", flags=FAULTY)[1] == origin
    assert cache.compile("sized.cu")[1] == origin
    assert cache.stats()["corrupt"] == 0


@pytest.mark.parametrize("client", ["new", "old"])
def test_in_a_store(make_cache, client):
    old, cache = make_cache(), make_cache()
    miscompile(old)
    # With another variant in front, its result is read only once its trace holds.
    header = (old.work / "big.h").read_text()
    old.write("big.h", header + "// changed\n")
    old.compile("sized.cu", flags=FAULTY)
    old.write("big.h", header)
    old.stop()

    cache.start()
    assert cache.ctl("export", "sound.bundle").stdout.startswith("2 entries")
    check(old if client == "old" else cache, "cache")
    cache.stop()
    assert cache.compile("sized.cu", flags=FAULTY) == (sixteen(), "cache")
    cache.ctl("verify")


def test_in_a_bundle(make_cache):
    old, mounting, importing = make_cache("old"), make_cache("mounting"), make_cache("importing")
    miscompile(old)
    old.ctl("export", "old.bundle")
    mounting.start("--bundle", old.work / "old.bundle")
    check(mounting, "bundle")
    importing.ctl("import", "old.bundle")
    check(importing, "cache")


def test_in_a_remote(make_cache, tmp_path):
    need(REDIS, "redis-server")
    old, first, second = make_cache("old"), make_cache("first"), make_cache("second")
    sign, trust = keygen(first, "key")
    with contextlib.closing(Redis(tmp_path)) as redis:
        flags = ["--remote", f"redis://{HOST}:{redis.port}", *sign, *trust]
        miscompile(old, *flags)
        old.stop()
        first.start(*flags)
        check(first, "remote")
        first.stop()
        second.start(*flags)
        assert second.compile("sized.cu", flags=FAULTY) == (sixteen(), "remote")
