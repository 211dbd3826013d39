"""A real kube-apiserver on 127.0.0.1, and pods that run from their specs in namespaces."""

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from support.harness import DEPS
from support.needs import need
from support.servers import HOST, Server, free_ports


def program(package, name):
    return need(next(DEPS.glob(f"{package}/bin/{name}"), None), name)


class Cluster(Server):
    """It validates and admits. It has no nodes, so it runs nothing."""

    def __init__(self, directory):
        self.directory = Path(directory)
        client, peer, self.port = free_ports(3)
        self.etcd, url, peers = Server(), f"http://{HOST}:{client}", f"http://{HOST}:{peer}"
        command = [
            program("etcd", "etcd"),
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
        ]
        command += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
        self.etcd.launch([*command, f"--initial-cluster=default={peers}"], directory, lambda: True)

        (self.directory / "tokens").write_text("test,admin,1,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", self.directory / "accounts.pem"], check=True)
        flags = f"""--etcd-servers={url} --bind-address={HOST} --advertise-address={HOST}
            --secure-port={self.port} --cert-dir=. --token-auth-file=tokens
            --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount
            --service-account-key-file=accounts.pem --service-account-signing-key-file=accounts.pem
            --service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24"""
        command = [program("kubernetes-server", "kube-apiserver"), *flags.split()]
        self.launch(
            command,
            directory,
            lambda: self.kubectl("get", "--raw=/readyz", check=False).returncode == 0,
        )

    def close(self):
        super().close()
        self.etcd.close()

    def kubectl(self, *arguments, given=None, check=True):
        command = [program("kubernetes-client", "kubectl"), f"--server=https://{HOST}:{self.port}"]
        command += [
            "--token=test",
            "--insecure-skip-tls-verify",
            "--warnings-as-errors",
            *arguments,
        ]
        env = {"HOME": str(self.directory)}
        done = subprocess.run(command, input=given, env=env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def apply(self, level, kustomization):
        """Submits it in a new namespace with that pod security level. Returns objects by kind."""
        name = f"{level}-{os.urandom(4).hex()}"
        self.kubectl("create", "namespace", name)
        labels = [f"pod-security.kubernetes.io/{mode}={level}" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", name, *labels)
        done = self.kubectl("apply", "-n", name, "--validate=strict", "-ojson", "-k", kustomization)
        made = json.loads(done.stdout)
        return {each["kind"]: each for each in made.get("items", [made])}


class Pod:
    """Every image is this machine's root, with `image` copied over it."""

    def __init__(self, cache, spec, image, secrets, config=(), host=None):
        self.cache, self.spec, self.image, self.config = cache, spec, image, dict(config)
        self.group = spec["securityContext"].get("fsGroup", 0)
        self.volumes = {
            each["name"]: self.make_volume(each, secrets, host) for each in spec["volumes"]
        }

    def make_volume(self, volume, secrets, host):
        if "hostPath" in volume:
            path = host / volume["hostPath"]["path"].lstrip("/")
            path.mkdir(parents=True, exist_ok=True)
            return path
        path = Path(tempfile.mkdtemp(dir=self.cache.work))
        os.chown(path, 0, self.group)
        path.chmod(0o2777 if "emptyDir" in volume else 0o755)
        for file in secrets if "secret" in volume else []:
            (path / file.name).write_bytes(file.read_bytes())
            os.chown(path / file.name, 0, self.group)
            (path / file.name).chmod(volume["secret"]["defaultMode"])
        return path

    def start(self, container, command, env=(), workdir="/"):
        """The command is the first process of new PID, mount and UTS namespaces."""
        scratch = Path(tempfile.mkdtemp(dir=self.cache.work))
        root = scratch / "root"
        steps = [
            ["mount", "-t", "tmpfs", "none", scratch],
            ["mkdir", root, scratch / "upper", scratch / "work"],
            [
                "mount",
                "-t",
                "overlay",
                "none",
                root,
                f"-olowerdir=/,upperdir={scratch}/upper,workdir={scratch}/work",
            ],
            ["cp", "-a", f"{self.image}/.", root],
            ["chmod", "a+rx", root, f"{root}{Path.home()}"],
            ["mount", "-t", "proc", "proc", root / "proc"],
            ["mount", "--rbind", "/dev", root / "dev"],
            ["hostname", scratch.name.replace("_", "x")],
        ]
        for mount in container["volumeMounts"]:
            at = f"{root}{mount['mountPath']}"
            mode = "bind,ro" if mount.get("readOnly") else "bind"
            steps += [["mkdir", "-p", at], ["mount", "-o", mode, self.volumes[mount["name"]], at]]
        if container.get("securityContext", {}).get("readOnlyRootFilesystem"):
            steps += [["mount", "-o", "remount,bind,ro", root]]
        security = self.spec["securityContext"]
        user = [f"--reuid={security['runAsUser']}", f"--regid={security.get('runAsGroup', 0)}"]
        user += [f"--groups={self.group}", "--no-new-privs", "--bounding-set=-all"]
        variables = {"PATH": "/usr/local/bin:/usr/local/cuda/bin:/usr/bin:/bin"}
        variables.update(self.config if container.get("envFrom") else {})
        variables.update(
            {each["name"]: each["value"] for each in container.get("env", [])}, **dict(env)
        )
        assignments = [f"{name}={value}" for name, value in variables.items()]
        steps += [
            [
                "exec",
                "chroot",
                root,
                "setpriv",
                *user,
                "env",
                "-iC",
                workdir,
                *assignments,
                *command,
            ]
        ]
        script = "\n".join(shlex.join(map(str, step)) for step in steps)
        return self.cache.popen(
            ["unshare", "--mount", "--uts", "--pid", "--kill-child", "sh", "-ec", script]
        )

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        process.out, process.err = process.communicate(timeout=300)
        assert process.returncode == 0, process.out + process.err
        return process
