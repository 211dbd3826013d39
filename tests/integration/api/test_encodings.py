"""Files as people save them give the clean file's result, or a message that names the cause."""

import codecs

import pytest
from support import direct, wire
from support.harness import SAXPY, kernel

HEADER = "// a comment\n#define V \\\n  41\n"
SOURCE = '// a comment\n#include "v.h"\n' + kernel("V + 1")
PTX = "// a comment\n" + wire.ptx_storing(42).decode()

SAVED_AS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom and crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "latin-1": lambda text: text.replace("comment", "café größe").encode("latin-1"),
    "cjk": lambda text: text.replace("comment", "内核 カーネル 🚀").encode(),
    "gbk": lambda text: text.replace("comment", "内核函数").encode("gbk"),
    "utf-16": lambda text: text.replace("comment", "é 🚀").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
}


def test_sources_headers_and_ptx(cache):
    compiled = direct.compile_source(kernel(42), "k.cu").cubin
    linked = direct.link([PTX.encode()]).cubin
    for name, save in SAVED_AS.items():
        place = f"mes données/{name}"
        source = cache.write(f"{place}/noyau é.cu", save(SOURCE))
        cache.write(f"{place}/en-têtes 头/v.h", save(HEADER))
        code, origin = cache.compile(source, f"-I{place}/en-têtes 头")
        assert code == compiled and origin != "in-process", name
        assert cache.link([cache.write(f"{place}/é.ptx", save(PTX))])[0] == linked, name


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"// na\xffve\n" + SAXPY.encode(), "0xFF byte on line 1"),
        (b"\n// \0\n" + SAXPY.encode(), "NUL (0x00) byte on line 2"),
        (SAXPY.encode("utf-16")[:-1] + b"\xd8", "UTF-16"),
        (SAXPY.encode("utf-32"), "UTF-32"),
    ],
    ids=["0xFF", "NUL", "damaged UTF-16", "UTF-32"],
)
def test_what_nvrtc_would_silently_cut_short_is_refused(cache, contents, cause):
    cache.write("k.cu", contents)
    said = cache.ctl("compile", "k.cu", "--arch", "90", status=1).stderr
    assert cause in said and "k.cu" in said


@pytest.mark.parametrize("byte", [b"\xff", b"\0"])
def test_such_a_byte_in_a_header_on_disk_cuts_nothing_short(cache, byte):
    cache.write("k.cu", '#include "k.h"\n')
    cache.write("k.h", b"// a" + byte + b"b\n" + SAXPY.encode())
    assert cache.compile("k.cu")[0] == direct.compile_source(SAXPY, "k.cu").cubin


def test_without_the_daemon_a_header_with_a_mark_is_explained(cache):
    cache.write("k.cu", SOURCE)
    cache.write("v.h", SAVED_AS["bom"](HEADER))
    assert (
        "byte-order mark"
        in cache.ctl("compile", "k.cu", "--arch", "90", "--no-cache", status=1).stderr
    )


def test_spellings_of_an_arch_are_one_entry(cache):
    cache.write("k.cu", SAXPY)
    for arch in ("sm_90", "SM_90", "90", "9.0"):
        cache.ctl("compile", "k.cu", "--arch", arch)
    assert cache.counts("entries", "hits") == (1, 3)
    assert "hopper" in cache.ctl("compile", "k.cu", "--arch", "hopper", status=2).stderr


@pytest.mark.parametrize(
    ("text", "size"), [("10G", 10 << 30), ("10GiB", 10 << 30), ("500m", 500 << 20)]
)
def test_spellings_of_a_size(cache, text, size):
    assert cache.stats(env={"CUBIND_MAX_SIZE": text})["max_bytes"] == size
