"""A file system that stalls, or a large request, holds up nobody else."""

import pytest
from support import wire
from support.direct import cubin_of
from support.harness import BUILD, kernel, wait_until
from support.sharing import source


@pytest.fixture
def faults(cache):
    """The directory of tests/fake/interpose.c. Its `start` starts the cache's daemon under that."""

    class Faults(type(cache.work)):
        def start(self, *flags):
            options = cache.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
            preload = BUILD / "fake" / "interpose.so"
            cache.start(
                *flags, env={"LD_PRELOAD": preload, "FAULTS": self, "ASAN_OPTIONS": options}
            )

    directory = Faults(cache.work / "faults")
    directory.mkdir()
    return directory


def test_a_stalled_bundle_blocks_neither_the_store_nor_other_bundles(cache, make_cache, faults):
    for value, name in enumerate(("slow", "quick")):
        builder = make_cache(name)
        builder.compile(source(cache, f"{name}.cu", kernel(value)))
        builder.ctl("export", f"{name}.bundle")
    cache.compile(source(cache, "stored.cu", kernel(2)))
    cache.stop()
    faults.start("--bundle", cache.work / "slow.bundle", "--bundle", cache.work / "quick.bundle")
    (faults / "bundle").touch()

    waiting = cache.spawn_compile("slow.cu")
    wait_until((faults / "stalled").exists)
    assert cache.compile("stored.cu") == (cubin_of(2), "cache")
    assert cache.finish(waiting) == (cubin_of(0), "compiled")
    assert cache.compile("quick.cu") == (cubin_of(1), "bundle")
    assert "slow.bundle does not answer" in cache.ctl("doctor", status=1).stdout
    cache.stop()


@pytest.mark.parametrize("fault", ["programs", "socket"])
def test_what_the_daemon_watches_may_stall(cache, faults, fault):
    faults.start()
    (faults / fault).touch()
    wait_until((faults / "stalled").exists)
    for origin in ("compiled", "cache"):
        assert cache.compile(source(cache, "k.cu", kernel(1))) == (cubin_of(1), origin)
    (faults / fault).unlink()


def test_a_large_request_is_never_hashed_on_the_loop(cache, faults):
    faults.start()
    header = wire.field(1, "h.h") + wire.field(3, "// padding\n" * 200_000 + "#define V 1\n")
    body = wire.field(5, '#include "h.h"\n' + kernel("V") + "// padding\n" * 200_000)
    frame = wire.request_frame(
        1, "libnvrtc", body + wire.field(6, "-arch=sm_90") + wire.field(8, header)
    )
    for _ in range(3):
        wire.Peer(cache.socket).send(frame).socket.close()
    with wire.Peer(cache.socket) as peer:
        assert peer.ask(frame).cubin == cubin_of(1)
        assert peer.ask(frame).origin == "cache"
    assert [path.name for path in faults.iterdir()] == ["hashed-off-loop"]


def test_a_reader_that_could_not_be_opened_is_tried_again(cache, faults):
    cache.compile(source(cache, "k.cu", kernel(1)))
    cache.stop()
    (faults / "reader").touch()
    faults.start()
    cache.logs("cannot read the store")
    (faults / "reader").unlink()
    assert cache.counts("store_errors", "corrupt") == (1, 0)
    assert cache.compile("k.cu") == (cubin_of(1), "cache")
