"""A lock that child processes can hold on to, which filelock's cannot."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentbridge.system.files import open_private

_POLL_SECONDS = 0.005

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, locked: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _set(descriptor: int, locked: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN)


@contextlib.contextmanager
def inheritable_lock(path: Path, seconds: float) -> Iterator[dict[str, Any]]:
    """Give the options for Popen with which, if this process is killed, the lock lasts until that child has ended.

    On Windows there are none. Raises TimeoutError.
    """
    descriptor = open_private(path, os.O_RDWR | os.O_CREAT)
    try:
        deadline = time.monotonic() + seconds
        while True:
            with contextlib.suppress(BlockingIOError, PermissionError):
                _set(descriptor, True)
                break
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(_POLL_SECONDS)
        try:
            yield {} if sys.platform == "win32" else {"pass_fds": [descriptor]}
        finally:
            _set(descriptor, False)
    finally:
        os.close(descriptor)
