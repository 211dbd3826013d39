"""Programs that fork, reap, confine themselves or are interrupted work as they would alone."""

import signal
import sys
import textwrap

import pytest
from support import direct, dropin
from support.direct import cubin_of
from support.harness import CUBINCTL, kernel, sanitizer_runtime, wait_until
from support.isolation import need_root
from support.scripts import PRELUDE, host_variables, run_script
from support.sharing import source
from support.sources import ENDLESS_TEMPLATES

CUB = "#include <cub/block/block_reduce.cuh>\n" + kernel(1)
CONFINE = {
    "chroot": "os.mkdir('empty'); os.chroot('empty'); os.chdir('/')",
    "descriptors": "exhaust()",
}
EXHAUST = """
    import contextlib, os, resource
    def exhaust(free=0):
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        taken = []
        with contextlib.suppress(OSError):
            while True:
                taken.append(os.dup(1))
        for fd in taken[:free]:
            os.close(fd)
        return taken[free:]
"""


def without_sanitizer(why):
    if sanitizer_runtime():
        pytest.skip(f"a sanitizer {why}")


def test_after_a_fork_that_runs_no_handlers(cache):
    script = """
        from support.harness import kernel
        def ptx(value):
            return cubind.compile(kernel(value), arch="compute_90").ptx
        want = {value: ptx(value) for value in (1111, 2222)}
        while len(os.listdir("/proc/self/task")) > 1:
            pass
        child = ctypes.PyDLL(None)._Fork()
        mine = 1111 if child else 2222
        right = all([ptx(mine) == want[mine] for _ in range(300)])
        if not child:
            os._exit(not right)
        assert right and os.waitpid(child, 0)[1] == 0
    """
    without_sanitizer("needs its fork handlers")
    path = f"{host_variables(cache)['PYTHONPATH']}:{dropin.variables(cache)['PYTHONPATH']}"
    run_script(cache, script, env={"PYTHONPATH": path})
    assert cache.counts("hits", "bypassed") == (600, 0)


@pytest.mark.parametrize("role", ["subreaper", "init"])
def test_a_program_that_waits_for_all_its_children_ends(cache, role):
    program = """
        import contextlib, ctypes, os
        from support import direct
        assert os.getpid() == 1 or ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0
        if not os.fork():
            direct.cubin_of(1)
            os._exit(0)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
    """
    wrapper = ["unshare", "--pid", "--fork", "--kill-child"] if role == "init" else []
    if wrapper:
        need_root()
    command = [*wrapper, CUBINCTL, "run", "--", *dropin.python(program)]
    cache.run(command, env=dropin.variables(cache), timeout=60)
    assert cache.counts("compiles", "entries") == (1, 1)


@pytest.mark.parametrize("limit", ["-v 300000", "-d 120000"])
@pytest.mark.matrix
def test_one_clients_limit_fails_no_other_client(cache, limit):
    without_sanitizer("cannot start under such a limit")
    cache.run(["sh", "-c", f'ulimit {limit} && "$0" stats', CUBINCTL])
    hampered = cache.pid()
    done = cache.ctl("compile", source(cache, "k.cu", CUB), "--arch", "90", "-v", "-o", "out")
    assert f"started under ulimit {limit}" in done.stderr
    wait_until(lambda: cache.pid() != hampered)
    assert cache.compile("k.cu") == ((cache.work / "out").read_bytes(), "compiled")


def test_a_soft_limit_is_raised(cache):
    without_sanitizer("cannot start under such a limit")
    cache.run(["sh", "-c", 'ulimit -S -v 300000 && "$0" stats', CUBINCTL])
    assert cache.compile(source(cache, "k.cu", CUB))[1] == "compiled"


@pytest.mark.parametrize("how", CONFINE)
def test_the_drop_in_passes_through_once_no_file_can_be_opened(cache, how):
    need_root()
    program = f"""{EXHAUST}
    import ctypes
    from support import direct
    library = ctypes.CDLL(direct.library_path("libnvrtc"))
    direct.load = lambda *_: library
    direct.cubin_of(1)
    os.environ["CUBIND_SOCKET"] = "/none"
    {CONFINE[how]}
    print(direct.cubin_of(2), flush=True)
    os._exit(0)
    """
    assert dropin.run(cache, dropin.python(program)).stdout == f"{cubin_of(2)}\n"


@pytest.mark.parametrize("how", CONFINE)
@pytest.mark.parametrize("searched", [False, True])
def test_the_api_compiles_with_the_programs_own_nvrtc(cache, how, searched):
    need_root()
    library = direct.library_path("libnvrtc")
    script = f"""{EXHAUST}
    for path in {[str(next(library.parent.glob("libnvrtc-builtins.so.*.*"))), str(library)]}:
        ctypes.CDLL(path)
    if {searched}:
        cubind.compile({kernel(1)!r}, arch="sm_90")
    os.environ["CUBIND_SOCKET"] = "/none"
    {CONFINE[how]}
    result = cubind.compile({kernel(2)!r}, arch="sm_90")
    print(result.origin, result.cubin, flush=True)
    os._exit(0)
    """
    assert run_script(cache, script) == f"in-process {cubin_of(2)}\n"


def test_the_api_gives_up_its_connection_to_load_the_compiler(cache):
    script = f"""{EXHAUST}
    cubind.compile({kernel(1)!r}, arch="sm_90")
    exhaust()
    print(cubind.compile({kernel(2)!r}, arch="sm_90", cache=False).cubin, flush=True)
    os._exit(0)
    """
    assert run_script(cache, script) == f"{cubin_of(2)}\n"


@pytest.mark.parametrize("free", [1, 2])
@pytest.mark.parametrize("call", ["compile({})", "compile_async({}).result()"])
def test_waiting_for_a_job_leaves_the_last_descriptors_to_the_compiler(cache, call, free):
    arguments = f"{kernel(2)!r}, arch='sm_90', cache=False"
    script = f"""{EXHAUST}
    exhaust({free})
    print(cubind.{call.format(arguments)}.cubin, flush=True)
    os._exit(0)
    """
    assert run_script(cache, script) == f"{cubin_of(2)}\n"


def test_jobs_that_share_one_descriptor_all_finish(cache):
    values = range(2, 22)
    script = f"""{EXHAUST}
    cubind.compile({kernel(1)!r}, arch="sm_90")
    exhaust()
    results = cubind.compile_many({[*map(kernel, values)]}, arch="sm_90")
    print([result.cubin for result in results], flush=True)
    os._exit(0)
    """
    assert run_script(cache, script) == f"{[*map(cubin_of, values)]}\n"


def test_the_cache_is_used_again_once_descriptors_are_free(cache):
    script = f"""{EXHAUST}
    cubind.compile({kernel(1)!r}, arch="sm_90")
    taken = exhaust()
    cubind.compile({kernel(2)!r}, arch="sm_90", cache=False)
    short = cubind.compile({kernel(1)!r}, arch="sm_90")
    assert short.origin == "in-process" and "descriptors" in short.bypass_reason
    for fd in taken:
        os.close(fd)
    print(cubind.compile({kernel(1)!r}, arch="sm_90").origin)
    """
    assert run_script(cache, script) == "cache\n"


def test_the_drop_in_gives_up_its_connection_for_a_header(cache):
    cache.write("value.h", "#define VALUE 2\n")
    arguments = ('#include "value.h"\n' + kernel("VALUE"), "k.cu", f"-I{cache.work}")
    program = f"""{EXHAUST}
    from support import direct
    direct.cubin_of(1)
    exhaust()
    print(direct.compile_source(*{arguments}).cubin, flush=True)
    os._exit(0)
    """
    want = direct.compile_source(*arguments).cubin
    assert want and dropin.run(cache, dropin.python(program)).stdout == f"{want}\n"


def test_ctrl_c_interrupts_python_and_cancels_the_compile(cache):
    script = f"""
        with raises(KeyboardInterrupt):
            cubind.compile({ENDLESS_TEMPLATES!r}, arch="sm_90")
        print(cubind.compile(SAXPY, arch="sm_90").origin, flush=True)
        sys.stdin.read()
    """
    cache.start("--workers", "1")
    path = cache.write("script.py", PRELUDE + textwrap.dedent(script))
    process = cache.popen([sys.executable, path], env=host_variables(cache), stdin=-1)
    wait_until(cache.workers)
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "compiled\n"
    assert not process.communicate()[1]
