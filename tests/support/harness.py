"""Runs the built programs against a cache in a temporary directory."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import struct
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("CUBIND_TEST_BUILD", "build")).resolve()
DEPS = (ROOT / os.environ.get("CUBIND_TEST_DEPS", "build/deps")).resolve()
CUBIND = BUILD / "bin" / "cubind"
CUBINCTL = BUILD / "bin" / "cubinctl"
LIBCUBIND = BUILD / "lib" / "libcubind.so"
NVFATBIN = DEPS / "fatbin"  # NVIDIA's wheel of nvFatbin

# Its wheels of NVRTC and nvJitLink, by release. `make check` fetches the two that are named below.
WHEELS = {
    line.split()[0]: DEPS / f"cuda-{line.split()[0]}"
    for line in (ROOT / "scripts/requirements/releases.txt").read_text().splitlines()
    if not line.startswith("#")
}
CUDA12 = WHEELS["12.8"]
CUDA_LATEST = list(WHEELS.values())[-1]

SAXPY = """extern "C" __global__ void saxpy(float a, const float *x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = a * x[i] + y[i];
}
"""


def kernel(value, name="k"):
    """A small source whose code depends on the C expression `value`."""
    return f'extern "C" __global__ void {name}(int *p) {{ *p = {value}; }}\n'


def sanitizer_runtime():
    """The library that a program must preload to use this build's libraries, or None."""
    for line in subprocess.check_output(["ldd", LIBCUBIND], text=True).splitlines():
        if "libasan" in line or "libtsan" in line:
            return line.split()[2]
    return None


def wait_until(condition, timeout=30):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.01)
    return value


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def process_name(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except (FileNotFoundError, ProcessLookupError):
        return None


def children(pid):
    try:
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        return [int(child) for task in tasks for child in task.read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def descriptors(pid):
    """What each one's path in /proc leads to. One that is closed meanwhile is left out."""
    found = {}
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[path] = os.readlink(path)
    return found


def listener_pid(path):
    """The process behind a Unix socket, or None."""
    try:
        directory = os.open(Path(path).parent, os.O_PATH)
    except OSError:
        return None
    try:
        with socket.socket(socket.AF_UNIX) as peer:
            peer.settimeout(5)
            peer.connect(f"/proc/self/fd/{directory}/{Path(path).name}")
            return struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[
                0
            ]
    except OSError:
        return None
    finally:
        os.close(directory)


def origin_in(messages, arch):
    return messages.rpartition(f"({arch}): ")[2].split(",")[0].strip()


class Cache:
    """One cache directory and its daemon, which starts on demand unless `start` is called."""

    def __init__(self, work, name="cache", **variables):
        self.work = Path(work)
        self.dir = self.work / name
        self.socket = self.dir / "socket"
        self.log = self.work / f"{name}.log"
        self.process = None
        self.started = []
        self.bin = BUILD / "bin"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("CUBIND_")}
        self.env.update(CUBIND_DIR=str(self.dir), CUBIND_IDLE_TIMEOUT="120", **variables)
        # A sanitizer's report lands here, from whichever process, and fails the test.
        self.reports = self.work / f"{name}-sanitizer"
        for variable in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
            self.env[variable] = f"{self.env.get(variable, '')}:log_path='{self.reports}'"
        # LeakSanitizer guesses where a loaded library's thread-local data lies, and can crash.
        self.env["ASAN_OPTIONS"] += ":intercept_tls_get_addr=0"

    def popen(self, command, env=None, cwd=None, **options):
        """Starts any command with this cache's variables. In `env`, None unsets one."""
        merged = {k: str(v) for k, v in {**self.env, **(env or {})}.items() if v is not None}
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        options.setdefault("errors", "surrogateescape")
        arguments = list(map(str, command))
        self.started.append(
            subprocess.Popen(arguments, env=merged, cwd=cwd or self.work, **options)
        )
        return self.started[-1]

    def run(self, command, status=0, timeout=120, **options):
        """Runs a command to its end, and checks its exit status unless that is None."""
        with self.popen(command, **options) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert status in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def ctl(self, *arguments, **options):
        return self.run([self.bin / "cubinctl", *arguments], **options)

    def stats(self, **options):
        return json.loads(self.ctl("stats", "--json", **options).stdout)

    def counts(self, *names):
        stats = self.stats()
        return tuple(stats[name] for name in names)

    def entries(self, **options):
        return json.loads(self.ctl("ls", "--json", **options).stdout)

    def write(self, path, contents):
        """Writes a file under the working directory, and returns its path."""
        path = self.work / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def compile(self, file, *options, flags=(), arch="sm_90", command="compile", **run_options):
        """Returns the output's bytes, and where they came from: "compiled", "cache", ..."""
        out = self.work / f"out-{time.monotonic_ns()}"
        files = file if isinstance(file, list) else [file]
        arguments = [command, *files, "--arch", arch, "-v", "-o", out, *flags, "--", *options]
        done = self.ctl(*arguments, **run_options)
        code = out.read_bytes()
        out.unlink()
        return code, origin_in(done.stderr, arch)

    def spawn_compile(self, file, *options, **more):
        """Starts a compile. Give the process to `finish`."""
        out = self.work / f"out-{time.monotonic_ns()}"
        arguments = ["compile", file, "--arch", "sm_90", "-v", "-o", out, "--", *options]
        process = self.popen([self.bin / "cubinctl", *arguments], **more)
        process.output_file = out
        return process

    def finish(self, process):
        """Returns as `compile` does."""
        _, err = process.communicate(timeout=120)
        assert process.returncode == 0, err
        return process.output_file.read_bytes(), origin_in(err, "sm_90")

    def workers(self, role="job"):
        """The pids of the daemon's running jobs, or of its "spare" or "prefix" workers."""
        forks = [fork for server in children(self.pid()) for fork in children(server)]
        return [fork for fork in forks if process_name(fork) == f"cubind-{role}"]

    def link(self, inputs, *options, **more):
        return self.compile(list(inputs), *options, command="link", **more)

    def start(self, *flags, wrapper=(), **options):
        """Runs the daemon in the foreground, with its messages in `log`."""
        # By default a system daemon takes the machine's socket, where every client looks first.
        if "--system" in flags and not self.env.get("CUBIND_SOCKET"):
            flags = ("--socket", self.socket, *flags)
        with self.log.open("a") as log:
            self.process = self.popen(
                [*wrapper, self.bin / "cubind", *flags], stdout=log, stderr=log, **options
            )
        wait_until(lambda: self.process.poll() is not None or self.pid())
        assert self.process.poll() is None, self.log.read_text()
        return self.process

    def logs(self, text):
        """Waits for words in `log`. A daemon may answer first, and write them afterwards."""
        with contextlib.suppress(AssertionError):
            wait_until(lambda: text in self.log.read_text())
        assert text in self.log.read_text()

    def pad_store(self, count):
        """Adds entries that no request leads to. The daemon must be stopped."""
        with contextlib.closing(sqlite3.connect(self.dir / "store.db")) as db, db:
            db.execute("PRAGMA cache_size = -200000")
            db.execute(
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
                " INSERT INTO entries SELECT NULL, randomblob(32), randomblob(32), 'compile', 'k',"
                " 'sm_90', 'compiled', 1000, 0, i, i, 0, 0 FROM n",
                [count],
            )

    def pid(self):
        return listener_pid(self.socket)

    def stop(self, how=signal.SIGTERM):
        """Ends the daemon, if there is one, and waits until it is gone."""
        process, self.process = self.process, None
        pid = process.pid if process and process.poll() is None else self.pid()
        if pid and pid != os.getpid():
            with contextlib.suppress(ProcessLookupError):
                # Sent later, it could cancel the stop that LeakSanitizer waits for at exit.
                if how != signal.SIGKILL:
                    os.kill(pid, signal.SIGCONT)
                os.kill(pid, how)
            # Its socket listens on while a child of it is between fork and exec.
            wait_until(lambda: not is_running(pid) and self.pid() != pid)
        if process:
            status = process.wait()
            assert how != signal.SIGTERM or status in (0, -signal.SIGKILL), self.log.read_text()

    def close(self):
        # A client that a failed test has left behind would start another daemon.
        for process in self.started:
            if process is not self.process and process.poll() is None:
                process.kill()
                process.wait()
        self.stop()
        reports = [path.read_text() for path in self.work.glob(f"{self.reports.name}.*")]
        assert not reports, "\n".join(reports)
