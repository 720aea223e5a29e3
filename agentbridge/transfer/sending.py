"""Outgoing transfers: when each gets its turn, and one attempt at sending it."""

import random

from twisted.internet.defer import CancelledError, Deferred, DeferredList
from twisted.internet.interfaces import IDelayedCall
from twisted.python.failure import Failure

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.network.link import Link
from agentbridge.transfer.bundles import Bundles
from agentbridge.transfer.dialects.bulk import BulkDialect
from agentbridge.transfer.dialects.outlet import Outlet
from agentbridge.transfer.dialects.stream import StreamDialect
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.engine.producer import Producer
from agentbridge.transfer.engine.reader import Reader
from agentbridge.transfer.faults import require_within_limit
from agentbridge.transfer.record import Transfer, same_peer
from agentbridge.transfer.sources.scan import scan
from agentbridge.transfer.workshop import Workshop
from agentbridge.wire import refusals
from agentbridge.wire.records import BULK, STREAM, Sender
from agentbridge.wire.schema import unstructure


class Sending:
    def __init__(self, shop: Workshop, stream: StreamDialect, bulk: BulkDialect, bundles: Bundles) -> None:
        self._shop = shop
        self._stream = stream
        self._bulk = bulk
        self._bundles = bundles
        self._attempts: dict[str, Deferred[None]] = {}
        self._resting: dict[str, IDelayedCall] = {}
        self._closed = False
        shop.ledger.on_end.append(self._on_end)
        shop.ledger.on_free_slot.append(self.advance)
        shop.switchboard.on_up.append(lambda _: self.advance())

    def advance(self) -> None:
        """Start whatever can start, oldest first."""
        ledger = self._shop.ledger
        for transfer in [] if self._closed else list(ledger.unfinished.values()):
            if transfer.direction != "send" or transfer.id in self._attempts or transfer.id in self._resting:
                continue
            link = self._shop.link_of(transfer)
            if missing := self._absentee(transfer, link):
                ledger.move(transfer, "paused", missing)
            elif link and not transfer.ended and ledger.take_slot(transfer.id):
                self._start(transfer, link)
            else:
                ledger.move(transfer, "queued", "one of the transfers here to end")

    async def close(self) -> None:
        self._closed = True
        attempts = list(self._attempts.values())
        for attempt in attempts:
            attempt.cancel()
        await DeferredList(attempts)
        for id in list(self._resting):
            self._stop_resting(id)

    def _absentee(self, transfer: Transfer, link: Link | None) -> str | None:
        """Who must come back before the transfer can be offered."""
        assert transfer.pc is not None
        if link is None:
            return f"{transfer.pc.name} to connect"
        if transfer.all_acknowledged:
            return None
        recipient = link.peers.get(transfer.other.name)
        if recipient is None or recipient.unavailable or not same_peer(recipient.sender, transfer.other):
            return f"{transfer.peer} to come online"
        return None if self._sender(transfer) else f"{transfer.own.name} to come online"

    def _sender(self, transfer: Transfer) -> Sender | None:
        """A script may ask for a transfer and exit, so neither a first offer nor a last word needs its session."""
        session = self._shop.presence.sessions.get(transfer.own.name)
        if session and same_peer(session.sender, transfer.own):
            return session.sender
        return None if transfer.accepted and not transfer.all_acknowledged else transfer.own

    def _start(self, transfer: Transfer, link: Link) -> None:
        self._attempts[transfer.id] = attempt = Deferred.fromCoroutine(self._send(transfer, link))
        attempt.addBoth(self._conclude, transfer, link)

    def _conclude(self, outcome: Failure | None, transfer: Transfer, link: Link) -> None:
        ledger = self._shop.ledger
        del self._attempts[transfer.id]
        error = outcome.value if outcome else None
        if error is None:
            ledger.end(transfer, "completed")
        elif isinstance(error, Refusal) and str(error) in refusals.PASSING:
            self._rest(transfer, link, str(error))
        elif isinstance(error, Exception) and not isinstance(error, CancelledError):
            self._shop.give_up(transfer, error)
        ledger.free_slot(transfer.id)

    async def _send(self, transfer: Transfer, link: Link) -> None:
        shop, ledger = self._shop, self._shop.ledger
        found = await self._list(transfer)
        self._require_allowed(transfer)
        require_within_limit(transfer.total_bytes, shop.network.settings.max_transfer_bytes)
        sender = self._sender(transfer)
        if sender is None:
            raise Refusal(refusals.SENDER_OFFLINE)
        parties = {"from": unstructure(sender), "to": transfer.other.name}
        dialect = self._bulk if link.speaks(BULK) else self._stream
        with shop.roster.pinned(link, sender):
            if not link.speaks(STREAM):
                ledger.move(transfer, "running")
                await self._bundles.send(link, transfer, parties, found)
                return
            resume = await dialect.offer(link, transfer.id, parties, found.manifest)
        if resume is None:
            return
        if not resume.fits(found.manifest):
            raise Refusal("invalid resume offsets")
        transfer.accepted = True
        transfer.bytes, transfer.files = resume.totals(found.manifest)
        ledger.move(transfer, "running")
        outlet = Outlet(
            shop.channel,
            link,
            transfer.id,
            dialect.encode,
            dialect.window(link),
            lambda *n: ledger.advance(transfer, *n),
        )
        reader = Reader(found, resume, dialect.tally)
        await Producer(reader, shop.runtime, before_read=lambda: self._require_allowed(transfer)).pour(outlet)
        await shop.channel.request(link, transfer.id, "finish")

    async def _list(self, transfer: Transfer) -> Inventory:
        shop = self._shop
        if transfer.listed:
            return await shop.runtime.in_thread(shop.history.read_scan, transfer)

        def walk() -> tuple[Inventory, list[str]]:
            assert transfer.selection is not None
            self._require_allowed(transfer)
            found, skipped = scan(
                transfer.selection, shop.home, limits.BULK_ENTRIES, lambda: not (transfer.ended or self._closed)
            )
            found.take_samples()
            shop.history.write_scan(transfer, found)
            return found, skipped

        shop.ledger.move(transfer, "preparing")
        found, skipped = await shop.runtime.in_thread(walk)
        transfer.listed, transfer.skipped = True, skipped or None
        transfer.total_bytes, transfer.total_files = found.manifest.bytes, found.manifest.files
        await shop.history.save(transfer)
        return found

    def _require_allowed(self, transfer: Transfer) -> None:
        """A fetch stops as soon as its root is no longer allowed."""
        if transfer.requested is not None and transfer.selection is not None:
            transfer.selection.require_within(self._shop.network.settings.fetch_roots)

    def _rest(self, transfer: Transfer, link: Link, reason: str) -> None:
        """The wait is random, so that two PCs which each found the other full do not meet again."""
        if reason == refusals.TOO_MANY:
            self._shop.ledger.move(transfer, "queued", f"one of the transfers on {link.pc.name} to end")
        else:
            self._shop.ledger.move(transfer, "paused", f"{link.pc.name} to {'connect' if link.ended else 'be ready'}")
        if not link.ended:
            seconds = random.uniform(0.25, 1) * limits.TICK_SECONDS
            self._resting[transfer.id] = self._shop.runtime.clock.callLater(seconds, self._wake, transfer.id)

    def _wake(self, id: str) -> None:
        del self._resting[id]
        self.advance()

    def _stop_resting(self, id: str) -> None:
        if timer := self._resting.pop(id, None):
            timer.cancel()

    async def _on_end(self, transfer: Transfer) -> None:
        self._stop_resting(transfer.id)
        if attempt := self._attempts.get(transfer.id):
            attempt.cancel()
