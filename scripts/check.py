"""Runs stages of the project's checks, and adds up their results on one last line.

The tests mostly wait for other processes, so they have a lane of their own; lint and further
builds fill the gaps from a second lane at a lower priority. Each step's output is kept in
build/check/, and shown if it fails.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LOGS = Path("build/check")
PYTHON = "build/deps/venv/bin/python"
CORES = len(os.sched_getaffinity(0))
STEP_SECONDS = 1800
SHOWN_LINES = 400
PROGRESS = re.compile(r"  (CC|LINK|TIDY) |#\d+\t|\[ +(RUN|OK) +\]")
GOALS = {"fuzz": "fuzzers", "thread": "integration-programs"}

Tally = Counter[str]


def describe(tally: Tally) -> str:
    skipped = f", {tally['skipped']} skipped" if tally["skipped"] else ""
    return f"{tally['passed']} passed, {tally['failed']} failed{skipped}"


def build_dir(sanitizer: str) -> Path:
    return Path("build", sanitizer)


def programs(pattern: str) -> list[str]:
    """By their sources, so that a program left from a deleted one is not run."""
    return sorted(path.stem for path in Path("tests").glob(pattern))


def count_cmocka(log: str) -> Tally:
    marks = {"passed": "       OK ", "skipped": "  SKIPPED ", "failed": "  FAILED  "}
    # The summary repeats the names of failed and skipped tests.
    return Counter(
        {
            outcome: len(set(re.findall(rf"^\[{mark}\] ([A-Za-z_]\w*)$", log, re.MULTILINE)))
            for outcome, mark in marks.items()
        }
    )


class Check:
    def __init__(self, fuzz_seconds: int | None) -> None:
        self.fuzz_seconds = fuzz_seconds
        self.total: Tally = Counter()
        self.failed_steps: list[str] = []
        self.started = time.monotonic()
        self.lock = threading.Lock()
        self.running: set[subprocess.Popen[bytes]] = set()
        self.stopping = False
        self.build_locks = {name: threading.Lock() for name in ("", "address", "thread", "fuzz")}
        self.built: dict[str, bool] = {}

    def run(
        self, step: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> bool:
        # These would tie a make that a test runs to the one that runs us.
        inherited = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MAKELEVEL")}
        with self.log_path(step).open("w") as log:
            with self.lock:
                if self.stopping:
                    raise KeyboardInterrupt
                process = subprocess.Popen(
                    command,
                    env={**inherited, **(env or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
                self.running.add(process)
            try:
                process.wait(STEP_SECONDS + (self.fuzz_seconds or 0))
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                print("killed: it ran out of time", file=log)
            status = process.wait()
        with self.lock:
            self.running.remove(process)
        return status == 0

    def stop(self) -> None:
        with self.lock:
            self.stopping = True
            for process in self.running:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGINT)

    def log_path(self, step: str) -> Path:
        return LOGS / (re.sub(r"\W+", "-", step) + ".log")

    def log(self, step: str) -> str:
        return self.log_path(step).read_text(errors="replace")

    def report(
        self, step: str, succeeded: bool, tally: Tally | None = None, note: str = ""
    ) -> bool:
        """A step with no tally is one test. One that ran none, or ended badly, has failed."""
        tally = Counter(passed=int(succeeded)) if tally is None else tally
        if not tally["failed"] and not (succeeded and any(tally.values())):
            tally["failed"] = 1
        with self.lock:
            self.total += tally
            verdict = "FAIL" if tally["failed"] else "ok" if tally["passed"] else "SKIP"
            counts = " ".join(f"{name}={count}" for name, count in sorted((+tally).items()))
            print(f"[{time.monotonic() - self.started:4.0f} s] {verdict:4} {step}: {counts}")
            if tally["failed"] and not self.stopping:
                self.failed_steps.append(step)
                lines = [line for line in self.log(step).splitlines() if not PROGRESS.match(line)]
                note = "\n".join(lines[-SHOWN_LINES:])
            if note:
                print(note)
            sys.stdout.flush()
        return not tally["failed"]

    def lacks(self, step: str, group: str) -> bool:
        """Reports the step as skipped, or in CI as failed, if a group of packages is missing."""
        if self.run(step, ["scripts/packages.sh", "require", group]):
            return False
        self.report(step, os.environ.get("CI") != "true", Counter(skipped=1), self.log(step))
        return True

    def make(self, step: str, *arguments: str) -> bool:
        command = ["make", f"-j{CORES}", "--keep-going", "--no-print-directory", "WERROR=1"]
        return self.report(step, self.run(step, [*command, *arguments], self.environment("")))

    def build(self, sanitizer: str) -> bool:
        with self.build_locks[sanitizer]:
            if sanitizer not in self.built:
                goal = [GOALS.get(sanitizer, "test-programs")]
                if sanitizer in ("address", "thread"):
                    goal += [f"SANITIZE={sanitizer}", "CFLAGS=-O1 -g1"]
                self.built[sanitizer] = self.make(f"build {sanitizer or 'plain'}", *goal)
            return self.built[sanitizer]

    def environment(self, sanitizer: str) -> dict[str, str]:
        env = {"CUBIND_TEST_BUILD": str(ROOT / build_dir(sanitizer))}
        env["UBSAN_OPTIONS"] = "print_stacktrace=1"
        if (ROOT / "build/toolkit").is_dir():
            env["CUDA_HOME"] = str(ROOT / "build/toolkit/nvidia/cu13")
            # A sanitizer's dlopen loses the RUNPATH by which NVRTC finds its builtins.
            if sanitizer:
                env["LD_LIBRARY_PATH"] = env["CUDA_HOME"] + "/lib"
        return env

    def unit_tests(self, sanitizer: str) -> None:
        for name in programs("unit/test_*.c"):
            step = f"{name} {sanitizer or 'plain'}"
            program = build_dir(sanitizer) / "unit" / name
            succeeded = self.run(step, [program], self.environment(sanitizer))
            self.report(step, succeeded, count_cmocka(self.log(step)))
        for seeds in sorted(Path("tests/fuzz/seeds").iterdir()):
            step = f"seeds of fuzz_{seeds.name} {sanitizer or 'plain'}"
            command = [build_dir(sanitizer) / "unit" / f"fuzz_{seeds.name}", *seeds.iterdir()]
            self.report(step, self.run(step, command, self.environment(sanitizer)))

    def pytest(
        self, step: str, sanitizer: str, *arguments: str, defer_skips: bool = False
    ) -> list[str]:
        """Returns the skipped tests. With `defer_skips` they are not counted, nor listed."""
        path = self.log_path(step).with_suffix(".json")
        command = [PYTHON, "-m", "pytest", "-c", "tests/pytest.ini", "-q", "--timeout=600"]
        command += ["-n", str(min(CORES + 1, 8)), "--dist=worksteal", "--durations=15"]
        command += ["-p", "support.outcomes", f"--outcomes={path}", *arguments]
        succeeded = self.run(step, command, self.environment(sanitizer))
        outcomes: dict[str, str] = json.loads(path.read_text()) if path.exists() else {}
        skipped = [f"tests/{test}" for test, outcome in outcomes.items() if outcome == "skipped"]
        tally = Counter(outcomes.values())
        reasons = re.findall(r"^SKIPPED .*", self.log(step), re.MULTILINE)
        if defer_skips:
            del tally["skipped"]
        self.report(step, succeeded, tally, "" if defer_skips else "\n".join(reasons))
        return skipped

    def stage_plain(self) -> None:
        if self.build(""):
            self.unit_tests("")
            self.pytest("pytest plain", "", "tests")

    def stage_address(self) -> None:
        """A test that skips under ASan and UBSan gets its turn on the plain build."""
        if not self.build("address"):
            return
        self.unit_tests("address")
        skipped = self.pytest("pytest address", "address", "tests", defer_skips=True)
        if skipped and self.build(""):
            self.pytest("pytest plain, what skipped above", "", *skipped)

    def stage_thread(self) -> None:
        if self.build("thread"):
            self.pytest("pytest thread", "thread", "-m", "threads", "tests/integration")

    def stage_lint(self) -> None:
        if not self.lacks("lint", "lint"):
            self.make("lint", "lint")

    def stage_build(self) -> None:
        self.build("")

    def stage_cross(self) -> None:
        """The libraries of the other processor come from a mirror of Debian."""
        if "ID=debian" in Path("/etc/os-release").read_text().split():
            self.make("build for aarch64", "cross")
        else:
            self.report("build for aarch64", True, Counter(skipped=1), "It needs a Debian machine.")

    def stage_fuzz(self) -> None:
        """With no time given, the same few inputs on every run; else a search that goes on."""
        if self.lacks("fuzz", "fuzz") or not self.build("fuzz"):
            return
        for name in programs("fuzz/fuzz_*.c"):
            corpus = (build_dir("fuzz") if self.fuzz_seconds else LOGS) / "corpus" / name
            corpus.mkdir(parents=True, exist_ok=True)
            seeds = Path("tests/fuzz/seeds", name.removeprefix("fuzz_"))
            bounds = [f"-max_total_time={self.fuzz_seconds or 5}"]
            bounds += [] if self.fuzz_seconds else ["-seed=1", "-runs=100000"]
            command: list[str | Path] = [build_dir("fuzz") / "bin" / name, *bounds, "-timeout=60"]
            command += [f"-artifact_prefix=build/fuzz/{name}-", corpus]
            command += [seeds] if seeds.is_dir() else []
            self.report(name, self.run(name, command, self.environment("fuzz")))


STAGES: dict[str, Callable[[Check], None]] = {
    "address": Check.stage_address,
    "plain": Check.stage_plain,
    "build": Check.stage_build,
    "cross": Check.stage_cross,
    "lint": Check.stage_lint,
    "fuzz": Check.stage_fuzz,
    "thread": Check.stage_thread,
}
FIRST_LANE = ("address", "plain")


def run_lane(check: Check, stages: Sequence[str], niceness: int) -> None:
    os.nice(niceness)  # on Linux, of this thread and what it starts
    for stage in stages:
        STAGES[stage](check)


def fix_address_space() -> None:
    """Older sanitizer runtimes crash at random under the 32-bit ASLR of newer kernels."""
    no_randomize = 0x40000
    with suppress(OSError):  # only root may read it
        if int(Path("/proc/sys/vm/mmap_rnd_bits").read_text()) <= 28:
            return
    if int(Path("/proc/self/personality").read_text(), 16) & no_randomize:
        return
    if subprocess.run("setarch -R true", shell=True, capture_output=True).returncode == 0:
        os.execvp("setarch", ["setarch", "-R", sys.executable, *sys.argv])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="+", choices=STAGES)
    parser.add_argument("--fuzz-seconds", type=int, help="for each target, keeping its corpus")
    arguments = parser.parse_args()

    fix_address_space()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.chdir(ROOT)
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(parents=True)
    check = Check(arguments.fuzz_seconds)
    first = [stage for stage in arguments.stages if stage in FIRST_LANE]
    second = [stage for stage in arguments.stages if stage not in FIRST_LANE]
    with ThreadPoolExecutor() as pool:
        lanes = [pool.submit(run_lane, check, first, 0), pool.submit(run_lane, check, second, 5)]
        try:
            for lane in lanes:
                lane.result()
        except KeyboardInterrupt:
            return 130
        finally:
            check.stop()

    for step in check.failed_steps:
        print(f"failed: {step}; see {check.log_path(step)}")
    print(describe(check.total))
    return 1 if check.total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
