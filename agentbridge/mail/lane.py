"""The mail that is on its way over one link.

The other PC knows a repeat by its id, and handles what it gets in order. So sending everything unanswered again,
oldest first, gives each message exactly once and in order, wherever the link or either broker stopped.

A refusal that may pass holds one recipient's mail, while the rest goes on. Each message names the one before it that
is still unanswered, so those that were already on their way cannot overtake the one that was refused.
"""

from collections import deque
from collections.abc import Collection
from typing import Protocol

import attrs
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from agentbridge import limits
from agentbridge.errors import BridgeError, NoAnswer, Refusal
from agentbridge.mail import holds
from agentbridge.mail.sql.queue import Claim
from agentbridge.mail.tables import Letter
from agentbridge.network.link import Link
from agentbridge.peers.advertising import Roster
from agentbridge.runtime import Runtime
from agentbridge.wire.records import HOLD, MAIL, Result
from agentbridge.wire.refusals import CANNOT_STORE
from agentbridge.wire.schema import Document

_LONGEST_PATIENCE_SECONDS = 600
_LONGEST_HOLD_SECONDS = 10


class Queue(Protocol):
    """Where a lane's mail comes from, and who hears what became of it."""

    def claim(self, link: Link, after: int, most: int, characters: int, held: Collection[str]) -> Deferred[Claim]: ...
    def stored(self, link: Link, letter: Letter, result: Result) -> None: ...
    def refused(self, letter: Letter, refusal: Refusal) -> None: ...
    def held(self, letters: list[Letter], reason: str, *, not_there: bool) -> None: ...
    def may_hold(self) -> bool: ...


@attrs.define
class _Hold:
    reason: str
    since: float
    # None while its mail is being tried, one message at a time.
    until: float | None = None
    # The other PC is known to have none of it.
    not_there: bool = False


class Lane:
    def __init__(self, link: Link, queue: Queue, roster: Roster, runtime: Runtime) -> None:
        self._link = link
        self._queue = queue
        self._roster = roster
        self._runtime = runtime
        self._cursor = 0
        self._more = self._claiming = False
        # Nothing is sent until it starts again from the oldest: at the next tick, or as soon as all is answered.
        self._stalled = self._rewinding = False
        self._ready: deque[Letter] = deque()
        self._in_flight = 0
        self._most_in_flight = link.width * limits.MAIL_IN_FLIGHT
        # Of what is ready or in flight.
        self._characters = 0
        self._patience = limits.RESULT_SECONDS
        # Both by the recipient's name in lower case. The latest is the newest message in flight.
        self._holds: dict[str, _Hold] = {}
        self._latest: dict[str, Letter] = {}

    def why_held(self, letter: Letter) -> str | None:
        hold = self._holds.get(letter.recipient.lower())
        return hold.reason if hold and hold.until is not None else None

    def advance(self, *, more: bool = False) -> None:
        self._more |= more
        if self._rewinding and not (self._in_flight or self._claiming):
            self._rewind()
        if self._stalled or self._rewinding or self._link.ended:
            return
        while self._may_send() and self._roster.pin(self._link, self._ready[0].sender):
            letter = self._ready.popleft()
            record = self._record(letter)
            self._in_flight += 1
            self._latest[letter.recipient.lower()] = letter
            self._link.request(record, self._patience).addBoth(self._answered, letter)
        # Twice what may be in flight, so that an answer lets the next message go without waiting for a commit.
        most = 2 * self._most_in_flight - self._in_flight - len(self._ready)
        characters = limits.MAIL_CHARACTERS_IN_FLIGHT - self._characters
        if self._more and not self._claiming and most > 0 and characters > 0:
            self._more, self._claiming = False, True
            held = [name for name, hold in self._holds.items() if hold.until is not None]
            claiming = self._queue.claim(self._link, self._cursor, most, characters, held)
            claiming.addCallbacks(self._claimed, self._not_claimed)

    def tick(self) -> None:
        is_still = not (self._in_flight or self._claiming)
        if self._stalled and is_still:
            self._rewind()
            # Late answers are ignored, so with a fixed patience a slow link would repeat itself for ever.
            self._patience = min(2 * self._patience, _LONGEST_PATIENCE_SECONDS)
        elif not self._stalled:
            self._rewinding |= any(map(self._is_due, self._holds.values()))
            if is_still and not self._ready:
                self._patience = limits.RESULT_SECONDS
        self.advance()

    def stall(self) -> None:
        self._stalled, self._rewinding = True, False

    def _is_due(self, hold: _Hold) -> bool:
        return hold.until is not None and hold.until <= self._runtime.clock.seconds()

    def _rewind(self) -> None:
        self._ready.clear()
        self._cursor = self._characters = 0
        self._more, self._stalled, self._rewinding = True, False, False
        for hold in filter(self._is_due, self._holds.values()):
            hold.until = None

    def _may_send(self) -> bool:
        if not self._ready or self._stalled or self._in_flight >= self._most_in_flight:
            return False
        name = self._ready[0].recipient.lower()
        # Such a broker may refuse one message for a moment and store the next.
        may_reorder = self._link.speaks(MAIL) and not self._link.speaks(HOLD)
        return name not in self._latest or not (may_reorder or name in self._holds)

    def _claimed(self, claim: Claim) -> None:
        self._claiming = False
        if self._link.ended:
            return
        self._cursor = claim.reached
        self._ready += claim.letters
        self._characters += sum(len(letter.body) for letter in claim.letters)
        for name, hold in self._holds.items():
            if hold.until is not None:
                self._set_aside(name, hold, [])
        self.advance(more=claim.more)

    def _not_claimed(self, failure: Failure) -> None:
        self._claiming = False
        self.stall()
        failure.trap(BridgeError)

    def _answered(self, answer: Result | Failure, letter: Letter) -> None:
        name = letter.recipient.lower()
        self._roster.unpin(self._link, letter.sender)
        self._in_flight -= 1
        self._characters -= len(letter.body)
        if self._latest.get(name) is letter:
            del self._latest[name]
        if isinstance(answer, Result) and answer.delivered is None:
            self._queue.refused(letter, Refusal("it gave no word on the message"))
        elif isinstance(answer, Result):
            if name in self._holds and self._holds[name].until is None:
                del self._holds[name]
            self._queue.stored(self._link, letter, answer)
        elif not isinstance(answer.value, Refusal) or answer.check(NoAnswer):
            self.stall()
        elif (reason := holds.reason_for(str(answer.value), letter)) and self._queue.may_hold():
            self._hold(letter, reason, not_there=self._link.speaks(HOLD) and str(answer.value) != CANNOT_STORE)
        else:
            self._queue.refused(letter, answer.value)
        self.advance()

    def _hold(self, letter: Letter, reason: str, *, not_there: bool) -> None:
        name, now = letter.recipient.lower(), self._runtime.clock.seconds()
        hold = self._holds.setdefault(name, _Hold(reason, now))
        if hold.until is None:
            hold.reason, hold.not_there = reason, not_there
            hold.until = now + min((now - hold.since) / 4, _LONGEST_HOLD_SECONDS)
        self._set_aside(name, hold, [letter])

    def _set_aside(self, name: str, hold: _Hold, refused: list[Letter]) -> None:
        unsent = [letter for letter in self._ready if letter.recipient.lower() == name]
        if unsent:
            self._ready = deque(letter for letter in self._ready if letter.recipient.lower() != name)
            self._characters -= sum(len(letter.body) for letter in unsent)
        if refused or unsent:
            self._queue.held([*refused, *unsent], hold.reason, not_there=hold.not_there)

    def _record(self, letter: Letter) -> Document:
        record: Document = {"type": "send", "message": letter.on_the_wire()}
        if self._link.speaks(MAIL):
            record |= {"wake": bool(letter.wake), "waitedMs": max(0, self._runtime.now() - letter.sent_at)}
        if self._link.speaks(HOLD) and (ahead := self._latest.get(letter.recipient.lower())):
            record["after"] = ahead.id
        return record
