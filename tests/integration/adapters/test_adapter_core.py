"""A framework that is made up for these tests gets an adapter by a line and a module, and no C."""

import json
import shutil

import pytest
from support import dropin
from support.isolation import install_for_all
from support.programs import expect, why_missed

FRAMEWORK = """
import os
from . import toy_native

def build(path):
    return open(path).read() + os.urandom(4).hex()
"""
ADAPTER = """
import os
from . import core

def install(toy):
    real = toy.build

    def build(path):
        key = core.Key("toy", "model", {"size": "4"}, "sm_90", [os.path.dirname(path)])
        with core.Lookup(key) as lookup:
            if not lookup.hit:
                lookup.files = {"out": real(path).encode()}
                lookup.put(lookup.files, [path])
            return lookup.files["out"].decode()

    def add(text):
        core.Lookup(many, core.Mode.REPLACE).put({"v": text.encode()}, one_of_many=True)

    many = core.Key("toy-graph", "graph", {})
    toy.build, toy.add = build, add
    toy.values = lambda: [files["v"].decode() for files in core.values(many)]
"""


@pytest.fixture
def toy(cache):
    cache.bin = install_for_all(cache.work)
    shutil.copy(dropin.DROPIN, cache.work / "lib")
    package = cache.work / "lib/cubind/python/cubind_adapters"
    with (package / "table.txt").open("a") as table:
        table.write("toy 1 PyInit_toy_native toy\n")
    cache.write(package / "toy.py", ADAPTER)
    cache.write("site/toy/__init__.py", FRAMEWORK)
    dropin.extension(cache, "site/toy/toy_native.so")

    def run(outcomes, code, *flags):
        command = dropin.python(f"import toy; print({code})")
        env = {"PYTHONPATH": cache.work / "site", "PYTHONDONTWRITEBYTECODE": 1}
        return expect(outcomes, cache, command, *flags, env=env).out.strip()

    return run


def test_an_entry_depends_on_files_wherever_they_lie(cache, toy):
    one, two = (cache.write(f"{name}/model.txt", "first") for name in ("one", "two"))
    assert toy("miss", f"toy.build('{one}')") == toy("hit", f"toy.build('{two}')")
    cache.write(two, "second")
    assert toy("miss", f"toy.build('{two}')").startswith("second")
    assert f"{two} changed" in why_missed(cache)


def test_its_name_appears_everywhere(cache, toy):
    code = f"toy.build('{cache.write('model.txt', '')}')"
    toy("", code, "--only", "triton")
    toy("miss", code, "--only", "toy")
    assert cache.counts("misses_toy", "hits_toy") == (1, 0)
    assert "  toy " in cache.ctl("stats").stdout
    assert 'by_compiler_total{compiler="toy"} 1' in cache.ctl("stats", "--prometheus").stdout
    (entry,) = json.loads(cache.ctl("ls", "--json", "--kind", "toy").stdout)
    assert (entry["name"], entry["arch"]) == ("model", "sm_90")
    assert json.loads(cache.ctl("explain", "--json").stdout)[0]["kind"] == "toy"
    cache.stop()
    assert cache.counts("misses_toy") == (1,)


def test_a_key_has_several_values_and_needs_no_lease(cache, toy):
    assert toy("", "toy.values()") == "[]"
    toy("miss miss miss", "toy.add('a'), toy.add('b'), toy.add('a')")
    for _ in range(2):
        assert toy("hit", "sorted(toy.values())") == "['a', 'b']"
        cache.stop()
    assert [entry["kind"] for entry in cache.entries()] == ["toy-graph"] * 2


@pytest.mark.parametrize(
    ("broken", "outcome"), [("toy.py", "unsupported"), ("core.py", ""), ("__init__.py", "")]
)
def test_a_fault_in_an_adapter_leaves_the_framework_alone(cache, toy, broken, outcome):
    cache.write(f"lib/cubind/python/cubind_adapters/{broken}", "1 / 0")
    assert toy(outcome, f"toy.build('{cache.write('model.txt', 'text')}')").startswith("text")


def test_a_python_with_no_framework_runs_none_of_it(cache):
    cache.write("site/sitecustomize.py", "print('mine')")
    code = "import ctypes, os, sys; print([m for m in sys.modules if 'cubind' in m], sys.path)"
    env = {"PYTHONPATH": cache.work / "site"}
    plain = cache.run(dropin.python(code), env=env).stdout
    assert expect("", cache, dropin.python(code), env=env).out == plain
    assert plain.startswith("mine\n[] ")
    assert "PYTHON" not in cache.ctl("env").stdout
