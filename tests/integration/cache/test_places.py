"""Containers and clusters: odd homes, odd users and other views of the file system.

Each case that looks for a default directory has /run, /var/tmp and the like to itself.
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from support import direct
from support.harness import kernel
from support.isolation import in_namespace, install_for_all, need_root
from support.needs import need_program

NO_ENTRY = 54321  # a uid that no passwd file has
USES_V = '#include "v.h"\n' + kernel("V")

PRIVATE = f"""
mount --bind . /mnt; cd /mnt
for d in /run /var/tmp /dev/shm /tmp; do mount -t tmpfs -o mode=1777 none $d; done
unset CUBIND_DIR XDG_CACHE_HOME XDG_RUNTIME_DIR TMPDIR
export ASAN_OPTIONS=log_path=/mnt/cache-sanitizer UBSAN_OPTIONS=log_path=/mnt/cache-sanitizer
ctl() {{ setpriv --reuid {NO_ENTRY} --regid {NO_ENTRY} --clear-groups /mnt/bin/cubinctl "$@"; }}
mkdir home; chown {NO_ENTRY} home; export HOME=/mnt/home
"""
TWICE = """
for i in 1 2; do ctl compile k.cu --arch 90 -v -o out 2>&1; ctl stop; done
ctl stats | head -n 1; ctl stop
"""


@pytest.fixture
def shared(make_cache):
    need_root()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        os.chmod(work, 0o777)
        cache = make_cache(work=work)
        install_for_all(Path(work))
        cache.write("k.cu", kernel(1))
        yield cache
        cache.close()


@pytest.mark.parametrize(
    ("setup", "directory", "note"),
    [
        ("", "/mnt/home/.cache/cubind", ""),
        ("export XDG_CACHE_HOME=/mnt/home/x", "/mnt/home/x/cubind", ""),
        ("unset HOME", f"/var/tmp/cubind-{NO_ENTRY}", "HOME is not set"),
        ("export HOME=/", f"/var/tmp/cubind-{NO_ENTRY}", "not a directory of this user's"),
        ("mount --bind -o ro home home", f"/var/tmp/cubind-{NO_ENTRY}", "Read-only"),
        ("unset HOME; mount -o remount,ro /var/tmp", f"/tmp/cubind-{NO_ENTRY}", "HOME is not set"),
        (f"unset HOME; mkdir -m 777 /var/tmp/cubind-{NO_ENTRY}", f"/tmp/cubind-{NO_ENTRY}", "HOME"),
    ],
    ids=["home", "xdg", "no home", "foreign home", "read-only home", "no /var/tmp", "squatter"],
)
def test_a_local_directory_is_chosen_and_named(shared, setup, directory, note):
    lines = shared.run(in_namespace(PRIVATE + setup + TWICE)).stdout.splitlines()
    assert lines[:2] == ["k.cu (sm_90): compiled", "k.cu (sm_90): cache"]
    assert lines[2].split()[1] == directory and note in lines[2]
    assert (shared.work / "out").read_bytes() == direct.compile_source(kernel(1), "k.cu").cubin


def test_nothing_writable(shared):
    setup = "unset HOME; for d in /var/tmp /dev/shm /tmp; do mount -o remount,ro $d; done\n"
    said = shared.run(in_namespace(PRIVATE + setup + "ctl compile k.cu --arch 90 -v -o out")).stderr
    assert "in-process" in said and "no other local directory is writable" in said
    assert (shared.work / "out").read_bytes() == direct.compile_source(kernel(1), "k.cu").cubin


# FUSE stands in for NFS, which needs a kernel server; both are told by the file system's type.
NETWORK_HOME = """
mkdir -p export; chown --reference=home export; bindfs export home
trap 'umount -l /mnt/home' EXIT
"""


def test_a_home_on_a_network_is_passed_over(shared):
    need_program("bindfs")
    lines = shared.run(in_namespace(PRIVATE + NETWORK_HOME + TWICE)).stdout.splitlines()
    assert lines[1] == "k.cu (sm_90): cache"
    assert f"/var/tmp/cubind-{NO_ENTRY} (/mnt/home/.cache/cubind is on FUSE)" in lines[2]
    assert not list((shared.work / "export").iterdir())


def test_two_hosts_told_to_use_one_network_directory_keep_apart(shared):
    need_program("bindfs")
    script = """
export CUBIND_DIR=/mnt/home/kernels
for host in one two one two; do hostname $host; ctl compile k.cu --arch 90 -v 2>&1; done
for host in one two; do hostname $host; ctl stop; done
"""
    said = shared.run(in_namespace(PRIVATE + NETWORK_HOME + script)).stdout
    assert [line.split()[-1] for line in said.splitlines()] == [
        "compiled",
        "compiled",
        "cache",
        "cache",
    ]
    stores = (shared.work / "export/kernels").glob("*/store.db")
    assert sorted(store.parent.name for store in stores) == ["host-one", "host-two"]


def test_the_system_daemon_is_preferred_and_a_dead_one_is_not(shared):
    script = """
bin/cubind --system --dir /mnt/system 2>log & daemon=$!
trap 'kill $daemon 2>/dev/null || :' EXIT
until [ -S /run/cubind/socket ]; do sleep 0.02; done
ctl compile k.cu --arch 90; ctl stats | head -n 1
kill -9 $daemon; wait $daemon || :
ctl compile k.cu --arch 90; ctl stats | head -n 1; ctl stop
"""
    said = shared.run(in_namespace(PRIVATE + script)).stdout
    assert said.split()[1::2] == ["/mnt/system", "/mnt/home/.cache/cubind"]


def test_a_directory_with_a_200_byte_name(make_cache):
    cache = make_cache("d" * 200)
    cache.write("k.cu", kernel(1))
    assert [cache.compile("k.cu")[1] for _ in range(2)] == ["compiled", "cache"]
    cache.ctl("stop")
    assert not cache.socket.exists()


def compile_under(cache, mount):
    """Compiles in a namespace where `mount` has put something at inc/."""
    script = f"""{mount}; stat -c "%d %i %s %Y %Z" inc/v.h
        "$1" compile k.cu --arch 90 -v -o out -- -Iinc; umount inc"""
    done = cache.run(in_namespace(script, cache.bin / "cubinctl"))
    return (cache.work / "out").read_bytes(), done.stderr.split()[-1], done.stdout


def test_another_mount_namespace_has_other_contents_at_the_same_path(cache):
    need_root()
    cache.write("k.cu", USES_V)
    cache.write("inc/v.h", "#define V 1\n")
    cache.write("other/v.h", "#define V 2\n")
    one, two = (direct.compile_source(kernel(value), "k.cu").cubin for value in (1, 2))
    for origin in ("compiled", "cache"):
        assert cache.compile("k.cu", "-Iinc") == (one, origin)
        assert compile_under(cache, "mount --bind other inc")[:2] == (two, origin)


def test_two_images_whose_files_have_equal_stat_signatures(cache):
    need_root()
    mksquashfs = need_program("mksquashfs")
    cache.write("k.cu", USES_V)
    (cache.work / "inc").mkdir()
    cache.start()
    for value in (1, 2):
        cache.write("image/v.h", f"#define V {value}\n")
        cache.run(
            [mksquashfs, "image", f"{value}.img", "-all-time", "1000", "-quiet", "-no-progress"]
        )
        shutil.rmtree(cache.work / "image")

    signatures = []
    for value, origin in ((1, "compiled"), (2, "compiled"), (1, "cache"), (2, "cache")):
        code, got, signature = compile_under(cache, f"mount -o loop,ro {value}.img inc")
        assert (code, got) == (direct.compile_source(kernel(value), "k.cu").cubin, origin)
        signatures.append(signature)
        time.sleep(0.05)  # the loop device is freed in the background, and then used again
    assert any(first == second for first, second in zip(signatures, signatures[1:]))
