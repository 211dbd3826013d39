"""The Debian package, in a directory of its own. Nothing is installed on the machine."""

import re
import shutil
from pathlib import Path

import pytest
from support.installing import assert_serves, make, output, plain_build_only
from support.isolation import need_root
from support.needs import need, need_program

pytestmark = plain_build_only

# Notes its command line, and fails if $FAILING is a part of that.
STAND_IN = """#!/bin/sh
echo "${0##*/} $*" >>calls
case "$*" in *"${FAILING:-nothing}"*) exit 1 ;; esac
"""
TOOLS = ("rm", "systemctl", "systemd-sysusers", "deb-systemd-helper", "deb-systemd-invoke")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The package's files, with its control files in DEBIAN."""
    work = tmp_path_factory.mktemp("deb")
    need_program("dpkg-shlibdeps")
    output("dpkg-deb", "--raw-extract", make("deb", f"DIST={work}").strip(), work / "root")
    return work / "root"


@pytest.fixture
def script(root, cache):
    """Runs a maintainer script as if systemd were up, and returns the commands that it gave."""
    tools = cache.work / "tools"
    for tool in TOOLS:
        cache.write(tools / tool, STAND_IN).chmod(0o755)

    def run(name, *arguments, **variables):
        text = (root / "DEBIAN" / name).read_text().replace("/run/systemd/system", "tools")
        calls = cache.write("calls", "")
        env = {"PATH": tools, "DPKG_ROOT": None, **variables}
        cache.run(["/bin/sh", cache.write(name, text), *arguments], env=env)
        return calls.read_text().splitlines()

    return run


def invoked(calls):
    return [call.partition(" ")[2] for call in calls if call.startswith("deb-systemd-invoke")]


def test_its_programs_serve(root, cache):
    assert_serves(cache, root / "usr")


def test_dpkg_installs_and_purges_it_in_an_image(root, cache):
    need_root()
    helper = Path(need_program("deb-systemd-helper")).read_text()
    need("DPKG_ROOT" in helper, "a deb-systemd-helper that keeps to an image")
    image = cache.work / "image"
    cache.write(image / "var/lib/dpkg/status", "")
    dpkg = ["dpkg", f"--root={image}", f"--log={cache.work}/dpkg.log"]
    dpkg += ["--force-depends", "--force-script-chrootless"]
    enabled = image / "etc/systemd/system/sockets.target.wants/cubind.socket"

    output(*dpkg, "--install", *root.parent.glob("*.deb"))
    assert "cubind:" in (image / "etc/passwd").read_text() and enabled.is_symlink()
    assert_serves(cache, image / "usr")
    cache.stop()
    cache.write(image / "usr/lib/cubind/python/__pycache__/cubind_triton.cpython-311.pyc", "")
    output(*dpkg, "--purge", "cubind")
    assert list(image.rglob("*cubin*")) == []


def test_its_control_files_describe_it(root):
    control = dict(re.findall(r"^(\S+): (.*)", (root / "DEBIAN/control").read_text(), re.M))
    version = output(root / "usr/bin/cubinctl", "--version").split()[1]
    assert (control["Package"], control["Version"]) == ("cubind", f"{version}-1")
    for library in "libc6", "libuv1", "libsqlite3", "libssl", "libzstd", "libseccomp":
        assert library in control["Depends"]
    if b"libcurl.so" in (root / "usr/bin/cubind").read_bytes():
        for library in "libcurl", "libhiredis", "libmicrohttpd":
            assert library in control["Depends"]
    assert "usr/bin/cubind: OK" in output("md5sum", "--check", "DEBIAN/md5sums", cwd=root)
    (settings,) = (root / "DEBIAN/conffiles").read_text().split()
    assert Path(f"{root}{settings}").stat().st_mode & 0o777 == 0o600
    unit = (root / "usr/lib/systemd/system/cubind.service").read_text()
    assert f"EnvironmentFile=-{settings}\n" in unit and 'ExecStart="/usr/bin/cubind"' in unit


def test_a_first_installation_starts_only_the_socket(script):
    calls = script("postinst", "configure", FAILING="is-active")
    assert calls[0] == "systemd-sysusers cubind.conf"
    assert "deb-systemd-helper enable cubind.socket" in calls
    assert invoked(calls) == ["start cubind.socket"]


def test_an_upgrade_restarts_the_daemon_and_keeps_its_socket(script):
    calls = script("prerm", "upgrade", "9") + script("postrm", "upgrade", "9")
    calls += script("postinst", "configure", "0.1")
    assert invoked(calls) == ["start cubind.socket", "restart cubind.service"]


def test_an_upgrade_leaves_a_disabled_unit_disabled(script):
    calls = script("postinst", "configure", "0.1", FAILING="was-enabled cubind.socket")
    enabled = [call.split()[-1] for call in calls if " enable " in call]
    assert enabled == ["cubind-prewarm.service"]


def test_only_a_purge_deletes_the_store(script, cache):
    assert invoked(script("prerm", "remove")) == [
        "stop cubind-prewarm.service cubind.socket cubind.service"
    ]
    (cache.work / "tools/rm").unlink()
    (cache.work / "tools/rm").symlink_to(shutil.which("rm"))
    store = cache.write("image/var/cache/cubind/store.db", "")
    for action, kept in ("remove", True), ("purge", False):
        calls = script("postrm", action, DPKG_ROOT=cache.work / "image")
        assert store.exists() == kept
        assert not [call for call in calls if call.startswith("systemctl")]
