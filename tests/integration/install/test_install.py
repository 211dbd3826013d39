"""`make install`, and what the installed files promise."""

import os
import re
from pathlib import Path

import pytest
from support import direct
from support.harness import BUILD, ROOT, SAXPY
from support.installing import (
    assert_serves,
    assert_serves_by_itself,
    files_in,
    make,
    output,
    plain_build_only,
)
from support.load import under_load
from support.needs import need_program

pytestmark = plain_build_only

PREFIX = "/opt/cubind"
LIBC = re.compile(r"(libc|libdl|libpthread|librt|ld-linux[-\w]*)\.so\.\d")

PROGRAM = r"""
#include <cubind.h>
#include <stdio.h>

int main(void)
{
    static cubind_request request;
    cubind_result *result;

    request.struct_size = sizeof(request);
    request.name = "saxpy.cu";
    request.arch = "sm_90";
    if (cubind_compile(&request, &result) != CUBIND_OK)
        return 1;
    printf("%s %s", cubind_version(), cubind_origin_name(cubind_result_origin(result)));
    cubind_result_free(result);
    return 0;
}
"""


@pytest.fixture
def tree(tmp_path):
    """Staged for one prefix, and then moved to another."""
    make("install", f"DESTDIR={tmp_path}/staged here", f"PREFIX={PREFIX}")
    return Path(f"{tmp_path}/staged here{PREFIX}").rename(tmp_path / "moved")


def test_a_moved_tree_serves_a_program_built_with_pkg_config(tree, cache):
    env = {**os.environ, "PKG_CONFIG_PATH": str(tree / "lib/pkgconfig")}
    flags = output("pkg-config", "--cflags", "--libs", "cubind", env=env).split()
    version = output("pkg-config", "--modversion", "cubind", env=env).strip()
    cache.run(["cc", cache.write("program.c", PROGRAM), *flags, f"-Wl,-rpath,{tree}/lib"])
    cache.write("saxpy.cu", SAXPY)
    cache.env["CUDA_HOME"] = str(direct.toolkit_root())

    assert cache.run(["./a.out"]).stdout == f"{version} compiled"
    assert Path(f"/proc/{cache.pid()}/exe").resolve() == tree / "bin/cubind"
    cubinctl = tree / "bin/cubinctl"
    done = cache.run([cubinctl, "compile", "saxpy.cu", "--arch", "sm_90", "-v", "-o", "out"])
    assert "): cache" in done.stderr
    assert (cache.work / "out").read_bytes() == direct.compile_source(SAXPY, "saxpy.cu").cubin


def test_a_moved_tree_serves_its_command(tree, cache):
    assert_serves(cache, tree)


CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.19)
project(program C)
find_package(cubind 999 QUIET)
find_package(cubind 0...<0.1 QUIET)
if(cubind_FOUND)
  message(FATAL_ERROR "another version was taken")
endif()
find_package(cubind 0.1 REQUIRED)
add_executable(program program.c)
target_link_libraries(program cubind::cubind)
add_custom_target(version ALL cubind::cubinctl --version)
"""


def test_a_moved_tree_serves_a_program_built_with_cmake(tree, cache):
    cmake = need_program("cmake")
    cache.write("program.c", PROGRAM)
    cache.write("saxpy.cu", SAXPY)
    cache.write("CMakeLists.txt", CMAKE_PROJECT)
    cache.env["CUDA_HOME"] = str(direct.toolkit_root())
    cache.run([cmake, "-S", ".", "-B", "out", f"-DCMAKE_PREFIX_PATH={tree}"])
    version = re.search(r"^cubinctl (\S+)", cache.run([cmake, "--build", "out"]).stdout, re.M)[1]
    said = [cache.run(["out/program"]).stdout for _ in range(2)]
    assert said == [f"{version} compiled", f"{version} cache"]
    assert Path(f"/proc/{cache.pid()}/exe").resolve() == tree / "bin/cubind"


def test_the_tarball_runs_from_anywhere_on_its_own_libraries(cache):
    archive = Path(make("dist", f"DIST={cache.work}/dist").strip())
    tree = cache.work / "any where"
    tree.mkdir()
    cache.run(["tar", "-xf", archive, "-C", tree, "--strip-components=1"])
    assert_serves_by_itself(cache, tree)
    assert '"%h/.local/bin/cubind"' in (tree / "share/systemd/user/cubind.service").read_text()
    assert [name for name in files_in(tree) if b"@HOME@" in (tree / name).read_bytes()] == []


@pytest.mark.long
def test_installing_again_under_load_fails_no_request(cache):
    prefix = cache.work / "prefix"
    make("install", f"PREFIX={prefix}")
    with under_load(cache, {"CUBIND_LIBRARY": prefix / "lib/libcubind.so.1"}) as load:
        for _ in range(2):
            make("install", f"PREFIX={prefix}")
            load.advance()
    assert {"compiled", "cache"} <= set(load.origins)
    assert cache.counts("worker_failures") == (0,)


def test_a_prefix_that_the_shell_did_not_expand_is_refused(cache):
    command = ["make", "-C", ROOT, "--old-file=all", "install", f"DESTDIR={cache.work}/"]
    assert "write $HOME in place of ~" in cache.run([*command, "PREFIX=~/x"], status=2).stderr
    assert files_in(cache.work) == []


def test_uninstall_removes_what_install_made_and_nothing_else(tmp_path):
    others = ["bin/other", "lib/libcubindings.so", "share/man/man1/other.1"]
    for name in others:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    make("install", f"PREFIX={tmp_path}")
    assert {"share/man/man1/cubinctl.1", "lib/sysusers.d/cubind.conf"} < set(files_in(tmp_path))
    for name in files_in(tmp_path):
        assert not re.search(rb"@(PREFIX|VERSION)@", (tmp_path / name).read_bytes()), name
    make("uninstall", f"PREFIX={tmp_path}")
    assert files_in(tmp_path) == others


@pytest.mark.parametrize("library", ["libcubind.so.1", "libcubind-dropin.so"])
def test_what_lives_in_other_processes_needs_libc_alone(library):
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output("readelf", "-d", BUILD / "lib" / library))
    assert "libc.so.6" in needed
    assert [name for name in needed if not LIBC.fullmatch(name)] == []


def test_libcubind_exports_exactly_what_its_header_declares():
    header = output("cc", "-E", ROOT / "include/cubind.h")
    declared = set(re.findall(r"\b(cubind_\w+)\(", header))
    symbols = output("nm", "-D", "--defined-only", BUILD / "lib/libcubind.so")
    exported = {name for kind, name in re.findall(r" (\w) (\w+)", symbols) if kind != "A"}
    assert "cubind_compile" in declared
    assert exported == declared
    assert "cubind_compile@@CUBIND_1" in symbols
    assert "soname: [libcubind.so.1]" in output("readelf", "-d", BUILD / "lib/libcubind.so")


@pytest.mark.parametrize("standard", ["c99", "c17", "c++98", "c++20"])
def test_the_header_stands_alone(standard, cache):
    compiler, suffix = (need_program("c++"), "cc") if "++" in standard else ("cc", "c")
    command = [compiler, f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    command += [f"-I{ROOT}/include", cache.write(f"program.{suffix}", PROGRAM)]
    cache.run([*command, f"-L{BUILD}/lib", "-lcubind"])


def test_a_missing_library_is_named_by_its_package(cache):
    pkg_config = cache.write("pkg-config", '#!/bin/sh\n[ "$2" != libuv ] && exec pkg-config "$@"\n')
    pkg_config.chmod(0o755)
    build = cache.work / "build"
    command = ["make", "-C", ROOT, f"BUILD={build}", f"{build}/bin/cubind"]
    done = cache.run(command, env={"PKG_CONFIG": pkg_config}, status=2)
    assert "apt-get install --no-install-recommends libuv1-dev\n" in done.stderr
    assert "error:" not in done.stderr


def test_the_demo_shows_cold_and_warm_and_leaves_nothing(cache):
    scratch = cache.work / "tmp"
    scratch.mkdir()
    done = cache.run([ROOT / "scripts/demo.sh", BUILD], cwd=ROOT, env={"TMPDIR": scratch})
    assert re.findall(r"\(sm_\d+\): (\w+)", done.stdout) == ["compiled", "cache"] * 2
    assert list(scratch.iterdir()) == []
    assert str(scratch) not in Path("/proc/net/unix").read_text()


def test_the_demo_fetches_what_the_remotes_need_and_install_names_what_is_left_out(cache):
    plan = make("--dry-run", "demo").splitlines()
    fetched = next(i for i, line in enumerate(plan) if "packages.sh install remote" in line)
    assert fetched < next(i for i, line in enumerate(plan) if line.endswith(" all"))

    command = ["make", "-sC", ROOT, "--old-file=all", f"BUILD={BUILD}"]
    command += ["install", f"DESTDIR={cache.work}"]
    assert "lacks" not in cache.run(command).stderr
    assert "lacks these remotes: Redis." in cache.run([*command, "WITH_HIREDIS=0"]).stderr
