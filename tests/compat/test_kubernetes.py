"""The manifests in deploy/: a real API server admits them, and they do what the manual says."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import tarfile

import pytest
from support import dropin, programs
from support.harness import DEPS, ROOT, kernel, listener_pid, wait_until
from support.isolation import need_root
from support.kubernetes import Cluster, Pod
from support.servers import Redis, Seaweed
from support.sharing import keygen

pytestmark = pytest.mark.long

DEPLOY = ROOT / "deploy"
PAGE = (ROOT / "docs/kubernetes.md").read_text()
NVRTC = "from support import direct; direct.compile_source(open('k.cu').read(), 'k.cu')"
# One compile each of NVRTC, nvcc and Triton.
SERVER = f"""{sys.executable} -c "{NVRTC}"
{shlex.join(map(str, programs.cubin_command(output="/tmp/k.cubin")))}
{sys.executable} {dropin.SOURCES}/triton_program.py 256
"""
IMAGE_VARIABLES = {"PYTHONPATH": f"{ROOT}/tests:{DEPS}/triton-3.6.0", "CUBIND_LOG": "stderr"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as server:
        yield server


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """What the Dockerfile puts into cubind's image, and the service's own files."""
    need_root()
    made, image = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("image")
    subprocess.run(["make", "-sC", ROOT, "dist", f"DIST={made}"], check=True)
    with tarfile.open(next(made.glob("*.tar.gz"))) as archive:
        archive.extractall(made / "tree", filter="tar")
    shutil.move(next((made / "tree").iterdir()), image / "cubind")
    (image / "app").mkdir()
    (image / "app/k.cu").write_text(kernel(1))
    (image / "app/serve").write_text(SERVER)
    return image


@pytest.fixture
def secrets(cache):
    keygen(cache, "cluster")
    return [cache.work / "cluster.key", cache.work / "cluster.pub"]


@pytest.fixture
def remote(request, tmp_path):
    """The variables that name it."""
    if getattr(request, "param", "redis") == "redis":
        with contextlib.closing(Redis(tmp_path)) as server:
            yield {"CUBIND_REMOTE": server.url}
    else:
        with contextlib.closing(Seaweed(tmp_path)) as server:
            yield {"CUBIND_REMOTE": f"s3://{server.BUCKET}", **server.variables()}


def outcomes(process):
    return [reason or what.split()[-1] for what, reason in programs.OUTCOME.findall(process.err)]


def serve(cache, objects, image, secrets, remote, uid=None, job=False):
    """Runs a new pod of the base to its end, and returns what became of its compiles."""
    spec = json.loads(json.dumps(objects["Deployment"]["spec"]["template"]["spec"]))
    if uid is not None:
        spec["securityContext"].update(runAsUser=uid, runAsGroup=0)
    pod = Pod(cache, spec, image, secrets, {**objects["ConfigMap"]["data"], **remote})
    (init,), (server,) = spec["initContainers"], spec["containers"]
    pod.run(init, init["command"])
    stop = shlex.join(server["lifecycle"]["preStop"]["exec"]["command"])
    command = ["sh", "-ec", f". ./serve; {stop}"]
    if job:
        command = [*json.loads(re.search(r"command: (\[.*\])", PAGE)[1]), "sh", "-e", "serve"]
    return outcomes(pod.run(server, command, IMAGE_VARIABLES, "/app"))


@pytest.mark.parametrize("name", ["base", "daemonset"])
def test_only_the_base_is_admitted_as_restricted(cluster, name):
    objects = cluster.apply("restricted" if name == "base" else "privileged", DEPLOY / name)
    template = (objects.get("Deployment") or objects["DaemonSet"])["spec"]["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": template["spec"]}
    restricted = cluster.apply("restricted", DEPLOY / "base")["Deployment"]["metadata"]["namespace"]
    done = cluster.kubectl("create", "-n", restricted, "-f-", given=json.dumps(pod), check=False)
    assert ("violates PodSecurity" in done.stderr, done.returncode) == ((name != "base",) * 2)


def test_the_manuals_overlay(cluster, tmp_path):
    shutil.copytree(DEPLOY, tmp_path / "cubind/deploy")
    (tmp_path / "kustomization.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    objects = cluster.apply("restricted", tmp_path)
    (server,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert server["image"].startswith("vllm/") and "command" not in server
    assert objects["ConfigMap"]["data"]["CUBIND_REMOTE"].startswith("s3://")


def test_the_dockerfile_copies_what_the_base_does(cluster):
    spec = cluster.apply("restricted", DEPLOY / "base")["Deployment"]["spec"]["template"]["spec"]
    command = re.search(r"^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.M)[1]
    assert json.loads(command) == spec["initContainers"][0]["command"]


@pytest.mark.parametrize(
    ("remote", "job"), [("redis", False), ("s3", False), ("s3", True)], indirect=["remote"]
)
def test_a_second_pod_with_an_empty_disk_hits(cluster, cache, image, secrets, remote, job):
    objects = cluster.apply("restricted", DEPLOY / "base")
    assert serve(cache, objects, image, secrets, remote, job=job) == ["miss"] * 3
    for uid in None, 0, 1000680000:
        assert serve(cache, objects, image, secrets, remote, uid) == ["hit"] * 3


def test_the_daemonset(cluster, cache, image, secrets, remote):
    spec = cluster.apply("privileged", DEPLOY / "daemonset")["DaemonSet"]["spec"]["template"][
        "spec"
    ]
    daemon, host = spec["containers"][0], cache.work / "node"
    command = [f"/cubind/bin/{daemon['command'][0]}", *daemon["command"][1:]]
    command[command.index("--remote") + 1] = remote["CUBIND_REMOTE"]
    Pod(cache, spec, image, secrets, host=host).start(daemon, command)
    wait_until(lambda: listener_pid(host / "run/cubind/socket"))

    def client(*command):
        volumes = [spec["volumes"][0], {"name": "tmp", "emptyDir": {}}]
        pod = Pod(cache, {**spec, "volumes": volumes}, image, [], host=host)
        mounts = [*spec["containers"][1]["volumeMounts"], {"name": "tmp", "mountPath": "/tmp"}]
        env = {**IMAGE_VARIABLES, "HOME": "/tmp"}
        return pod.start({"volumeMounts": mounts}, ["/cubind/bin/cubinctl", *command], env, "/app")

    def run_server():
        process = client("run", "--", "sh", "-e", "serve")
        process.err = process.communicate(timeout=300)[1]
        return outcomes(process)

    assert run_server() == ["miss"] * 3
    assert run_server() == ["hit", "miss", "miss"]
    assert "permission denied" in client("stop").communicate()[1]

    objects = cluster.apply("restricted", DEPLOY / "base")
    assert serve(cache, objects, image, secrets, remote) == ["hit", "miss", "miss"]
    assert run_server() == ["hit"] * 3
