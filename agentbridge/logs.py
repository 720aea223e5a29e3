"""The broker's log file, which never grows past a few megabytes."""

import contextlib
from pathlib import Path

from twisted.logger import ILogObserver, LogEvent, LogLevel, formatEventAsClassicLogText
from twisted.python.logfile import LogFile
from zope.interface import implementer

from agentbridge import limits
from agentbridge.text import printable


@implementer(ILogObserver)
class RotatedLog:
    def __init__(self, path: Path) -> None:
        self._file = LogFile(
            path.name, str(path.parent), limits.LOG_FILE_BYTES, defaultMode=0o600, maxRotatedFiles=limits.LOG_FILES
        )

    def __call__(self, event: LogEvent) -> None:
        if event.get("log_level") != LogLevel.debug and (text := formatEventAsClassicLogText(event)):
            # A full disk must not take the broker down with its log.
            with contextlib.suppress(OSError):
                self._file.write(printable(text))

    def close(self) -> None:
        self._file.close()
