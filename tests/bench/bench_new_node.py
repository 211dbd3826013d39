"""A new node gets the CuPy script's kernels from an S3 server that is 30 ms away, or from a bundle.

It needs CuPy. Without a GPU, the script's compiles are made and nothing is launched.
"""

import contextlib
import importlib.util
import itertools
import tempfile
import time
from pathlib import Path
from statistics import median

from bench_dropin import Workload
from report import print_heading, print_row
from support import dropin
from support.harness import Cache, wait_until
from support.servers import FOREIGN_VARIABLES, WEED, Relay, Seaweed
from support.sharing import keygen

DELAY, ROUNDS = 0.03, 5


def one_after_another(node):
    return {"the script, fetching one after another": Workload(node, "cupy").run(True)["seconds"]}


def fetched_ahead(node):
    started = time.perf_counter()
    node.ctl("prewarm", "app.record")
    took = time.perf_counter() - started
    return {"`prewarm`": took, "the script after it": Workload(node, "cupy").run(True)["seconds"]}


def from_a_bundle(node):
    return {"the script from a bundle": Workload(node, "cupy").run(True)["seconds"]}


def measure(work, stack):
    def start(name, *flags):
        variables = {**dict.fromkeys(FOREIGN_VARIABLES), **seaweed.variables(relay.port)}
        variables["CUBIND_WITHOUT"] = "ahead"
        node = stack.enter_context(contextlib.closing(Cache(work, name, **variables)))
        node.start(*flags)
        return node

    Path(work, "s3").mkdir()
    seaweed = stack.enter_context(contextlib.closing(Seaweed(Path(work, "s3"))))
    relay = stack.enter_context(contextlib.closing(Relay(seaweed.s3_port)))
    sign, trust = keygen(Cache(work), "key")
    remote = ["--remote", f"s3://{seaweed.BUCKET}", *trust]
    builder = start("builder", *remote, *sign)
    script = Workload(builder, "cupy").command
    env = dropin.empty_library_caches(builder)
    builder.ctl("run", "--record", "app.record", "--", *script, env=env, timeout=900)
    builder.ctl("export", "app.bundle")
    wait_until(lambda: not builder.stats()["remote_backlog"])
    builder.stop()

    relay.delay, times = DELAY, {}
    ways = [(one_after_another, remote), (fetched_ahead, remote)]
    ways.append((from_a_bundle, ["--bundle", "app.bundle", *trust]))
    for turn, (way, flags) in itertools.product(range(ROUNDS), ways):
        node = start(f"{way.__name__}{turn}", *flags)
        for name, seconds in way(node).items():
            times.setdefault(name, []).append(seconds)
        assert node.stats()["compiles"] == 0
        node.stop()
    return {name: median(each) for name, each in times.items()}


def main():
    if not importlib.util.find_spec("cupy") or not WEED.exists():
        print("Skipped: this needs CuPy and SeaweedFS.")
        return
    with tempfile.TemporaryDirectory() as work, contextlib.ExitStack() as stack:
        times = measure(work, stack)
    first = next(iter(times.values()))
    print_heading("Work", "Time", "Ratio")
    for name, seconds in times.items():
        aim = ", with an aim of 0.2" * (name == "`prewarm`")
        print_row(name, f"{seconds:.2f} s", f"{seconds / first:.2f}{aim}")


if __name__ == "__main__":
    main()
