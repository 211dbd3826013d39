"""cubinctl run and cubinctl env."""

import os
import pty
import shutil
import signal

import pytest
from support import dropin
from support.harness import BUILD, CUBINCTL, is_running, wait_until

COMPILE = dropin.python("""
    import os, sys
    from support import direct
    os.chdir("/")
    assert direct.compile_source("__device__ int x;", "x.cu").cubin
    sys.exit(int(sys.argv[1]) if sys.argv[1:] else 0)
""")
BOTH_WAYS = pytest.mark.parametrize("flags", [[], ["--summary"]], ids=["exec", "supervised"])


def ctl_run(cache, *arguments, env=None, **options):
    return cache.ctl("run", *arguments, env={**dropin.variables(cache), **(env or {})}, **options)


@BOTH_WAYS
def test_the_status_is_the_commands(cache, flags):
    ctl_run(cache, *flags, "--", "sh", "-c", "exit 7", status=7)
    ctl_run(cache, *flags, "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    missing = ctl_run(cache, *flags, "--", "no-such-program", status=127)
    assert "cannot run no-such-program: No such file" in missing.stderr
    ctl_run(cache, *flags, "--", cache.write("plain", ""), status=126)
    assert ctl_run(cache, *flags, "echo", "--summary", "-h").stdout == "--summary -h\n"


def test_wrong_usage(cache):
    assert "a command is missing" in cache.ctl("run", "--summary", "--", status=2).stderr
    assert "unknown option --sumary" in cache.ctl("run", "--sumary", "true", status=2).stderr
    assert "unknown format csh" in cache.ctl("env", "--format", "csh", status=2).stderr
    assert "unexpected argument x" in cache.ctl("env", "x", status=2).stderr


def start_waiting_command(cache, **options):
    code = """
        import os, signal, sys
        wanted = {signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
        print(os.getpid(), flush=True)
        while (number := signal.sigwait(wanted)) != signal.SIGTERM:
            print(number.name, flush=True)
        sys.exit(9)
    """
    command = [CUBINCTL, "run", "--summary", "--", *dropin.python(code)]
    process = cache.popen(command, env={**dropin.variables(cache), "TMPDIR": cache.work}, **options)
    return process, int(process.stdout.readline())


def test_signals_are_passed_on(cache):
    process, _ = start_waiting_command(cache)
    with process:
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "SIGUSR1\n"
        process.terminate()
        assert process.wait() == 9
        assert "no compile was seen" in process.stderr.read()
    assert not list(cache.work.glob("cubind-tally-*"))


def test_an_interrupt_from_the_terminal_arrives_once(cache):
    master, terminal = pty.openpty()
    name = os.ttyname(terminal)
    options = {"start_new_session": True, "preexec_fn": lambda: os.open(name, os.O_RDWR)}
    process, _ = start_waiting_command(cache, **options)
    with process:
        # While it is stopped, a copy that it passed on could not merge with the terminal's own.
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        os.write(master, b"\x03")
        assert process.stdout.readline() == "SIGINT\n"
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert process.stdout.read() == ""
    os.close(master)
    os.close(terminal)


def test_the_command_does_not_outlive_a_killed_run(cache):
    process, command = start_waiting_command(cache)
    with process:
        process.kill()
        wait_until(lambda: not is_running(command))


def test_fail_on_miss(cache):
    cold = ctl_run(cache, "--fail-on-miss", "--", *COMPILE, status=1)
    assert "0 hits, 1 miss, 0 passed through" in cold.stderr
    assert "--fail-on-miss: 1 had to be compiled" in cold.stderr
    assert ctl_run(cache, "--fail-on-miss", "--", *COMPILE).stderr == ""
    off = {"CUBIND_DISABLE": 1}
    ctl_run(cache, "--fail-on-miss", "--", *COMPILE, env=off, status=1)
    ctl_run(cache, "--fail-on-miss", "--", *COMPILE, 5, env=off, status=5)
    assert "no compile was seen" in ctl_run(cache, "--fail-on-miss", "true").stderr

    lost = ctl_run(cache, "--fail-on-miss", "sh", "-c", 'rm "$CUBIND_TALLY"', status=1)
    assert "the count of compiles" in lost.stderr


def test_children_and_runs_inside_a_run_are_counted(cache):
    script = f'"$@" && "{CUBINCTL}" run --summary -- "$@"'
    done = dropin.run(cache, ["sh", "-c", script, "-", *COMPILE])
    assert dropin.SUMMARY.findall(done.stderr) == [("1", "0", "0"), ("1", "1", "0")]


def test_relative_paths_hold_for_children_that_change_directory(cache):
    env = {"CUBIND_DIR": cache.dir.name, "CUBIND_LOG": "log"}
    assert dropin.run(cache, COMPILE, env=env).counts == (0, 1, 0)
    assert cache.counts("compiles") == (1,)
    assert "x.cu: miss" in (cache.work / "log").read_text()

    env = {"CUBIND_BUNDLE": "a:/b::c", "CUBIND_DAEMON": "cubind", "CUBIND_LOG": "stderr"}
    lines = cache.ctl("env", "--format", "plain", env=env).stdout.splitlines()
    assert f"CUBIND_BUNDLE={cache.work}/a:/b:{cache.work}/c" in lines
    assert {"CUBIND_DAEMON=cubind", "CUBIND_LOG=stderr"} < set(lines)


def test_record(cache, make_cache):
    dropin.run(cache, COMPILE, "--record", "requests")
    other = make_cache("other")
    other.ctl("prewarm", "requests", "--arch", "sm_90")
    assert dropin.run(other, COMPILE).counts == (1, 0, 0)

    refused = ctl_run(cache, "--summary", "--record", "no/such/dir", "touch", "ran", status=1)
    assert "no/such" in refused.stderr
    assert not (cache.work / "ran").exists()


def test_env_does_what_run_does(cache):
    script = f'eval "$("{CUBINCTL}" env)" && eval "$("{CUBINCTL}" env)" && echo $LD_PRELOAD && "$@"'
    env = dropin.variables(cache, ["libm.so.6"])
    done = cache.run(["sh", "-c", script, "-", *COMPILE], env=env)
    assert done.stdout == f"{env['LD_PRELOAD']}:{dropin.DROPIN}\n"
    assert cache.counts("compiles") == (1,)


def test_env_keeps_values_as_text(cache):
    def printed(form, value="/a b'\"$HOME\\%h", **options):
        env = {"CUBIND_DIR": value}
        return cache.ctl("env", "--real-paths", "--format", form, env=env, **options)

    assert 'ENV CUBIND_DIR="/a b\'\\"\\$HOME\\\\%h"\n' in printed("docker").stdout
    assert 'Environment="CUBIND_DIR=/a b\'\\"$HOME\\\\%%h"\n' in printed("systemd").stdout
    assert "CUBIND_REAL_PATHS=1\n" in printed("plain").stdout
    script = printed("sh", "/a'b\n$(false)").stdout + 'printf %s "$CUBIND_DIR"'
    assert cache.run(["sh", "-c", script]).stdout == "/a'b\n$(false)"

    refused = printed("docker", "/a\nRUN false", status=1)
    assert (refused.stdout, "CUBIND_DIR holds a line end" in refused.stderr) == ("", True)


@pytest.mark.parametrize("home", ["home", "my home"])
def test_an_installation_whose_path_the_loader_cannot_take(cache, home):
    prefix = cache.work / "my tools:$ORIGIN"
    for part in "bin", "lib", "libexec":
        if (BUILD / part).is_dir():
            shutil.copytree(BUILD / part, prefix / part, symlinks=True)
    (cache.work / home).mkdir()
    env = {"HOME": cache.work / home, "XDG_CACHE_HOME": None, "TMPDIR": cache.work}
    command = [prefix / "bin/cubinctl", "run", "--summary", *COMPILE]
    done = cache.run(command, env={**dropin.variables(cache), **env})
    assert done.stderr.startswith("cubind: 0 hits, 1 miss, 0 passed")

    (prefix / "lib" / dropin.DROPIN.name).unlink()
    assert "cannot find the drop-in" in cache.run(command, status=1).stderr


def test_nvidias_cache_is_kept_counted_and_cleared_under_cubind_dir(cache):
    def seen(**env):
        command = ["sh", "-c", 'echo "$CUDA_CACHE_PATH"']
        return cache.ctl("run", "--", *command, env={**dropin.variables(cache), **env}).stdout

    kept = cache.dir / "nvidia"
    assert (
        seen(CUDA_CACHE_PATH=None) == seen(CUBIND_DIR="cache", CUDA_CACHE_PATH=None) == f"{kept}\n"
    )
    assert seen(CUDA_CACHE_PATH="/mine") == "/mine\n"
    assert seen(CUBIND_DIR=None, CUDA_CACHE_PATH=None) == "\n"
    assert seen(CUBIND_DIR="/tmp", CUDA_CACHE_PATH=None) == "\n"
    assert f"CUDA_CACHE_PATH='{kept}'" in cache.ctl("env", env={"CUDA_CACHE_PATH": None}).stdout

    assert cache.stats()["nvidia_cache_bytes"] == 0
    cache.write(kept / "a/b/entry", "x" * 3000)
    outside = cache.write("outside/file", "stays")
    (kept / "link").symlink_to(outside.parent)
    assert cache.stats()["nvidia_cache_bytes"] == 3000
    assert "NVIDIA's cache" in cache.ctl("stats").stdout
    cache.ctl("clear")
    assert not list(kept.iterdir())
    assert outside.exists()
