"""When a session is told that it has mail. Every wake costs its agent tokens, so loops must run dry.

A hook announces any mail, once, to an agent that is working anyway. A wake starts a turn, or keeps one from ending,
and is only for mail whose sender wanted one, early in a chain of replies, within the recipient's budget.
"""

import math
from collections import defaultdict, deque
from typing import Literal
from weakref import WeakKeyDictionary

import attrs

from agentbridge import limits
from agentbridge.database import Database
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.sql import store
from agentbridge.mail.sql.wake import Waking, newest_unread, newest_waking
from agentbridge.mail.tables import Letter
from agentbridge.peers.sessions import CONSOLE, WAKE_HOPS, Presence, Session
from agentbridge.runtime import Runtime, Signal
from agentbridge.settings import Settings
from agentbridge.wire.records import Activity

# Why a message wakes nobody.
Obstacle = Literal["approval", "off", "hops", "budget", "no-path"]

_HOUR_SECONDS = 3600
_LAPSE_SECONDS = 60
_RETRIES = 2
# How long a hook has to say that it has passed a wake on, before one is pushed instead.
_HOOK_SECONDS = 1
# How long mail is left for a session to notice by itself. One without hooks may be waiting for this very message,
# and a busy one may have been interrupted, which not every client reports.
_PATIENCE_SECONDS = {"idle": 0, None: 1, "busy": _LAPSE_SECONDS}


@attrs.define
class _Attention:
    has_wake_path: bool = False
    # The client holds pushes back until its next turn.
    is_paused: bool = False
    # The seq of the newest message that a hook has told of, and of the newest that a wake was for.
    told: int = 0
    woken_for: int = 0
    # What the last hook was given to pass on: a wake, or the seq of mail to mention.
    offered: Waking | int = 0
    # Since when there has been mail that neither a hook nor a wake has covered.
    unnoticed_since: float | None = None
    # While a wake is unanswered.
    lapses_at: float = -math.inf
    retries_left: int = 0

    @property
    def takes_pushes(self) -> bool:
        return self.has_wake_path and not self.is_paused


class _Budget:
    """Wakes in the last hour. Those for a console's mail are counted apart, so that agents cannot use them up."""

    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._clock = runtime.clock
        self._settings = settings
        # By name, so that a session cannot renew its budget by restarting.
        self._wakes: dict[tuple[str, bool], deque[float]] = defaultdict(deque)

    @property
    def is_off(self) -> bool:
        return not (self._settings.config.wake.enabled and self._settings.config.wake.per_hour)

    def allows(self, name: str, *, from_console: bool) -> bool:
        return self._allows_at(name, from_console) <= self._clock.seconds()

    def renews_at(self, name: str) -> float | None:
        """When the next of the counts that have run out allows a wake again. None if neither has."""
        times = (self._allows_at(name, from_console) for from_console in (False, True))
        return min((time for time in times if time > self._clock.seconds()), default=None)

    def spend(self, name: str, *, from_console: bool) -> None:
        wakes, now = self._wakes[name, from_console], self._clock.seconds()
        wakes.append(now)
        while wakes[0] <= now - _HOUR_SECONDS:
            wakes.popleft()

    def _allows_at(self, name: str, from_console: bool) -> float:
        if self.is_off:
            return math.inf
        most, wakes = self._settings.config.wake.per_hour, self._wakes.get((name, from_console), deque())
        return wakes[-most] + _HOUR_SECONDS if len(wakes) >= most else -math.inf


class Waker:
    def __init__(
        self,
        database: Database,
        presence: Presence,
        mailboxes: Mailboxes,
        runtime: Runtime,
        settings: Settings,
    ) -> None:
        self._database = database
        self._presence = presence
        self._clock = runtime.clock
        self._budget = _Budget(runtime, settings)
        self._attentions: WeakKeyDictionary[Session, _Attention] = WeakKeyDictionary()
        self._changes: Signal[bool] = Signal(runtime.clock)
        mailboxes.on_arrival.append(self._reconsider)
        mailboxes.on_read.append(self._answered)
        settings.on_change.append(self._settings_changed)

    def why_not(self, letter: Letter) -> Obstacle | None:
        """What keeps a message that was meant to wake an agent, who is online here, from doing so."""
        session = self._presence.sessions.get(letter.recipient)
        if session is None or session is self._presence.console or letter.quiet or not letter.wake:
            return None
        if session.awaits_approval:
            return "approval"
        if self._budget.is_off:
            return "off"
        if letter.hop >= WAKE_HOPS:
            return "hops"
        if not self._budget.allows(session.name, from_console=letter.sender_name == CONSOLE):
            return "budget"
        # A hook keeps a busy session's turn going.
        return None if self._attention(session).takes_pushes or session.activity == "busy" else "no-path"

    def exhausted(self) -> list[str]:
        """The sessions that have run out of wakes."""
        names = () if self._budget.is_off else self._presence.sessions
        return [name for name in names if self._budget.renews_at(name) is not None]

    def describe(
        self,
        session: Session,
        session_id: str | None = None,
        wake_available: bool | None = None,
        activity: Activity | None = None,
        awaits_approval: bool | None = None,
    ) -> None:
        """Record what is given, and bring what peers see up to date."""
        if session is self._presence.console or self._presence.sessions.get(session.name) is not session:
            return
        attention = self._attention(session)
        if wake_available is not None:
            attention.has_wake_path = wake_available
        facts = (
            session_id or session.session_id,
            activity or session.activity,
            session.awaits_approval if awaits_approval is None else awaits_approval,
            attention.takes_pushes and self._budget.renews_at(session.name) is None,
        )
        if facts != (session.session_id, session.activity, session.awaits_approval, session.wake_available):
            session.session_id, session.activity, session.awaits_approval, session.wake_available = facts
            self._presence.changed(session)
            self._reconsider(session.name)
        elif wake_available:
            self._reconsider(session.name)

    def find(self, agent: str, agent_pid: int | None, session_id: str | None) -> Session | None:
        """A hook's session. By process first, where that tells them apart: two may have resumed one conversation."""
        sessions = [each for each in self._presence.sessions.values() if each.agent == agent]
        by_process = [each for each in sessions if agent_pid and each.agent_pid == agent_pid]
        by_id = [each for each in by_process or sessions if session_id and each.session_id == session_id]
        # The newest, because a client may start a new server before the old one has gone.
        return next(reversed(by_id or by_process), None)

    async def offer(self, session: Session, activity: Activity, session_id: str | None) -> int:
        """How much unread mail a hook should announce. To an agent that is about to go idle, that is a wake.

        None of it counts until `announced`, since the client may have given up on the hook.
        """
        attention = self._attention(session)
        attention.is_paused = False
        if activity == "busy":
            self.describe(session, session_id, activity="busy", awaits_approval=False)
            newest = await self._database.run(newest_unread, session.name)
            if newest <= attention.told:
                return 0
            attention.offered = newest
        else:
            waking, now = await self._newest_waking(session), self._clock.seconds()
            if waking and self._permitted_at(session, waking) <= now:
                attention.offered, attention.lapses_at = waking, now + _HOOK_SECONDS
            else:
                attention.offered = 0
            self.describe(session, session_id, activity="idle", awaits_approval=False)
        return await self._database.run(store.count_unread, session.name) if attention.offered else 0

    def announced(self, session: Session) -> None:
        attention = self._attention(session)
        offered, attention.offered = attention.offered, 0
        if isinstance(offered, Waking):
            self._spend(session, offered)
            self.describe(session, activity="busy")
            offered = offered.seq
        if offered > attention.told:
            attention.told, attention.unnoticed_since = offered, None

    def interrupted(self, session: Session, *, pauses: bool) -> None:
        """Whoever stopped the turn does not want it started again by mail that it had been told of."""
        attention = self._attention(session)
        attention.woken_for = max(attention.woken_for, attention.told)
        attention.lapses_at, attention.retries_left, attention.is_paused = -math.inf, 0, pauses
        self.describe(session, activity="idle", awaits_approval=False)

    async def await_wake(self, session: Session, wait: float) -> int:
        deadline = self._clock.seconds() + wait
        while True:
            self.describe(session)
            renewal = self._budget.renews_at(session.name) or deadline
            waking = await self._newest_waking(session) if self._attention(session).takes_pushes else None
            due, now = self._due_at(session, waking), self._clock.seconds()
            if waking and due <= now:
                self._spend(session, waking)
                return await self._database.run(store.count_unread, session.name)
            if now >= deadline:
                return 0
            timer = self._clock.callLater(max(min(due, renewal, deadline) - now, 0), self._reconsider, session.name)
            changed = await self._changes.wait(session.name, deadline - now)
            if timer.active():
                timer.cancel()
            if not changed:
                return 0

    def _due_at(self, session: Session, waking: Waking | None) -> float:
        """When to push a wake, unless something changes first."""
        attention = self._attention(session)
        if waking and waking.seq > max(attention.told, attention.woken_for):
            if attention.unnoticed_since is None:
                attention.unnoticed_since = self._clock.seconds()
            return max(
                self._permitted_at(session, waking), attention.unnoticed_since + _PATIENCE_SECONDS[session.activity]
            )
        attention.unnoticed_since = None
        # Pushes to an agent that is in a long step would pile up, and each would cost it a turn.
        return self._permitted_at(session, waking) if waking and session.activity != "busy" else math.inf

    def _permitted_at(self, session: Session, waking: Waking) -> float:
        attention = self._attention(session)
        # The settings may have changed while the database was asked.
        affordable = self._budget.allows(session.name, from_console=waking.from_console)
        wanted = waking.seq > attention.woken_for or attention.retries_left > 0
        return attention.lapses_at if affordable and wanted else math.inf

    def _spend(self, session: Session, waking: Waking) -> None:
        attention = self._attention(session)
        self._budget.spend(session.name, from_console=waking.from_console)
        attention.retries_left = _RETRIES if waking.seq > attention.woken_for else attention.retries_left - 1
        attention.woken_for = max(attention.woken_for, waking.seq)
        attention.lapses_at, attention.unnoticed_since = self._clock.seconds() + _LAPSE_SECONDS, None
        self.describe(session)

    def _answered(self, name: str) -> None:
        if (session := self._presence.sessions.get(name)) and (attention := self._attentions.get(session)):
            attention.lapses_at, attention.retries_left, attention.unnoticed_since = -math.inf, 0, None
            self._reconsider(name)

    def _settings_changed(self) -> None:
        for session in list(self._presence.sessions.values()):
            self.describe(session)
            self._reconsider(session.name)

    async def _newest_waking(self, session: Session) -> Waking | None:
        console, others = (self._budget.allows(session.name, from_console=each) for each in (True, False))
        if not (console or others):
            return None
        # Opening a session must not start a turn for what has long been lying here.
        since = session.started_at - limits.LATE_SECONDS * 1000
        return await self._database.run(newest_waking, session.name, since, console=console, others=others)

    def _attention(self, session: Session) -> _Attention:
        return self._attentions.setdefault(session, _Attention())

    def _reconsider(self, name: str) -> None:
        self._changes.fire(name, True)
