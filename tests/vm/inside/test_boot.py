"""Prewarming at boot. The guest is rebooted between the two."""

import shutil

from support import service
from support.harness import kernel

UNIT = "cubind-prewarm.service"
RECORD = "/etc/cubind/prewarm/app.record"


def test_before(cache):
    recorder = {"CUBIND_DIR": cache.dir}
    service.as_installed(cache).write("k.cu", kernel(1))
    service.install()
    compile_ = ["cubinctl", "compile", "k.cu", "--arch", "sm_80", "-o", "out"]
    cache.ctl("run", "--record", "app.record", "--", *compile_, env=recorder)
    shutil.copyfile(cache.work / "app.record", RECORD)
    service.configure(CUBIND_PREWARM_OPTIONS="--arch sm_90,sm_100")
    assert cache.entries() == []


def test_after(cache):
    service.as_installed(cache)
    try:
        service.poll(lambda: service.show("ExecMainExitTimestampMonotonic", unit=UNIT) != "0")
        assert service.show("Result", unit=UNIT) == "success"
        assert sorted(entry["arch"] for entry in cache.entries()) == ["sm_100", "sm_90"]
        service.expect("cache", cache, 1)
        assert UNIT not in service.show("After", unit="multi-user.target").split()
    finally:
        shutil.rmtree("/etc/cubind")
        service.purge()
