"""Whatever changes on disk, the answer is a direct compile's; and what must hit, hits."""

import os
import random
import shutil
import time

from support import direct, wire
from support.harness import BUILD, CUDA12, SAXPY, kernel, sanitizer_runtime
from support.needs import need
from support.scripts import run_script

USES_V = '#include "v.h"\n' + kernel("V")
COUNTS_ONCE = "#pragma once\n+ 1\n"


def check(cache, origin, file="k.cu", *options, cwd=None):
    cwd = cache.work / (cwd or ".")
    expected = direct.compile_file(file, *options, cwd=cwd)
    assert expected.status == 0, expected.log
    assert cache.compile(file, *options, cwd=cwd) == (expected.cubin, origin)
    return expected.cubin


def test_an_edit_three_includes_deep_that_keeps_size_and_mtime(cache):
    cache.write("k.cu", '#include "a.h"\n' + kernel("V"))
    cache.write("a.h", '#include "b.h"\n')
    cache.write("b.h", '#include "c.h"\n')
    deep = cache.write("c.h", "#define V 1\n")
    time.sleep(2.6)  # until the daemon believes the file's stamp, and no longer reads it
    first = check(cache, "compiled")
    check(cache, "cache")

    before = deep.stat()
    with deep.open("r+") as file:
        file.write("#define V 2\n")
    os.utime(deep, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert check(cache, "compiled") != first

    deep.write_text("#define V 1\n")
    assert check(cache, "cache") == first
    deep.touch()
    check(cache, "cache")
    cache.stop()
    check(cache, "cache")
    deep.write_text("#define V 2\n")
    check(cache, "cache")
    assert "c.h changed" in cache.ctl("explain").stdout


def test_a_new_header_shadows_an_old_one(cache):
    cache.write("k.cu", USES_V)
    cache.write("second/v.h", "#define V 1\n")
    options = ("-Ifirst", "-Isecond")
    old = check(cache, "compiled", "k.cu", *options)
    cache.write("first/v.h", "#define V 2\n")
    assert check(cache, "compiled", "k.cu", *options) != old
    cache.write("v.h", "#define V 3\n")
    check(cache, "compiled", "k.cu", *options)


def test_has_include_turns_true(cache):
    cache.write(
        "k.cu", '#if __has_include("x.h")\n#define V 1\n#else\n#define V 2\n#endif\n' + kernel("V")
    )
    without = check(cache, "compiled")
    cache.write("x.h", "")
    assert check(cache, "compiled") != without
    (cache.work / "x.h").unlink()
    check(cache, "cache")


def test_headers_that_are_read_ahead_and_not_used_do_not_count(cache):
    unused = "".join(
        f'#include "{name}"\n' for name in ("unused.h", "fifo.h", "utf32.h", "../" * 12 + "x.h")
    )
    cache.write("k.cu", f"#ifdef ALL\n{unused}#endif\n{USES_V}")
    cache.write("v.h", "#define V 1\n")
    cache.write("unused.h", "#define UNUSED 1\n")
    cache.write("utf32.h", "text".encode("utf-32"))
    os.mkfifo(cache.work / "fifo.h")
    check(cache, "compiled")
    cache.write("unused.h", "#define UNUSED 2\n")
    check(cache, "cache")


def test_a_header_that_is_read_ahead_and_used_does(cache):
    cache.start()
    frame = wire.compile_frame('#include "a.h"\n#include "b.h"\n' + kernel("A + B"))
    for value, origin in ((1, "compiled"), (2, "compiled"), (1, "cache")):
        with wire.Peer(cache.socket, {"a.h": "#define A 10", "b.h": f"#define B {value}"}) as peer:
            answer = peer.ask(frame)
        assert (answer.cubin, answer.origin) == (
            direct.compile_source(kernel(10 + value), "k.cu").cubin,
            origin,
        )


def test_a_missing_header_works_once_it_is_there(cache):
    cache.write("k.cu", USES_V)
    assert (
        'cannot open source file "v.h"'
        in cache.ctl("compile", "k.cu", "--arch", "90", status=1).stderr
    )
    cache.write("v.h", "#define V 1\n")
    check(cache, "compiled")


def test_pragma_once_through_links_and_copies(cache):
    cache.write("k.cu", kernel('0\n#include "a.h"\n#include "b.h"\n'))
    a, b = cache.write("a.h", COUNTS_ONCE), cache.work / "b.h"
    seen = []
    for make, origin in ((shutil.copy, "compiled"), (os.link, "compiled"), (os.symlink, "cache")):
        b.unlink(missing_ok=True)
        make(a, b)
        seen.append(check(cache, origin))
    assert seen[0] != seen[1] == seen[2]


def test_a_header_that_includes_the_program_itself(cache):
    cache.write("src/k.cu", '#pragma once\n#include "../inc/a.h"\n' + kernel(1))
    cache.write("inc/a.h", '#pragma once\n#include "../src/k.cu"\n')
    expected = direct.compile_file("src/k.cu", cwd=cache.work)
    done = cache.ctl("compile", "src/k.cu", "--arch", "90", status=min(expected.status, 1))
    assert expected.log.strip() in done.stderr


def test_one_name_above_two_roots_is_two_files(cache):
    cache.write("k.cu", kernel("0\n#include <a.h>\n#include <b.h>\n"))
    for root, header, value in (("x", "a.h", 1), ("y", "b.h", 20)):
        cache.write(f"{root}/inc/{header}", '#include "../cfg.h"\n')
        cache.write(f"{root}/cfg.h", f"#pragma once\n+ {value}\n")
    code = check(cache, "compiled", "k.cu", "-Ix/inc", "-Iy/inc")
    assert code == direct.compile_source(kernel(21), "k.cu").cubin


def test_a_climb_past_the_padding_is_compiled_with_real_paths(cache):
    deep = "/".join("d" * 12)
    cache.write("k.cu", USES_V)
    cache.write(f"{deep}/v.h", f'#include "{"../" * 12}top.h"\n')
    for value, origin in ((1, "compiled"), (2, "compiled"), (1, "cache")):
        cache.write("top.h", f"#define V {value}\n")
        check(cache, origin, "k.cu", f"-I{deep}")


def test_a_relative_include_directory_from_two_places(cache):
    for value, place in enumerate(("one", "two")):
        cache.write(f"{place}/k.cu", USES_V)
        cache.write(f"{place}/inc/v.h", f"#define V {value}\n")
    for origin in ("compiled", "cache"):
        one, two = (check(cache, origin, "k.cu", "-Iinc", cwd=place) for place in ("one", "two"))
        assert one != two


def test_a_moved_tree_hits_however_its_options_are_spelled_inside(cache):
    cache.write("old/src/k.cu", USES_V)
    cache.write("old/inc/v.h", '#include "../cfg.h"\n')
    cache.write("old/cfg.h", "#define V P\n")
    cache.write("old/pre/p.h", "#define P 4\n")
    for name, origin in (("old", "compiled"), ("new place/deeper", "cache")):
        tree = cache.work / name
        if name != "old":
            os.renames(cache.work / "old", tree)
        check(
            cache, origin, tree / "src/k.cu", "-I", f"{tree}/inc", f"--pre-include={tree}/pre/p.h"
        )


def test_a_program_named_by_a_digest_in_a_random_directory_hits(cache):
    for origin in ("compiled", "cache"):
        path = cache.write(
            f"{os.urandom(4).hex()}/{os.urandom(20).hex()}.cubin.cu", "#warning w\n" + SAXPY
        )
        check(cache, origin, path)
        assert f"{path}(1): warning" in cache.ctl("compile", path, "--arch", "90").stderr


def test_in_memory_headers_are_keyed_and_come_before_files(cache):
    cache.write("v.h", "#define V 9\n")
    script = f"""
for value in (1, 2, 1):
    headers = {{"v.h": f"#define V {{value}}"}}
    result = cubind.compile({USES_V!r}, name="k.cu", arch="sm_90", headers=headers)
    print(result.origin, result.cubin.hex())
"""
    lines = run_script(cache, script).splitlines()
    for line, value, origin in zip(lines, (1, 2, 1), ("compiled", "compiled", "cache")):
        assert line == f"{origin} {direct.compile_source(kernel(value), 'k.cu').cubin.hex()}"
    assert len(lines) == 3


def test_another_nvrtc_build_has_its_own_entries(cache):
    need(CUDA12.is_dir(), "CUDA 12's wheels")
    cache.write("k.cu", USES_V)
    cache.write("v.h", "#define V 5\n")
    new = check(cache, "compiled")
    old = direct.compile_file("k.cu", cwd=cache.work, toolkit=CUDA12).cubin
    assert old != new
    for origin in ("compiled", "cache"):
        assert cache.compile("k.cu", flags=["--toolkit", CUDA12]) == (old, origin)
    check(cache, "cache")


def test_a_stamp_is_believed_only_when_it_can_be(cache):
    """Each client shows the same stamp, with other contents than the one before."""
    cache.start()
    frame, values = wire.compile_frame(USES_V), iter(range(100))

    def serves_own_contents(peer):
        value = next(values)
        peer.files = {"v.h": f"#define V {value}"}
        return peer.ask(frame).cubin == direct.compile_source(kernel(value), "k.cu").cubin

    with wire.Peer(cache.socket, stamp_flags=wire.UNSETTLED) as peer:
        assert serves_own_contents(peer) and serves_own_contents(peer)
    for _ in range(2):
        with wire.Peer(cache.socket, stamp_flags=wire.MOUNT_REUSABLE) as peer:
            assert serves_own_contents(peer)
    for reads in (["v.h"], []):
        with wire.Peer(cache.socket, {"v.h": "#define V 1"}, stamp_flags=0) as peer:
            assert (peer.ask(frame).origin, peer.read) == ("cache", reads)


class Tree:
    """Headers that include each other at random. Each adds a term to the kernel's value."""

    DIRECTORIES = ("src", "a", "a/sub", "b", "b/sub", "b/sub/deep", ".")
    NAMES = ("p.h", "q.h", "r.h", "cfg.h")

    def __init__(self, root, rng):
        self.root, self.rng = root, rng
        for directory in self.DIRECTORIES:
            (root / directory).mkdir(parents=True, exist_ok=True)
        (root / "link").symlink_to(rng.choice(self.DIRECTORIES[1:-1]))
        for _ in range(14):
            self.mutate()
        self.includes = rng.choices(
            ["a", "a/sub", "b", "b/sub/", "link", "none", ".", "a/../b"], k=3
        )
        self.absolute = rng.random() < 0.5
        body = "".join(self.include(1) for _ in range(6))
        (root / "src/k.cu").write_text(kernel(f"0\n{body}"))

    def include(self, depth):
        rng = self.rng
        path = rng.choice(["", "", "", "../", "sub/", "./", "../../", "../b/"]) + rng.choice(
            self.NAMES
        )
        spelled = rng.choice(['"{}"', '"{}"', "<{}>"]).format(path)
        guard = f"G{rng.getrandbits(32)}"
        once = f"!defined({guard}) && " if depth > 1 else ""
        return f"#if {once}__has_include({spelled})\n#define {guard}\n#include {spelled}\n#endif\n"

    def mutate(self):
        rng = self.rng
        path = self.root / rng.choice(self.DIRECTORIES) / rng.choice(self.NAMES)
        others = sorted(
            p
            for d in self.DIRECTORIES
            for p in (self.root / d).glob("*.h")
            if p != path and not p.is_symlink()
        )
        path.unlink(missing_ok=True)
        action = rng.random()
        if others and action < 0.3:
            rng.choice([os.link, shutil.copy, self.symlink])(rng.choice(others), path)
        elif action < 0.9:
            text = rng.choice(["#pragma once\n", ""]) + f"+ {rng.getrandbits(20)}\n"
            path.write_text(text + "".join(self.include(2) for _ in range(rng.randrange(3))))

    @staticmethod
    def symlink(target, path):
        path.symlink_to(os.path.relpath(target, path.parent))

    def arguments(self):
        prefix = f"{self.root}/" if self.absolute else ""
        return [f"{prefix}src/k.cu", *(f"-I{prefix}{directory}" for directory in self.includes)]


def test_random_include_trees(cache):
    origins = []
    for seed in range(int(os.environ.get("CUBIND_TEST_TREES", 12))):
        tree = Tree(cache.work / f"{seed}/x/y/tree", random.Random(seed))
        for step in range(6):
            expected = direct.compile_file(*tree.arguments(), cwd=tree.root)
            assert expected.status == 0, expected.log
            code, origin = cache.compile(*tree.arguments(), cwd=tree.root)
            assert code == expected.cubin, f"seed {seed}, step {step}"
            origins.append(origin)
            if step == 3:
                assert origin == "cache", f"seed {seed}: the moved tree missed"
            if step == 2:
                tree.root = tree.root.rename(tree.root.with_name("moved"))
            else:
                tree.mutate()
    assert origins.count("compiled") > len(origins) / 4 and "in-process" not in origins


def test_an_edit_on_a_file_system_with_constant_times(cache):
    cache.stats()
    cache.write("faults/constant-times", "")
    cache.write("k.cu", '#include "v.h"\n' + kernel("V"))
    preload = filter(None, [sanitizer_runtime(), str(BUILD / "fake/interpose.so")])
    env = {"LD_PRELOAD": ":".join(map(str, preload)), "FAULTS": cache.work / "faults"}
    for value, origin in (1, "compiled"), (1, "cache"), (2, "compiled"):
        cache.write("v.h", f"#define V {value}")
        assert cache.compile("k.cu", env=env) == (direct.cubin_of(value), origin)
