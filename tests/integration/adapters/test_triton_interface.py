"""The cache manager beside a stand-in for Triton, which also runs under the sanitizers."""

import os

import pytest
from support import dropin
from support.programs import expect

CACHE = """
import abc, os
from triton import libtriton

class CacheManager(abc.ABC):
    get_file = put = get_group = put_group = abc.abstractmethod(lambda self: None)

class FileCacheManager(CacheManager):
    def __init__(self, key, override=False, dump=False):
        self.key = key
    def _make_path(self, filename):
        return os.path.join(os.environ["OWN"], filename)
    def get_file(self, filename):
        return self._make_path(filename) if os.path.exists(self._make_path(filename)) else None
    def put(self, data, filename, binary=True):
        with open(self._make_path(filename), "wb") as file:
            file.write(data)
        return file.name
    def get_group(self, filename): ...
    def put_group(self, filename, group): ...
"""
PROGRAM = """
    import os, sys, types
    cuda = types.SimpleNamespace(get_device_name=lambda: os.environ.get("GPU", "H100"))
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)
    import triton.runtime.cache
    manager = triton.runtime.cache.FileCacheManager(os.environ.get("KEY", "key"))
    src = "another back end's"
    path = manager.get_file(sys.argv[1]) or manager.put(os.urandom(300000), sys.argv[1])
    print(open(path, "rb").read().hex())
"""


def run(outcome, cache, name="launcher.so", text=CACHE, version="3.6.0", **env):
    cache.write("site/triton/__init__.py", f"__version__ = '{version}'")
    dropin.extension(cache, "site/triton/libtriton.so")
    cache.write("site/triton/runtime/cache.py", text)
    own = cache.write(f"own-{os.urandom(4).hex()}/.keep", "").parent
    env |= {"PYTHONPATH": cache.work / "site", "OWN": own, "PYTHONDONTWRITEBYTECODE": 1}
    return expect(outcome, cache, dropin.python(PROGRAM, name), env=env).out


def test_a_launcher_is_kept_by_its_compiler_too(cache):
    assert run("miss", cache) == run("hit", cache) != run("miss", cache, CC="clang")
    run("miss", cache, KEY="another")
    run("disabled", cache, CUBIND_DISABLE=1)
    run("", cache, name="unknown.bin")


def test_an_autotuners_timings_are_kept_for_each_kind_of_gpu(cache):
    name = "k.autotune.json"
    assert (
        run("miss", cache, name) == run("hit", cache, name) != run("miss", cache, name, GPU="H20")
    )


@pytest.mark.parametrize(
    "change",
    [
        {"version": "4.0.0"},
        {"text": CACHE.replace("binary=True", "binary=True, lifetime=0")},
        {"text": CACHE.replace("_make_path", "_path_of")},
        {"text": CACHE.replace("get_file = ", "lock = get_file = ") + "    lock = None"},
    ],
    ids=["version", "signature", "private", "method"],
)
def test_an_unknown_interface_is_left_alone(cache, change):
    assert run("unsupported", cache, **change)
