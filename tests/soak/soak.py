"""A long, mixed load on one daemon, with every answer compared with a direct compile's.

Entries are removed throughout, so that compiles go on, and workers are killed as they run. In
the first half the daemon is killed too, and the clients start the next. The second half leaves
one daemon running, to show whether its memory and descriptors grow.
"""

import argparse
import contextlib
import ctypes
import json
import mmap
import os
import random
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter, namedtuple
from pathlib import Path

from support import direct
from support.harness import BUILD, Cache, children, kernel, sanitizer_runtime

# These follow tests/programs/soak_client.c.
KINDS = ("string", "ptx", "on disk", "in memory", "name", "error", "link", "job")
ORIGINS = ("unknown", "compiled", "cache", "coalesced", "in-process", "bundle", "remote")
COUNTERS = struct.Struct(f"{2 + len(ORIGINS)}Q")

THREADS = 8  # in each process; the library keeps a connection for each
LEAD = 0.02  # how much of the run the clients may be ahead of the next event
CLIENT = BUILD / "tests" / "soak_client"
INCLUDER = '#include "value.h"\n'
PR_SET_CHILD_SUBREAPER = 36
MB = 1e6

Sample = namedtuple("Sample", "progress memory descriptors client_memory client_descriptors")


def write_case(cache, number):
    kind, source = KINDS[number % len(KINDS)], kernel(number)
    if kind == "name":
        source = f"template <class T> __global__ void fill(T *p) {{ *p = {number}; }}\n"
    elif kind == "error":
        source = kernel(f"undeclared_{number}")
    elif kind == "job":
        source += f"__global__ void warns() {{ int unused_{number}; }}\n"

    if kind == "on disk":  # all have one key, and differ in the header alone
        cache.write(f"tree-{number}/value.h", source)
        answer = direct.compile_file(cache.write(f"tree-{number}/k.cu", INCLUDER))
    elif kind == "in memory":
        answer = direct.compile_source(INCLUDER, "k.cu", headers=[("value.h", source)])
    else:
        answer = direct.compile_source(source, "k.cu", names=["fill<float>"] * (kind == "name"))
    if kind == "link":
        source = answer.ptx
        answer = direct.link([source + b"\0"])
    assert bool(answer.status) == (kind == "error"), answer.log
    cache.write(f"{number}.input", source)
    cache.write(f"{number}.code", answer.ptx if kind == "ptx" else answer.cubin)
    cache.write(f"{number}.log", answer.log)


def memory(pid):
    """Resident bytes that are not some file's."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].partition("kB")[0] or 0) * 1024


def memory_without_compilers(pids):
    """A process that has had to compile for itself keeps the compiler, so it counts as the mean.

    If all have, the library's own memory cannot be told, and this is 0.
    """
    plain = [pid for pid in pids if "/libnv" not in Path(f"/proc/{pid}/maps").read_text()]
    return sum(map(memory, plain)) / max(len(plain), 1) * len(pids)


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def connections(pid, path):
    """An accepted connection is listed under the path of the socket that it came to."""
    lines = Path("/proc/net/unix").read_text().splitlines()
    accepted = {f"socket:[{line.split()[6]}]" for line in lines if line.endswith(f" {path}")}
    held = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held.add(os.readlink(link))
    return len(accepted & held) - 1  # less the one that listens


class Soak:
    def __init__(self, cache, settings):
        self.cache, self.settings = cache, settings
        self.random = random.Random(settings.seed)
        self.clients, self.samples = [], []
        self.events = Counter()
        self.connections = 0
        with cache.write("counters", bytes(COUNTERS.size)).open("r+b") as file:
            self.counters = mmap.mmap(file.fileno(), 0)

    def answers(self):
        wrong, failed, *right = COUNTERS.unpack(self.counters)
        return Counter(dict(zip(ORIGINS, right)), wrong=wrong, failed=failed)

    def progress(self):
        return sum(self.answers().values()) / self.settings.requests

    def daemon(self):
        """Only ever one that our own clients started, and that we have therefore adopted."""
        pid = self.cache.pid()
        return pid if pid in children(os.getpid()) else None

    def start_clients(self):
        """Returns the pipe from which they take a ticket for each request."""
        shared, tickets = os.pipe()
        for first in range(0, self.settings.connections, THREADS):
            threads = min(THREADS, self.settings.connections - first)
            command = [CLIENT, threads, self.settings.cases, self.random.getrandbits(30)]
            self.clients.append(self.cache.popen(command, stdin=shared, stdout=None, stderr=None))
        os.close(shared)
        os.set_blocking(tickets, False)
        return open(tickets, "wb", buffering=0)

    def kill(self, pid, what):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            self.events[f"{what} killed"] += 1

    def kill_daemon(self, daemon):
        self.kill(daemon, "daemons")
        os.waitpid(daemon, 0)

    def remove_entries(self, _):
        rows = json.loads(self.cache.ctl("ls", "--json", status=None).stdout or "[]")
        ids = self.random.sample([row["id"] for row in rows], -(-len(rows) // 8))
        if ids and self.cache.ctl("rm", *ids, status=None).returncode == 0:
            self.events["entries removed"] += len(ids)
        self.random.choice(sorted(self.cache.work.glob("tree-*/value.h"))).touch()

    def kill_a_worker(self, daemon):
        busy = [(parent, child) for parent in children(daemon) for child in children(parent)]
        if busy and self.random.random() < 0.25:
            server, worker = self.random.choice(busy)
            if self.random.random() < 0.2:
                self.kill(server, "fork servers")
            else:
                self.kill(worker, "workers")

    def sample(self, daemon):
        clients = [client.pid for client in self.clients]
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            measures = memory(daemon), descriptors(daemon)
            measures += memory_without_compilers(clients), sum(map(descriptors, clients))
            self.samples.append(Sample(self.progress(), *measures))
            self.connections = max(self.connections, connections(daemon, self.cache.socket))

    def schedule(self):
        def spread(action, count, end):
            return [((i + self.random.random()) / count * end, action) for i in range(count)]

        plan = spread(self.kill_daemon, self.settings.daemon_kills, 0.5)
        plan += spread(self.remove_entries, self.settings.removals, 0.95)
        plan += spread(self.sample, 100, 0.98)
        return sorted(plan, key=lambda event: event[0])

    def run(self):
        """Tickets keep the clients just ahead of the plan, however little CPU they leave us."""
        deadline, requests = time.monotonic() + self.settings.seconds, self.settings.requests
        plan, granted = self.schedule(), 0
        with self.start_clients() as tickets:
            while (plan or granted < requests) and time.monotonic() < deadline:
                if any(client.poll() is not None for client in self.clients):
                    return
                allowed = min(int((plan[0][0] + LEAD if plan else 1) * requests), requests)
                granted += tickets.write(bytes(allowed - granted)) or 0
                daemon = self.daemon()
                if daemon:
                    self.kill_a_worker(daemon)
                if daemon and plan and plan[0][0] <= self.progress():
                    plan.pop(0)[1](daemon)
                else:
                    time.sleep(0.01)
        for client in self.clients:
            with contextlib.suppress(subprocess.TimeoutExpired):
                client.wait(deadline - time.monotonic())

    def stop_clients(self):
        for client in self.clients:
            client.kill()
            client.wait()

    def medians(self, start, end):
        """Of each measure, over a part of the run."""
        chosen = [sample for sample in self.samples if start <= sample.progress < end]
        return chosen and Sample(*(sorted(each)[len(each) // 2] for each in zip(*chosen)))


def judge(soak, seconds):
    """Prints the figures, and yields whatever falls short."""
    settings, answers = soak.settings, soak.answers()
    total = sum(answers.values())
    print(f"{total} requests in {seconds:.0f} s, on up to {soak.connections} connections")
    print(f"wrong: {answers['wrong']}, failed: {answers['failed']}")
    print("right:", ", ".join(f"{answers[o]} {o}" for o in ORIGINS if answers[o]))
    print(", ".join(f"{what}: {count}" for what, count in sorted(soak.events.items())))

    if answers["wrong"] or answers["failed"]:
        yield "some answers were wrong or failed"
    if total != settings.requests or any(client.returncode != 0 for client in soak.clients):
        yield f"the clients did not all finish, with success, in {settings.seconds} s"
    if soak.connections < settings.connections:
        yield "the connections were never all open at once"
    if soak.events["daemons killed"] < settings.daemon_kills:
        yield "not every kill of the daemon took place"
    if not soak.events["workers killed"] + soak.events["fork servers killed"]:
        yield "no worker was killed"
    if answers["in-process"] > total / 10:
        yield "over a tenth of the requests went without the daemon"

    early, late = soak.medians(0.6, 0.8), soak.medians(0.8, 1)
    if not early or not late:
        yield "too few samples were taken"
        return
    if not late.client_memory:
        print("client memory is not judged, as every client has loaded a compiler")
    print(f"{'median at':20}{'60-80%':>10}{'80-100%':>10}")
    for name, before, after in zip(Sample._fields[1:], early[1:], late[1:]):
        scale, unit, slack = (MB, ", MB", 2 * MB) if "memory" in name else (1, "", 16)
        label = name.replace("_", " ") + unit
        print(f"{label:20}{before / scale:10.5g}{after / scale:10.5g}")
        # A sanitizer holds freed memory back, and reports leaks by itself.
        if after > 1.05 * before + slack and not ("memory" in name and sanitizer_runtime()):
            yield f"{label} grew"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in [
        ("connections", 1000),
        ("requests", 1000000),
        ("cases", 128),
        ("daemon-kills", 20),
        ("removals", 40),
        ("seconds", 1800),
        ("seed", 1),
    ]:
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    settings = parser.parse_args()

    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        work = stack.enter_context(tempfile.TemporaryDirectory(prefix="cubind-soak-"))
        cache = stack.enter_context(contextlib.closing(Cache(work)))
        for number in range(settings.cases):
            write_case(cache, number)
        soak = Soak(cache, settings)
        stack.callback(soak.stop_clients)
        started = time.monotonic()
        soak.run()
        faults = list(judge(soak, time.monotonic() - started))
    print("\n".join(f"FAILED: {fault}" for fault in faults) or "The soak passed.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
