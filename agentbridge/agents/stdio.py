"""The pipes to the agent's client.

The SDK's own hop to a thread for each read, write and flush, and do not tell when the client has read an answer.
"""

import asyncio
import contextlib
import os
import socket
import stat
import sys
import threading
from collections.abc import Callable
from typing import Literal

import anyio

Uptake = Literal["waiting", "taken", "lost"]


class Input(anyio.AsyncFile[str]):
    def __init__(self) -> None:
        super().__init__(sys.stdin)
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[str] = asyncio.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    async def readline(self) -> str:
        return await self._lines.get()

    def end(self) -> None:
        self._lines.put_nowait("")

    def _read(self) -> None:
        # Python aborts if it exits while a thread is reading `sys.stdin` itself. RuntimeError is a closed loop.
        with contextlib.suppress(RuntimeError):
            with contextlib.suppress(OSError), open(0, encoding="utf-8-sig", errors="replace", closefd=False) as pipe:
                for line in pipe:
                    self._loop.call_soon_threadsafe(self._lines.put_nowait, line)
            self._loop.call_soon_threadsafe(self.end)


class Output(anyio.AsyncFile[str]):
    def __init__(self, on_written: Callable[[str], None], on_broken: Callable[[], None]) -> None:
        super().__init__(sys.stdout)
        self._on_written = on_written
        self._on_broken = on_broken

    async def write(self, line: str) -> int:
        rest = memoryview(line.encode())
        try:
            while rest:
                rest = rest[os.write(1, rest) :]
        except OSError:
            self._on_broken()
        else:
            self._on_written(line)
        return len(line)

    async def flush(self) -> None:
        pass


class OutputGauge:
    """Tells whether the client has read all that we wrote. Only Linux can; elsewhere, written counts as read."""

    def __init__(self) -> None:
        self._mode = os.fstat(1).st_mode
        self._lost = False

    def __call__(self) -> Uptake:
        if sys.platform == "linux":
            import termios

            if stat.S_ISFIFO(self._mode):
                return "waiting" if _count(termios.FIONREAD) else "taken"
            if stat.S_ISSOCK(self._mode):
                if _count(termios.TIOCOUTQ):
                    return "waiting"
                # A socket's queue also empties when its reader dies, which leaves an error that can be read once.
                with socket.socket(fileno=os.dup(1)) as output:
                    self._lost |= bool(output.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
        return "lost" if self._lost else "taken"


if sys.platform == "linux":

    def _count(request: int) -> int:
        import fcntl

        return int.from_bytes(fcntl.ioctl(1, request, bytes(4)), sys.byteorder)
