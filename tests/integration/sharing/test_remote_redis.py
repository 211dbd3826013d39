"""Redis as it is run: failovers, access lists, and names with several addresses."""

import contextlib
import re
import socket

import pytest
from support.harness import ROOT, wait_until
from support.isolation import need_root
from support.remotes import Remote, await_uploads, kernels, origins, with_mounts
from support.servers import HOST, free_ports


def demote(redis):
    """It keeps its data, as its master never answers."""
    redis.call("REPLICAOF", HOST, free_ports(1)[0])


def test_after_a_failover_the_new_master_gets_the_uploads(remote, make_redis, start_node, cache):
    node, names, successor = start_node(remote), kernels(cache, 3), make_redis()
    origins(node, names[:1])
    await_uploads(node, 1)
    demote(remote.objects)
    remote.relay.target = successor.port
    origins(node, names[2:])
    await_uploads(node, 2)
    assert len(successor.names()) == 1 and node.counts("remote_errors", "remote_up") == (0, 1)


@pytest.mark.parametrize("flags", [[], ["--remote-lifetime=1h"]])
@pytest.mark.matrix
def test_uploads_wait_while_it_is_read_only_and_reads_go_on(remote, start_node, cache, flags):
    builder, node, names = start_node(remote), start_node(remote, *flags), kernels(cache, 4)
    origins(builder, names[:2])
    await_uploads(builder, 2)
    demote(remote.objects)
    assert origins(node, names[2:]) == ["compiled"] * 2
    wait_until(lambda: node.stats()["remote_errors"] > 4)
    assert node.counts("remote_up", "remote_backlog") == (0, 2)
    assert "READONLY" in node.ctl("doctor", status=1).stdout
    assert origins(node, names[:2]) == ["remote"] * 2

    remote.objects.call("REPLICAOF", "NO", "ONE")
    await_uploads(node, 2)
    assert node.counts("remote_up") == (1,) and origins(builder, names[2:]) == ["remote"] * 2


def test_reads_from_a_replica_keep_their_connection(remote, start_node, cache):
    builder, names = start_node(remote), kernels(cache, 8)
    origins(builder, names[:6])
    await_uploads(builder, 6)
    demote(remote.objects)
    node = start_node(remote, "--remote-lifetime=1h", sign=[])
    assert origins(node, names[:1]) == ["remote"]
    opened = len(remote.relay.sockets)
    assert origins(node, names[1:]) == ["remote"] * 5 + ["compiled"] * 2
    assert len(remote.relay.sockets) == opened


def test_the_documented_access_list_is_enough(make_redis, start_node, cache):
    redis, names = make_redis(), kernels(cache, 2)
    page = (ROOT / "docs/cluster.md").read_text()
    redis.call(*re.search(r"ACL SETUSER .*", page)[0].split())
    remote = Remote(f"redis://cubind:PASSWORD@{HOST}:{redis.port}/2")
    builder = start_node(remote, "--remote-lifetime=1h")
    origins(builder, names)
    await_uploads(builder, 2)
    reader = start_node(remote, sign=[])
    assert origins(reader, [*names, *kernels(cache, 3)[2:]]) == ["remote", "remote", "compiled"]
    assert redis.call("ACL", "LOG") == []


@pytest.mark.parametrize("silent", ["127.0.0.2", "127.0.0.3"])
def test_a_silent_address_does_not_use_up_the_deadline(make_redis, start_node, cache, silent):
    """A listener whose queue is full answers nothing. Whichever comes first, one case has it."""
    need_root()
    addresses = ["127.0.0.2", "127.0.0.3"]
    redis = make_redis(flags=["--bind", HOST, *(set(addresses) - {silent})])
    hosts = cache.write("hosts", "".join(f"{each} redis.test\n" for each in addresses))
    multi = cache.write("host.conf", "multi on\n")
    wrapper = with_mounts(f"mount --bind {hosts} /etc/hosts; mount --bind {multi} /etc/host.conf")
    with contextlib.ExitStack() as stack:
        stack.enter_context(socket.create_server((silent, redis.port), backlog=0))
        for _ in range(3):
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex((silent, redis.port))
        node = start_node(Remote(f"redis://redis.test:{redis.port}"), wrapper=wrapper)
        origins(node, kernels(cache, 1))
        await_uploads(node, 1)
    assert node.counts("remote_errors") == (0,)
