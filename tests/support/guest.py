"""A Debian machine under QEMU, which has this tree in /src and is reached by ssh.

Its disks are as `make vm` made them, and what it writes is lost when it stops. It can open no
connection to the outside.
"""

import os
import platform
import re
import shlex
import subprocess
import time
from pathlib import Path

from support.harness import BUILD, DEPS, ROOT
from support.installing import output
from support.servers import HOST, free_ports

BOOT_SECONDS = 1800
CPUINFO = Path("/proc/cpuinfo")
BOARDS = {
    "x86_64": ("ttyS0", ["-machine", "q35", "-cpu", "Nehalem"]),
    "aarch64": ("ttyAMA0", ["-machine", "virt,gic-version=max", "-cpu", "neoverse-n1"]),
}
VARIABLES = {
    "CUBIND_TEST_DEPS": "/opt/deps",
    "CUDA_HOME": "/opt/deps/toolkit/nvidia/cu13",
    "LANG": "C.UTF-8",
    "PYTHONPATH": "/src/tests",
}


def accelerator(processor):
    """An emulated guest's clock counts instructions, so that a slow host causes no time-out."""
    has_extensions = processor != "x86_64" or re.search(r" (vmx|svm)\b", CPUINFO.read_text())
    if processor == platform.machine() and has_extensions and os.access("/dev/kvm", os.W_OK):
        return ["-accel", "kvm", "-cpu", "host", "-smp", "2"]
    return ["-accel", "tcg", "-icount", "shift=0"]


class Guest:
    def __init__(self, processor):
        self.processor = processor
        self.images = DEPS / "vm" / processor
        self.dir = ROOT / "build/vm" / processor
        self.ssh = ["ssh", "-F", str(self.dir / "ssh_config")]
        self.qemu = None

    def boot(self):
        (port,) = free_ports(1)
        disks = [self.images / "root.ext4", self.images / "deps.ext4", self.dir / "tree.ext4"]
        disks[-1].unlink(missing_ok=True)
        output("mkfs.ext4", "-q", "-O", "^has_journal", "-d", self.gather(), disks[-1], "2G")
        (self.dir / "ssh_config").write_text(
            f'HostName {HOST}\nPort {port}\nUser root\nIdentityFile "{self.images}/key"\n'
            "IdentitiesOnly yes\nBatchMode yes\nStrictHostKeyChecking no\n"
            "UserKnownHostsFile /dev/null\nLogLevel ERROR\nConnectTimeout 45\n"
            "KexAlgorithms curve25519-sha256\nControlMaster auto\nControlPersist yes\n"
            f'ControlPath "{self.dir}/ssh"\n'
        )
        console, board = BOARDS[self.processor]
        command = [f"qemu-system-{self.processor}", *board, *accelerator(self.processor)]
        command += ["-m", "4G", "-nodefaults", "-display", "none", "-snapshot"]
        command += ["-serial", f"file:{self.dir}/console.log", "-kernel", self.images / "kernel"]
        command += ["-append", f"root=/dev/vda rw console={console} mitigations=off"]
        if (self.images / "initrd").exists():
            command += ["-initrd", self.images / "initrd"]
        for disk in disks:
            command += ["-drive", f"file={disk},format=raw,if=virtio"]
        command += ["-netdev", f"user,id=net,restrict=on,hostfwd=tcp:{HOST}:{port}-:22"]
        command += ["-device", "virtio-net-pci,netdev=net,romfile="]
        self.qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        self.await_boot()

    def boot_id(self):
        command = [*self.ssh, "guest", "cat /proc/sys/kernel/random/boot_id"]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def await_boot(self, earlier=""):
        deadline = time.monotonic() + BOOT_SECONDS
        while self.boot_id() in ("", earlier):
            alive = not self.qemu or self.qemu.poll() is None
            assert alive and time.monotonic() < deadline, (self.dir / "console.log").read_text()
            time.sleep(2)
        ready = "systemctl is-system-running --wait && mount --mkdir /dev/vdc /src"
        output(*self.ssh, "guest", f"{ready} || ! systemctl --failed")

    def reboot(self):
        earlier = self.boot_id()
        self.run("systemd-run", "--quiet", "--on-active=1", "systemctl", "reboot")
        self.await_boot(earlier)

    def close(self):
        if self.qemu:
            self.qemu.terminate()
            self.qemu.wait()

    def run(self, *command):
        """Runs it in /src, with its output on ours."""
        variables = [f"{name}={value}" for name, value in VARIABLES.items()]
        line = shlex.join(["env", "-C", "/src", *variables, *map(str, command)])
        subprocess.run([*self.ssh, "guest", line], check=True)

    def pytest(self, *arguments):
        self.run("python3", "-m", "pytest", "-c", "tests/pytest.ini", "-v", *arguments)

    def copy(self, source, target, *flags):
        """A path in the guest begins with "guest:"."""
        rsync = ["rsync", "-rlpt", "--mkpath", "-e", shlex.join(self.ssh), *flags]
        subprocess.run([*rsync, source, target], check=True)

    def gather(self):
        """Returns a tree of the sources, with what was built for the guest in build/."""
        tree, rsync = self.dir / "tree", ["rsync", "-rlpt", "--mkpath", "--delete"]
        left_out = ["/build", "/dist", ".*", "__pycache__"]
        output(*rsync, *(f"--exclude={pattern}" for pattern in left_out), f"{ROOT}/", tree)
        build = BUILD if self.processor == platform.machine() else ROOT / "build" / self.processor
        parts = ["bin", "lib", "examples", "fake", "tests", "unit", "obj"]
        wanted = [*(f"--include=/{part}" for part in parts), "--exclude=/*"]
        output(*rsync, *wanted, f"{build}/", tree / "build")
        return tree
