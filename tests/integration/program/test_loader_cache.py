"""A tool's library that only the dynamic loader's cache leads to."""

from support import programs
from support.harness import kernel
from support.isolation import in_namespace, need_root

pytestmark = programs.needs_plain_build

ASSEMBLER = """
#include <stdio.h>
int value(void);
int main(void) { return fprintf(fopen("k.cubin", "w"), "%d", value()) < 0; }
"""
WITH_CACHE = 'mount --bind "$1" /etc/ld.so.cache; shift; exec "$@"'


def test_a_new_library_in_the_loaders_cache_misses(cache):
    need_root()
    for directory, value in ("old", 1), ("new", 2), ("other", 0):
        name = "libother.so.1" if directory == "other" else "libvalue.so.1"
        source = cache.write(f"{directory}/s.c", f"int value(void) {{ return {value}; }}")
        cache.run(["gcc", "-shared", f"-Wl,-soname,{name}", source, "-o", source.parent / name])
    cache.write("ptxas.c", ASSEMBLER)
    cache.run(["gcc", "ptxas.c", "old/libvalue.so.1", "-o", "ptxas"])
    cache.write("k.ptx", kernel(1))

    def run(outcome, value, *directories):
        cache.write("ld.conf", "\n".join(str(cache.work / each) for each in directories))
        ldconfig = "mount -t tmpfs none /var/cache; /sbin/ldconfig -X -f ld.conf -C ld.cache"
        cache.run(in_namespace(ldconfig))
        wrapper = ["unshare", "--mount", "sh", "-ec", WITH_CACHE, "-", "ld.cache"]
        command = [cache.work / "ptxas", "k.ptx", "-o", "k.cubin"]
        (cache.work / "k.cubin").unlink(missing_ok=True)
        programs.expect(outcome, cache, command, wrapper=wrapper)
        assert (cache.work / "k.cubin").read_text() == str(value)

    run("miss", 1, "old")
    run("hit", 1, "other", "old")
    run("miss", 2, "new", "old")
    assert "the loader's path for libvalue.so.1 changed" in programs.why_missed(cache)
