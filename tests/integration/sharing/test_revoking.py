"""Each entry's origin and signer: what is served, signed and removed by them."""

import signal

import pytest
from support import stored
from support.harness import kernel, wait_until
from support.remotes import await_uploads, kernels, origins
from support.sharing import MARK_SIZE, bundle_entries, keygen, source

NOBODY = "00" * 32


@pytest.fixture
def others(cache):
    return keygen(cache, "other")


def signers(cache, bundle):
    entries = bundle_entries((cache.work / bundle).read_bytes())
    return [entry[MARK_SIZE + 32 : MARK_SIZE + 64].hex() for entry in entries]


def signer_of(cache, make_cache, sign):
    """As a bundle has it."""
    node = make_cache(f"signer-{len(list(cache.work.iterdir()))}")
    node.start(*sign)
    node.compile(source(cache, "own.cu", kernel(99)))
    node.ctl("export", "own.bundle")
    return signers(cache, "own.bundle")[0]


def sources(node):
    return [(each["origin"], each["signer"], each["revoked"]) for each in node.entries()]


def reload(node):
    before = node.log.read_text().count("reloaded")
    node.process.send_signal(signal.SIGHUP)
    wait_until(lambda: node.log.read_text().count("reloaded") > before)


@pytest.fixture
def fetcher(remote, start_node, cache):
    """A node that has fetched k0.cu and k1.cu, which the cluster's key signed."""
    builder, node, names = start_node(remote), start_node(remote, sign=[]), kernels(cache, 2)
    origins(builder, names)
    await_uploads(builder, 2)
    assert origins(node, names) == ["remote"] * 2
    return node


def test_a_revoked_entry_is_neither_served_nor_exported(fetcher, keys, others, cache, make_cache):
    first = signer_of(cache, make_cache, keys[0])
    assert sources(fetcher) == [("remote", first, 0)] * 2
    fetcher.ctl("pin", fetcher.entries()[0]["id"])
    fetcher.stop()

    fetcher.start(*others[0], *others[1])
    assert sources(fetcher) == [("remote", first, 1)] * 2
    assert f"remote:{first[:8]}" in (listed := fetcher.ctl("ls").stdout) and "not trusted" in listed
    assert first in fetcher.ctl("show", fetcher.entries()[0]["id"]).stdout
    done = fetcher.ctl("export", "out.bundle", status=1)
    assert "nothing to export" in done.stderr and "2 left out" in done.stderr

    assert origins(fetcher, ["k0.cu", "k1.cu"]) == ["compiled"] * 2
    assert "not signed by a key that is trusted" in fetcher.ctl("explain").stdout
    fetcher.stop()
    fetcher.start(*others[0], *others[1])
    assert origins(fetcher, ["k0.cu", "k1.cu"]) == ["cache"] * 2
    assert sources(fetcher) == [("compiled", "", 0)] * 2
    assert [each["pinned"] for each in fetcher.entries()] == [1, 0]


def test_with_no_trusted_key_left_nothing_fetched_is_served(fetcher, keys):
    fetcher.stop()
    fetcher.start()
    assert origins(fetcher, ["k0.cu"]) == ["compiled"]
    fetcher.stop()
    fetcher.start(*keys[1])
    assert origins(fetcher, ["k1.cu"]) == ["cache"]


def test_a_revoked_entry_gives_way_to_one_from_a_trusted_key(fetcher, remote, start_node, others):
    builder = start_node(remote, sign=others[0], trust=others[1])
    assert origins(builder, ["k0.cu", "k1.cu"]) == ["compiled"] * 2
    await_uploads(builder, 2)
    for origin in "remote", "cache":
        fetcher.stop()
        fetcher.start("--remote", remote.url, *others[1])
        assert origins(fetcher, ["k0.cu", "k1.cu"]) == [origin] * 2


def test_what_is_passed_on_keeps_its_first_signature(fetcher, keys, others, cache, make_cache):
    first, second = (signer_of(cache, make_cache, each[0]) for each in (keys, others))
    fetcher.stop()
    fetcher.start(*others[0], *keys[1])
    fetcher.compile(source(cache, "own.cu", kernel(5)))
    fetcher.ctl("export", "mixed.bundle")
    assert signers(cache, "mixed.bundle") == [first, first, second]

    cache.start(*keys[1], *others[1])
    cache.ctl("import", "mixed.bundle")
    assert [each[:2] for each in sources(cache)] == [
        ("bundle", each) for each in (first, first, second)
    ]


def test_an_unsigned_import_is_not_signed_and_needs_no_key_until_one_is_trusted(
    cache, make_cache, keys
):
    maker = make_cache("maker")
    maker.compile(source(cache, "k.cu", kernel(1)))
    maker.ctl("export", "plain.bundle")
    cache.ctl("import", "plain.bundle")
    cache.ctl("export", "again.bundle")
    assert signers(cache, "again.bundle") == [NOBODY]
    cache.stop()
    cache.start(*keys[0])
    assert origins(cache, ["k.cu"]) == ["cache"]
    assert "1 left out" in cache.ctl("export", "signed.bundle", status=1).stderr
    cache.stop()
    cache.start(*keys[1])
    assert origins(cache, ["k.cu"]) == ["compiled"]


def test_ls_and_rm_choose_by_origin_and_signer(fetcher, keys, others, cache):
    fetcher.compile(source(cache, "own.cu", kernel(5)))
    signer = fetcher.entries()[0]["signer"]
    for flags, count in [
        (["--origin", "compiled"], 1),
        (["--signer", keys[1][1]], 2),
        (["--signer", signer[:8], "--origin", "remote"], 2),
        (["--signer", others[1][1]], 0),
    ]:
        assert len(fetcher.ctl("ls", "-q", *flags).stdout.split()) == count
    for flags in (
        ["--signer", ""],
        ["--signer", keys[0][1]],
        ["--origin", "x"],
        ["--origin=remote", "ab"],
    ):
        fetcher.ctl("rm", *flags, status=2)
    assert fetcher.ctl("rm", "--signer", keys[1][1]).stdout == "2 entries removed\n"
    assert fetcher.ctl("rm", "--origin", "compiled").stdout == "1 entry removed\n"


def test_sighup_reads_the_keys_again(remote, start_node, cache, keys, others):
    builder, names = start_node(remote), kernels(cache, 2)
    origins(builder, names)
    await_uploads(builder, 2)
    trusted = cache.write("trusted.pub", (cache.work / "cluster.pub").read_text())
    node = start_node(remote, sign=[], trust=["--trust-key", trusted])
    assert origins(node, names) == ["remote"] * 2

    trusted.write_text((cache.work / "other.pub").read_text())
    reload(node)
    assert origins(node, names[:1]) == ["compiled"]
    trusted.write_text((cache.work / "cluster.pub").read_text())
    reload(node)
    assert origins(node, names) == ["cache"] * 2


@pytest.mark.parametrize("left", [None, "", "half a file"])
def test_removing_the_only_key_revokes_it_and_trusts_nobody(cache, make_cache, keys, left):
    signer, stranger, names = make_cache("signer"), make_cache("stranger"), kernels(cache, 3)
    signer.start(*keys[0])
    for maker, name, file in (
        (signer, names[0], "a"),
        (signer, names[1], "b"),
        (stranger, names[2], "c"),
    ):
        maker.ctl("clear")
        origins(maker, [name])
        maker.ctl("export", file)
    flags = [*keys[1], "--bundle=b", "--bundle=c"]
    cache.start(*flags)
    cache.ctl("import", "a")
    assert origins(cache, names[:2]) == ["cache", "bundle"]

    trusted = cache.work / "cluster.pub"
    trusted.unlink()
    if left is not None:
        trusted.write_text(left)
    reload(cache)
    assert ("are revoked" in cache.log.read_text()) == (left != "")
    assert [revoked for _, _, revoked in sources(cache)] == [1]
    if left == "":
        cache.stop()
        cache.start(*flags)
    cache.ctl("import", "c", status=1)
    assert origins(cache, names) == ["compiled"] * 3


def test_sighup_reads_the_bundles_again(cache, make_cache):
    maker, names = make_cache("maker"), kernels(cache, 3)
    origins(maker, names[:1])
    maker.ctl("export", "app.bundle")
    cache.start("--bundle", "app.bundle")
    assert origins(cache, names[:1]) == ["bundle"]
    maker.ctl("clear")
    origins(maker, names[1:])
    maker.ctl("export", "app.bundle")
    reload(cache)
    assert origins(cache, names[:2]) == ["compiled", "bundle"]
    (cache.work / "app.bundle").unlink()
    reload(cache)
    assert origins(cache, names[2:]) == ["compiled"]
    cache.logs("going on without that bundle")


def test_a_store_without_origins(cache, others):
    """What it compiled is known by its history. What it fetched is served, and never signed."""
    stored.restore(cache, stored.FIRST, "fetched.db")
    cache.start(*others[0], *others[1])
    assert sources(cache) == [("unknown", "", 0), ("compiled", "", 0)]
    for name, value in ("plain.cu", 1), ("own.cu", 2):
        cache.write(name, kernel(value))
        assert cache.compile(name, flags=stored.toolkit_flags())[1] == "cache"
    done = cache.ctl("export", "out.bundle")
    assert done.stdout.startswith("1 entry") and "1 left out" in done.stderr
    assert cache.ctl("rm", "--origin", "unknown").stdout == "1 entry removed\n"
    assert sources(cache) == [("compiled", "", 0)]
    assert cache.counts("corrupt", "store_errors") == (0, 0)
