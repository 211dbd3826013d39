"""CUBIND_DIR is the root of a volume, which others own or can write to."""

import os
import shutil
import stat

import pytest
from support.harness import kernel, listener_pid
from support.isolation import ALICE, BOB, as_user


@pytest.fixture
def volume(system):
    del system.env["CUBIND_SOCKET"]
    system.dir.mkdir()
    system.write("k.cu", kernel(1))
    yield system
    for uid in 0, ALICE, BOB:
        system.socket = system.dir / f"cubind-{uid}/socket"
        system.stop()


def origin(volume, uid):
    return volume.compile("k.cu", **{**as_user(uid), "extra_groups": [BOB]})[1]


@pytest.mark.parametrize(("mode", "uids"), [(0o777, [ALICE, BOB, 0]), (0o2775, [ALICE, BOB])])
def test_each_user_gets_a_private_folder(volume, mode, uids):
    os.chown(volume.dir, 0, BOB)
    volume.dir.chmod(mode)
    for uid in uids:
        assert [origin(volume, uid) for _ in range(2)] == ["compiled", "cache"]
        folder = (volume.dir / f"cubind-{uid}").stat()
        assert (folder.st_uid, folder.st_mode & 0o777) == (uid, 0o700)


def test_a_folder_that_a_new_mount_opened_to_the_group_is_closed_again(volume):
    volume.dir.chmod(0o777)
    origin(volume, ALICE)
    volume.ctl("stop", **as_user(ALICE))
    volume.run(["chmod", "-R", "g+rw", volume.dir])
    assert origin(volume, ALICE) == "cache"
    assert not (volume.dir / f"cubind-{ALICE}").stat().st_mode & stat.S_IRWXG


@pytest.mark.parametrize("planted", ["folder", "link"])
def test_what_another_user_put_under_that_name_is_not_used(volume, planted):
    volume.dir.chmod(0o777)
    folder = volume.dir / f"cubind-{ALICE}"
    target = folder if planted == "folder" else volume.work / "elsewhere"
    target.mkdir()
    os.chown(target, BOB if planted == "folder" else ALICE, BOB)
    if planted == "link":
        folder.symlink_to(target)
    assert origin(volume, ALICE) == "in-process"
    assert not listener_pid(folder / "socket") and not list(target.iterdir())


def test_another_users_store_is_not_read_there(volume):
    """As when the folder is swapped after the daemon has checked it."""
    volume.dir.chmod(0o777)
    for uid in ALICE, BOB:
        volume.ctl("stats", **as_user(uid))
    origin(volume, BOB)
    for uid in ALICE, BOB:
        volume.ctl("stop", **as_user(uid))
    store = volume.dir / f"cubind-{ALICE}/store.db"
    shutil.copyfile(volume.dir / f"cubind-{BOB}/store.db", store)
    os.chown(store, BOB, BOB)
    store.chmod(0o666)
    assert origin(volume, ALICE) != "cache"
