"""The compile half of the C API, in the situations that programs put a library in."""

import functools

import pytest
from support import direct
from support.harness import BUILD, kernel, sanitizer_runtime

PROGRAM = BUILD / "tests" / "compile_api"


@functools.cache
def known_files():
    """What tests/programs/known.h reads."""
    # It has a kernel only if the toolkit's include directories were all found.
    finds_headers = "#if __has_include(<cuda_fp16.h>) && __has_include(<cub/cub.cuh>)"
    files = {"includes_0.cu": f'{finds_headers}\n#include "0.cu"\n#endif\n'}
    for number in range(4):
        output = direct.compile_source(kernel(number), "k.cu")
        files[f"{number}.cu"], files[f"{number}.cubin"] = kernel(number), output.cubin
        files[f"{number}.ptx"] = output.ptx
    files["0.linked"] = direct.link([files["0.ptx"] + b"\0"]).cubin
    return files


@pytest.fixture
def known(make_cache):
    # The daemon is paused on purpose, for as long as a busy machine makes it.
    cache = make_cache(CUBIND_TIMEOUT="100")
    for name, contents in known_files().items():
        cache.write(name, contents)
    return cache


def run(cache, *arguments, **options):
    done = cache.run([PROGRAM, *arguments], **options)
    assert (done.stdout, done.stderr) == ("", "")


@pytest.mark.parametrize(
    "scenario",
    ["plain", "standard_streams_closed", "exec_inherits_nothing", "descriptors_reused"],
)
def test_starting_the_daemon(known, scenario):
    run(known, scenario)
    assert known.stats()["compiles"] > 0


def test_without_a_daemon(known):
    run(known, "no_daemon", env={"CUBIND_SOCKET": known.work / "absent"})
    assert not known.pid()


@pytest.mark.threads
@pytest.mark.parametrize("scenario", ["threads", "many", "struct_sizes"])
def test_each_kernel_is_compiled_once(known, scenario):
    run(known, scenario)
    failing_kernels = scenario == "many"
    if scenario == "threads":  # whose abandoned jobs may cancel a compile
        assert known.stats()["entries"] == 4
    else:
        assert known.stats()["compiles"] == 4 + failing_kernels


@pytest.mark.threads
@pytest.mark.parametrize("scenario", ["job_descriptor", "job_copies_its_request", "jobs_abandoned"])
def test_jobs(known, scenario):
    run(known, scenario, known.start().pid)


@pytest.mark.parametrize("scenario", ["fork_in_request", "fork_with_jobs"])
def test_fork(known, scenario):
    run(known, scenario, known.start().pid)


def test_forks_beside_busy_threads(known):
    if sanitizer_runtime():
        pytest.skip("a sanitizer's own locks are not safe across such a fork")
    known.start()
    run(known, "fork_often")


@pytest.mark.parametrize("mode", ["once", "onward"])
@pytest.mark.matrix
def test_failing_allocations(known, mode):
    known.start()
    done = known.run([BUILD / "tests" / "failing_allocations", mode], timeout=400)
    assert int(done.stdout) > 40
