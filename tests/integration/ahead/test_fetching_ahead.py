"""A service's entries come from the remote while it is still importing."""

import json
import os
import re
import struct

import pytest
from support import direct, services, wire
from support.harness import CUBINCTL, kernel, wait_until
from support.isolation import as_user
from support.needs import need, need_program
from support.programs import needs_plain_build
from support.remotes import on
from support.servers import FOREIGN_VARIABLES
from support.services import await_count, await_idle, finish, run, start


@pytest.fixture
def new_node(make_cache, cache, remote, keys):
    """Its daemon starts on demand."""
    services.write_header(cache, 1)
    names = (f"node{number}" for number in range(100))
    variables = {**dict.fromkeys(FOREIGN_VARIABLES), **remote.variables}
    variables.update(CUBIND_REMOTE=remote.url, CUBIND_REMOTE_TIMEOUT="20")
    variables.update(CUBIND_SIGN_KEY=keys[0][1], CUBIND_TRUST_KEY=keys[1][1])
    return lambda **more: make_cache(next(names), **{**variables, **more})


def manifest_of(cache, **options):
    (entry,) = json.loads(cache.ctl("ls", "--json", "--kind", "manifest", **options).stdout)
    return entry


@pytest.mark.matrix
@on("redis", "s3", "http")
def test_a_new_node_has_them_before_it_asks(new_node, remote):
    run(new_node(), 1, 2, 3)
    node = new_node()
    service = start(node, 1, 2, 3)
    await_count(node, "ahead_fetched", 3)
    assert finish(service).out == services.plain(node, 1, 2, 3)
    assert "3 hits, 0 misses" in service.summary
    assert "; 3 fetched ahead, 3 of them used" in service.summary
    assert node.counts("ahead_used", "remote_hits", "compiles", "remote_uploads") == (3, 3, 0, 0)


def test_under_env_with_no_flag(new_node):
    under_env = ["sh", "-c", f'eval "$({CUBINCTL} env)" && exec "$@"', "sh"]
    first, node = new_node(), new_node()
    run(first, 1, 2, wrapper=under_env)
    first.stop()
    service = start(node, 1, 2, wrapper=under_env)
    await_count(node, "ahead_fetched", 2)
    assert finish(service).out == services.plain(node, 1, 2)


def test_a_service_that_never_ends_is_saved_when_it_is_quiet(new_node, remote):
    node = new_node()
    script = ["sh", "-c", '"$@"; read -r never', "sh"]
    service = start(node, 1, wrapper=[CUBINCTL, "run", "--", *script])
    print(file=service.stdin, flush=True)
    wait_until(lambda: len(remote.objects.names()) == 3)  # an entry, its index and the manifest
    assert service.poll() is None


def test_replicas_merge_and_what_came_is_still_checked(new_node):
    nodes = new_node(), new_node()
    replicas = [start(node, number) for number, node in enumerate(nodes)]
    for replica in replicas:
        finish(replica)
    node = new_node()
    services.write_header(node, 2)
    service = start(node, 0)
    await_count(node, "ahead_fetched", 2)
    assert finish(service).out == services.plain(node, 0)
    assert "0 hits, 1 miss" in service.summary and "2 fetched ahead, 0 of them" in service.summary


@pytest.mark.long
def test_keys_that_are_no_longer_asked_for_age_out(new_node):
    def fetched_by_a_new_node():
        node = new_node(CUBIND_SIGN_KEY=None)
        service = start(node, 2)
        wait_until(node.pid)
        await_idle(node)
        finish(service)
        return node.stats()["ahead_fetched"]

    node = new_node()
    for number in (1, 2, 2, 2, 2):
        run(node, number)
    assert fetched_by_a_new_node() == 2
    run(node, 2)
    assert fetched_by_a_new_node() == 1


@pytest.mark.parametrize(
    ("flags", "env", "fetched"),
    [
        (["--service", "mine"], {}, 1),
        ([], {"CUBIND_SERVICE": "mine"}, 1),
        ([], {}, 0),
        (["--service", "mine", "--without", "ahead"], {}, 0),
    ],
)
def test_its_name_and_the_switch(new_node, flags, env, fetched):
    run(new_node(), 1, flags=["--service", "mine"])
    node = new_node()
    service = start(node, 1, flags=flags, env=env)
    await_idle(node)
    assert "1 hit" in finish(service).summary
    assert node.stats()["ahead_fetched"] == fetched


def test_a_daemon_can_turn_it_off(cache):
    services.write_header(cache, 1)
    cache.start("--without", "ahead")
    run(cache, 1)
    cache.ctl("export", "all.bundle")
    assert cache.counts("entries", "manifests") == (1, 0)


def test_the_manifest_has_no_source_command_line_or_private_path(cache):
    services.write_header(cache, 1, "secret-project")
    run(cache, 1, include=cache.work / "secret-project")
    cache.ctl("export", "all.bundle")
    entry = manifest_of(cache)
    assert entry["name"].startswith("python") and cache.counts("entries", "manifests") == (1, 1)
    shown = cache.ctl("show", entry["id"]).stdout
    with wire.Peer(cache.socket) as peer:
        words = [(wire.NAME, "show"), (wire.ARGUMENT, entry["id"]), (wire.ARGUMENT, "whole")]
        command = wire.field(wire.COMMAND, b"".join(wire.field(*word) for word in words))
        _, reply = peer.send(command).receive()
    assert bytes.fromhex(cache.entries()[0]["key"]) in reply
    for secret in ("secret", "service.py", "__global__", cache.work.name):
        assert secret not in shown and secret.encode() not in reply


@pytest.mark.parametrize("imported", [False, True])
def test_it_travels_by_bundle_and_starts_the_daemon(cache, make_cache, imported):
    services.write_header(cache, 1)
    run(cache, 1)
    assert cache.ctl("export", "all.bundle").stdout.startswith("1 entry exported")
    node = make_cache("node", CUBIND_BUNDLE=None if imported else str(cache.work / "all.bundle"))
    if imported:
        assert node.ctl("import", "all.bundle").stdout == "1 entry imported\n"
        assert node.ctl("verify").stdout.startswith("1 entry checked")
        node.stop()
    service = start(node, 1)
    wait_until(node.pid)
    assert "1 hit" in finish(service).summary


def test_only_a_program_that_has_compiled_starts_a_daemon(cache):
    services.write_header(cache, 1)
    run(cache, 1)
    cache.stop()
    stranger = start(cache, include="other")
    assert not services.helpers(cache)
    finish(stranger)
    assert not cache.pid()
    service = start(cache, 1)
    wait_until(cache.pid)
    finish(service)


@pytest.mark.parametrize("mode", ["stall", "reset", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_sick_remote_holds_up_no_local_hit(new_node, remote, mode):
    node = new_node(CUBIND_UPLOAD_WAIT="0")
    expected = run(node, 1, env={"CUBIND_UPLOAD_WAIT": 20}).out
    node.stop()
    remote.relay.mode = mode
    done = run(node, 1, env={"CUBIND_REMOTE_TIMEOUT": "1h"})
    assert done.out == expected and "1 hit" in done.summary
    node.stop(9)


def plant(cache, service, items, uid=None):
    """Stores a manifest as any client could."""
    request = [(1, 9), (2, "manifest-1"), (3, ""), (4, "manifest"), (7, service)]
    request = b"".join(wire.field(*each) for each in request)
    file = wire.field(1, service) + wire.field(2, 0) + wire.field(3, items)
    result = wire.field(1, 0) + wire.field(2, 0) + wire.field(11, b"") + wire.field(8, file)
    with wire.Peer(cache.socket, uid=uid) as peer:
        peer.send(wire.field(wire.COMPILE, wire.field(wire.FLAGS, 2048) + wire.field(3, request)))
        assert peer.receive()[0] == 15
        peer.send(wire.field(16, wire.field(7, result) + wire.field(8, b"")))
        assert peer.receive()[0] == wire.RESULT


def item(number, roots=b""):
    entry = struct.pack("<Q", number) * 8
    return wire.field(1, wire.field(2, entry) + wire.field(3, 0) + wire.field(4, roots))


@pytest.mark.parametrize(
    ("items", "looked_up"),
    [
        (b"".join(map(item, range(100000))), range(64, 72)),
        (item(1) + item(1) + item(2, b"\xff" * 9) + item(3)[:-5], [2]),
        (bytes(range(256)) * 9, [0]),
    ],
    ids=["huge", "damaged", "noise"],
)
def test_a_bad_manifest_costs_a_bounded_amount(new_node, items, looked_up):
    node = new_node(CUBIND_SIGN_KEY=None)
    node.start()
    plant(node, "mine", items)
    assert manifest_of(node)
    service = start(node, 1, flags=["--service", "mine"])
    await_idle(node)
    assert node.stats()["remote_misses"] in looked_up
    assert finish(service).out == services.plain(node, 1)


def system_calls(cache, command, **options):
    """Those of the command's first process, under the variables of `cubinctl env`."""
    variables = dict(
        line.split("=", 1) for line in cache.ctl("env", "--format", "plain").stdout.splitlines()
    )
    settings = [f"-E{name}={value}" for name, value in variables.items()]
    cache.run([need_program("strace"), "-o", "calls", *settings, *command], **options)
    return (cache.work / "calls").read_text()


@needs_plain_build
def test_under_env_a_plain_command_does_nothing_for_it(new_node):
    node = new_node(CUBIND_SERVICE="mine")
    calls = system_calls(node, ["ls"])
    assert "libcubind-dropin" in calls and not node.dir.exists()
    assert not re.search(r"^(clone|vfork|uname|getpid|mkdir)", calls, re.MULTILINE)


@needs_plain_build
def test_its_headers_are_checked_before_it_asks(cache):
    need(tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 8), "Linux 6.8")
    header = direct.toolkit_root() / "include/cuda_fp16.h"
    cache.write("include/h.h", f'#include "{header}"\n#define V 1\n')
    cache.env["CUBIND_WORKERS"] = "1"

    def opens_header(*flags):
        cache.stop()
        tracer = [need_program("strace"), "-e", "trace=openat", "-o", "calls"]
        service = start(cache, 1, wrapper=[CUBINCTL, "run", *flags, "--", *tracer])
        await_idle(cache)
        assert finish(service).out.startswith("0 ")
        return "cuda_fp16.h" in (cache.work / "calls").read_text()

    assert opens_header() and not opens_header() and opens_header("--without", "ahead")


def test_a_system_daemon_tells_another_user_nothing(system):
    system.serve()
    system.write("k.cu", kernel(1))
    mine = [wire.field(46, "mine"), wire.field(47, 1)]
    system.compile("k.cu", env={"CUBIND_RUN": "1:1:0:mine"}, **as_user(1001))
    (entry,) = system.entries()

    def ask(uid, name, *data):
        body = wire.field(wire.NAME, name) + wire.field(17, b"".join([*mine, *data]))
        with wire.Peer(system.socket, uid=uid) as peer:
            return peer.send(wire.field(wire.COMMAND, body)).receive()[1]

    key = bytes.fromhex(entry["key"])
    name = wire.field(44, key + bytes.fromhex(entry["id"]))
    assert key in ask(1001, "ahead-begin") and b"__global__" in ask(1001, "ahead-fetch", name)
    system.ctl("export", "all.bundle")
    assert key not in ask(1002, "ahead-begin") and ask(1002, "ahead-fetch", name) == b""
    # Nor does a manifest that it has made up show whether the entry is there.
    plant(
        system, "guess", wire.field(1, wire.field(2, name[8:]) + wire.field(3, 0)) + item(1), 1002
    )
    mine[0] = wire.field(46, "guess")
    assert key in ask(1002, "ahead-begin")
    absent = wire.field(44, struct.pack("<Q", 1) * 8)
    assert ask(1002, "ahead-fetch", name) == ask(1002, "ahead-fetch", absent) != b""
    assert [manifest_of(system, **as_user(uid))["name"] for uid in (1001, 1002)] == [
        "mine",
        "manifest",
    ]
