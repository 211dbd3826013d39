"""The units: as systemd's tools judge them, and with their command lines run. None is started."""

import contextlib
import re
import shlex
import shutil

import pytest
from support import direct
from support.activation import Notices
from support.harness import ROOT, SAXPY, kernel
from support.installing import files_in, make, output, plain_build_only
from support.needs import need_program
from support.sharing import compile_command, record
from support.sources import BULK

pytestmark = plain_build_only

SYSTEM, USER = "lib/systemd/system", "share/systemd/user"
SERVICE, PREWARM = "cubind.service", "cubind-prewarm.service"
RECORDS = "/etc/cubind/prewarm"

# For sealed images, passed descriptors and the workers' priorities, on paths that a short trace
# may not take.
NEEDED_CALLS = {"memfd_create", "fcntl", "sendmsg", "recvmsg", "madvise", "prctl", "setpriority"}
NEEDED_CALLS |= {"sched_getaffinity", "sched_setaffinity", "sched_setscheduler", "sched_setattr"}
# SQLite calls the first only as root and newer libuv probes the second; both take a refusal.
SPARED_CALLS = {"fchown", "io_uring_setup", "io_uring_enter"}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("units") / "a %prefix"
    make("install", f"PREFIX={prefix}")
    return prefix


def words(unit, setting):
    """Of every line of the unit that has this setting."""
    lines = re.findall(rf"^{setting}=(.*)", unit.read_text().replace("\\\n", " "), re.MULTILINE)
    return shlex.split(" ".join(lines))


def command_of(unit, settings):
    """The command line and the variables that systemd.exec(5) makes of a unit and its file."""
    variables = dict(word.split("=", 1) for word in words(unit, "Environment")) | settings
    variables |= dict.fromkeys(words(unit, "UnsetEnvironment"))
    command = []
    for word in words(unit, "ExecStart"):
        if re.fullmatch(r"\$\w+", word):
            command += shlex.split(variables.get(word[1:]) or "")
        else:
            command.append(word.replace("$$", "$").replace("%%", "%"))
    return command, variables


def system_calls(names):
    """Those that a SystemCallFilter= of these names stands for."""
    for name in names:
        if name.startswith("@"):
            listed = output(need_program("systemd-analyze"), "syscall-filter", name)
            yield from system_calls(re.findall(r"^ +(@?[-\w]+)$", listed, re.MULTILINE))
        else:
            yield name


def assert_allows(unit, trace, needed=frozenset()):
    """The unit's filters let through what strace saw."""
    allowed, denied = " ".join(words(unit, "SystemCallFilter")).split("~")
    allowed = set(system_calls(allowed.split())) - set(system_calls(denied.split()))
    calls = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE))
    assert "execve" in calls
    assert (calls | needed) - allowed - SPARED_CALLS == set()
    families = set(re.findall(r" socket\((\w+)", trace))
    assert families <= set(words(unit, "RestrictAddressFamilies"))
    # MemoryDenyWriteExecute= and RestrictNamespaces=
    assert not re.search(r"PROT_WRITE\|PROT_EXEC|mprotect.*PROT_EXEC|CLONE_NEW", trace)


def traced(file):
    return [need_program("strace"), "-f", "-qq", "-s0", "-o", file]


def compile_from_a_prefix(cache):
    cache.write("big.h", BULK)
    for value in range(2):
        cache.compile(cache.write("k.cu", '#include "big.h"\n' + kernel(value)).name)
    assert cache.stats()["prefix_compiles"] == 1


@pytest.mark.parametrize(("directory", "scope"), [(SYSTEM, "--system"), (USER, "--user")])
def test_systemd_accepts_the_units(directory, scope, prefix, cache, runtime):
    units = sorted((prefix / directory).iterdir())
    assert {"cubind.socket", SERVICE} <= {unit.name for unit in units}
    command = [need_program("systemd-analyze"), "verify", scope, "--man=no", *units]
    done = cache.run(command, env={"XDG_RUNTIME_DIR": runtime})
    assert "cubind" not in done.stdout + done.stderr


@pytest.mark.parametrize("unit", [SERVICE, PREWARM])
def test_the_exposure_is_two_at_most(unit, prefix):
    analyze = need_program("systemd-analyze")
    said = output(analyze, "security", "--offline=yes", prefix / SYSTEM / unit)
    assert 0 < float(re.search(r"exposure level for \S+: ([\d.]+)", said)[1]) <= 2.0


def test_an_image_gets_the_user_and_the_links(tmp_path):
    make("install", f"DESTDIR={tmp_path}")
    (tmp_path / "etc").mkdir()
    output(need_program("systemd-sysusers"), f"--root={tmp_path}")
    (user,) = words(tmp_path / "usr/local" / SYSTEM / SERVICE, "User")
    assert re.search(rf"^{user}:.*nologin$", (tmp_path / "etc/passwd").read_text(), re.MULTILINE)
    output(need_program("systemctl"), f"--root={tmp_path}", "enable", SERVICE, PREWARM)
    assert files_in(tmp_path / "etc/systemd/system") == [
        f"multi-user.target.wants/{PREWARM}",
        f"multi-user.target.wants/{SERVICE}",
        "sockets.target.wants/cubind.socket",
    ]


def test_the_settings_file_names_only_settings(prefix):
    flags = re.findall(r"^  --(\S+)", output(prefix / "bin/cubind", "--help"), re.MULTILINE)
    known = {"CUBIND_" + flag.upper().replace("-", "_") for flag in flags}
    named = set(re.findall(r"^#(\w+)=", (ROOT / "systemd/cubind.env").read_text(), re.MULTILINE))
    assert {f"${name}" for name in named - known} == {
        words(prefix / SYSTEM / PREWARM, "ExecStart")[-1]
    }


@pytest.mark.parametrize("directory", [SYSTEM, USER])
def test_the_service_is_activated_and_keeps_within_its_filters(directory, prefix, cache, runtime):
    unit, trace, path = prefix / directory / SERVICE, cache.work / "trace", runtime / "socket"
    command, variables = command_of(unit, {"CUBIND_DIR": cache.dir})
    variables |= {"CUDA_HOME": direct.toolkit_root(), "NOTIFY_SOCKET": runtime / "notify"}
    variables["WATCHDOG_USEC"] = 400000
    activate = [need_program("systemd-socket-activate"), "--listen", path]
    activate += [f"--setenv={name}={value}" for name, value in variables.items()]
    cache.env["CUBIND_SOCKET"], cache.socket = str(path), path

    with contextlib.closing(Notices(runtime / "notify")) as notices:
        manager = cache.popen([*traced(trace), *activate, *command])
        assert "Listening on" in manager.stderr.readline()
        cache.write("saxpy.cu", SAXPY)
        ptx, _ = cache.compile("saxpy.cu", flags=["--emit", "ptx"])
        assert cache.compile("saxpy.cu", flags=["--emit", "ptx"]) == (ptx, "cache")
        assert cache.link([cache.write("saxpy.ptx", ptx)])[1] == "compiled"
        compile_from_a_prefix(cache)
        notices.wait_for("WATCHDOG=1")
        cache.ctl("stop")
        assert manager.wait(30) == 0
        assert notices.all()[0] == "READY=1"
    assert " seccomp(" in trace.read_text()
    assert_allows(unit, trace.read_text(), NEEDED_CALLS)


def test_a_wrong_setting_is_not_retried(prefix, cache):
    unit = prefix / USER / SERVICE
    command, variables = command_of(unit, {"CUBIND_MAX_SIZE": "plenty"})
    (status,) = words(unit, "RestartPreventExitStatus")
    assert "plenty" in cache.run(command, env=variables, status=int(status)).stderr


@pytest.fixture
def prewarm(prefix, make_cache, cache):
    """Runs the unit's command on two records, with `where` in place of the system's socket."""
    unit, recording = prefix / SYSTEM / PREWARM, make_cache("recording")
    (cache.work / "records").mkdir()
    for value, name in enumerate(["one", "and two"]):
        source = cache.write(f"k{value}.cu", kernel(value)).name
        file = record(recording, "r", compile_command(source, "--arch", "sm_80"))
        shutil.move(file, cache.work / f"records/{name}.record")
    cache.write("records/notes.txt", "not a record")

    def run(settings, where, wrapper=(), **options):
        command, variables = command_of(unit, settings)
        assert words(unit, "ConditionPathExistsGlob")[0] in command[2]
        command[2] = command[2].replace(RECORDS, "records")
        return cache.run([*wrapper, *command], env=variables | where, **options)

    return run


def test_the_prewarm_unit_builds_every_record(prewarm, prefix, cache):
    cache.start("--system", "--socket", cache.socket, "--toolkit", direct.toolkit_root())
    where, trace = {"CUBIND_SOCKET": cache.socket}, cache.work / "trace"
    assert prewarm({}, where).stdout.startswith("2 built, 0 already cached, 0 failed")

    settings = {"CUBIND_PREWARM_OPTIONS": "--arch sm_80,sm_90", "CUBIND_TOOLKIT": "/one:/two"}
    said = prewarm(settings, where, traced(trace)).stdout
    assert said.startswith("2 built, 2 already cached, 0 failed")
    assert cache.compile("k1.cu") == (direct.compile_source(kernel(1), "k1.cu").cubin, "cache")
    assert_allows(prefix / SYSTEM / PREWARM, trace.read_text())


def test_the_prewarm_unit_starts_no_daemon_of_its_own(prewarm, cache):
    assert "daemon" in prewarm({}, {"CUBIND_DIR": cache.dir}, status=1).stderr
    assert cache.pid() is None
