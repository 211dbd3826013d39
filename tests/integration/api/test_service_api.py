"""What a service needs of the API: lookups, deadlines, and what a result tells of itself."""

import json
import re

import pytest
from support import direct
from support.harness import NVFATBIN, kernel
from support.needs import need
from support.remotes import await_uploads, on
from support.scripts import run_script

# A script holds the daemon still, so that no compile can end in time.
PAUSING = """
        import concurrent.futures, select, signal, threading, time
        @contextlib.contextmanager
        def paused():
            os.kill(int(sys.argv[1]), signal.SIGSTOP)
            yield
            os.kill(int(sys.argv[1]), signal.SIGCONT)
        def until(condition):
            while not condition():
                time.sleep(0.01)
"""


def test_a_lookup_never_compiles(cache):
    cache.write("h.h", "#define V 1\n")
    cache.write("k.cu", '#include "h.h"\n' + kernel("V"))
    script = """
        file = pathlib.Path("k.cu")
        assert cubind.lookup(file, arch=90) is None
        made = cubind.compile(file, arch=90)
        assert cubind.lookup(file, arch=90).cubin == made.cubin
        assert cubind.lookup(file, arch=90, cache=False) is None
        with raises(cubind.NotCachedError):
            cubind.link([made.ptx], arch=90, lookup_only=True)
        pathlib.Path("h.h").write_text("#error edited")
        assert cubind.lookup(file, arch=90) is None
        for fetch in cubind.compile, cubind.lookup:
            with raises(cubind.CompileError, "edited"):
                fetch(file, arch=90)
        os.environ["CUBIND_SOCKET"] = "nobody"
        with raises(cubind.NotCachedError, "no daemon"):
            cubind.compile(SAXPY, arch=90, lookup_only=True)
    """
    run_script(cache, script)
    assert cache.counts("compiles", "misses", "hits", "bypassed") == (2, 2, 2, 0)


@on("redis")
def test_a_lookup_asks_the_remote(remote, start_node):
    builder, node = start_node(remote), start_node(remote)
    run_script(builder, "cubind.compile(SAXPY, arch=90)")
    await_uploads(builder, 1)
    script = """
        assert cubind.lookup(SAXPY, arch=90).origin == "remote"
        assert cubind.lookup(SAXPY, arch=80) is None
    """
    run_script(node, script)
    assert node.stats()["compiles"] == 0


@pytest.mark.parametrize("arch", ["90", "80,90"])
def test_the_compile_goes_on_after_its_deadline(cache, arch):
    library = need(next(NVFATBIN.glob("**/libnvfatbin.so*"), None), "nvFatbin")
    cache.write("h.h", "#define V 1\n")
    cache.write("k.cu", '#include "h.h"\n' + kernel("V"))
    cache.start()
    script = """
        request = cubind.Request(pathlib.Path("k.cu"), arch=sys.argv[2], timeout=0.01)
        with paused():
            with raises(cubind.TimedOutError, "10 ms", "goes on"):
                cubind.compile(request)
            assert isinstance(cubind.compile_async(request).exception(), TimeoutError)
        until(lambda: cubind.lookup(request, timeout=None))
        assert cubind.compile(request, timeout=60).origin == "cache"
        until(lambda: len(os.listdir("/proc/self/task")) == 1)
    """
    env = {"CUBIND_TIMEOUT": 60, "LD_LIBRARY_PATH": library.parent}
    run_script(cache, PAUSING + script, cache.pid(), arch, env=env)
    assert cache.stats()["entries"] == len(arch.split(","))


def test_retries_after_a_deadline_share_one_thread(cache):
    cache.start()
    script = """
        with paused():
            for _ in range(50):
                with raises(cubind.TimedOutError):
                    cubind.compile(SAXPY, arch=90, timeout=0.001)
            assert len(os.listdir("/proc/self/task")) == 2
            patient = [cubind.compile_async(SAXPY, arch=90, timeout=60) for _ in range(3)]
        assert [each.result().origin for each in patient] == ["cache"] * 3
    """
    run_script(cache, PAUSING + script, cache.pid(), env={"CUBIND_TIMEOUT": 60})
    assert cache.counts("compiles", "coalesced", "hits") == (1, 0, 3)


def test_a_blocking_link_and_a_descriptor_keep_the_deadline(cache):
    cache.start()
    script = """
        from cubind import _compile, _native
        lib, out = _native.lib, ctypes.c_void_p()
        ptx = cubind.compile(SAXPY, arch=90).ptx
        request = _compile._link_request([ptx], {"arch": 90, "timeout": 0.01})
        with paused():
            assert (lib.cubind_link(request, out), out.value) == (14, None)
            job = _native.produce(lib.cubind_link_start, request)
            select.select([lib.cubind_job_fd(job)], [], [])
            assert lib.cubind_job_done(job) and lib.cubind_job_wait(job, out) == 14
        assert cubind.link([ptx], arch=90, timeout=60).cubin
    """
    run_script(cache, PAUSING + script, cache.pid(), env={"CUBIND_TIMEOUT": 60})


def test_a_compile_in_this_process_is_waited_for(cache):
    """Nothing would keep its result, so every later call would time out as well."""
    script = """
        source = "#include <cub/block/block_reduce.cuh>\\n" + SAXPY
        cubind.compile(SAXPY, arch=90, cache=False)
        assert cubind.compile(source, arch=90, cache=False, timeout=0.5).origin == "in-process"
        with raises(cubind.InvalidError, "timeout"):
            cubind.compile(SAXPY, arch=90, timeout=-1)
    """
    run_script(cache, script)


def test_id_headers_and_kernels(cache):
    source = '#include "a.h"\n#include <b.h>\n#include "a.h"\n#include "memory.h"\n' + kernel(1)
    source += "__global__ void tile(int *p) { __shared__ int s[96];"
    source += "s[*p] = 1; __syncthreads(); *p = s[1]; }"
    cache.write("src/k.cu", source)
    cache.write("src/a.h", "#pragma once\n")
    cache.write("inc/b.h", "\n")
    script = """
        import json
        request = cubind.Request(
            pathlib.Path("src/k.cu"), arch=90, options=["-Iinc"], headers={"memory.h": ""}
        )
        for use_cache in True, True, False:
            result = cubind.compile(request, cache=use_cache)
            headers = result.headers and list(map(str, result.headers))
            kernels = {k.name: [k.registers, k.shared_bytes] for k in result.kernels}
            print(json.dumps([result.id, headers, kernels]))
        plain = cubind.compile(SAXPY, arch="compute_90")
        assert (plain.headers, plain.kernels) == ([], [])
    """
    miss, hit, in_process = map(json.loads, run_script(cache, script).splitlines())
    options = ["-Iinc", "-Xptxas=-v"]
    log = direct.compile_file("src/k.cu", *options, cwd=cache.work, headers=[("memory.h", "")]).log
    reported = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers([^\n]*)", log, re.S)
    kernels = {name: [int(used), 384 * ("384 bytes smem" in rest)] for name, used, rest in reported}
    assert kernels["_Z4tilePi"][1] == 384
    assert miss == hit == [cache.entries()[0]["id"], ["src/a.h", "inc/b.h"], kernels]
    assert in_process == [None, None, kernels]
