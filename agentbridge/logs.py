"""The broker's log file, which never grows past a few megabytes and never takes the broker down.

Twisted's `LogFile` is not used because it changes the umask to rotate, while our workers are creating files.
"""

import contextlib
import itertools
import os
import threading
from pathlib import Path

from twisted.logger import ILogObserver, LogEvent, LogLevel, formatEventAsClassicLogText
from zope.interface import implementer

from agentbridge import limits
from agentbridge.system.files import open_private
from agentbridge.text import printable

_EVENT_CHARACTERS = 16 * limits.KIB


@implementer(ILogObserver)
class RotatedLog:
    def __init__(self, path: Path) -> None:
        # Newest first.
        self._paths = [str(path), *(f"{path}.{age}" for age in range(1, limits.LOG_FILES + 1))]
        # Workers log too, and so may a garbage collection in the middle of a write.
        self._writing = threading.RLock()

    def __call__(self, event: LogEvent) -> None:
        if event.get("log_level") != LogLevel.debug and (text := formatEventAsClassicLogText(event)):
            with self._writing, contextlib.suppress(OSError):
                self._append(printable(_abridge(text)).encode())

    def _append(self, entry: bytes) -> None:
        """Events are few, so each opens the file: one that was deleted, or could not be written, comes back."""
        with contextlib.suppress(FileNotFoundError):
            if os.path.getsize(self._paths[0]) + len(entry) > limits.LOG_FILE_BYTES:
                self._rotate()
        with open(self._paths[0], "ab", opener=open_private) as file:
            file.write(entry)

    def _rotate(self) -> None:
        for newer, older in reversed(list(itertools.pairwise(self._paths))):
            with contextlib.suppress(FileNotFoundError):
                os.replace(newer, older)


def _abridge(text: str) -> str:
    """Both ends are kept, since a traceback names its exception last."""
    half = _EVENT_CHARACTERS // 2
    return text if len(text) <= _EVENT_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
