"""What the tests of the shared tier have in common, beside the fixtures in their conftest.py."""

from dataclasses import dataclass, field

import pytest

from support.harness import kernel, wait_until
from support.servers import Relay

INCLUDER = '#include "h.h"\n' + kernel("V")


@dataclass
class Remote:
    url: str
    objects: object = None
    relay: Relay = None
    variables: dict = field(default_factory=dict)


def on(*kinds):
    return pytest.mark.parametrize("remote", kinds, indirect=True)


def await_uploads(node, count):
    wait_until(lambda: (s := node.stats())["remote_uploads"] >= count and not s["remote_backlog"])


def assert_keeps_secret(node, secret):
    shown = node.log.read_text()
    for command in (["stats"], ["stats", "--json"], ["stats", "--prometheus"], ["doctor"]):
        done = node.ctl(*command, status=None)
        shown += done.stdout + done.stderr
    assert secret not in shown


def kernels(cache, count):
    """Writes that many sources, every other one with a header, and returns their names."""
    cache.write("h.h", "#define V 1000\n")
    texts = ['#include "h.h"\n' * (i % 2) + kernel(i) for i in range(count)]
    return [cache.write(f"k{i}.cu", text).name for i, text in enumerate(texts)]


def origins(node, names):
    return [node.compile(name)[1] for name in names]


def with_mounts(script):
    """A wrapper that runs a command in a mount namespace of its own, after the shell script."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]
