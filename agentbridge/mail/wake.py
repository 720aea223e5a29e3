"""When a session is told that it has mail. Every wake costs its agent tokens, so loops must run dry.

A hook announces any mail, once, to an agent that is working anyway. A wake starts a turn, or keeps one from ending,
and is only for fresh mail whose sender wanted one, early in a chain of replies, within the recipient's budget.
"""

import math
from collections import defaultdict, deque
from weakref import WeakKeyDictionary

import attrs

from agentbridge import limits
from agentbridge.database import Database
from agentbridge.mail import store
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.peers.sessions import Presence, Session
from agentbridge.runtime import Runtime, Signal
from agentbridge.settings import Settings
from agentbridge.wire.records import Activity

_HOUR_SECONDS = 3600
# How long mail is left for a session to notice by itself. One without hooks may be waiting for this very message,
# and a busy one may have been interrupted, which no hook reports.
_PATIENCE_SECONDS = {"idle": 0, None: 1, "busy": limits.WAKE_LAPSE_SECONDS}


@attrs.define
class _Attention:
    has_wake_path: bool = False
    # The seq of the newest message that a hook has told of, and of the newest that a wake was for.
    told: int = 0
    woken_for: int = 0
    # Since when there has been mail that neither of those covers.
    unnoticed_since: float | None = None
    # While a wake is unanswered.
    lapses_at: float = -math.inf
    retries_left: int = 0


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
        self._runtime = runtime
        self._clock = runtime.clock
        self._settings = settings
        self._attentions: WeakKeyDictionary[Session, _Attention] = WeakKeyDictionary()
        # By name, so that a session cannot renew its budget by restarting.
        self._wakes: dict[str, deque[float]] = defaultdict(deque)
        self._changes: Signal[bool] = Signal(runtime.clock)
        mailboxes.on_arrival.append(self._reconsider)
        mailboxes.on_read.append(self._answered)
        settings.on_change.append(self._settings_changed)

    def describe(
        self, session: Session, session_id: str | None, wake_available: bool | None, activity: Activity | None
    ) -> None:
        if session is self._presence.console:
            return
        if wake_available is not None:
            self._attention(session).has_wake_path = wake_available
        if self._publish(session, session_id, activity):
            self._reconsider(session.name)

    def _settings_changed(self) -> None:
        for session in list(self._presence.sessions.values()):
            self.describe(session, None, None, None)

    async def hook(self, agent: str, activity: Activity, agent_pid: int | None, session_id: str | None) -> int:
        """How much unread mail to announce. To an agent that is about to go idle, that is a wake."""
        session = self._find(agent, agent_pid, session_id)
        if session is None:
            return 0
        attention = self._attention(session)
        if activity == "busy":
            self.describe(session, session_id, None, "busy")
            newest = await self._database.run(store.newest_unread, session.name)
            is_news = newest > attention.told
        else:
            newest = await self._newest_waking(session)
            if is_news := self._permitted_at(session, newest) <= self._clock.seconds():
                self._spend(session, newest)
            self.describe(session, session_id, None, "busy" if is_news else "idle")
        if not is_news:
            return 0
        attention.told, attention.unnoticed_since = max(attention.told, newest), None
        return await self._database.run(store.count_unread, session.name)

    async def await_wake(self, session: Session, wait: float) -> int:
        deadline = self._clock.seconds() + wait
        while True:
            self._publish(session)
            newest = await self._newest_waking(session) if session.wake_available else 0
            due, now = self._due_at(session, newest), self._clock.seconds()
            if due <= now:
                self._spend(session, newest)
                return await self._database.run(store.count_unread, session.name)
            if now >= deadline:
                return 0
            if self._attention(session).has_wake_path and not session.wake_available:
                due = max(self._budget_at(session), now)
            timer = self._clock.callLater(min(due, deadline) - now, self._reconsider, session.name)
            changed = await self._changes.wait(session.name, deadline - now)
            if timer.active():
                timer.cancel()
            if not changed:
                return 0

    def _due_at(self, session: Session, newest: int) -> float:
        """When to push a wake for the message `newest`, unless something changes first."""
        attention = self._attention(session)
        if newest > max(attention.told, attention.woken_for):
            if attention.unnoticed_since is None:
                attention.unnoticed_since = self._clock.seconds()
            return max(
                self._permitted_at(session, newest), attention.unnoticed_since + _PATIENCE_SECONDS[session.activity]
            )
        attention.unnoticed_since = None
        # Pushes to an agent that is in a long step would pile up, and each would cost it a turn.
        return math.inf if session.activity == "busy" else self._permitted_at(session, newest)

    def _permitted_at(self, session: Session, newest: int) -> float:
        attention = self._attention(session)
        if not newest or (newest <= attention.woken_for and not attention.retries_left):
            return math.inf
        return max(attention.lapses_at, self._budget_at(session))

    def _budget_at(self, session: Session) -> float:
        """From when the settings allow another wake."""
        settings, wakes = self._settings.config.wake, self._wakes[session.name]
        if not settings.enabled or not settings.per_hour:
            return math.inf
        return wakes[-settings.per_hour] + _HOUR_SECONDS if len(wakes) >= settings.per_hour else -math.inf

    def _spend(self, session: Session, newest: int) -> None:
        attention, wakes, now = self._attention(session), self._wakes[session.name], self._clock.seconds()
        wakes.append(now)
        while wakes[0] <= now - _HOUR_SECONDS:
            wakes.popleft()
        attention.retries_left = limits.WAKE_RETRIES if newest > attention.woken_for else attention.retries_left - 1
        attention.woken_for = max(attention.woken_for, newest)
        attention.lapses_at, attention.unnoticed_since = now + limits.WAKE_LAPSE_SECONDS, None
        self._publish(session)

    def _answered(self, name: str) -> None:
        if (session := self._presence.sessions.get(name)) and (attention := self._attentions.get(session)):
            attention.lapses_at, attention.retries_left, attention.unnoticed_since = -math.inf, 0, None
            self._reconsider(name)

    def _publish(self, session: Session, session_id: str | None = None, activity: Activity | None = None) -> bool:
        """Bring what peers see up to date, and return whether it changed."""
        available = self._attention(session).has_wake_path and self._budget_at(session) <= self._clock.seconds()
        facts = (session_id or session.session_id, activity or session.activity, available)
        if facts == (session.session_id, session.activity, session.wake_available):
            return False
        session.session_id, session.activity, session.wake_available = facts
        self._presence.changed(session)
        return True

    def _find(self, agent: str, agent_pid: int | None, session_id: str | None) -> Session | None:
        """By process first, where that tells sessions apart: two of them may have resumed one conversation."""
        sessions = [each for each in self._presence.sessions.values() if each.agent == agent]
        by_process = [each for each in sessions if agent_pid and each.agent_pid == agent_pid]
        by_id = [each for each in by_process or sessions if session_id and each.session_id == session_id]
        # The newest, because a client may start a new server before the old one has gone.
        return next(reversed(by_id or by_process), None)

    async def _newest_waking(self, session: Session) -> int:
        since = self._runtime.now() - limits.LATE_SECONDS * 1000
        return await self._database.run(store.newest_unread, session.name, since)

    def _attention(self, session: Session) -> _Attention:
        return self._attentions.setdefault(session, _Attention())

    def _reconsider(self, name: str) -> None:
        self._changes.fire(name, True)
