"""Runs the examples of the README and docs/, and follows their links.

The driver is the stand-in, so these show that the examples are accepted, and prove no launch. The
recipes for clusters are in test_recipes.py, and the installation's commands in test_install.py.
"""

import json
import os
import re
import sys
import textwrap

import pytest
from support import direct
from support.harness import BUILD, DEPS, ROOT, SAXPY, kernel
from support.needs import need_program
from support.scripts import fake_driver, host_variables, run_script

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
REDUCE = "template <class T, int M> __global__ void reduce(T *p) { *p = M; }\n"

C_PROGRAM = """#include <cubind.h>
#include <stdio.h>
int main(void)
{{
    const char *source = {source}, *ptx = NULL;
    float a = 2;
    void *x = NULL, *y = NULL;
    int n = 0;
    cubind_status status = CUBIND_OK;
    cubind_result *unit, *other, *linked;
    cubind_module *module;
    cubind_kernel *kernel;
    cubind_launch_config config = {{ sizeof(config), {{ 1 }}, {{ 1 }} }};
    cubind_request lto = {{ sizeof(lto), .source = source, .emit = CUBIND_FORMAT_LTOIR }};
    if (cubind_compile(&lto, &unit) || cubind_compile_source("__global__ void k() {{}}", &other) ||
        cubind_load_source(source, &module) || cubind_module_kernel(module, "saxpy", &kernel))
        return 2;
    ptx = cubind_result_data(other, CUBIND_FORMAT_PTX, NULL);
    {{
{example}
        if (status)
            fprintf(stderr, "%s\\n", cubind_last_error());
    }}
}}
"""


def examples(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    assert found, f"{page} has no example in {language}"
    return found


C_EXAMPLES = examples("docs/api.md", "c")


@pytest.fixture
def user(make_cache):
    """A directory with the files that the examples name, and the programs on the PATH."""
    fatbin = os.pathsep.join(str(path.parent) for path in DEPS.glob("fatbin/**/libnvfatbin.so*"))
    cache = make_cache(**fake_driver(), PATH=f"{BUILD / 'bin'}:{os.environ['PATH']}")
    cache.env["LD_LIBRARY_PATH"] = f"{cache.env['LD_LIBRARY_PATH']}:{fatbin}"
    for name, text in {
        **dict.fromkeys(["saxpy.cu"], SAXPY),
        **dict.fromkeys(["reduce.cu", "kernels/reduce.cu"], REDUCE),
        "a.cu": kernel(1, "a"),
        "b.cu": kernel(2, "b"),
        "app.py": "from support import direct; assert direct.cubin_of(1)",
    }.items():
        cache.write(name, text)
    cache.write("kernels.fatbin", (BUILD / "examples/hello.fatbin").read_bytes())
    return cache


def test_the_readmes_commands(user):
    script = examples("README.md", "sh")[1].replace("python", sys.executable)
    script = script.replace("~/.cubind", str(user.dir))
    env = {**host_variables(user), "PYTHONPATH": ROOT / "tests", "CUDA_HOME": direct.toolkit_root()}
    done = user.run(["sh", "-ec", script], env=env)
    assert re.findall(r"\d hits?, \d miss", done.stderr) == ["0 hits, 1 miss", "1 hit, 0 miss"]
    assert "1 hit, 0 fetched" in done.stdout


def test_cubinctls_commands(user):
    for script in examples("docs/cli.md", "sh"):
        done = user.run([need_program("bash"), "-eo", "pipefail", "-c", script])
    assert "reduce.cu" in done.stdout and any(entry["pinned"] for entry in user.entries())
    for name in "saxpy.cubin", "reduce.cubin", "app.cubin":
        assert (user.work / name).read_bytes().startswith(b"\x7fELF")


def build_and_run(user, compiler, source):
    library = BUILD / "lib"
    build = [compiler, source, f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}"]
    user.run([*build, "-Werror", "-lcubind", "-Wl,--allow-shlib-undefined"])
    assert user.run(["./a.out"], env=host_variables(user)).stderr == ""


@pytest.mark.parametrize("example", C_EXAMPLES, ids=map(str, range(len(C_EXAMPLES))))
def test_c(user, example):
    program = C_PROGRAM.format(source=json.dumps(SAXPY), example=example)
    build_and_run(user, "cc", user.write("example.c", program))
    assert user.stats()["entries"] >= 3


def test_cpp(user):
    (example,) = examples("docs/api.md", "cpp")
    main = f"int main() {{ const char *source = {json.dumps(SAXPY)};\n{example}}}"
    build_and_run(user, "c++", user.write("example.cpp", f"#include <cubind.hpp>\n{main}"))
    assert user.stats()["entries"] == 1


def test_python(user):
    """The first example needs CuPy, and the last shows a call's form."""
    _, linking, service, many, _ = examples("docs/python.md", "python")
    script = f"""import asyncio
from pathlib import Path
source, sources, sizes = SAXPY, [SAXPY], (1, 2)
ptx_text = cubind.compile(SAXPY).ptx
{linking}
{service}
async def main():
{textwrap.indent(many, "    ")}
    assert linked.cubin and result.cubin and len(results) == 2
asyncio.run(main())
"""
    run_script(user, script)
    assert user.stats()["compiles"] == 6


def test_every_reason_is_explained(cache):
    stats = cache.stats()
    for page, prefix in ("troubleshooting.md", "bypassed_"), ("cli.md", "missed_"):
        reasons = {name.removeprefix(prefix) for name in stats if name.startswith(prefix)}
        rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / page).read_text(), re.M)
        assert reasons and reasons <= set(re.findall(r"`(\w+)`", " ".join(rows)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES if f"{page.name})" not in readme] == ["README.md"]
