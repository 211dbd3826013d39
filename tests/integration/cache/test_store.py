"""The store under kills, damage, a full disk and a small cap."""

import contextlib
import functools
import hashlib
import random
import shutil
import signal
import sqlite3
import threading
from pathlib import Path

import pytest
from support import direct, wire
from support.harness import ROOT, kernel, wait_until
from support.isolation import in_namespace, need_root


@functools.cache
def module(value, size=0):
    """A link request and the cubin that it must give."""
    ptx = wire.ptx_storing(value, random.Random(value).randbytes(size))
    return wire.link_frame(ptx), direct.link([ptx]).cubin


def link_all(cache, values, size=0):
    """Returns each one's origin."""
    with wire.Peer(cache.socket) as peer:
        answers = [peer.ask(module(value, size)[0]) for value in values]
    assert [answer.cubin for answer in answers] == [module(value, size)[1] for value in values]
    return [answer.origin for answer in answers]


def disk_use(directory):
    return sum(path.stat().st_size for path in directory.iterdir())


@pytest.mark.matrix
@pytest.mark.parametrize(("seed", "kills"), [(8, 25), (9, 200)])
def test_kill_9_at_any_moment(cache, seed, kills):
    rng, committed, fresh = random.Random(seed), [], 0
    for _ in range(kills):
        daemon = cache.start()
        with wire.Peer(cache.socket) as peer:
            for value in committed[-2:] + rng.sample(committed, min(2, len(committed))):
                answer = peer.ask(module(value)[0])
                assert (answer.origin, answer.cubin) == ("cache", module(value)[1])
            # The one that was in flight may or may not be there, but must be right.
            assert peer.ask(module(fresh)[0]).cubin == module(fresh)[1]
            killer = threading.Timer(rng.uniform(0, 0.02), daemon.kill)
            killer.start()
            with contextlib.suppress(ConnectionError):
                while True:
                    peer.command("stats")  # returns once earlier writes are committed
                    committed.append(fresh)
                    fresh += 1
                    assert peer.ask(module(fresh)[0]).cubin == module(fresh)[1]
            killer.join()
        cache.stop(signal.SIGKILL)
    cache.start()
    assert set(link_all(cache, committed)) == {"cache"}
    assert cache.stats()["corrupt"] == 0
    cache.ctl("verify")


def flip(path):
    data = bytearray(path.read_bytes())
    for at in range(len(data) // 4, len(data), 199):
        data[at] ^= 0x10
    path.write_bytes(data)


def flip_header(path):
    with path.open("r+b") as file:
        file.write(b"Sqlite")


DAMAGE = {
    "flipped": flip,
    "header flipped": flip_header,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 3]),
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "deleted": Path.unlink,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", ["store.db", "store.db-wal"])
@pytest.mark.matrix
def test_damage_is_noticed_counted_and_repaired(cache, file, damage):
    values = range(6)
    cache.start()
    link_all(cache, values, 8000)
    assert cache.stats()["entries"] == 6
    cache.stop(signal.SIGKILL if file.endswith("wal") else signal.SIGTERM)
    DAMAGE[damage](cache.dir / file)

    cache.start()
    assert "compiled" in link_all(cache, values, 8000)
    assert cache.stats()["corrupt"] >= 1
    if file == "store.db" and damage in ("header flipped", "truncated", "zeroed"):
        assert (cache.dir / "store.db.damaged").exists()
    link_all(cache, values, 8000)
    cache.stop()
    cache.start()
    assert set(link_all(cache, values, 8000)) == {"cache"}


@pytest.mark.parametrize("file", ["store.db", "store.db-wal"])
def test_a_file_deleted_under_a_running_daemon(cache, file):
    cache.start()
    link_all(cache, [0])
    cache.stats()
    (cache.dir / file).unlink()
    assert link_all(cache, [1]) == ["compiled"]
    assert cache.counts("corrupt", "entries", "misses") == (1, 1, 2)
    cache.stop()
    cache.start()
    assert link_all(cache, [1]) == ["cache"]


def test_entries_whose_contents_are_swapped_are_not_served(cache):
    cache.start()
    link_all(cache, [0, 1, 2])
    cache.stop()
    with contextlib.closing(sqlite3.connect(cache.dir / "store.db")) as db, db:
        db.execute("REPLACE INTO blobs SELECT 3, checksum, data FROM blobs WHERE number = 5")
        db.execute("UPDATE blobs SET data = zeroblob(9) WHERE number = 7")
    cache.start()
    assert link_all(cache, [0, 1]) == ["compiled", "cache"]
    assert "1 damaged" in cache.ctl("verify", status=1).stdout
    assert cache.counts("corrupt", "entries") == (2, 2)
    assert "2 entries checked, 0 damaged" in cache.ctl("verify").stdout


def test_a_full_disk_still_gives_the_kernel_and_caching_resumes(cache):
    need_root()
    cache.dir.mkdir()
    script = """mount -t tmpfs -o size=2m,mode=700 none "$1"
        head -c 3m /dev/zero >"$1/fill" || :; shift; exec "$@" """
    cache.socket = cache.work / "socket"
    cache.env["CUBIND_SOCKET"] = str(cache.socket)
    daemon = cache.start(wrapper=[*in_namespace(script, cache.dir, cache.bin / "cubind")])
    filler = Path(f"/proc/{daemon.pid}/root{cache.dir}/fill")

    for round_number in range(2):  # full from the start, and then filling up later
        first = 2 * round_number
        assert link_all(cache, [first, first], 8000) == ["compiled", "cache"]
        assert cache.stats()["store_errors"] == round_number + 1
        filler.unlink()
        link_all(cache, [first + 1], 8000)
        wait_until(lambda n=first: link_all(cache, [n], 8000) and cache.stats()["entries"] == n + 2)
        with contextlib.suppress(OSError):
            filler.write_bytes(bytes(3 << 20))
    assert cache.stats()["corrupt"] == 0


def test_a_quota_on_file_size_still_gives_the_kernel(cache):
    cache.start(wrapper=["prlimit", f"--fsize={160 << 10}"])
    assert set(link_all(cache, range(10), 20_000)) == {"compiled"}
    stats = cache.stats()
    assert stats["store_errors"] >= 1 and stats["entries"] < 10 and stats["corrupt"] == 0


def test_hits_and_misses_go_on_while_the_store_cannot_be_written(cache):
    cache.start()
    link_all(cache, [0])
    cache.stop()
    cache.start()
    with contextlib.closing(sqlite3.connect(cache.dir / "store.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        assert link_all(cache, [1, 0, 1]) == ["compiled", "cache", "cache"]
        assert db.execute("SELECT entries FROM totals").fetchone() == (1,)
    wait_until(lambda: link_all(cache, [1]) and cache.stats()["entries"] == 2)


@pytest.mark.long
def test_ten_times_the_cap(cache):
    cap, size = 1 << 20, 60_000
    cache.start("--max-size", "1m")
    link_all(cache, [0, 1], size)
    cache.ctl("pin", cache.entries()[0]["id"])
    peak = 0
    for value in range(2, 10 * cap // size + 2):
        link_all(cache, [value], size)
        assert link_all(cache, [1], size) == ["cache"]
        peak = max(peak, disk_use(cache.dir))
    stats = cache.stats()
    assert cap * 0.8 < stats["bytes"] <= cap and peak < cap * 1.4
    assert stats["evictions"] == stats["misses"] - stats["entries"]
    cache.stop()

    cache.start("--max-size", "200k")
    assert cache.stats()["bytes"] <= 200 << 10 and disk_use(cache.dir) < cap / 2
    assert link_all(cache, [0, 1, 2], size) == ["cache", "cache", "compiled"]


def test_an_entry_larger_than_the_cap_is_served_and_evicts_nothing(cache):
    cache.start("--max-size", "20k")
    link_all(cache, [0])
    link_all(cache, [1], 60_000)
    assert cache.counts("entries", "evictions") == (1, 0)


def test_a_store_of_a_newer_format_is_refused_untouched(cache):
    def snapshot():
        return {p.name: (p.read_bytes(), p.stat().st_mtime_ns) for p in cache.dir.glob("store*")}

    cache.write("k.cu", kernel(1))
    code, _ = cache.compile("k.cu")
    cache.stop()
    with contextlib.closing(sqlite3.connect(cache.dir / "store.db")) as db:
        db.execute("PRAGMA user_version = 2")
    before = snapshot()
    assert "format version 2, newer" in cache.run([cache.bin / "cubind"], status=1).stderr
    assert cache.compile("k.cu") == (code, "in-process")
    assert snapshot() == before


def test_a_store_of_format_1_opens_whole(cache):
    """The fixture was written by the first release, and must never be made anew."""
    cache.dir.mkdir()
    shutil.copy(ROOT / "tests/fixtures/store-1.db", cache.dir / "store.db")
    assert "2 entries checked, 0 damaged" in cache.ctl("verify").stdout
    assert cache.counts("hits", "misses", "entries") == (1, 2, 2)
    assert [(e["name"], e["pinned"]) for e in cache.entries()] == [("k.cu", 1), ("k.cu", 0)]

    identity = (ROOT / "tests/fixtures/store-1.txt").read_text().split()
    for value, digest in zip((1, 2), identity[1:]):
        with wire.Peer(cache.socket, {"v.h": f"#define V {value}"}) as peer:
            answer = peer.ask(
                wire.compile_frame('#include "v.h"\n' + kernel("V"), identity=identity[0])
            )
        assert (answer.origin, hashlib.sha256(answer.cubin).hexdigest()) == ("cache", digest)


def test_200000_entries_need_no_scan(cache):
    def bytes_read():
        return int(Path(f"/proc/{cache.pid()}/io").read_text().split()[1])

    cache.start()
    link_all(cache, [0])
    cache.stop()
    cache.start()
    link_all(cache, [0])
    cache.stats()
    small = bytes_read()
    cache.stop()
    cache.pad_store(200_000)
    cache.start()
    assert link_all(cache, [0]) == ["cache"]
    assert cache.stats()["entries"] == 200_001
    assert bytes_read() - small < (cache.dir / "store.db").stat().st_size / 100


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ("DROP TABLE misses", True),
        ("ALTER TABLE requests RENAME COLUMN data TO other", True),
        ("CREATE TRIGGER t AFTER INSERT ON blobs BEGIN SELECT abs(1 << 63); END", True),
        ("DROP TABLE viewers", False),
    ],
    ids=["history-table", "history-column", "overflow", "own-table"],
)
def test_an_sql_error_sets_the_store_aside_only_if_its_own_tables_are_wrong(cache, change, kept):
    for value in (1, 2, 3):
        cache.write(f"k{value}.cu", kernel(value))
    cache.compile("k1.cu")
    cache.stats()
    with contextlib.closing(sqlite3.connect(cache.dir / "store.db", timeout=30)) as db:
        db.executescript(change)
    for name in ("k2.cu", "k3.cu"):
        assert cache.compile(name)[1] == "compiled"
    cache.stop()
    assert (cache.dir / "store.db.damaged").exists() != kept
    assert cache.compile("k1.cu")[1] == ("cache" if kept else "compiled")
    assert "TRIGGER" in change or cache.compile("k3.cu")[1] == "cache"
