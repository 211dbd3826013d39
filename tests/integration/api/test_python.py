"""The Python package's compile half, against a direct compile."""

from support import direct
from support.harness import SAXPY, kernel
from support.scripts import run_script
from support.sources import ENDLESS_TEMPLATES


def test_a_second_process_gets_the_whole_answer(cache):
    source = (
        '#include "n.h"\ntemplate <int M> __global__ void k(int *p) { int idle; *p = M * N + D; }'
    )
    expected = direct.compile_source(
        source, "k.cu", "-DD=3", headers=[("n.h", "#define N 2")], names=["k<5>"]
    )
    script = f"""
        result = cubind.compile({source!r}, name="k.cu", arch=90, options=iter(["-DD=3"]),
                                headers={{"n.h": "#define N 2"}}, name_expressions=["k<5>"])
        assert result.data == result.cubin == {expected.cubin!r}
        assert result.ptx == {expected.ptx.decode()!r}
        assert "idle" in result.log and result.log == {expected.log!r}
        assert result.lowered_names == {expected.lowered!r}
        assert (result.format, result.arch, result.ltoir) == ("cubin", "sm_90", None)
        assert result.compile_seconds > 0 and result.bypass_reason is None
        print(result.origin)
    """
    assert [run_script(cache, script) for _ in range(2)] == ["compiled\n", "cache\n"]


def test_errors_are_exceptions_with_the_log(cache):
    broken = kernel("nonsense")
    script = f"""
        import copy, pickle
        try:
            cubind.compile({broken!r}, name="k.cu", arch="sm_90")
        except cubind.CompileError as error:
            kept = pickle.loads(pickle.dumps(error))
        assert kept.log == {direct.compile_source(broken, "k.cu").log!r}
        assert "nonsense" in str(kept)

        with raises(cubind.CompileError, "gpu-architecture", "knows these archs", "sm_90"):
            cubind.compile(SAXPY, options=["--gpu-architecture=compute_30"])
        ptx = cubind.compile(SAXPY, arch="sm_90").ptx
        with raises(cubind.CompileError, "Unknown symbol '%undeclared'"):
            cubind.link([ptx.replace("ret;", "@%undeclared ret;")], arch="sm_90")
        with raises(OSError, "absent.cu"):
            cubind.compile(pathlib.Path("absent.cu"), arch="sm_90")
        with raises(cubind.ToolkitError, "nowhere"):
            cubind.compile(SAXPY, arch="sm_90", toolkit="nowhere")
        with raises(ValueError, "NUL"):
            cubind.compile(SAXPY, arch="sm_90", options=["-DA\\0B"])
        with raises(ValueError, "emit is 'exe'"):
            cubind.compile(SAXPY, emit="exe")
        with raises(TypeError, "list of strings"):
            cubind.compile(SAXPY, options="-G")
        with raises(TypeError, "must be a list"):
            cubind.link(ptx)
        with raises(TypeError, "no keyword 'headers'"):
            cubind.link([ptx], headers={{}})
        with raises(TypeError, "not int"):
            cubind.compile(5)
        with raises(TypeError, "copied"):
            copy.copy(cubind.compile(SAXPY, arch="sm_90"))
    """
    run_script(cache, script)


def test_flags(cache):
    script = """
        result = cubind.compile(SAXPY, arch="sm_90", cache=False)
        assert result.origin == "in-process" and "CUBIND_NO_CACHE" in result.bypass_reason
        with raises(cubind.CompileError, "cuda_fp16.h"):
            cubind.compile("#include <cuda_fp16.h>", arch="sm_90", default_includes=False)
        source, name = "__device__ char file[] = __FILE__;", os.path.abspath("k.cu")
        for real in False, True:
            code = cubind.compile(source, name=name, arch="sm_90", real_paths=real).cubin
            assert name.encode() in code
            for folder in "one", "two":
                moved = cubind.compile(SAXPY, name=f"/{folder}/k.cu", arch="sm_90", real_paths=real)
            assert moved.origin == ("compiled" if real else "cache")
    """
    run_script(cache, script)


def test_files_as_people_save_them(cache):
    expected = direct.compile_source(SAXPY, "k.cu")
    script = f"""
        directory = pathlib.Path("Über ein Pfad")
        directory.mkdir()

        def saved(text):
            yield "\\ufeff" + text
            yield text.replace("\\n", "\\r\\n")
            yield text.rstrip()
            yield ("// caf\\xe9\\n" + text).encode("latin-1")
            yield "// \\u6838\\u51fd\\u6570\\n" + text
            yield bytearray(text.encode("utf-16"))
            yield text.encode("utf-16-be")

        def on_disk(contents, name):
            path = directory / name
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
            return path

        def cubin(source, **more):
            return cubind.compile(source, arch="sm_90", **more).cubin

        for text in saved(SAXPY):
            assert cubin(text) == {expected.cubin!r}, text
            assert cubin(on_disk(text, "é.cu")) == cubin(SAXPY), text
            assert cubin('#include "h"', headers={{"h": text}}) == cubin(SAXPY), text
            on_disk(text, "disk.h")
            assert cubin("#include <disk.h>", options=[f"-I{{directory}}"]) == cubin(SAXPY), text
        for text in saved({expected.ptx.decode()!r}):
            for given in text, on_disk(text, "é.ptx"):
                linked = cubind.link([given], arch="sm_90")
                assert linked.cubin == {direct.link([expected.ptx + bytes(1)]).cubin!r}, text

        for byte, cause in (b"\\xff", "0xFF"), (b"\\0", "NUL"):
            text = b"// one\\n// " + byte + b"\\n" + SAXPY.encode()
            with raises(cubind.InvalidError, cause, "line 2"):
                cubin(text)
            with raises(cubind.InvalidError, cause, "odd.h"):
                cubin(SAXPY, headers={{"odd.h": on_disk(text, "odd.h")}})
        with raises(cubind.CompileError, "caf\\\\xe9"):
            cubin(b"nonsense; // caf\\xe9")
    """
    run_script(cache, script)


def test_many_and_futures(cache):
    sources = [kernel(value) for value in range(4)]
    script = f"""
        import asyncio, json, subprocess, threading, time
        sources = {sources!r}
        expected = {[direct.compile_source(each, None, "-DA").cubin for each in sources]!r}
        results = cubind.compile_many(sources * 40, arch="sm_90", options=iter(["-DA"]))
        assert [result.cubin for result in results] == expected * 40
        assert cubind.compile_many([]) == []

        mixed = [cubind.Request(sources[0], arch="sm_80"), cubind.Request("first", arch="sm_80"),
                 cubind.Request(sources[0], arch="second")]
        with raises(cubind.CompileError, "first"):
            cubind.compile_many(mixed)
        kinds = [type(each) for each in cubind.compile_many(mixed, return_exceptions=True)]
        assert kinds == [cubind.Result, cubind.CompileError, cubind.InvalidError]

        async def link():
            unit = await asyncio.wrap_future(cubind.compile_async(SAXPY, arch=90, emit="ltoir"))
            return await asyncio.wrap_future(cubind.link_async([unit], arch=90))
        assert b"saxpy" in asyncio.run(link()).cubin

        # A sanitizer's allocator does not survive a fork, so this one comes while the job waits.
        slow = cubind.compile_async(sys.argv[1], arch="sm_90")
        while not json.loads(subprocess.check_output([sys.argv[2], "stats", "--json"]))["running"]:
            time.sleep(0.01)
        if os.fork() == 0:
            os._exit(cubind.compile_async(mixed[0]).result(60).origin != "cache")
        assert slow.cancel()
        assert os.wait()[1] == 0
        while threading.active_count() > 1:
            time.sleep(0.01)
    """
    run_script(cache, script, ENDLESS_TEMPLATES, cache.bin / "cubinctl")
