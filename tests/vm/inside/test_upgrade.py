"""This release's package, installed over an earlier one whose daemon is running."""

import os

from support import direct, programs, service
from support.harness import kernel


def test_the_store_and_the_settings_stay_whole(cache, request):
    service.as_installed(cache)
    request.addfinalizer(service.purge)
    service.install("/var/tmp/earlier.deb")
    service.configure(CUBIND_MAX_SIZE="1G")
    cache.write("v.h", "#define V 2\n")
    cache.write("header.cu", '#include "v.h"\n' + kernel("V"))
    service.expect("compiled", cache, 1)
    assert cache.compile("header.cu")[1] == "compiled"
    programs.expect_plain_result("miss", cache, programs.cubin_command())
    entries, earlier = {entry["id"] for entry in cache.entries()}, cache.stats()["pid"]

    service.install()
    stats = cache.stats()
    assert stats["pid"] != earlier and stats["max_bytes"] == 1 << 30
    assert os.readlink(f"/proc/{stats['pid']}/exe") == "/usr/bin/cubind"
    assert {entry["id"] for entry in cache.entries()} == entries
    assert cache.ctl("verify").stdout.startswith("3 entries checked, 0 damaged")
    service.expect("cache", cache, 1)
    want = direct.compile_file("header.cu", cwd=cache.work).cubin
    assert cache.compile("header.cu") == (want, "cache")
    # That release's keys of nvcc left out too much, so its entry is only listed.
    for outcome in "miss", "hit":
        programs.expect_plain_result(outcome, cache, programs.cubin_command())
