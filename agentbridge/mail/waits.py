"""Senders that wait for another PC's word on their message. All wait equally long, so one timer serves them."""

from typing import NamedTuple

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall, IReactorTime

from agentbridge import limits
from agentbridge.mail.fates import Fate
from agentbridge.mail.tables import Letter


class _Wait(NamedTuple):
    letter: Letter
    until: float
    # More than one if the message was repeated.
    senders: list[Deferred[Fate | None]]


class Waits:
    def __init__(self, clock: IReactorTime) -> None:
        self._clock = clock
        # By seq, oldest first.
        self._waits: dict[int | None, _Wait] = {}
        self._timer: IDelayedCall | None = None

    def letters(self) -> list[Letter]:
        return [wait.letter for wait in self._waits.values()]

    def begin(self, letter: Letter) -> Deferred[Fate | None]:
        """Fire with what `end` is given, or with None once the time is up."""
        sender: Deferred[Fate | None] = Deferred()
        wait = _Wait(letter, self._clock.seconds() + limits.RESULT_SECONDS, [])
        self._waits.setdefault(letter.seq, wait).senders.append(sender)
        self._timer = self._timer or self._clock.callLater(limits.RESULT_SECONDS, self._time_out)
        return sender

    def end(self, letter: Letter, fate: Fate | None) -> None:
        if wait := self._waits.pop(letter.seq, None):
            if self._timer and not self._waits:
                self._timer.cancel()
                self._timer = None
            for sender in wait.senders:
                sender.callback(fate)

    def _time_out(self) -> None:
        now = self._clock.seconds()
        later = next((wait.until for wait in self._waits.values() if wait.until > now), None)
        self._timer = None if later is None else self._clock.callLater(later - now, self._time_out)
        for wait in [wait for wait in self._waits.values() if wait.until <= now]:
            self.end(wait.letter, None)
