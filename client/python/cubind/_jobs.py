"""Turns the library's jobs into futures. One thread watches them, for as long as there are any."""

from __future__ import annotations

import contextlib
import itertools
import os
import select
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ._native import lib

T = TypeVar("T")

# Jobs begin in order, so only the oldest get a descriptor. The rest are looked at in each round.
_WATCHED = 64
_ROUND_MS = 50


class _Watcher:
    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._pending: dict[int, tuple[Future[Any], Callable[[int], Any]]] = {}
        self._wake_fd: int | None = None  # set while the thread runs; -1 if it has no pipe

    def add(self, job: int, finish: Callable[[int], T]) -> Future[T]:
        """Takes the job over. `finish` gets it once it is done, and must wait for it."""
        future: Future[T] = Future()
        with self._lock:
            if self._wake_fd is None:
                try:
                    self._start(with_pipe=lib.cubind_job_fd(job) >= 0)
                except (OSError, RuntimeError):
                    lib.cubind_job_free(job)
                    raise
            self._pending[job] = future, finish
        future.add_done_callback(lambda _: self._wake())
        self._wake()
        return future

    def _start(self, with_pipe: bool) -> None:
        """Where descriptors are too short for a job to have one, the thread takes none either."""
        ends = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC) if with_pipe else (-1, -1)
        try:
            threading.Thread(target=self._run, args=ends, name="cubind", daemon=True).start()
        except RuntimeError:
            _close(*ends)
            raise
        self._wake_fd = ends[1]

    def _wake(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._wake_fd is not None:
                os.write(self._wake_fd, b".")

    def _run(self, woken_fd: int, wake_fd: int) -> None:
        while True:
            with self._lock:
                pending = dict(self._pending)
                if not pending:
                    self._wake_fd = None
                    break
            over = [
                job
                for job, (future, _) in pending.items()
                if future.cancelled() or lib.cubind_job_done(job)
            ]
            for job in over:
                self._settle(job)
            if not over:
                sleep([woken_fd, *map(lib.cubind_job_fd, itertools.islice(pending, _WATCHED))])
                with contextlib.suppress(OSError):
                    os.read(woken_fd, 65536)
        _close(woken_fd, wake_fd)

    def _settle(self, job: int) -> None:
        with self._lock:
            future, finish = self._pending.pop(job)
        if not future.set_running_or_notify_cancel():
            lib.cubind_job_free(job)
            return
        try:
            value = finish(job)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(value)


def _close(*fds: int) -> None:
    for fd in fds:
        if fd >= 0:
            os.close(fd)


def sleep(fds: list[int]) -> None:
    """Until one is readable, or for a round: a job may have no descriptor."""
    poller = select.poll()
    for fd in fds:
        if fd >= 0:
            poller.register(fd, select.POLLIN)
    poller.poll(_ROUND_MS)


watch = _Watcher().add
