"""The Python package, built and installed away from the checkout."""

import shutil
import socket
import sys
import zipfile
from pathlib import Path

import pytest
import setuptools
from support.harness import ROOT, is_running, kernel, wait_until
from support.installing import assert_serves_by_itself, clean_variables, directories_mapped
from support.needs import need_program


@pytest.fixture
def tree(tmp_path):
    """The sources as they are now, with nothing that was built."""
    built = shutil.ignore_patterns("build", "dist", ".*", "*.egg-info")
    return shutil.copytree(ROOT, tmp_path / "tree", ignore=built)


@pytest.fixture
def venv(cache):
    cache.run([sys.executable, "-m", "venv", "--without-pip", "a venv"])
    return cache.work / "a venv"


def assert_the_package_serves(cache, venv):
    script = f"import cubind; print(cubind.compile({kernel(2)!r}, arch='sm_90').origin)"
    command = [venv / "bin/python", "-c", script]
    origins = [cache.run(command, env=clean_variables()).stdout for _ in range(2)]
    assert origins == ["compiled\n", "cache\n"]
    (package,) = venv.glob("lib/*/site-packages/cubind")
    assert_serves_by_itself(cache, package)
    return package


@pytest.mark.timeout(600)
@pytest.mark.long
def test_pip_installs_from_a_git_url(cache, tree, venv):
    shutil.copy(ROOT / ".gitignore", tree)
    git = [need_program("git"), "-C", tree, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]:
        cache.run([*git, *step])
    # With the tests' own setuptools, so that nothing is fetched.
    install = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install"]
    install += ["--no-index", "--no-build-isolation", f"git+{tree.as_uri()}"]
    tools = Path(setuptools.__file__).parents[1]
    cache.run(install, env={"CFLAGS": "-O0", "PYTHONPATH": tools}, timeout=500)
    shutil.rmtree(tree)
    assert_the_package_serves(cache, venv)


@pytest.mark.timeout(600)
@pytest.mark.long
def test_wheel_carries_all_that_it_needs(cache, tmp_path, tree, venv):
    # This makes a source archive first, and the wheel from that.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, tree]
    cache.run(build, env={"CFLAGS": "-O0"}, timeout=500)
    shutil.rmtree(tree)
    (wheel,) = tmp_path.glob("cubind-*-py3-none-linux_*.whl")
    assert "cubind/py.typed" in zipfile.ZipFile(wheel).namelist()

    python = venv / "bin/python"
    cache.run([sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel])
    package = assert_the_package_serves(cache, venv)
    clean, daemon, carried = clean_variables(), cache.pid(), {package / "lib/cubind"}

    cubinctl = venv / "bin/cubinctl"
    program = f"from support import direct; direct.compile_source({kernel(1)!r}, 'k.cu')"
    run = [cubinctl, "run", "--fail-on-miss", "--", sys.executable, "-c", program]
    through = {**clean, "PYTHONPATH": ROOT / "tests"}
    assert [cache.run(run, env=through, status=None).returncode for _ in range(2)] == [1, 0]
    assert "--max-size" in cache.run([venv / "bin/cubind", "--help"], env=clean).stdout
    cache.run([cubinctl, "stop"], env=clean)
    assert not is_running(daemon)

    if b"libcurl.so" in (package / "bin/cubind").read_bytes():
        cache.run([cubinctl, "keygen", "key"], env=clean)
        with socket.create_server(("127.0.0.1", 0)) as server:
            remote = f"http://127.0.0.1:{server.getsockname()[1]}/cache"
            command = [venv / "bin/cubind", "--remote", remote, "--trust-key", "key.pub"]
            with cache.popen(command, env=clean) as process:
                try:
                    wait_until(lambda: process.poll() is not None or cache.pid())
                    for name in "libcurl", "libcrypto":
                        assert directories_mapped(name, process.pid) == carried
                finally:
                    process.kill()
