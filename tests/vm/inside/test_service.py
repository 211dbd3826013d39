"""Each claim of docs/service.md, with the Debian package installed."""

import contextlib
import os
import pwd
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from support import direct, prefixes, programs, service
from support.harness import is_running, kernel, origin_in
from support.installing import output
from support.remotes import await_uploads, with_mounts
from support.servers import Nginx, Redis, make_certificate
from support.service import await_state, configure, expect, journal, show, systemctl, under_load
from support.sources import BULK


@pytest.fixture(scope="module", autouse=True)
def package(tmp_path_factory):
    service.install()
    yield
    service.purge()
    assert not Path("/var/cache/cubind").exists() and not Path("/run/cubind").exists()
    assert systemctl("list-units", "--no-legend", "cubind*") == ""


@pytest.fixture
def cache(make_cache):
    """In a directory that every user may use, and that the daemon may read."""
    with tempfile.TemporaryDirectory(dir="/srv") as work:
        os.chmod(work, 0o777)
        yield service.as_installed(make_cache(work=work))
        systemctl("stop", "cubind.service")
        systemctl("reset-failed")
        systemctl("start", "cubind.socket")
        shutil.rmtree("/var/cache/cubind", ignore_errors=True)
        configure()
        if service.OVERRIDE.exists():
            service.OVERRIDE.unlink()
            systemctl("daemon-reload")


def main_pid(*manager):
    return int(show("MainPID", *manager))


def user(name):
    """Options for Cache.run, as a login would set them."""
    with contextlib.suppress(KeyError):
        entry = pwd.getpwnam(name)
        env = {"HOME": entry.pw_dir, "XDG_RUNTIME_DIR": f"/run/user/{entry.pw_uid}"}
        return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": [], "env": env}
    output("useradd", "--create-home", name)
    return user(name)


def test_the_first_request_starts_it_and_it_serves_every_user(cache):
    assert show("ActiveState", unit="cubind.socket") == "active"
    assert show("ActiveState") == "inactive"
    expect("compiled", cache, 1, **user("alice"))
    expect("cache", cache, 1, **user("bob"))
    assert cache.stats()["pid"] == main_pid()
    assert Path(f"/proc/{main_pid()}").owner() == "cubind"
    assert Path("/var/cache/cubind/store.db").owner() == "cubind"
    assert "is listening on /run/cubind/socket" in journal()
    assert not re.search("warning|error", journal())
    cache.ctl("doctor")


def test_it_exits_when_idle_or_told_to_and_the_next_request_starts_it(cache):
    assert "CUBIND_IDLE_TIMEOUT=30m" in show("Environment")
    expect("compiled", cache, 1)
    cache.ctl("stop")
    await_state("inactive")
    configure(CUBIND_IDLE_TIMEOUT=2)
    for _ in range(2):
        expect("cache", cache, 1)
        await_state("inactive")
        assert show("Result") == "success"


def test_a_restart_fails_no_request(cache):
    with under_load(cache) as load:
        for _ in range(3):
            earlier = main_pid()
            systemctl("restart", "cubind")
            load.advance()
            assert main_pid() != earlier


def test_installing_the_package_again_fails_no_request(cache):
    with under_load(cache):
        earlier = main_pid()
        service.install()
        assert main_pid() not in (0, earlier)


def test_it_makes_way_for_new_programs(cache):
    expect("compiled", cache, 1)
    shutil.copy("/usr/bin/cubind", "/usr/bin/cubind.new")
    os.rename("/usr/bin/cubind.new", "/usr/bin/cubind")
    await_state("inactive")
    expect("cache", cache, 1)
    assert os.readlink(f"/proc/{main_pid()}/exe") == "/usr/bin/cubind"


def test_a_crash_fails_no_request(cache):
    with under_load(cache) as load:
        earlier = main_pid()
        os.kill(earlier, signal.SIGKILL)
        load.advance()
    assert main_pid() not in (0, earlier)


def test_systemd_starts_it_again_after_a_crash(cache):
    earlier = cache.stats()["pid"]
    os.kill(earlier, signal.SIGKILL)
    service.poll(lambda: main_pid() not in (0, earlier))
    assert show("NRestarts") == "1"


def test_the_watchdog_spares_a_live_daemon_and_replaces_one_that_hangs(cache):
    assert "WatchdogSec=60" in systemctl("cat", "cubind")
    service.override("WatchdogSec=8")
    expect("compiled", cache, 1)
    earlier, started = main_pid(), int(show("ExecMainStartTimestampMonotonic"))
    service.poll(lambda: int(show("WatchdogTimestampMonotonic")) > started + 16e6)
    assert main_pid() == earlier

    os.kill(earlier, signal.SIGSTOP)
    cache.write("k.cu", kernel(2))
    assert cache.compile("k.cu")[0] == direct.cubin_of(2)
    service.poll(lambda: main_pid() not in (0, earlier))
    expect("cache", cache, 1)
    assert "Watchdog timeout" in output("journalctl", "-b", "-u", "cubind")


def keys(cache):
    cache.ctl("keygen", "site")
    shutil.chown(cache.work / "site.key", "cubind")
    return {"CUBIND_SIGN_KEY": cache.work / "site.key", "CUBIND_TRUST_KEY": cache.work / "site.pub"}


def test_a_reload_reads_bundles_and_keys_but_not_settings(cache):
    settings = {**keys(cache), "CUBIND_BUNDLE": cache.work / "app.bundle"}
    cache.ctl("keygen", "other")
    builder = {"env": {"CUBIND_DIR": cache.dir, "CUBIND_SIGN_KEY": cache.work / "other.key"}}
    expect("compiled", cache, 1, **builder)
    configure(**settings)
    before = cache.stats()

    cache.ctl("export", "app.bundle", **builder)
    os.chmod(cache.work / "app.bundle", 0o644)
    shutil.copyfile(cache.work / "other.pub", cache.work / "site.pub")
    configure(**settings, CUBIND_MAX_SIZE="1G")
    systemctl("reload", "cubind")
    service.poll(lambda: "reloaded" in journal())
    expect("bundle", cache, 1)
    assert cache.counts("pid", "max_bytes") == (before["pid"], before["max_bytes"])
    systemctl("restart", "cubind")
    assert cache.counts("max_bytes") == (1 << 30,)


def test_a_bad_setting_is_logged_and_fails_no_request(cache):
    configure(CUBIND_MAX_SIZE="plenty")
    cache.run(["systemctl", "start", "cubind"], status=1)
    assert (show("ExecMainStatus"), show("NRestarts")) == ("2", "0")
    assert "plenty" in journal()
    cache.write("k.cu", kernel(1))
    own = {"XDG_CACHE_HOME": cache.work, "CUBIND_IDLE_TIMEOUT": 1}
    assert cache.compile("k.cu", env=own)[0] == direct.cubin_of(1)
    await_state("failed")
    restart = ["systemctl", "restart", "cubind"]

    # The waiting request has used up the unit's starts, and systemd allows more after 10 seconds.
    configure()
    service.poll(lambda: not cache.run(restart, status=None).returncode)
    expect("compiled", cache, 2)
    assert cache.stats()["pid"] == main_pid()


def test_without_the_socket_clients_start_their_own_daemons(cache):
    alice = user("alice")
    expect("compiled", cache, 11, **alice)
    systemctl("stop", "cubind.socket")
    assert show("ActiveState") == "inactive"
    expect("compiled", cache, 11, **alice)
    assert Path(f"/proc/{cache.stats(**alice)['pid']}").owner() == "alice"
    cache.ctl("stop", **alice)


def test_a_container_keeps_its_socket_through_a_restart(cache):
    script = "mkdir mounted; mount --bind -o ro /run/cubind mounted; systemctl restart cubind"
    expect("compiled", cache, 1)
    command = [*with_mounts(script), "unshare", "--pid", "--mount-proc", "--fork", "cubinctl"]
    command += ["compile", "k.cu", "--arch", "sm_90", "-v", "-o", "out"]
    done = cache.run(command, env={"CUBIND_SOCKET": cache.work / "mounted/socket"})
    assert origin_in(done.stderr, "sm_90") == "cache"
    assert (cache.work / "out").read_bytes() == direct.cubin_of(1)


def test_a_users_units_take_over_from_a_daemon_on_demand(cache):
    carol, manager = user("carol"), ["--user", "--machine=carol@"]
    home = Path(carol["env"]["HOME"])
    systemctl("stop", "cubind.socket")
    expect("compiled", cache, 1, **carol)
    earlier = cache.stats(**carol)["pid"]

    cache.run(
        ["sh", "-c", "mkdir -p ~/.config; echo CUBIND_MAX_SIZE=1G >~/.config/cubind.env"], **carol
    )
    systemctl("start", f"user@{carol['user']}")
    try:
        cache.run(["systemctl", "--user", "enable", "--now", "cubind.socket"], **carol)
        expect("cache", cache, 1, **carol)
        expect("compiled", cache, 2, **carol)
        stats = cache.stats(**carol)
        assert (stats["pid"], stats["max_bytes"]) == (main_pid(*manager), 1 << 30)
        assert not is_running(earlier) and (home / ".cache/cubind/store.db").exists()
        for action in "reload", "restart":
            systemctl(*manager, action, "cubind")
            expect("cache", cache, 2, **carol)
    finally:
        systemctl("stop", f"user@{carol['user']}")
        output("userdel", "--force", "--remove", "carol")


def test_the_hardening_breaks_no_compile(cache):
    """The header is where the daemon cannot look, and the second compile starts from a prefix."""
    with tempfile.TemporaryDirectory(dir="/home") as home:
        Path(home, "big.h").write_text(BULK)
        for value in 1, 2, 3:
            code = prefixes.miss(cache, value, f"-I{home}")
            assert code == direct.compile_file("k.cu", f"-I{home}", cwd=cache.work).cubin
    assert prefixes.used(cache)

    ltoir = direct.compile_source(kernel(4), "k.cu", "-dlto").ltoir
    linked = cache.link([cache.write("k.ltoir", ltoir)], "-lto")
    assert linked == (direct.link([ltoir], "-lto").cubin, "compiled")
    cache.write("k.ptx", direct.compile_source(kernel(5), "k.cu", arch="compute_90").ptx)
    for outcome in "miss", "hit":
        command = [programs.tool("ptxas"), "-arch=sm_90", "k.ptx", "-o", "k.cubin"]
        programs.expect_plain_result(outcome, cache, command)
    assert cache.counts("bypassed", "worker_failures") == (0, 0)


@pytest.mark.parametrize("scheme", ["rediss", "https"])
def test_the_hardening_does_not_break_the_remote(cache, scheme):
    certificate, key = make_certificate(cache.work, "DNS:localhost")
    tls = f"dav_methods PUT; ssl_certificate {certificate}; ssl_certificate_key {key};"
    if scheme == "https":
        server = Nginx(cache.work, tls, "ssl")
    else:
        server = Redis(cache.work, certificate=(certificate, key))
    with contextlib.closing(server):
        url = f"{scheme}://localhost:{getattr(server, 'tls_port', server.port)}"
        trust = {"SSL_CERT_FILE": certificate, "CUBIND_REMOTE_TIMEOUT": 20}
        configure(**keys(cache), **trust, CUBIND_REMOTE=url)
        expect("compiled", cache, 1)
        await_uploads(cache, 1)
        systemctl("stop", "cubind")
        shutil.rmtree("/var/cache/cubind")
        expect("remote", cache, 1)
        assert cache.counts("remote_errors") == (0,)


def test_a_store_elsewhere_and_no_network(cache):
    store = cache.work / "store"
    store.mkdir(mode=0o700)
    shutil.chown(store, "cubind", "cubind")
    configure(CUBIND_DIR=store)
    service.override(f"ReadWritePaths={store}", "PrivateNetwork=yes")
    expect("compiled", cache, 1)
    systemctl("restart", "cubind")
    expect("cache", cache, 1)
    assert (store / "store.db").exists()
