"""Starting the broker in the background, and telling when it has gone."""

import contextlib
import errno
import os
import sys
import time
from pathlib import Path

from filelock import FileLock, Timeout

from agentbridge.client import Client, Document
from agentbridge.database_file import upgrade_mark
from agentbridge.errors import BridgeError, NotRunning, ShutOut
from agentbridge.home import Home
from agentbridge.system.files import make_private_folder
from agentbridge.system.process import is_running, start_detached

REFUSED = (errno.EACCES, errno.EPERM, errno.EROFS)

_START_SECONDS = 30
_STOP_SECONDS = 30
_POLL_SECONDS = 0.02


def connect_or_start(home: Home) -> Client:
    """Connect to the home's broker, starting it if none runs. Callers that race take turns, and get one broker."""
    try:
        return Client(home)
    except ShutOut:
        raise
    except NotRunning:
        pass
    try:
        make_private_folder(home.path)
        with FileLock(home.path / "agentbridge.starting", timeout=_START_SECONDS, mode=0o600):
            return _start(home)
    except Timeout:
        if _is_upgrading(home):
            return connect_or_start(home)
        raise _too_slow(home) from None
    except OSError as error:
        raise BridgeError(f"Cannot start a broker. {why_unusable(home.path, error)}") from None


def why_unusable(path: Path, error: OSError) -> str:
    """What to make of failing to write to `path`, which is the home or in it."""
    cause = f"This process may not use {path}: {error.strerror}."
    if error.errno not in REFUSED:
        return f"{cause} Choose another --home."
    facts = os.stat(next(filter(os.path.exists, (path, *path.parents))))
    if sys.platform != "win32" and (facts.st_uid != os.geteuid() or ~facts.st_mode & 0o600):
        return f"{cause} Make it this account's with chown and chmod, or choose another --home."
    return f"{cause} Run it in no sandbox, with the home on a disk that it can write to."


def _start(home: Home) -> Client:
    deadline = time.monotonic() + _START_SECONDS
    command = [sys.executable, "-P", "-m", "agentbridge", "run", "--home", str(home.path)]
    complaints = home.path / "agentbridge.stderr"
    pid = None
    while time.monotonic() < deadline:
        with contextlib.suppress(NotRunning):
            return Client(home)
        # A broker that holds the home in silence is starting or stopping, and either is worth waiting for.
        if pid is None and not is_locked(home):
            pid = start_detached(command, home.path, complaints)
        elif pid and not is_running(pid) and not is_locked(home):
            said = complaints.read_text("utf-8", "replace").strip()
            raise BridgeError(said or f"The broker ended as soon as it started. See {home.log}.")
        elif _is_upgrading(home):
            deadline = time.monotonic() + _START_SECONDS
        time.sleep(_POLL_SECONDS)
    raise _too_slow(home)


def _is_upgrading(home: Home) -> bool:
    """That takes as long as the database is large."""
    return upgrade_mark(home.database).exists() and is_locked(home)


def stop_broker(home: Home) -> Document | None:
    """Stop the home's broker, wait until it has gone, and return its last status. None if none runs."""
    try:
        with Client(home) as client:
            stopped = client.call("stop")
    except ShutOut:
        raise
    except NotRunning as error:
        if is_locked(home):
            advice = f"It may be starting, so try again. If that fails, see {home.log} and end its process."
            raise NotRunning(f"A broker holds {home.path} but does not answer. {advice}") from error
        # Sessions would otherwise restart a broker that had only crashed.
        with contextlib.suppress(FileNotFoundError):
            home.stopped.touch(0o600)
        return None
    await_exit(home, stopped["pid"])
    return stopped


def is_locked(home: Home) -> bool:
    """Whether a broker holds the home, which it does from before it answers until it has quite stopped."""
    if not os.path.exists(home.lock):
        return False
    try:
        with FileLock(home.lock, mode=0o600, blocking=False):
            return False
    except Timeout:
        return True


def await_exit(home: Home, pid: int) -> None:
    """Wait for a broker that has been told to stop."""
    deadline = time.monotonic() + _STOP_SECONDS
    while is_running(pid):
        if time.monotonic() > deadline:
            raise BridgeError(f"The broker (pid {pid}) is still stopping after {_STOP_SECONDS} s. See {home.log}.")
        time.sleep(_POLL_SECONDS)


def _too_slow(home: Home) -> BridgeError:
    return BridgeError(f"The broker did not answer within {_START_SECONDS} s. See {home.log}.")
