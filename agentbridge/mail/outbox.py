"""Mail for other PCs. It is on disk before it leaves, and leaves again until it is answered or its time is up."""

import math
from collections.abc import Collection

from twisted.internet.defer import Deferred, succeed
from twisted.python.failure import Failure

from agentbridge import limits
from agentbridge.database import Database
from agentbridge.errors import BridgeError, Refusal
from agentbridge.mail.fates import Fate
from agentbridge.mail.lane import Lane
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.sql import queue
from agentbridge.mail.tables import Letter
from agentbridge.mail.waits import Waits
from agentbridge.network.link import Link
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Directory
from agentbridge.peers.advertising import Roster
from agentbridge.peers.sessions import CONSOLE
from agentbridge.runtime import Runtime, spawn
from agentbridge.settings import Settings
from agentbridge.wire.records import HOLD, MAIL, Result
from agentbridge.wire.schema import clip

# So long without a tick, by the wall clock, means that this PC slept or that its clock was set.
_SLEEP_SECONDS = 2 * limits.TICK_SECONDS
# How long it then has to find its network and its links again, before the time that has passed counts.
WAKING_SECONDS = 120
# What a broker that advertises no limit of its own goes by.
_USUAL_WAKE_HOPS = 6


class Outbox:
    def __init__(
        self,
        database: Database,
        network: NetworkService,
        directory: Directory,
        roster: Roster,
        mailboxes: Mailboxes,
        runtime: Runtime,
        settings: Settings,
    ) -> None:
        self._database = database
        self._network = network
        self._directory = directory
        self._roster = roster
        self._mailboxes = mailboxes
        self._runtime = runtime
        self._settings = settings
        self._lanes: dict[str, Lane] = {}
        self._waits = Waits(runtime.clock)
        # As if the wall clock had never been looked at, so that a start counts as a waking.
        self._looked_at = self._counted_to = self._awake_at = -math.inf
        network.switchboard.on_up.append(self._open_lane)
        network.switchboard.on_down.append(self._close_lane)
        network.on_unlinked.append(lambda _: spawn(self.expire()))

    def push(self, pc: str) -> None:
        """Call this as soon as a message is given to the database, so that one commit stores and claims it."""
        if lane := self._lanes.get(pc):
            lane.advance(more=True)

    def why_held(self, letter: Letter) -> str | None:
        lane = self._lanes.get(letter.destination)
        return lane.why_held(letter) if lane else None

    def fate(self, letter: Letter) -> Deferred[Fate | None]:
        """What the other PC says within a few seconds, while it stays connected."""
        if letter.destination not in self._lanes:
            return succeed(None)
        if reason := self.why_held(letter):
            return succeed(Fate("queued", reason))
        return self._waits.begin(letter)

    def tick(self) -> None:
        self.time_counted()
        for lane in list(self._lanes.values()):
            lane.tick()

    def time_counted(self) -> float:
        """The time that expiry goes by: the wall clock, held back just after a start or a sleep."""
        now, clock = self._runtime.now(), self._runtime.clock.seconds()
        if now - self._looked_at > _SLEEP_SECONDS * 1000:
            self._awake_at = clock + min(WAKING_SECONDS, self._settings.config.network.outbox_seconds)
        self._looked_at = now
        if clock >= self._awake_at or now < self._counted_to:
            self._counted_to = now
        # The settings are then a guess, and the file may allow longer.
        return -math.inf if self._settings.problem else self._counted_to

    async def expire(self) -> None:
        keyring = self._network.keyring
        while True:
            # With the keys unreadable, nothing is known to be unlinked.
            paired = {pairing.id for pairing in keyring.pairings} if keyring.loaded else None
            now = self._runtime.now()
            notices = await self._database.run(queue.expire, self._oldest_allowed(), paired, set(self._lanes), now)
            if not notices:
                return
            for notice in notices:
                self._mailboxes.announce(notice)

    # What a lane calls.

    def claim(self, link: Link, after: int, most: int, characters: int, held: Collection[str]) -> Deferred[queue.Claim]:
        spellings = None if link.speaks(HOLD) else list(link.peers)
        reader = queue.Reader(link.pc.id, held, spellings, shares_ids=link.speaks(MAIL))
        return self._database.run(queue.claim, reader, after, most, characters, self._oldest_allowed())

    def stored(self, link: Link, letter: Letter, result: Result) -> None:
        name = letter.recipient
        if result.recipient and result.recipient.lower() == name.lower():
            name = result.recipient
        if link.speaks(HOLD):
            unknown, wont_wake = result.unknown, result.wont_wake
            if unknown:
                self._directory.forget(link.pc.id, name)
        else:
            unknown = not (result.delivered or self._directory.is_known(link.pc.id, name))
            wont_wake = _guess_why_not(link, letter) if result.delivered else None
        fate = Fate("delivered" if result.delivered else "stored", None, name, unknown, wont_wake)
        # The sender need not wait for this write: if it is lost, the message is only sent once more.
        self._database.run(queue.acknowledge, letter, fate, self._runtime.now()).addErrback(self._repeat, letter)
        self._waits.end(letter, fate)

    def refused(self, letter: Letter, refusal: Refusal) -> None:
        failing = self._fail(letter, f"{letter.host} refused the message: {clip(str(refusal), 512)}")
        Deferred.fromCoroutine(failing).addErrback(self._repeat, letter)

    def held(self, letters: list[Letter], reason: str, *, not_there: bool) -> None:
        self._database.run(queue.hold, letters, reason, not_there).addErrback(Failure.trap, BridgeError)
        for letter in self._waits.letters():
            if why := self.why_held(letter):
                self._waits.end(letter, Fate("queued", why))

    def may_hold(self) -> bool:
        return bool(self._network.settings.outbox_seconds)

    def _open_lane(self, link: Link) -> None:
        self._lanes[link.pc.id] = lane = Lane(link, self, self._roster, self._runtime)
        lane.advance(more=True)

    def _close_lane(self, link: Link) -> None:
        del self._lanes[link.pc.id]
        for letter in self._waits.letters():
            if letter.destination == link.pc.id:
                self._waits.end(letter, None)

    async def _fail(self, letter: Letter, error: str) -> None:
        """The sender hears only after the write, or a restart could deliver what it was told had failed."""
        for notice in await self._database.run(queue.fail, letter, error, self._runtime.now()):
            self._mailboxes.announce(notice)
        self._waits.end(letter, Fate("failed", error))

    def _repeat(self, failure: Failure, letter: Letter) -> None:
        """Its answer could not be recorded, so it would stay queued for as long as the link stays up."""
        failure.trap(BridgeError)
        if lane := self._lanes.get(letter.destination):
            lane.stall()

    def _oldest_allowed(self) -> float:
        return self.time_counted() - max(self._settings.config.network.outbox_seconds, limits.RESULT_SECONDS) * 1000


def _guess_why_not(link: Link, letter: Letter) -> str | None:
    """Why mail will not wake a session behind a broker that does not say."""
    peer = link.peers.get(letter.recipient)
    if peer is None or peer.name == CONSOLE or letter.quiet or not letter.wake:
        return None
    if not peer.can_be_woken:
        return "no-path"
    return "hops" if letter.hop >= (_USUAL_WAKE_HOPS if peer.wake_max_hops is None else peer.wake_max_hops) else None
