"""Hits that are large, many or repeated: each gives what a direct compile gives."""

import contextlib
import sqlite3
import time

import pytest
from support import direct
from support.direct import cubin_of
from support.harness import kernel, wait_until
from support.scripts import run_script
from support.sources import filled_table

LARGE = filled_table(20_000)
HEADERS = [f"{i}.h" for i in range(20)]
INCLUDES = "".join(f"#include <{name}>\n" for name in HEADERS)


def cubin_for(source):
    return direct.compile_source(source, "k.cu").cubin


@pytest.mark.long
def test_hot_entries_are_served_from_memory_after_a_pause(make_cache):
    hot, plain = make_cache(), make_cache("plain", CUBIND_WITHOUT="hot")
    hot.write("k.cu", LARGE)
    for cache in hot, plain:
        cache.compile("k.cu")
        wait_until(lambda cache=cache: cache.counts("entries") == (1,))
        with contextlib.closing(sqlite3.connect(cache.dir / "store.db")) as db, db:
            db.execute("DELETE FROM blobs")
    time.sleep(23)  # past the time for which every entry stays in memory
    assert hot.compile("k.cu") == (cubin_for(LARGE), "cache")
    assert plain.compile("k.cu") == (cubin_for(LARGE), "compiled")


def test_an_unknown_speed_up_is_only_a_warning(cache):
    cache.start("--without", "descriptor,hot")
    cache.logs('"descriptor" is ignored')
    assert '"hot"' not in cache.log.read_text()


def test_find_many_takes_hits_and_never_compiles(cache):
    cache.write("v.h", "#define V 1\n")
    script = """
        from cubind import _compile, _native
        def find(*sources):
            requests = [_compile._compile_request(each, {"arch": "sm_90"}) for each in sources]
            array = (_native.CompileRequest * len(sources))(*requests)
            found = (ctypes.c_void_p * len(sources))()
            library = ctypes.CDLL(os.environ["CUBIND_LIBRARY"])
            count = library.cubind_find_many(array, ctypes.c_size_t(len(sources)), found)
            assert count == sum(map(bool, found))
            return [each and cubind.Result(each).cubin for each in found]
        assert find(*sys.argv[1:]) == [None] * 3
        want = [cubind.compile(each, arch="sm_90").cubin for each in sys.argv[1:3]]
        assert find(*sys.argv[1:]) == [*want, None]
    """
    run_script(cache, script, kernel(2), '#include "v.h"\n' + kernel("V"), kernel(3))
    assert cache.counts("hits", "compiles", "bypassed") == (2, 2, 0)


def test_many_hits_in_one_call_are_what_they_are_one_by_one(cache):
    cache.write("v.h", "#define V 1\n")
    cache.write("want", cubin_of(0))
    script = f"""
        from cubind import Request
        def whole(result):
            if isinstance(result, Exception):
                return str(result)
            return result.cubin, result.ptx, result.log, result.arch, result.lowered_names
        def one(request):
            try:
                return cubind.compile(request, arch="sm_90")
            except cubind.Error as error:
                return error

        plain = [Request({kernel("%d")!r} % i, name="k.cu") for i in range(3)]
        template = "template <int N> __global__ void t() {{ int unused; }}"
        others = [
            Request(template, name="some/where.cu", name_expressions=["t<1>"]),
            Request('#include "v.h"\\n' + {kernel("V")!r}),
            Request("wrong"),
            Request({filled_table(100_000)!r}),
            Request("// " + "long" * 600_000 + "\\n" + SAXPY),
        ]
        want = [whole(one(request)) for request in plain + others]
        assert want[0][0] == open("want", "rb").read() and "some/where.cu" in want[3][2]
        got = cubind.compile_many(plain * 100, arch="sm_90")
        assert list(map(whole, got)) == want[:3] * 100
        assert {{result.origin for result in got}} == {{"cache"}}
        got = cubind.compile_many((plain + others) * 2, arch="sm_90", return_exceptions=True)
        assert list(map(whole, got)) == want * 2
    """
    run_script(cache, script)
    assert cache.counts("compiles", "hits") == (8, 316)


def test_repeated_hits_on_one_connection_miss_no_change(cache):
    for value, tree in enumerate(("one", "two"), 1):
        for name in HEADERS:
            cache.write(f"{tree}/{name}", f"#define V {value}\n" if name == "7.h" else "")
    for value in range(1, 5):
        cache.write(f"want{value}", cubin_of(value))
    time.sleep(2.6)  # until their stamps are believed
    script = f"""
        def expect(value, tree="one", skip=0):
            source = "".join({INCLUDES!r}.splitlines(True)[skip:]) + {kernel("V")!r}
            options = ["-Ia", "-I" + tree]
            for _ in range(4):
                got = cubind.compile(source, name="k.cu", arch="sm_90", options=options)
                assert got.cubin == open(f"want{{value}}", "rb").read()
        expect(1)
        expect(2, "two")
        for skip in (*range(6), 0):
            expect(1, skip=skip)

        before = os.stat("one/7.h")
        pathlib.Path("one/7.h").write_text("#define V 3\\n")
        os.utime("one/7.h", ns=(before.st_atime_ns, before.st_mtime_ns))
        expect(3)
        expect(2, "two")
        os.mkdir("a")
        pathlib.Path("a/7.h").write_text("#define V 4\\n")
        expect(4, "two")
        os.unlink("a/7.h")
        expect(2, "two")
        os.unlink("two/9.h")
        with raises(cubind.Error, "9.h"):
            expect(2, "two")
    """
    run_script(cache, script)
