"""Whom a client-made entry is served to, and how it travels."""

import contextlib

import pytest
from support import programs, wire
from support.harness import kernel, wait_until
from support.isolation import ALICE, BOB, as_user
from support.needs import need
from support.programs import Gate, cubin_command, expect, expect_plain_result
from support.servers import REDIS, Redis
from support.sharing import keygen


def compile_as(cache, uid, outcome):
    home = cache.write(f"{uid}/k.cu", kernel(1)).parent
    home.chmod(0o777)
    env = {"PATH": "/usr/bin:/bin"}
    expect(outcome, cache, cubin_command(), cwd=home, env=env, launcher=True, **as_user(uid))


@pytest.fixture
def bundle(make_cache):
    """Makes one of what compile_as compiles, and returns its path and the flags that trust it."""

    def make(work):
        builder = make_cache("builder", work=work)
        signing, trusting = keygen(builder, "key")
        builder.start(*signing)
        compile_as(builder, 0, "miss")
        builder.ctl("export", "app.bundle")
        builder.stop()
        return work / "app.bundle", trusting

    return make


def test_a_user_is_served_only_what_that_user_made(system):
    system.serve()
    for uid in ALICE, BOB, 0:
        compile_as(system, uid, "miss")
    system.stop()
    system.serve()
    for uid in ALICE, BOB, 0:
        compile_as(system, uid, "hit")
    (own,) = system.entries(**as_user(BOB))
    assert f"uid {BOB} alone" in system.ctl("show", own["id"]).stdout
    exported = system.ctl("export", "all.bundle", status=1)
    assert "nothing to export" in exported.stderr and not (system.work / "all.bundle").exists()
    assert "3 left out" in exported.stderr


def test_nobody_waits_for_another_users_compile(system):
    system.serve()
    system.write("k.cu", kernel(1))
    gates = [Gate(system, launcher=True, **as_user(uid)) for uid in (ALICE, BOB)]
    for gate in gates:
        gate.wait_until_reached()
    assert gates[0].finish().outcomes == ["miss"]
    (system.work / "k.cubin").unlink()
    assert gates[1].finish().outcomes == ["miss"]


def test_the_administrator_may_share_a_users_entries(system):
    assert (
        "--share-uids takes"
        in system.run([system.bin / "cubind", "--share-uids=1,x"], status=2).stderr
    )
    system.serve("--share-uids", f"5,{ALICE}")
    compile_as(system, ALICE, "miss")
    compile_as(system, BOB, "hit")
    assert system.ctl("export", "all.bundle").stdout.startswith("1 entry")


def test_a_system_daemon_takes_them_only_with_a_trusted_signature(system, bundle):
    path, trusting = bundle(system.work)
    system.serve("--bundle", path)
    assert "--trust-key" in system.ctl("import", path, status=1).stderr
    compile_as(system, ALICE, "miss")
    system.stop()
    system.serve("--bundle", path, *trusting)
    compile_as(system, BOB, "hit")
    assert system.stats()["bundle_hits"] == 1


def test_no_client_can_make_a_workers_entry(cache):
    cache.start()
    with wire.Peer(cache.socket) as peer:
        peer.hold(wire.compile_frame('#include "v.h"\n'))
        peer.send(wire.field(16, b""))
        assert "not expected" in peer.answer().message
    assert not cache.entries()


@pytest.mark.parametrize("system_daemon", [False, True])
def test_the_remote_carries_only_what_may_be_shared(system, make_cache, system_daemon):
    need(REDIS, "redis-server")
    with contextlib.closing(Redis(system.work)) as redis:
        signing, trusting = keygen(system, "key")
        (system.work / "key.key").chmod(0o644)
        remote = ["--remote", redis.url, *trusting]
        if system_daemon:
            system.serve(*remote, *signing)
        else:
            system.start(*remote, *signing)
        compile_as(system, 0, "miss")
        if not system_daemon:
            wait_until(lambda: system.stats()["remote_uploads"])
        system.stop()

        node = make_cache("node", work=system.work)
        node.start(*remote)
        compile_as(node, 0, "miss" if system_daemon else "hit")
        node.stop()


@programs.needs_plain_build
def test_a_record_names_them_for_export_and_prewarm(cache, make_cache):
    cache.write("k.cu", kernel(1))
    expect("miss", cache, cubin_command("-DOTHER"))
    expect("miss", cache, cubin_command(), "--record", "cold.record")
    expect("hit", cache, cubin_command(), "--record", "warm.record")
    for record in "cold.record", "warm.record":
        assert cache.ctl("export", "b", "--record", record).stdout.startswith("1 entry")
    for arch, status in ("sm_80", 1), ("sm_90", 0):
        cache.ctl("export", "b", "--record", record, "--arch", arch, status=status)

    node = make_cache("node")
    assert "no longer has" in node.ctl("export", "none", "--record", record, status=1).stderr
    node.ctl("import", "b")
    assert "1 already cached, 0 failed" in node.ctl("prewarm", record).stdout
    expect_plain_result("hit", node, cubin_command())
    assert programs.run(node, cubin_command("-DOTHER")).outcomes == ["miss"]
