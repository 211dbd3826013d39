"""cubind is never why a program fails, stores no passing fault, and holds up no rank for long."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import programs
from support.harness import descendants, is_running, kernel, process_name, wait_until
from support.isolation import DOCKER, need_root, under
from support.programs import Gate, cubin_command, expect, expect_plain_result, tool


@pytest.fixture(autouse=True)
def source(cache):
    cache.write("k.cu", kernel(1))


def without_leak_check(cache):
    """LeakSanitizer needs ptrace itself."""
    return {"ASAN_OPTIONS": cache.env["ASAN_OPTIONS"] + ":detect_leaks=0"}


def real_nvcc(gate):
    (pid,) = (each for each in descendants(gate.process.pid) if process_name(each) == "nvcc")
    return pid


@pytest.mark.parametrize("calls", [DOCKER, f"{DOCKER},process_vm_readv"], ids=["like", "stricter"])
@pytest.mark.matrix
def test_under_a_profile_like_dockers(cache, calls):
    for outcome in "miss", "hit":
        expect_plain_result(outcome, cache, cubin_command(), wrapper=under("refuse", calls))


@pytest.mark.parametrize(
    ("action", "call", "outcome"),
    [
        ("refuse", "ptrace", "tracing"),
        ("kill", "ptrace", ""),
    ],
)
def test_where_tracing_is_refused_the_program_just_runs(cache, action, call, outcome):
    cache.stats()
    options = {"wrapper": under(action, call), "env": without_leak_check(cache), "launcher": True}
    expect_plain_result(outcome, cache, cubin_command(), **options)
    assert cache.counts("entries", "misses", "bypassed_tracing") == (0, 0, bool(outcome))
    expect("miss", cache, cubin_command(), launcher=True)
    expect("hit", cache, cubin_command(), **options)


def test_where_filters_are_refused(cache):
    cache.stats()
    wrapper = [cache.bin.parent / "tests/without_seccomp"]
    expect_plain_result("tracing", cache, cubin_command(), wrapper=wrapper, launcher=True)


def test_without_a_daemon_or_when_disabled(make_cache):
    cache = make_cache("none", CUBIND_DAEMON="/nowhere")
    expect_plain_result("no_daemon", cache, cubin_command())
    expect_plain_result("disabled", cache, cubin_command(), env={"CUBIND_DISABLE": 1})
    assert not cache.pid()


@pytest.mark.parametrize(
    ("text", "flags", "reason"),
    [
        ("const char *when = __TIME__;", [], "clock"),
        ("", ["-DWHEN=__DATE__"], "clock"),
        ("", ["-Xcompiler", "-O2,--coverage"], "option"),
        ("", ["--keep"], "option"),
        ("", ["-Xcompiler=-Wp\\,-MD\\,stray.d"], "file"),
        ("", ["-include", "/dev/stdin"], "file"),
    ],
)
def test_what_depends_on_more_than_files_runs_uncached(cache, text, flags, reason):
    cache.write("k.cu", text + "\n" + kernel(1))
    cache.stats()
    expect(reason, cache, cubin_command(*flags), stdin=subprocess.DEVNULL)
    assert (cache.work / "k.cubin").exists()
    assert cache.counts("entries", "misses", f"bypassed_{reason}") == (0, 0, 1)


def test_a_source_on_standard_input(cache):
    command = ["gcc", "-c", "-xc", f"-I{programs.TOOLKIT}/include", "-", "-o", "k.o"]
    for value in "12":
        with cache.write("in", f"int v{value};").open() as text:
            expect("file", cache, command, stdin=text)
        assert f"v{value}".encode() in (cache.work / "k.o").read_bytes()


def test_a_wrapper_with_effects_of_its_own_runs_every_time(cache):
    gcc = programs.script(cache, "cc", '#!/bin/sh\necho >>calls\nexec g++ "$@"\n')
    for _ in range(2):
        assert "calls" in expect("file", cache, cubin_command("-ccbin", gcc)).lines


def test_a_process_that_is_left_behind_goes_on_working(cache):
    """As sccache's server would. It must neither hold the compile up nor lose its calls."""
    os.mkfifo(cache.work / "go")
    late = "(read -r x <go; cat k.cu >late) <&- >/dev/null 2>&1 &"
    text = f'#!/bin/sh\ncase "$*" in *k.cu*) {late} ;; esac\nexec g++ "$@"\n'
    done = programs.run(cache, cubin_command("-ccbin", programs.script(cache, "cc", text)))
    assert done.outcomes in (["tracing"], ["file"])
    (cache.work / "go").write_text("\n")
    late = cache.work / "late"
    wait_until(lambda: late.exists() and late.read_text() == kernel(1))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_reaches_the_compiler_and_nothing_is_stored(cache, number):
    gate = Gate(cache, launcher=True)
    gate.wait_until_reached()
    nvcc = real_nvcc(gate)
    gate.process.send_signal(number)
    if number != signal.SIGINT:  # which system() has nvcc ignore while a stage runs
        wait_until(lambda: not is_running(nvcc))
    done = gate.finish(status=None)
    assert (done.returncode == 0) == (cache.work / "k.cubin").exists()
    assert not cache.entries()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_stage_that_dies_is_not_stored(cache, number):
    gate = Gate(cache, launcher=True)
    gate.wait_until_reached()
    os.kill(descendants(real_nvcc(gate))[-1], number)
    gate.process.wait()
    done = gate.finish(status=None)
    assert done.returncode
    assert done.outcomes == ["worker_failed"]
    assert Gate(cache, launcher=True).finish().outcomes == ["miss"]


@pytest.mark.parametrize("full", ["TMPDIR", "output"])
def test_a_full_disk_is_not_stored_and_leaves_no_part_of_a_hit(cache, full):
    need_root()
    cache.stats()
    mount = 'mount -t tmpfs -o size=16k none /mnt; head -c 16k /dev/zero >/mnt/f; "$@" || ls /mnt'
    options = {"wrapper": ["unshare", "--mount", "sh", "-ec", mount, "sh"], "launcher": True}
    env = {"TMPDIR": "/mnt"} if full == "TMPDIR" else {}
    command = cubin_command(output="/mnt/k.cubin" if full == "output" else "k.cubin")
    expect("worker_failed", cache, command, env=env, **options)
    expect_plain_result("miss", cache, cubin_command(), launcher=True)
    done = expect("file" if full == "output" else "hit", cache, command, env=env, **options)
    assert ".part" not in done.out


@programs.needs_plain_build
@pytest.mark.parametrize("size", [40_500, 4_000_000])
def test_an_object_that_fills_the_disk_is_not_stored(cache, size):
    """The assembler's writes are not traced. The smaller object fails only as it is closed."""
    need_root()
    cache.stats()
    cache.write("m.c", f"char data[{size}] = {{ 1 }};\n")
    mount = 'mount -t tmpfs -o size=40k none /mnt; exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-ec", mount, "sh"]
    done = programs.run(cache, programs.host_command(output="/mnt/m.o"), wrapper=wrapper, status=1)
    assert "No space left" in done.err and not cache.entries()


@programs.needs_plain_build
@pytest.mark.parametrize(("megabytes", "outcomes"), [(20, ["miss", "hit"]), (260, ["limit"])])
def test_a_large_object(cache, megabytes, outcomes):
    cache.write("m.c", f"char data[{megabytes} << 20] = {{ 1 }};\n")
    slow = programs.script(cache, "slow", '#!/bin/sh\nsleep 0.25\nexec "$@"\n')
    for outcome in outcomes:
        expect_plain_result(outcome, cache, programs.host_command("-wrapper", slow), output="m.o")


def test_an_output_that_cannot_be_written_gives_the_compilers_own_error(cache):
    command = cubin_command(output="gone/k.cubin")
    plain = cache.run(command, status=None)
    assert expect("worker_failed", cache, command, status=plain.returncode).err == plain.stderr
    expect("miss", cache, cubin_command())
    assert expect("file", cache, command, status=plain.returncode).err == plain.stderr
    expect("file", cache, cubin_command(output="/dev/null"))
    assert Path("/dev/null").is_char_device()


def test_an_error_for_lack_of_memory_is_not_stored(cache):
    limited = programs.script(cache, "cc", '#!/bin/sh\nulimit -v 45000\nexec g++ "$@"\n')
    done = programs.run(cache, cubin_command("-ccbin", limited), status=None, launcher=True)
    assert done.returncode
    assert done.outcomes == ["worker_failed"]


def ranks(cache, count, first=0, **options):
    for rank in range(first, first + count):
        top = cache.write(f"rank{rank}/k.cu", kernel(1)).parent
        yield Gate(cache, cwd=top, launcher=True, **options)


def test_eight_cold_ranks_compile_once_however_long_it_takes(cache):
    (first,) = ranks(cache, 1)
    first.wait_until_reached()
    others = list(ranks(cache, 7, first=1, env={"CUBIND_TIMEOUT": 1}))
    wait_until(lambda: cache.stats()["connections"] == 9)
    # Longer than a holder may be silent, and than a client waits for a silent daemon.
    with pytest.raises(subprocess.TimeoutExpired):
        others[0].process.wait(7)
    assert [rank.finish().outcomes for rank in (first, *others)] == [["miss"]] + [["shared"]] * 7
    assert len({path.read_bytes() for path in cache.work.glob("rank*/k.cubin")}) == 1
    assert cache.counts("compiles", "coalesced_nvcc") == (1, 7)


@pytest.mark.matrix
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_rank_that_dies_or_falls_silent_is_replaced(cache, number):
    (first,) = ranks(cache, 1, start_new_session=True)
    first.wait_until_reached()
    (second,) = ranks(cache, 1, first=1)
    wait_until(lambda: cache.stats()["connections"] == 3)
    os.killpg(first.process.pid, number)
    assert second.finish().outcomes == ["miss"]
    if number == signal.SIGSTOP:
        os.killpg(first.process.pid, signal.SIGCONT)
        assert first.finish().outcomes == ["miss"]
    first.socket.close()


def test_a_compile_outlives_its_daemon(cache):
    gate = Gate(cache, launcher=True)
    gate.wait_until_reached()
    cache.stop(signal.SIGKILL)
    assert gate.finish().outcomes == ["miss"]
    assert Gate(cache, launcher=True).finish().outcomes == ["hit"]


def test_threads_of_nvcc_are_followed(cache):
    archs = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)]
    for outcome in "miss", "hit":
        expect(outcome, cache, [tool("nvcc"), "-fatbin", "--threads=2", *archs, "k.cu"])
