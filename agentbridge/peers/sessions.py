"""Who is online on this PC."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import PurePath

import attrs

from agentbridge import __version__
from agentbridge.peers.known import Holder
from agentbridge.wire.names import find_named
from agentbridge.wire.records import Activity, Sender
from agentbridge.wire.schema import Document, clip

CONSOLE = "console"
# Whom the broker's own notices are from.
NOTIFIER = Sender("agent-bridge", "agent-bridge", "other")

# A reply this far down a chain wakes nobody.
WAKE_HOPS = 20

# Cut so that a snapshot of 256 sessions always fits in a record.
_CWD_UNITS = 1024
_LABEL_UNITS = 128


@attrs.define(eq=False, slots=False)
class Session:
    id: str
    name: str
    agent: str
    cwd: str
    pid: int
    started_at: int
    agent_pid: int | None = None
    session_id: str | None = None
    # Set for a job runner: the peer that it works for.
    job_of: str | None = None
    wake_available: bool = False
    activity: Activity | None = None
    awaits_approval: bool = False

    @functools.cached_property
    def sender(self) -> Sender:
        return Sender(self.id, self.name, self.agent)

    @functools.cached_property
    def holder(self) -> Holder:
        return Holder(self.name, self.id, self.agent, self.cwd)

    def describe(self) -> Document:
        """As `peers` shows it."""
        return self._facts() | ({"activity": "approval"} if self.awaits_approval else {})

    def _facts(self) -> Document:
        facts = {"name": self.name, "id": self.id, "agent": self.agent, "cwd": clip(self.cwd, _CWD_UNITS)}
        optional = {"activity": self.activity, "jobParent": self.job_of and clip(self.job_of, _LABEL_UNITS)}
        return {**facts, "wakeAvailable": self.wake_available, **{k: v for k, v in optional.items() if v}}

    def advertise(self) -> Document:
        """As a snapshot lists it."""
        return {
            **self._facts(),
            **({"jobAgent": self.agent} if self.job_of else {}),
            "pid": self.pid,
            "agentPid": self.agent_pid,
            "sessionId": self.session_id and clip(self.session_id, _LABEL_UNITS),
            "startedAt": self.started_at,
            "autoWake": self.wake_available,
            "wakeMaxHops": WAKE_HOPS,
            "version": __version__,
        }


class Presence:
    def __init__(self, now: int) -> None:
        self.console = Session(CONSOLE, CONSOLE, "other", "", os.getpid(), now)
        # By name, oldest first.
        self.sessions = {CONSOLE: self.console}
        self.on_change: list[Callable[[Session], object]] = []
        self._private: list[PurePath] = []

    def keep_private(self, folders: list[str]) -> None:
        """A session's folder has had its links resolved, so these count both as written and as resolved."""
        private = [_comparable(spelling) for folder in folders for spelling in (folder, os.path.realpath(folder))]
        if private != self._private:
            self._private = private
            for session in list(self.sessions.values()):
                self.changed(session)

    def is_private(self, folder: str) -> bool:
        return bool(folder and self._private) and any(map(_comparable(folder).is_relative_to, self._private))

    def add(self, session: Session) -> None:
        self.sessions[session.name] = session
        self.changed(session)

    def remove(self, session: Session) -> None:
        del self.sessions[session.name]
        self.changed(session)

    def changed(self, session: Session) -> None:
        for notify in self.on_change:
            notify(session)

    def find(self, typed: str) -> Session | None:
        return self.sessions.get(typed) or find_named(typed, self.sessions.values(), lambda s: (s.name, s.id))


def _comparable(folder: str) -> PurePath:
    # macOS ignores letter case as Windows does, but its paths do not know that.
    return PurePath(os.path.normpath(folder.lower() if sys.platform == "darwin" else folder))
