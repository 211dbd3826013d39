"""cubinctl verify, and what only --recompile can find."""

import contextlib
import hashlib
import sqlite3

import pytest
from support import wire
from support.harness import kernel
from support.sources import BULK
from support.terminal import on_terminal

USES_V = '#include "v.h"\n' + kernel("V")


@contextlib.contextmanager
def store_of(cache):
    cache.stop()
    with contextlib.closing(sqlite3.connect(cache.dir / "store.db")) as db, db:
        yield db


def compile_values(cache, *values):
    for value in values:
        cache.write(f"{value}.cu", kernel(value))
        cache.compile(f"{value}.cu")


@pytest.mark.parametrize(("table", "number"), [("blobs", 4), ("blobs", 5), ("requests", 2)])
def test_every_checksum_is_checked(cache, table, number):
    compile_values(cache, 1, 2)
    with store_of(cache) as db:
        db.execute(f"UPDATE {table} SET checksum = zeroblob(32) WHERE number = ?", [number])
    said = cache.ctl("verify", status=1).stdout
    assert "2.cu was damaged" in said and "2 entries checked, 1 damaged" in said
    assert [entry["name"] for entry in cache.entries()] == ["1.cu"]


def test_wrong_code_under_a_good_checksum(cache):
    compile_values(cache, 1, 2)
    wrong = cache.entries()[0]["id"]
    with store_of(cache) as db:
        (frame,) = db.execute("SELECT data FROM blobs WHERE number = 5").fetchone()
        checksum = hashlib.sha256(bytes.fromhex(wrong) + b"\1" + frame).digest()
        db.execute("REPLACE INTO blobs VALUES (3, ?, ?)", [checksum, frame])
    cache.ctl("verify")
    said = cache.ctl("verify", "--recompile", status=1).stdout
    assert f"{wrong[:12]}  1.cu builds otherwise: its cubin differs" in said
    assert "2 built again, 1 different, 0 passed over" in said


def test_each_kind_of_entry_builds_the_same_from_anywhere(cache):
    cache.write("v.h", "\ufeff#pragma once\n#include <cuda_fp16.h>\n#define V 1\n")
    cache.write("k.cu", USES_V)
    cache.write("src/k.cu", '#include "../up.h"\n#include "twin.h"\n' + USES_V)
    cache.write("inc/v.h", "#define V 2\n")
    cache.write("up.h", "#pragma once\ntemplate <int N> __global__ void t() {}\n")
    (cache.work / "inc/twin.h").symlink_to("../up.h")
    cache.write("bad.cu", '#include "absent.h"\n')
    cache.write("k.ptx", wire.ptx_storing(1))
    cache.compile("k.cu")
    cache.compile("src/k.cu", "-Iinc", flags=["--name", "t<1>"])
    cache.compile("src/k.cu", "-Iinc", "-lineinfo")
    cache.compile("src/k.cu", "-Iinc", flags=["--emit", "ltoir"])
    cache.ctl("compile", "bad.cu", "--arch", "90", status=1)
    cache.link(["k.ptx"])
    cache.write("src/v.h", "#error this one came later\n")
    entries, (hits, misses, compiles) = cache.entries(), cache.counts("hits", "misses", "compiles")

    said = cache.ctl("verify", "--recompile", cwd="/").stdout
    assert said == "6 entries checked, 0 damaged\n6 built again, 0 different, 0 passed over\n"
    assert cache.counts("hits", "misses", "compiles") == (hits, misses, compiles + 6)
    assert cache.entries() == entries


def test_what_began_from_a_prefix_is_built_again_without(cache):
    cache.write("v.h", "#define V 1\n" + BULK)
    for value in range(3):
        cache.write("k.cu", '#include "v.h"\n' + kernel(f"V + {value}"))
        cache.compile("k.cu")
    assert "3 built again, 0 different" in cache.ctl("verify", "--recompile").stdout
    assert cache.counts("prefix_compiles") == (2,)


def test_an_entry_whose_file_changed_gives_way_to_another(cache):
    cache.write("k.cu", USES_V)
    for value in (1, 2):
        cache.write("v.h", f"#define V {value}\n")
        cache.compile("k.cu")
    assert (
        "1 built again, 0 different" in cache.ctl("verify", "--recompile", "--sample", "1").stdout
    )
    said = cache.ctl("verify", "--recompile", "--sample", "all").stdout
    assert "v.h has changed" in said and "1 built again, 0 different, 1 passed over" in said
    (cache.work / "v.h").unlink()
    assert "no entry could be built" in cache.ctl("verify", "--recompile", status=1).stderr


def test_the_sample_has_its_size_and_only_a_terminal_sees_progress(cache):
    compile_values(cache, 1, 2, 3)
    done = cache.ctl("verify", "--recompile", "--sample", "2", env={"TERM": "xterm"})
    assert "2 built again" in done.stdout and done.stderr == ""
    assert cache.counts("compiles") == (5,)
    shown = on_terminal(cache, "verify", "--recompile", "--sample", "2")
    assert "] 3/3" in shown and "] 0/2" in shown
