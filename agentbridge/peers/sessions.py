"""Who is online on this PC."""

import functools
import os
from collections.abc import Callable

import attrs

from agentbridge import __version__
from agentbridge.wire.names import find_named
from agentbridge.wire.records import Activity, Sender
from agentbridge.wire.schema import Document, clip

CONSOLE = "console"
# Whom the broker's own notices are from.
NOTIFIER = Sender("agent-bridge", "agent-bridge", "other")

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

    def describe(self) -> Document:
        """As `peers` shows it."""
        facts = {"name": self.name, "id": self.id, "agent": self.agent, "cwd": clip(self.cwd, _CWD_UNITS)}
        optional = {"activity": self.activity, "jobParent": self.job_of and clip(self.job_of, _LABEL_UNITS)}
        return {**facts, "wakeAvailable": self.wake_available, **{k: v for k, v in optional.items() if v}}

    def advertise(self) -> Document:
        """As a snapshot lists it."""
        return {
            **self.describe(),
            **({"jobAgent": self.agent} if self.job_of else {}),
            "pid": self.pid,
            "agentPid": self.agent_pid,
            "sessionId": self.session_id and clip(self.session_id, _LABEL_UNITS),
            "startedAt": self.started_at,
            "autoWake": self.wake_available,
            "version": __version__,
        }


class Presence:
    def __init__(self, now: int) -> None:
        self.console = Session(CONSOLE, CONSOLE, "other", "", os.getpid(), now)
        # By name, oldest first.
        self.sessions = {CONSOLE: self.console}
        self.on_change: list[Callable[[Session], object]] = []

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
