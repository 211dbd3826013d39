"""An extension's link to PyTorch, and what an entry depends on of a large shared library."""

import shutil

import pytest
from support.needs import need
from support.programs import expect, expect_plain_result, host_command, record, why_missed

LIBRARY = """
const char bulk[9 << 20] = "FIRST";
int {name}(void) {{ return bulk[0]; }}
"""
CALLER = "int used(void);\nint call(void) { return used(); }\n"
WARNING = '__asm__(".section .gnu.warning.used, \\"a\\"; .string \\"FIRST\\"; .previous");\n'
LINKING = ["-Llib", "-Wl,--as-needed", "-ltorch_cuda"]
LINK = ["cc", "m.o", "-shared", *LINKING, "-o", "m.so"]


def build_library(cache, *flags, name="used", more=""):
    source = cache.write("lib/library.c", LIBRARY.format(name=name) + more)
    cache.run(["cc", "-shared", "-fPIC", *flags, source, "-o", "lib/libtorch_cuda.so"])
    return cache.work / "lib/libtorch_cuda.so"


def edit_data(library):
    library.write_bytes(library.read_bytes().replace(b"FIRST", b"LATER"))


def link(outcome, cache, command=LINK):
    return expect_plain_result(outcome, cache, command, output="m.so")


@pytest.fixture
def library(cache):
    cache.run(["cc", "-c", "-fPIC", cache.write("m.c", CALLER)])
    return build_library(cache)


def test_any_other_link_runs_untouched(cache, library):
    expect("", cache, ["cc", "m.o", "-shared", "-o", "m.so"])
    expect("", cache, ["cc", "-shared", *LINKING, "-o", "m.so"])


def test_a_librarys_code_and_data_do_not_count(cache, library):
    link("miss", cache)
    edit_data(library)
    link("hit", cache)
    cache.run(["cc", "-c", "-fPIC", "-O2", "m.c"])
    link("miss", cache)


@pytest.mark.parametrize(
    ("flags", "name"),
    [([], "gone"), (["-Wl,-soname,libother.so"], "used"), (["-Wl,--default-symver"], "used")],
    ids=["symbol", "soname", "version"],
)
def test_a_librarys_interface_counts(cache, library, flags, name):
    before = link("miss", cache)
    build_library(cache, *flags, name=name)
    assert link("miss", cache) != before
    assert "the interface of" in why_missed(cache)


def test_a_symbol_that_is_renamed_in_place_counts(cache, library):
    before = link("miss", cache)
    library.write_bytes(library.read_bytes().replace(b"\0used\0", b"\0gone\0"))
    assert link("miss", cache) != before


def test_a_library_that_is_copied_into_the_output_counts_whole(cache, library):
    command = [*LINK, "-Wl,-z,noexecstack,-b,binary,lib/libtorch_cuda.so,-b,default"]
    link("miss", cache, command)
    edit_data(library)
    assert b"LATER" in link("miss", cache, command)


def test_a_library_that_another_tool_reads_counts_whole(cache, library):
    at = library.read_bytes().index(b"FIRST")
    cache.write("m.c", CALLER + f'__asm__(".incbin \\"lib/libtorch_cuda.so\\", {at}, 5");\n')
    command = [*host_command("-fPIC", mode="-shared", output="m.so"), *LINKING]
    link("miss", cache, command)
    edit_data(library)
    assert b"LATER" in link("miss", cache, command)


def test_a_warning_that_the_library_holds_is_the_current_one(cache, library):
    build_library(cache, more=WARNING)
    assert "warning: FIRST" in expect("miss", cache, LINK).err
    edit_data(library)
    assert "warning: LATER" in expect("miss", cache, LINK).err


def test_another_linker_gives_its_plain_result(cache, library):
    need(shutil.which("ld.gold"), "ld.gold")
    for outcome in "miss", "hit":
        link(outcome, cache, [*LINK, "-fuse-ld=gold"])


def test_a_link_is_exported_and_fails_neither_prewarm_nor_a_run(cache, make_cache, library):
    expect("miss", cache, LINK, "--record", "r", "--fail-on-miss")
    cache.ctl("export", "bundle", "--record", "r")
    builder, node = make_cache("builder"), make_cache("node")
    assert "0 built, 0 already cached, 0 failed" in builder.ctl("prewarm", "r").stdout
    node.ctl("import", "bundle")
    expect("hit", node, LINK, "--fail-on-miss")


def test_prewarm_links_to_the_library_of_its_own_machine(cache, make_cache, library):
    command = [*host_command("-fPIC", mode="-shared", output="m.so"), *LINKING]
    record(cache, command)
    library.unlink()
    builder = make_cache("builder")
    assert "cannot find -ltorch_cuda" in builder.ctl("prewarm", "r", status=1).stderr
    build_library(cache, "-Wl,-soname,libother.so")
    builder.ctl("prewarm", "r")
    expect_plain_result("hit", builder, command, output="m.so", launcher=True)
