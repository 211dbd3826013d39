"""The cache manager beside a stand-in for Triton, which also runs under the sanitizers."""

import os

import pytest
from support import dropin
from support.harness import BUILD
from support.programs import expect

CACHE = """
import abc, os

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
    import importlib, os, sys, types
    cuda = types.SimpleNamespace(get_device_name=lambda: os.environ.get("GPU", "H100"))
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)
    module, name = os.environ["TRITON_CACHE_MANAGER"].split(":")
    manager = getattr(importlib.import_module(module), name)("key")
    path = manager.get_file(sys.argv[1]) or manager.put(os.urandom(300000), sys.argv[1])
    print(open(path, "rb").read().hex())
"""


def run(outcome, cache, name="launcher.so", text=CACHE, version="3.6.0", **env):
    cache.write("site/triton/__init__.py", f"__version__ = '{version}'")
    cache.write("site/triton/runtime/cache.py", text)
    own = cache.write(f"own-{os.urandom(4).hex()}/.keep", "").parent
    env |= {"PYTHONPATH": cache.work / "site", "OWN": own, "PYTHONDONTWRITEBYTECODE": 1}
    return expect(outcome, cache, dropin.python(PROGRAM, name), env=env).out


def test_a_launcher_is_kept_by_its_compiler_too(cache):
    assert run("miss", cache) == run("hit", cache) != run("miss", cache, CC="clang")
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
    assert run("", cache, **change)


def test_the_path_gains_one_module_at_its_end(cache):
    ours = BUILD / "lib/cubind/python"
    assert [path.name for path in ours.glob("[!_]*")] == ["cubind_triton.py"]
    show = ["sh", "-c", 'echo "$PYTHONPATH $TRITON_CACHE_MANAGER"']
    twice = ["run", "--", cache.bin / "cubinctl", "run", "--", *show]
    for given, path in (None, ours), ("", ours), ("a:b", f"a:b:{ours}"):
        env = {**dropin.variables(cache), "PYTHONPATH": given}
        assert cache.ctl(*twice, env=env).stdout == f"{path} cubind_triton:Manager\n"
    assert cache.ctl(*twice, env={**env, "TRITON_CACHE_MANAGER": "my:Own"}).stdout == "a:b my:Own\n"
    assert "cubind_triton:Manager" in cache.ctl("env").stdout
    for printed in (
        cache.ctl("env", "--only=nvcc"),
        cache.ctl("env", env={"TRITON_CACHE_MANAGER": "a:B"}),
    ):
        assert "TRITON" not in printed.stdout
        assert "PYTHONPATH" not in printed.stdout
