"""Servers for the shared tier, and daemons that use them."""

import contextlib
import uuid

import pytest
from support.needs import need
from support.remotes import Remote
from support.servers import FOREIGN_VARIABLES, HOST, REDIS, WEED, Folder, Redis, Relay, Seaweed
from support.sharing import keygen


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    need(WEED.exists(), "SeaweedFS")
    with contextlib.closing(Seaweed(tmp_path_factory.mktemp("seaweed"))) as server:
        yield server


@pytest.fixture
def closing():
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def make_redis(closing, tmp_path):
    need(REDIS, "redis-server")
    return lambda **options: closing(Redis(tmp_path, **options))


@pytest.fixture
def remote(request, closing):
    """A remote of the kind that the test is parametrized with, behind a relay."""
    kind = getattr(request, "param", "redis")
    if kind == "redis":
        redis = request.getfixturevalue("make_redis")()
        relay = closing(Relay(redis.port))
        return Remote(f"redis://{HOST}:{relay.port}", redis, relay)
    server, prefix = request.getfixturevalue("seaweed"), uuid.uuid4().hex
    folder = Folder(server, prefix)
    relay = closing(Relay(server.s3_port if kind == "s3" else server.filer_port))
    if kind == "s3":
        return Remote(f"s3://{server.BUCKET}/{prefix}", folder, relay, server.variables(relay.port))
    return Remote(f"http://{HOST}:{relay.port}{folder.path}/", folder, relay)


@pytest.fixture
def keys(cache):
    return keygen(cache, "cluster")


@pytest.fixture
def start_node(make_cache, keys):
    """Starts a daemon with an empty store, which signs and trusts unless told otherwise."""

    def start(remote, *flags, sign=keys[0], trust=keys[1], wrapper=(), **variables):
        node = make_cache(uuid.uuid4().hex[:8], **dict.fromkeys(FOREIGN_VARIABLES))
        node.env.update(remote.variables, **variables)
        # A busy machine must not pass for a sick remote.
        flags = ["--remote", remote.url, "--remote-timeout", "20", *sign, *trust, *flags]
        node.start(*flags, wrapper=wrapper)
        return node

    return start
