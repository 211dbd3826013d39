"""Each reason for a miss, from the change that causes it to the words of cubinctl explain."""

import contextlib
import json
import random
import sqlite3

import pytest
from support import direct, wire
from support.harness import CUDA12, kernel, wait_until
from support.needs import need
from support.remotes import await_uploads, on
from support.scripts import run_script
from support.sharing import keygen

USES_CFG = '#include "cfg.h"\n' + kernel("V")


def misses(cache, *arguments, **options):
    return json.loads(cache.ctl("explain", "--json", *arguments, **options).stdout)


def check_latest(cache, reason, cause):
    """And that it is printed for people, and counted."""
    (miss,) = misses(cache, "--last", "1")
    assert (miss["reason"], miss["cause"]) == (reason, cause)
    assert cache.ctl("explain", "-n1").stdout.splitlines()[1].startswith(f"    {cause}")
    stats = cache.stats()
    assert stats[f"missed_{reason}"] == sum(each["reason"] == reason for each in misses(cache))
    assert sum(n for name, n in stats.items() if name.startswith("missed_")) == stats["misses"]
    return miss


def test_first_sight(cache):
    assert cache.ctl("explain").stdout == "No miss is on record.\n"
    assert misses(cache) == []
    for name, value in (("a.cu", 1), ("b.cu", 2), ("b.cu", 2)):
        cache.write(name, kernel(value))
        cache.compile(name)
    miss = check_latest(cache, "first_sight", "first sight: the cache held nothing like it")
    assert (miss["name"], miss["nearest"], len(misses(cache))) == ("b.cu", "", 2)


def test_a_header_changes_is_shadowed_and_goes(cache):
    cache.write("k.cu", USES_CFG)
    cache.write("a/other.h", "")

    def compile_with(path, value):
        cache.write(path, f"#define V {value}\n")
        assert cache.compile("k.cu", "-Ia", "-Ib")[1] == "compiled"

    compile_with("b/cfg.h", 1)
    compile_with("b/cfg.h", 2)
    miss = check_latest(cache, "file_changed", "b/cfg.h changed")
    assert [miss["nearest"], miss["id"]] == [entry["id"] for entry in cache.entries()]
    assert f"[nearest {miss['nearest'][:12]}]" in cache.ctl("explain").stdout
    compile_with("a/cfg.h", 3)
    check_latest(cache, "file_shadowed", "b/cfg.h is now shadowed by a/cfg.h")

    cache.ctl("rm", *(entry["id"] for entry in cache.entries()[:2]))
    (cache.work / "a/cfg.h").unlink()
    compile_with("b/cfg.h", 4)
    check_latest(cache, "file_moved", "a/cfg.h is gone, and b/cfg.h is used")


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("-DN=8", "-DN=4", "option -DN=4 was -DN=8"),
        ("-DN=8", "-DN=8 --use_fast_math", "option --use_fast_math is new"),
        ("-DN=8 -DM", "-DN=4", "option -DN=4 was -DN=8; option -DM is gone"),
        ("-DN=8 -DM", "-DM -DN=8", "the options are in another order"),
        ("-DN=8 -Ia", "-DN=8 -Ib -Ia", "option -Ib is new"),
    ],
)
def test_options(cache, before, after, cause):
    cache.write("k.cu", kernel("N"))
    for options in (before, after):
        cache.compile("k.cu", *options.split())
    check_latest(cache, "option", cause)


def test_the_nearest_entry_is_not_just_the_latest(cache):
    cache.write("k.cu", kernel("N"))
    for options in ("-DN=8", "-DN=1 -DA -DB", "-DN=4"):
        cache.compile("k.cu", *options.split())
    miss = check_latest(cache, "option", "option -DN=4 was -DN=8")
    assert miss["nearest"] == cache.entries()[0]["id"]


def test_source_arch_and_name_expression(cache):
    template = "template <int N> __global__ void t() {}\n"
    cache.write("k.cu", template + kernel(1))
    cache.compile("k.cu", flags=["--name", "t<1>"])
    cache.write("k.cu", template + kernel(2))
    cache.compile("k.cu", flags=["--name", "t<1>"])
    check_latest(cache, "source", "the source changed, from line 2")
    cache.compile("k.cu", flags=["--name", "t<2>"])
    check_latest(cache, "name_expression", "name expression t<2> was t<1>")
    cache.compile("k.cu", flags=["--name", "t<2>"], arch="sm_80")
    check_latest(cache, "arch", "arch sm_80 was sm_90")


def test_an_in_memory_header(cache):
    script = f"""
        for value in 1, 2:
            cubind.compile({USES_CFG!r}, arch="sm_90", headers={{"cfg.h": f"#define V {{value}}"}})
    """
    run_script(cache, script)
    check_latest(cache, "header", "in-memory header cfg.h changed")


def test_a_link_input(cache):
    for value in (1, 2):
        cache.write("k.ptx", wire.ptx_storing(value))
        cache.link(["k.ptx"])
    check_latest(cache, "link_input", "link input k.ptx changed")


def test_another_build_of_nvrtc(cache):
    need(CUDA12.is_dir(), "CUDA 12's wheels")
    cache.write("k.cu", kernel(1))
    for toolkit in (direct.toolkit_root(), CUDA12):
        cache.compile("k.cu", flags=["--toolkit", toolkit, "--no-default-includes"])
    now, was = (direct.library_path("libnvrtc", toolkit).resolve() for toolkit in (CUDA12, None))
    check_latest(cache, "compiler", f"NVRTC build differs: {now} was {was}")


def test_a_moved_tree_with_line_information(cache):
    for place in "ab":
        cache.write(f"{place}/k.cu", kernel(1))
        cache.compile("k.cu", "-lineinfo", cwd=cache.work / place)
    check_latest(cache, "place", f"the working directory {cache.work}/b was {cache.work}/a")


def test_evicted_and_too_large(cache):
    cache.start("--max-size", "200k")
    for value, size in (
        (0, 40_000),
        (1, 40_000),
        (2, 40_000),
        (3, 40_000),
        (4, 40_000),
        (9, 250_000),
    ):
        cache.write(f"{value}.ptx", wire.ptx_storing(value, random.Random(value).randbytes(size)))
        cache.link([f"{value}.ptx"])
    assert cache.link(["0.ptx"])[1] == "compiled"
    check_latest(cache, "evicted", "it was evicted to stay under --max-size")
    cache.stop()
    cache.start("--max-size", "200k")
    cache.link(["9.ptx"])
    check_latest(cache, "not_stored", "it was compiled before, and the store did not take it")


def test_removed_and_damaged_and_a_restart(cache):
    cache.write("k.cu", kernel(1))
    cache.compile("k.cu")
    cache.ctl("rm", cache.entries()[0]["id"])
    cache.compile("k.cu")
    check_latest(cache, "removed", "it was removed with cubinctl rm")
    cache.stop()
    with contextlib.closing(sqlite3.connect(cache.dir / "store.db")) as db, db:
        db.execute("UPDATE blobs SET data = zeroblob(9) WHERE number % 2")
    cache.compile("k.cu")
    check_latest(cache, "damaged", "its entry was damaged")
    assert [miss["reason"] for miss in misses(cache)] == ["first_sight", "removed", "damaged"]


def test_one_entry_and_a_compile_error(cache):
    cache.write("k.cu", kernel("N"))
    for option in ("-DN=1", "-DN=2"):
        cache.compile("k.cu", option)
    cache.ctl("compile", "k.cu", "--arch", "90", "--", "-DN=", status=1)
    assert [miss["outcome"] for miss in misses(cache)] == ["compiled", "compiled", "error"]
    (miss,) = misses(cache, cache.entries()[1]["id"][:8])
    assert miss["cause"] == "option -DN=2 was -DN=1"


def test_a_compile_that_did_not_finish(cache):
    cache.start()
    frame = wire.compile_frame(USES_CFG)
    with wire.Peer(cache.socket) as peer:
        peer.hold(frame)
    (miss,) = wait_until(lambda: misses(cache))
    assert (miss["outcome"], miss["id"]) == ("abandoned", "")
    with wire.Peer(cache.socket, {"cfg.h": "#define V 1"}) as peer:
        peer.ask(frame)
    check_latest(cache, "not_stored", "it was asked for before, and that compile did not finish")


def test_options_and_paths_stay_text(cache):
    odd = "'); DROP TABLE misses;-- \"%s\\\x1b[2J"
    cache.write("k.cu", USES_CFG)
    for value in (1, 2):
        cache.write(f"{odd}/cfg.h", f"#define V {value}\n")
        cache.compile("k.cu", f"-I{odd}")
    cache.compile("k.cu", f"-I{odd}", "-DX=%n\x1b[2J")
    causes = [miss["cause"] for miss in misses(cache)[1:]]
    assert causes == [f"{odd}/cfg.h changed", "option -DX=%n\x1b[2J is new"]
    for command in (["explain"], ["show", misses(cache)[2]["id"]], ["verify", "--recompile"]):
        said = cache.ctl(*command).stdout
        assert odd.replace("\x1b", "\\x1b") in said and "\x1b" not in said


def test_the_nearest_differs_only_in_its_random_name(cache):
    """The name is in the key with line information. Later entries differ in one more thing."""
    for number, (arch, define) in enumerate([(90, 0), *[(90, n) for n in range(1, 11)], (80, 0)]):
        cache.write(f"tmp{number:06}.cu", kernel(1))
        cache.compile(f"tmp{number:06}.cu", "-lineinfo", f"-DN={define}", arch=f"sm_{arch}")
    assert "the program's name" in misses(cache)[-1]["cause"]
    cache.write("tmp999999.cu", kernel(1))
    cache.compile("tmp999999.cu", "-lineinfo", "-DN=0")
    miss = check_latest(cache, "place", "the program's name tmp999999.cu was tmp000000.cu")
    assert miss["nearest"] == cache.entries()[0]["id"]


@on("redis")
def test_an_entry_that_was_refused(remote, start_node, cache, keys):
    other_sign, _ = keygen(cache, "other")
    builder = start_node(remote, sign=other_sign)
    cache.write("k.cu", kernel(1))
    builder.compile("k.cu")
    await_uploads(builder, 1)
    builder.ctl("export", "b")
    cache.start("--bundle", "b", *keys[1])
    for node, where in (cache, "a bundle"), (start_node(remote, sign=()), "the remote"):
        for value in 2, 1:
            cache.write("k.cu", kernel(value))
            node.compile("k.cu")
        cause = f"its entry in {where} has no signature by a trusted key (--trust-key)"
        check_latest(node, "untrusted", cause)
