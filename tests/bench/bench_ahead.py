"""What a service waits for after its imports, on a new node and after an upgrade.

It needs a GPU, CuPy, PyTorch and Triton. Every run has an empty home, and no daemon yet.
"""

import contextlib
import http.server
import importlib.util
import itertools
import json
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from measuring import in_home, median_pair
from report import print_heading, print_row
from support import direct
from support.gpu import gpu_arch
from support.harness import CUBINCTL, Cache
from support.servers import HOST
from support.sharing import keygen

HERE = Path(__file__).parent
DELAY, TURNS = 0.03, 3
TITLES = {"cupy": "CuPy", "torch": "`torch.special`", "triton": "Triton"}


class SlowStore(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def answer(self, status, body=b""):
        time.sleep(DELAY)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        found = self.server.objects.get(self.path)
        self.answer(200 if found else 404, found or b"")

    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64


class Bench:
    """CuPy and NVRTC are copies, so that they can be upgraded."""

    def __init__(self, work, stack):
        self.work, self.stack, self.names = Path(work), stack, map(str, itertools.count())
        cupy = importlib.util.find_spec("cupy").submodule_search_locations[0]
        self.header = (
            shutil.copytree(cupy, self.work / "site/cupy") / "_core/include/cupy/carray.cuh"
        )
        library = direct.library_path("libnvrtc")
        self.nvrtc = Path(shutil.copy(library, work))
        for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
            shutil.copy(builtins, work)
        self.digests = {}

    def node(self, like=None, **variables):
        node = self.stack.enter_context(
            contextlib.closing(Cache(self.work, next(self.names), **variables))
        )
        if like:
            shutil.copytree(like.dir, node.dir, ignore=shutil.ignore_patterns("socket"))
        return node

    def run(self, node, name, *flags, cubind=True, stop=True):
        """The seconds after its imports, and those of the whole process."""
        env = {**in_home(tempfile.mkdtemp(dir=self.work)), "PYTHONPATH": self.work / "site"}
        env |= {"LD_PRELOAD": self.nvrtc, "CUBIND_SERVICE": name, "PYTHONDONTWRITEBYTECODE": None}
        command = [
            *[CUBINCTL, "run", *flags, "--"] * cubind,
            sys.executable,
            HERE / f"{name}_workload.py",
        ]
        started = time.perf_counter()
        report = json.loads(node.run(command, env=env, timeout=900).stdout)
        whole = time.perf_counter() - started
        if stop:
            node.stop()
        assert self.digests.setdefault(name, report["digest"]) == report["digest"]
        return report["seconds"], whole

    def change_header(self):
        with self.header.open("a") as file:
            file.write("// upgraded\n")
        time.sleep(3)  # A file that is newer is read again for every request.

    def change_nvrtc(self):
        with self.nvrtc.open("r+b") as file:
            file.seek(file.read().index(b"\x03\0\0\0GNU\0") + 8)  # its build-id
            file.write(time.time_ns().to_bytes(8, "little"))


def print_comparison(work, seconds, peer, peers_seconds, aim):
    print_row(
        work,
        f"{seconds:.3g} s",
        f"{peer}, {peers_seconds:.3g} s",
        f"{seconds / peers_seconds:.2f}",
        aim,
    )


def on_a_new_node(bench, warm, remote):
    for name in ("cupy", "triton"):
        new, local = median_pair(
            TURNS,
            lambda name=name: bench.run(bench.node(**remote), name)[0],
            lambda name=name: bench.run(warm, name)[0],
        )
        print_comparison(f"{TITLES[name]}, on a new node", new, "a warm store", local, 1.2)


def after_upgrade(bench, warm, name):
    return median(bench.run(bench.node(warm), name)[0] for _ in range(TURNS))


def with_another_manifest(bench, warm):
    """All of CuPy's kernels are stale, and are compiled for a program that wants none of them."""

    def whole(*flags):
        return bench.run(bench.node(warm), "torch", "--service", "cupy", *flags)[1]

    ahead, without = median_pair(5 * TURNS, whole, lambda: whole("--without", "ahead"))
    print_comparison(
        "A whole process whose manifest is wrong", ahead, "`--without ahead`", without, 1.03
    )


def measure(bench, url):
    sign, trust = keygen(bench.node(), "key")
    remote = {"CUBIND_REMOTE": url, "CUBIND_TRUST_KEY": trust[1]}
    builder = bench.node(**remote, CUBIND_SIGN_KEY=sign[1])
    builder.start()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: bench.run(builder, name, stop=False), TITLES))
    entries = builder.entries()
    slowest = max(
        each["compile_microseconds"]
        for each in entries
        if "cupy" not in each["name"] and each["kind"] == "compile"
    )
    builder.stop()
    warm = bench.node(builder)
    plain, _ = bench.run(warm, "cupy", cubind=False)

    print_heading("Work", "Time", "Beside", "Ratio", "Aim")
    on_a_new_node(bench, warm, remote)
    bench.change_header()
    with_another_manifest(bench, warm)
    print_comparison(
        "CuPy, after a header changes",
        after_upgrade(bench, warm, "cupy"),
        "no cache",
        plain,
        0.1,
    )
    bench.change_nvrtc()
    print_comparison(
        "CuPy, after NVRTC changes",
        after_upgrade(bench, warm, "cupy"),
        "no cache",
        plain,
        0.1,
    )
    print_comparison(
        "`torch.special`, after NVRTC changes",
        after_upgrade(bench, warm, "torch"),
        "its slowest compile",
        slowest / 1e6,
        1,
    )


def main():
    if not gpu_arch() or not all(map(importlib.util.find_spec, TITLES)):
        print("Skipped: this needs a GPU, CuPy, PyTorch and Triton.")
        return
    with tempfile.TemporaryDirectory() as work, contextlib.ExitStack() as stack:
        server = stack.enter_context(Server((HOST, 0), SlowStore))
        server.objects = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        measure(Bench(work, stack), f"http://{HOST}:{server.server_port}/")


if __name__ == "__main__":
    main()
