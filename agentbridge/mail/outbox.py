"""Mail for other PCs. It is on disk before it leaves, and leaves again until it is answered.

The other PC knows a repeat by its id, and handles what it gets in order. So sending everything unanswered again,
oldest first, gives each message exactly once and in order, wherever the link or either broker stopped.
"""

from collections import deque
from collections.abc import Callable

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from agentbridge import limits
from agentbridge.database import Database
from agentbridge.errors import BridgeError, NoAnswer, Refusal
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.sql import queue
from agentbridge.mail.tables import Letter
from agentbridge.network.link import Link
from agentbridge.network.service import NetworkService
from agentbridge.peers.advertising import Roster
from agentbridge.runtime import Runtime, Signal, spawn
from agentbridge.wire.records import MAIL, Result
from agentbridge.wire.schema import Document, clip

# The state of a message that the other PC has stored, or its refusal.
Outcome = str | Refusal

_LONGEST_PATIENCE_SECONDS = 600


class Outbox:
    def __init__(
        self, database: Database, network: NetworkService, roster: Roster, mailboxes: Mailboxes, runtime: Runtime
    ) -> None:
        self._database = database
        self._network = network
        self._roster = roster
        self._mailboxes = mailboxes
        self._runtime = runtime
        self._lanes: dict[str, _Lane] = {}
        self._outcomes: Signal[Outcome] = Signal(runtime.clock)
        # The senders who wait for an answer, each with the PC that it must come from.
        self._waits: dict[Deferred[Outcome | None], str] = {}
        self._expiring = False
        network.switchboard.on_up.append(self._open_lane)
        network.switchboard.on_down.append(self._close_lane)
        network.on_unlinked.append(lambda _: spawn(self._expire()))

    def push(self, pc: str) -> None:
        """Call this as soon as a message is given to the database, so that one commit stores and claims it."""
        if lane := self._lanes.get(pc):
            lane.advance(more=True)

    async def outcome(self, letter: Letter) -> Outcome | None:
        """What the other PC says within a few seconds, while it stays connected."""
        if letter.destination not in self._lanes:
            return None
        wait = self._outcomes.wait(letter.id, limits.RESULT_SECONDS)
        self._waits[wait] = letter.destination
        try:
            return await wait
        finally:
            del self._waits[wait]

    async def withdraw(self, id: str) -> bool:
        return await self._database.run(queue.withdraw, id)

    def tick(self) -> None:
        if not self._expiring and not self._database.problem:
            spawn(self._expire())
        for lane in list(self._lanes.values()):
            lane.retry()

    def _open_lane(self, link: Link) -> None:
        def claim(after: int, most: int, characters: int) -> Deferred[list[Letter]]:
            return self._database.run(queue.claim, link.pc.id, after, most, characters, self._oldest_allowed())

        self._lanes[link.pc.id] = lane = _Lane(link, self._roster, self._runtime, claim, self._settle)
        lane.advance(more=True)

    def _close_lane(self, link: Link) -> None:
        del self._lanes[link.pc.id]
        for wait in [wait for wait, pc in self._waits.items() if pc == link.pc.id]:
            wait.cancel()

    def _settle(self, letter: Letter, outcome: Outcome) -> None:
        if isinstance(outcome, Refusal):
            spawn(self._fail(letter, outcome))
            return
        # The sender need not wait for this write: if it is lost, the message is only sent once more.
        self._database.run(queue.acknowledge, letter.seq, outcome).addErrback(Failure.trap, BridgeError)
        self._outcomes.fire(letter.id, outcome)

    async def _fail(self, letter: Letter, refusal: Refusal) -> None:
        """The sender hears only after the write, or a restart could deliver what it was told had failed."""
        error = f"{letter.host} refused it: {clip(str(refusal), 512)}"
        for notice in await self._database.run(queue.fail, letter, error, self._runtime.now()):
            self._mailboxes.announce(notice)
        self._outcomes.fire(letter.id, refusal)

    async def _expire(self) -> None:
        keyring = self._network.keyring
        self._expiring = True
        try:
            while True:
                # With the keys unreadable, nothing is known to be unlinked.
                paired = {pairing.id for pairing in keyring.pairings} if keyring.loaded else None
                notices = await self._database.run(queue.expire, self._oldest_allowed(), paired, self._runtime.now())
                if not notices:
                    return
                for notice in notices:
                    self._mailboxes.announce(notice)
        finally:
            self._expiring = False

    def _oldest_allowed(self) -> int:
        return self._runtime.now() - max(self._network.settings.outbox_seconds, limits.RESULT_SECONDS) * 1000


class _Lane:
    """The mail that is on its way over one link."""

    def __init__(
        self,
        link: Link,
        roster: Roster,
        runtime: Runtime,
        claim: Callable[[int, int, int], Deferred[list[Letter]]],
        settle: Callable[[Letter, Outcome], None],
    ) -> None:
        self._link = link
        self._roster = roster
        self._runtime = runtime
        self._claim = claim
        self._settle = settle
        self._cursor = 0
        self._more = self._claiming = self._stalled = False
        self._ready: deque[Letter] = deque()
        # Claimed and not yet answered, whether ready or sent.
        self._held = self._held_characters = 0
        self._patience = limits.RESULT_SECONDS

    def advance(self, *, more: bool = False) -> None:
        self._more |= more
        if self._stalled or self._link.ended:
            return
        while self._may_send() and self._roster.pin(self._link, self._ready[0].sender):
            letter = self._ready.popleft()
            self._link.request(self._record(letter), self._patience).addBoth(self._answered, letter)
        # Twice what may be in flight, so that an answer lets the next message go without waiting for a commit.
        most = 2 * limits.MAIL_IN_FLIGHT - self._held
        characters = limits.MAIL_CHARACTERS_IN_FLIGHT - self._held_characters
        if self._more and not self._claiming and most > 0 and characters > 0:
            self._more, self._claiming = False, True
            self._claim(self._cursor, most, characters).addCallbacks(
                self._claimed, self._not_claimed, callbackArgs=(most, characters)
            )

    def retry(self) -> None:
        """After a message has gone unanswered, start again from the oldest."""
        if self._stalled and self._held == len(self._ready) and not self._claiming:
            self._ready.clear()
            self._cursor = self._held = self._held_characters = 0
            self._more, self._stalled = True, False
            # Late answers are ignored, so with a fixed patience a slow link would repeat itself for ever.
            self._patience = min(2 * self._patience, _LONGEST_PATIENCE_SECONDS)
        elif not (self._held or self._stalled or self._claiming):
            self._patience = limits.RESULT_SECONDS
        self.advance()

    def _may_send(self) -> bool:
        return bool(self._ready) and not self._stalled and self._held - len(self._ready) < limits.MAIL_IN_FLIGHT

    def _claimed(self, letters: list[Letter], most: int, characters: int) -> None:
        size = sum(len(letter.body) for letter in letters)
        self._claiming = False
        self._ready += letters
        self._held += len(letters)
        self._held_characters += size
        if letters:
            self._cursor = letters[-1].seq or 0
        self.advance(more=len(letters) == most or size >= characters)

    def _not_claimed(self, failure: Failure) -> None:
        self._claiming, self._stalled = False, True
        failure.trap(BridgeError)

    def _answered(self, answer: Result | Failure, letter: Letter) -> None:
        self._roster.unpin(self._link, letter.sender)
        self._held -= 1
        self._held_characters -= len(letter.body)
        if isinstance(answer, Result):
            if answer.delivered is None:
                self._settle(letter, Refusal("it gave no word on the message"))
            else:
                self._settle(letter, "delivered" if answer.delivered else "stored")
        elif isinstance(answer.value, Refusal) and not answer.check(NoAnswer):
            self._settle(letter, answer.value)
        else:
            self._stalled = True
        self.advance()

    def _record(self, letter: Letter) -> Document:
        message = letter.on_the_wire()
        if not self._link.speaks(MAIL):
            return {"type": "send", "message": message}
        waited_ms = max(0, self._runtime.now() - letter.sent_at)
        return {"type": "send", "message": message, "wake": bool(letter.wake), "waitedMs": waited_ms}
