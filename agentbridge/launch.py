"""Starting the broker in the background, and telling when it has gone."""

import contextlib
import sys
import tempfile
import threading
import time

from filelock import FileLock, Timeout

from agentbridge.client import Client
from agentbridge.errors import BridgeError, NotRunning
from agentbridge.home import Home
from agentbridge.system.files import make_private_folder
from agentbridge.system.process import start_detached

_START_SECONDS = 30
_STOP_SECONDS = 30
_POLL_SECONDS = 0.02


def connect_or_start(home: Home) -> Client:
    """Connect to the home's broker, starting it if none runs. Callers that race take turns, and get one broker."""
    with contextlib.suppress(NotRunning):
        return Client(home)
    try:
        make_private_folder(home.path)
        with FileLock(home.path / "agentbridge.starting", timeout=_START_SECONDS, mode=0o600):
            return _start(home)
    except Timeout:
        raise _too_slow(home) from None
    except OSError as error:
        raise BridgeError(f"Cannot start a broker in {home.path}: {error.strerror}. Choose another --home.") from None


def _start(home: Home) -> Client:
    deadline = time.monotonic() + _START_SECONDS
    command = [sys.executable, "-P", "-m", "agentbridge", "run", "--home", str(home.path)]
    process = None
    with tempfile.TemporaryFile() as complaints:
        while time.monotonic() < deadline:
            with contextlib.suppress(NotRunning):
                return Client(home)
            # A broker that holds the home in silence is starting or stopping, and either is worth waiting for.
            if process is None and not is_locked(home):
                process = start_detached(command, home.path, complaints)
                # Reaps the broker if it ends before we do.
                threading.Thread(target=process.wait, daemon=True).start()
            elif process and process.returncode is not None and not is_locked(home):
                complaints.seek(0)
                said = complaints.read().decode(errors="replace").strip()
                raise BridgeError(said or f"The broker ended as soon as it started. See {home.log}.")
            time.sleep(_POLL_SECONDS)
    raise _too_slow(home)


def is_locked(home: Home) -> bool:
    """Whether a broker holds the home, which it does from before it answers until it has quite stopped."""
    try:
        with FileLock(home.lock, mode=0o600, blocking=False):
            return False
    except Timeout:
        return True


def await_exit(home: Home, pid: int) -> None:
    """Wait for a broker that has been told to stop. One that its parent has yet to reap has ended too."""
    import psutil

    deadline = time.monotonic() + _STOP_SECONDS
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                raise BridgeError(f"The broker (pid {pid}) is still stopping after {_STOP_SECONDS} s. See {home.log}.")
            time.sleep(_POLL_SECONDS)


def _too_slow(home: Home) -> BridgeError:
    return BridgeError(f"The broker did not answer within {_START_SECONDS} s. See {home.log}.")
