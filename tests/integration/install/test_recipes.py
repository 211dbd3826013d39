"""Runs the cubind commands of docs/cluster.md, with its paths moved into the test's directory."""

import contextlib
import json
import os
import re
import shlex
import shutil

import pytest
from support import programs
from support.harness import BUILD, CUBIND, ROOT, kernel, wait_until
from support.needs import need
from support.servers import HOST, REDIS, Redis, free_ports, scrape
from support.sharing import compile_command

PAGE = (ROOT / "docs" / "cluster.md").read_text()


def moved(text, root):
    return re.sub(r'(?<=[ ="])/(opt|etc|run|var|tmp|shared)/', rf"{root}/\1/", text)


def recipe(heading, root):
    text = re.search(rf"^#+ {heading}\n.*?^```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]
    return moved(text, root)


@pytest.fixture
def machine(make_cache, tmp_path):
    """Makes caches for which `python serve.py` compiles a kernel for the GPU that GPU names."""
    serve = compile_command("k.cu", "-v") + ' --arch "$GPU"'
    for name, script in (("python", serve), ("srun", 'exec "$@"')):
        path = tmp_path / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    (tmp_path / "k.cu").write_text('#include "h.h"\n' + kernel("V"))
    (tmp_path / "h.h").write_text("#define V __CUDA_ARCH__\n")
    for name in ("opt", "shared", "tmp", "run", "etc/cubind", "var/cache"):
        (tmp_path / name).mkdir(parents=True)
    path = os.pathsep.join([str(tmp_path / "bin"), str(BUILD / "bin"), os.environ["PATH"]])
    return lambda name, gpu="sm_90": make_cache(name, PATH=path, GPU=gpu, TMPDIR=tmp_path)


def shell(cache, script, **options):
    return cache.run(["sh", "-ec", script], **options)


@pytest.fixture
def builder(machine, tmp_path):
    """Has run the page's first example, on an older GPU."""
    cache = machine("builder", gpu="sm_80")
    shell(cache, recipe("Record and prewarm", tmp_path))
    return cache


def test_bundles(builder, machine, tmp_path):
    export, mount, merge = recipe("Bundles", tmp_path).splitlines()
    shell(builder, export)
    assert ": bundle" in shell(machine("mounting"), mount).stderr
    assert ": cache" in shell(machine("merging"), f"{merge}\npython").stderr


@pytest.mark.usefixtures("builder")
def test_docker(machine, tmp_path):
    steps = dict(re.findall(r"^(RUN|ENV|CMD) (.*)", recipe("A Docker image.*?", tmp_path), re.M))
    shell(machine("build"), steps["RUN"])
    command = f"{steps['ENV']} {shlex.join(json.loads(steps['CMD']))}"
    assert "(sm_100): bundle" in shell(machine("container", gpu="sm_100"), command).stderr


@programs.needs_plain_build
def test_docker_with_nvcc(machine, tmp_path):
    builder, container = machine("builder"), machine("container")
    programs.script(
        builder, "bin/python", f"#!/bin/sh\n{shlex.join(map(str, programs.cubin_command()))}\n"
    )
    shell(builder, recipe("Record and prewarm", tmp_path))
    steps = dict(re.findall(r"^(RUN|ENV|CMD) (.*)", recipe("A Docker image.*?", tmp_path), re.M))
    serve = f"{steps['ENV']} cubinctl run --fail-on-miss=all -- python serve.py"
    assert "2 built" in shell(machine("build"), steps["RUN"]).stdout
    shell(container, serve)

    shell(builder, recipe("An image with Triton.*?", tmp_path))
    shutil.move(tmp_path / "app.bundle", tmp_path / "opt/app.bundle")
    shell(machine("second"), serve)


def test_kubernetes(machine, tmp_path):
    need(REDIS, "redis-server")
    manifest = moved((ROOT / "deploy/daemonset/daemonset.yaml").read_text(), tmp_path)
    command, exporter = map(json.loads, re.findall(r"command: (\[.*?\])", manifest, re.DOTALL))
    assert command[0] == CUBIND.name
    node = machine("node")
    node.socket = tmp_path / "run/cubind/socket"
    node.env.update(CUBIND_DIR=None, CUBIND_SOCKET=node.socket)
    shell(node, recipe("Signatures", tmp_path), cwd=tmp_path / "etc/cubind")

    (port,) = free_ports(1)
    socket = re.search(r"name: CUBIND_SOCKET, value: (.*?)}", manifest)[1]
    node.popen([*exporter[:-1], f"{HOST}:{port}"], env={"CUBIND_SOCKET": socket})
    with contextlib.closing(Redis(tmp_path)) as redis:
        command[command.index("--remote") + 1] = redis.url
        for origin in ("compiled", "remote"):
            node.start(*command[1:])
            assert f": {origin}" in shell(node, "python").stderr
            wait_until(redis.names)
            assert "cubind_remote_up 1" in wait_until(lambda: scrape(port))
            node.stop()
            shutil.rmtree(tmp_path / "var/cache/cubind")


def test_slurm(builder, machine, tmp_path):
    builder.ctl("export", tmp_path / "shared/app.bundle")
    node = machine("node")
    node.socket = tmp_path / "tmp/cubind-7/socket"
    done = shell(node, recipe("A Slurm job", tmp_path), env={"SLURM_JOB_ID": 7})
    assert ": bundle" in done.stderr
    assert node.pid()


@pytest.mark.usefixtures("builder")
def test_ci(machine, tmp_path):
    runner, script = machine(".cubind"), recipe("A CI step", tmp_path)
    assert "1 entry exported" in shell(runner, script).stdout
    runner.write("h.h", "#define V 0\n")
    assert "exported" not in shell(runner, script, status=1).stdout
