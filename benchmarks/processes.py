"""Running commands, timing them, and waiting for servers."""

import contextlib
import ctypes
import itertools
import os
import select
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import Any, Self

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 60
TRANSFER_SECONDS = 600

_POLL_SECONDS = 0.05
# Portable builds of Python lack `os.pidfd_open`. Its number is the same on every processor.
_PIDFD_OPEN = 434
# The namespace is ours alone, and these are below the ports that the kernel hands out.
_ports = itertools.count(20_000)


class Failed(Exception):
    """A tool failed, or what arrived is not what was sent."""


class Process:
    """A child whose output is kept in memory. Leaving the `with` block ends it."""

    def __init__(self, *command: object, **options: Any) -> None:
        self._command = [str(word) for word in command]
        self._output, path = tempfile.mkstemp(dir="/dev/shm")
        os.unlink(path)
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._output, "stderr": self._output}
        self.child = subprocess.Popen(self._command, **streams | options)
        self._exit = ctypes.CDLL(None).syscall(_PIDFD_OPEN, self.child.pid, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.terminate()
        if not select.select([self], [], [], 10)[0]:
            self.child.kill()
        self.child.wait()
        os.close(self._exit)
        os.close(self._output)

    def fileno(self) -> int:
        """Readable once the child has ended. `Popen.wait` with a timeout polls, which would blur short times."""
        return self._exit

    @property
    def output(self) -> str:
        return os.pread(self._output, os.fstat(self._output).st_size, 0).decode(errors="replace").strip()

    def failure(self, what: str) -> Failed:
        return Failed(f"`{shlex.join(self._command)}` {what}: {' '.join(self.output[-600:].split())}")

    def await_ready[T](self, probe: Callable[[], T], what: str, interval: float = _POLL_SECONDS) -> T:
        def ready() -> T:
            if self.child.poll() is not None:
                raise self.failure("ended early")
            return probe()

        return wait_until(ready, what, interval)

    def await_port(self, port: int) -> None:
        self.await_ready(lambda: _listens(port), f"{self._command[0]} to listen")


def finish(*processes: Process) -> None:
    """Return the moment that all have succeeded, or raise as soon as one has not."""
    running = list(processes)
    while running:
        ended = select.select(running, [], [], TRANSFER_SECONDS)[0]
        if not ended:
            raise running[0].failure(f"took over {TRANSFER_SECONDS} s")
        for process in ended:
            running.remove(process)
            if status := process.child.wait():
                raise process.failure(f"exited with {status}")


def timed(*command: object, **options: Any) -> tuple[float, str]:
    """The seconds that a whole command takes, and its output."""
    began = time.perf_counter()
    with Process(*command, **options) as process:
        finish(process)
        return time.perf_counter() - began, process.output


def output_of(*command: object, **options: Any) -> str:
    return timed(*command, **options)[1]


def wait_until[T](probe: Callable[[], T], what: str, interval: float = _POLL_SECONDS) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise Failed(f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(interval)
    return value


def unused_port() -> int:
    return next(_ports)


def _listens(port: int) -> bool:
    with contextlib.suppress(ConnectionError), socket.create_connection((LOOPBACK, port)):
        return True
    return False
