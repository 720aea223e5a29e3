"""When a session is told that it has mail. Every wake costs its agent tokens, so loops must run dry."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Literal
from weakref import WeakKeyDictionary

import attrs

from agentbridge import limits
from agentbridge.config import Config
from agentbridge.mail import store
from agentbridge.mail.database import Database
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.presence import Presence, Session
from agentbridge.runtime import Runtime, Signal

Activity = Literal["busy", "idle"]

_HOUR_SECONDS = 3600


@attrs.define
class _Attention:
    # The newest message that a hook has told of, and the newest that a wake was for.
    told: int = 0
    woken_for: int = 0
    # While a wake is unanswered: when it lapses, and how often it has been sent.
    lapses_at: float = 0
    tries: int = 0


class Waker:
    def __init__(
        self,
        database: Database,
        presence: Presence,
        mailboxes: Mailboxes,
        runtime: Runtime,
        config: Callable[[], Config],
    ) -> None:
        self._database = database
        self._presence = presence
        self._runtime = runtime
        self._config = config
        self._attention: WeakKeyDictionary[Session, _Attention] = WeakKeyDictionary()
        # By name, so that a session cannot renew its budget by restarting.
        self._wakes: dict[str, deque[float]] = defaultdict(deque)
        self._changes: Signal[bool] = Signal(runtime.clock)
        mailboxes.on_arrival.append(lambda name: self._changes.fire(name, True))
        mailboxes.on_read.append(self._answered)

    def describe(
        self, session: Session, session_id: str | None, wake_available: bool | None, activity: Activity | None
    ) -> None:
        if session is self._presence.console:
            return
        before = (session.session_id, session.wake_available, session.activity)
        session.session_id = session_id or session.session_id
        session.activity = activity or session.activity
        if wake_available is not None:
            session.wake_available = wake_available and self._config().wake.enabled
        if before != (session.session_id, session.wake_available, session.activity):
            self._presence.changed(session)
            self._changes.fire(session.name, True)

    async def hook(self, agent: str, activity: Activity, agent_pid: int | None, session_id: str | None) -> int:
        sessions = [each for each in self._presence.sessions.values() if each.agent == agent]
        by_id = [each for each in sessions if session_id and each.session_id == session_id]
        session = next(iter(by_id or [each for each in sessions if agent_pid and each.agent_pid == agent_pid]), None)
        if session is None:
            return 0
        self.describe(session, session_id, None, activity)
        attention = self._attention.setdefault(session, _Attention())
        newest = await self._database.run(store.newest_unread, session.name)
        if newest <= attention.told:
            return 0
        attention.told = newest
        return await self._database.run(store.count_unread, session.name)

    async def await_wake(self, session: Session, wait: float) -> int:
        clock = self._runtime.clock
        deadline = clock.seconds() + wait
        attention = self._attention.setdefault(session, _Attention())
        while True:
            since = self._runtime.now() - limits.LATE_SECONDS * 1000
            newest = await self._database.run(store.newest_unread, session.name, since)
            now = clock.seconds()
            if newest and self._take_wake(session, attention, newest, now):
                return await self._database.run(store.count_unread, session.name)
            until = min(deadline, attention.lapses_at) if attention.lapses_at > now else deadline
            if now >= deadline or (not await self._changes.wait(session.name, until - now) and until == deadline):
                return 0

    def _take_wake(self, session: Session, attention: _Attention, newest: int, now: float) -> bool:
        settings = self._config().wake
        if not settings.enabled or session.activity == "busy" or now < attention.lapses_at:
            return False
        tries = 0 if newest > attention.woken_for else attention.tries
        wakes = self._wakes[session.name]
        while wakes and wakes[0] <= now - _HOUR_SECONDS:
            wakes.popleft()
        if tries > limits.WAKE_RETRIES or len(wakes) >= settings.per_hour:
            return False
        wakes.append(now)
        attention.woken_for, attention.tries, attention.lapses_at = newest, tries + 1, now + limits.WAKE_LAPSE_SECONDS
        return True

    def _answered(self, name: str) -> None:
        session = self._presence.sessions.get(name)
        if session and (attention := self._attention.get(session)) and attention.lapses_at:
            attention.lapses_at, attention.tries = 0, limits.WAKE_RETRIES + 1
            self._changes.fire(name, True)
