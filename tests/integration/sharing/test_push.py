"""Refilling a remote, and the lifetime of its entries."""

import pytest
from support.harness import kernel, wait_until
from support.remotes import Remote, await_uploads, kernels, on, origins
from support.servers import HOST, free_ports
from support.sharing import compile_command, flipped, keygen, record, source
from support.terminal import on_terminal


@on("redis", "s3")
@pytest.mark.matrix
def test_push_uploads_what_the_remote_lacks(remote, start_node, cache):
    builder, names = start_node(remote), kernels(cache, 20)
    flags = builder.process.args[1:]
    builder.stop()
    builder.ctl("compile", *names, "--arch", "90")
    builder.stop()
    builder.start(*flags)
    assert builder.ctl("push").stdout == "20 uploaded, 0 already there, 0 failed\n"
    assert origins(start_node(remote, sign=[]), names[:4]) == ["remote"] * 4

    name = next(each for each in remote.objects.names() if each.count("-") == 2)
    remote.objects.put(name, flipped(remote.objects.get(name), 200))
    assert builder.ctl("push").stdout == "1 uploaded, 19 already there, 0 failed\n"


def test_filters_and_the_progress_bar(remote, start_node, cache):
    builder, names = start_node(remote, trust=[]), kernels(cache, 2)
    record(builder, "app.record", compile_command(names[1], "--arch", "90"))
    builder.compile(names[0], arch="sm_80")
    await_uploads(builder, 2)
    for flags in ["--arch", "sm_80"], ["--record", "app.record"]:
        remote.objects.call("FLUSHALL")
        assert builder.ctl("push", *flags).stdout == "1 uploaded, 0 already there, 0 failed\n"
    remote.relay.mode = "slow"
    assert "3/3" in on_terminal(builder, "push")


def test_prewarm_refills_a_remote_that_was_flushed(remote, start_node, cache):
    builder, names = start_node(remote), kernels(cache, 3)
    record(builder, "app.record", compile_command(*names, "--arch", "90"))
    await_uploads(builder, 3)
    assert "uploaded" not in builder.ctl("prewarm", "app.record").stdout
    remote.objects.call("FLUSHALL")
    said = builder.ctl("prewarm", "app.record").stdout
    assert "0 built, 3 already cached" in said and "3 uploaded" in said
    assert origins(start_node(remote), names) == ["remote"] * 3


def test_a_copy_from_a_revoked_key_is_replaced(remote, start_node, cache):
    sign, trust = keygen(cache, "new")
    first, second = start_node(remote, trust=[]), start_node(remote, sign=sign, trust=trust)
    for node in second, first:
        node.compile(source(cache, "k.cu", kernel(1)))
        await_uploads(node, 1)
    assert second.ctl("push").stdout.startswith("1 uploaded")
    assert origins(start_node(remote, sign=[], trust=trust), ["k.cu"]) == ["remote"]


def test_push_says_why_it_cannot(remote, start_node, cache):
    assert "no --remote" in cache.ctl("push", status=1).stderr
    assert "no --sign-key" in start_node(remote, sign=[]).ctl("push", status=1).stderr
    node = start_node(Remote(f"redis://{HOST}:{free_ports(1)[0]}"))
    record(node, "app.record", compile_command(source(cache, "k.cu", kernel(1)), "--arch", "90"))
    done = node.ctl("push", status=1)
    assert "1 failed" in done.stdout and "Connection refused" in done.stderr
    assert "could not be uploaded" in node.ctl("prewarm", "app.record").stderr
    node.stop(9)


def test_a_lifetime_is_renewed_by_reading(remote, start_node, cache):
    def lifetimes():
        return [redis.call("TTL", f"cubind:{name}") for name in redis.names()]

    redis, names, flags = remote.objects, kernels(cache, 2), ["--remote-lifetime", "2h"]
    builder = start_node(remote, *flags)
    origins(builder, names)
    await_uploads(builder, 2)
    assert len(lifetimes()) == 3 and all(7000 < each <= 7200 for each in lifetimes())

    for name in redis.names():
        redis.call("EXPIRE", f"cubind:{name}", 600)
    redis.call("ACL", "SETUSER", "reader", "on", ">sesame", "~cubind:*", "+get")
    reader = start_node(Remote(f"redis://reader:sesame@{HOST}:{redis.port}"), *flags, sign=[])
    assert origins(reader, names) == ["remote"] * 2 and max(lifetimes()) <= 600
    remote.relay.round_trips = 0
    assert origins(start_node(remote, *flags), names) == ["remote"] * 2
    assert min(lifetimes()) > 7000 and remote.relay.round_trips == 3

    redis.call("FLUSHALL")
    forever = start_node(remote)
    origins(forever, names[:1])
    assert wait_until(lifetimes) == [-1]
