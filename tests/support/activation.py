"""The service manager's side of socket activation and of notification."""

import contextlib
import socket
import sys

from support.harness import wait_until

# As systemd does between fork and exec. The socket comes as standard input.
HAND_OVER = """
import os, sys
os.dup2(0, 3)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
variables = {"LISTEN_FDS": "1", "LISTEN_PID": str(os.getpid()), **os.environ}
os.execve(sys.argv[1], sys.argv[1:], variables)
"""


def listening(path):
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(socket.SOMAXCONN)
    return listener


def hand_over(cache, listener, *flags, **options):
    """Starts a daemon on a socket that stays this process's, as it would stay systemd's."""
    command = [sys.executable, "-S", "-c", HAND_OVER, cache.bin / "cubind", *flags]
    with cache.log.open("a") as log:
        cache.process = cache.popen(command, stdin=listener, stdout=log, stderr=log, **options)
    return cache.process


class Notices:
    """What is sent to NOTIFY_SOCKET."""

    def __init__(self, address):
        self.address = str(address)
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.bind("\0" + self.address[1:] if self.address[0] == "@" else self.address)
        self.heard = []

    def all(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.heard += self.socket.recv(4096).decode().splitlines()
        return self.heard

    def wait_for(self, notice, times=1):
        wait_until(lambda: self.all().count(notice) >= times)

    def close(self):
        self.socket.close()
