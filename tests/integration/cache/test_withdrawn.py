"""What commit c44c145 may have miscompiled is not served, and the rest of its entries are."""

import pytest
from support import direct, stored, wire
from support.harness import WHEELS, kernel
from support.needs import need
from support.prefixes import INCLUDE
from support.sharing import keygen
from support.sources import BULK

PACKED = "#pragma pack(push, 1)\nstruct Wire { char a; int b; };\n#pragma pack(pop)\n"
SIZED = INCLUDE + "struct S { char a; long long b; };\n" + kernel("sizeof(S)")


@pytest.fixture(autouse=True)
def sources(cache):
    """As they were when the entries were made. NVRTC 13.5 then gave sizeof(S) as 9."""
    made_with = (stored.FIRST.parent / "store-1.txt").read_text().split()[0]
    need(
        wire.compiler("libnvrtc")[0] == made_with, "the build of NVRTC 13.0 that made the fixtures"
    )
    cache.write("big.h", PACKED + BULK)
    cache.write("sized.cu", SIZED)
    cache.write("plain.cu", kernel(1))


def sixteen():
    return direct.compile_source(kernel(16), "k.cu", toolkit=WHEELS["13.5"]).cubin


def check(cache, origin):
    faulty = stored.toolkit_flags()
    assert cache.compile("sized.cu", flags=faulty) == (sixteen(), "compiled")
    assert cache.compile("plain.cu", flags=faulty)[1] == origin
    # It reads the same header, so the miss above is not for want of an equal trace.
    assert cache.compile("sized.cu", flags=["--no-default-includes"])[1] == origin
    assert cache.stats()["corrupt"] == 0


def test_in_a_store(cache):
    """It has another variant in front, so the wrong result is read only once its trace holds."""
    stored.restore(cache, stored.FIRST)
    assert len(cache.entries()) == 6
    assert cache.ctl("export", "sound.bundle").stdout.startswith("2 entries")
    check(cache, "cache")
    cache.stop()
    assert cache.compile("sized.cu", flags=stored.toolkit_flags()) == (sixteen(), "cache")
    cache.ctl("verify")


def test_in_a_bundle(make_cache):
    mounting, importing = make_cache("mounting"), make_cache("importing")
    mounting.start("--bundle", stored.FIRST / "app.bundle")
    check(mounting, "bundle")
    importing.ctl("import", stored.FIRST / "app.bundle")
    check(importing, "cache")


def test_in_a_remote(make_cache, make_redis):
    first, second = make_cache("first"), make_cache("second")
    sign, trust = keygen(first, "key")
    flags = [*stored.fill_remote(make_redis(), stored.FIRST), *sign, *trust]
    first.start(*flags)
    check(first, "remote")
    first.stop()
    second.start(*flags)
    assert second.compile("sized.cu", flags=stored.toolkit_flags()) == (sixteen(), "remote")
