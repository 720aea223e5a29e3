"""Answering another PC's offer and taking its pieces, whatever dialect they came in."""

import os

import attrs
from twisted.internet.defer import Deferred, fail
from twisted.internet.interfaces import IPushProducer
from twisted.python.failure import Failure
from zope.interface import implementer

from agentbridge import limits
from agentbridge.errors import BridgeError, Refusal
from agentbridge.network.link import Link
from agentbridge.runtime import Turns, spawn
from agentbridge.system.folders import LONGEST_PATH_BYTES
from agentbridge.transfer.dialects.channel import Call, Reply
from agentbridge.transfer.engine.consumer import Consumer
from agentbridge.transfer.engine.digests import Tally
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.engine.space import ENTRY_BYTES
from agentbridge.transfer.engine.staging import Staging, discard_parts
from agentbridge.transfer.faults import Fault, as_fault, is_fatal, require_within_limit
from agentbridge.transfer.record import Transfer, same_peer
from agentbridge.transfer.workshop import Workshop
from agentbridge.wire import refusals
from agentbridge.wire.files import NoFields
from agentbridge.wire.manifest import Bounds, Manifest
from agentbridge.wire.pieces import Piece
from agentbridge.wire.records import Sender


@implementer(IPushProducer)
@attrs.define(eq=False)
class _Inflow:
    """A transfer that is arriving over one link. To its Consumer, this is the producer."""

    link: Link
    consumer: Consumer
    idle_ticks: int = 0

    def pauseProducing(self) -> None:
        self.link.hold(self)

    def resumeProducing(self) -> None:
        self.link.release(self)

    stopProducing = resumeProducing


class Receiving:
    def __init__(self, shop: Workshop) -> None:
        self._shop = shop
        self._inflows: dict[str, _Inflow] = {}
        # Held while a transfer's files are being looked over or let go of.
        self._turns = Turns()
        shop.channel.serve("finish", NoFields, self._finish)
        shop.switchboard.on_down.append(self._on_down)
        shop.ledger.on_end.append(self._on_end)

    def admit(self, call: Call, sender: Sender, to: str) -> Transfer:
        """The checks on an offer that need no manifest. A transfer that is new is not yet in the ledger."""
        shop = self._shop
        call.link.require_advertised(sender)
        transfer = shop.ledger.find(call.link, call.id)
        shop.require_open(call, transfer)
        if transfer and (transfer.direction, transfer.own.name, transfer.other.name) != ("receive", to, sender.name):
            raise Refusal(refusals.MANIFEST_CHANGED if transfer.listed else refusals.OFFER_NOT_ASKED_FOR)
        if transfer and transfer.listed and not same_peer(transfer.other, sender):
            raise Refusal(refusals.MANIFEST_CHANGED)
        if transfer and transfer.status == "completed":
            return transfer
        recipient = shop.presence.sessions.get(to)
        if recipient is None or (transfer and not same_peer(transfer.own, recipient.sender)):
            raise Refusal(refusals.RECIPIENT_OFFLINE)
        if transfer is None:
            transfer = shop.new_transfer(call.id, "receive", call.link.pc, recipient.sender, sender)
            if not shop.ledger.has_room_for(transfer):
                raise Refusal(refusals.TOO_MANY)
        if not shop.ledger.has_slot_for(call.id):
            raise Refusal(refusals.TOO_MANY)
        return transfer

    async def offer(
        self, call: Call, sender: Sender, to: str, manifest: Manifest, bounds: Bounds, tally: type[Tally]
    ) -> Resume | None:
        """What is already here, or None if the transfer is complete."""
        ledger = self._shop.ledger
        transfer = self.admit(call, sender, to)
        if transfer.ended:
            await self._require_recorded(transfer)
            return None
        if self._turns.taken(call.id):
            raise Refusal(refusals.IN_PROGRESS)
        ledger.take_slot(call.id)
        try:
            async with self._turns.take(call.id):
                return await self._open(call, transfer, sender, manifest, bounds, tally)
        except Exception as error:
            if is_fatal(error) and call.id in ledger.unfinished:
                await ledger.fail(transfer, error)
            raise
        finally:
            if call.id not in self._inflows:
                ledger.free_slot(call.id)

    def write(self, call: Call, pieces: list[Piece]) -> Deferred[None]:
        """Not a coroutine, which would keep the pieces in memory until they are acknowledged."""
        try:
            transfer, inflow = self._current(call)
        except Refusal:
            return fail()
        return inflow.consumer.write(pieces).addErrback(self._on_failed_write, transfer)

    async def reject(self, call: Call, fault: Fault) -> None:
        """End a transfer whose data arrived damaged."""
        await self._shop.ledger.fail(self._current(call)[0], fault)
        raise fault

    def tick(self) -> None:
        """A sender that has gone quiet loses its slot and its reserved space, and takes them again if it comes back."""
        for id, inflow in list(self._inflows.items()):
            inflow.idle_ticks = 0 if inflow.consumer.busy else inflow.idle_ticks + 1
            if inflow.idle_ticks == limits.IDLE_TRANSFER_SECONDS and (transfer := self._shop.ledger.unfinished.get(id)):
                self._shop.ledger.move(transfer, "paused", f"{transfer.peer} to go on")
                inflow.consumer.release_space()
                self._shop.ledger.free_slot(id)

    async def close(self) -> None:
        await self._turns.all_done()

    async def _open(
        self, call: Call, transfer: Transfer, sender: Sender, manifest: Manifest, bounds: Bounds, tally: type[Tally]
    ) -> Resume:
        shop, ledger = self._shop, self._shop.ledger
        await self._shut(transfer.id, refusals.IN_PROGRESS)
        destination = shop.home.inbox / transfer.id
        await shop.runtime.in_thread(self._inspect, transfer, manifest, bounds)
        shop.require_open(call, ledger.find(call.link, call.id))
        if not transfer.listed:
            if transfer.requested is None:
                ledger.add(transfer)
            await shop.runtime.in_thread(shop.history.write_scan, transfer, Inventory(manifest))
            transfer.listed = transfer.accepted = True
            transfer.other, transfer.total_bytes, transfer.total_files = sender, manifest.bytes, manifest.files
            await shop.history.save(transfer)
        staging = Staging(shop.history.folder(transfer), destination, manifest, tally)
        resume = await shop.runtime.in_thread(staging.recover)
        shop.require_open(call, transfer)
        transfer.bytes, transfer.files = resume.totals(manifest)
        if call.link.ended:
            ledger.move(transfer, "paused", f"{call.link.pc.name} to connect")
            raise Refusal(refusals.LINK_CLOSED)
        consumer = Consumer(staging, resume, shop.space, shop.runtime, lambda *more: ledger.advance(transfer, *more))
        self._inflows[transfer.id] = inflow = _Inflow(call.link, consumer)
        consumer.registerProducer(inflow, True)
        ledger.move(transfer, "running")
        return resume

    def _inspect(self, transfer: Transfer, manifest: Manifest, bounds: Bounds) -> None:
        """Blocks."""
        shop = self._shop
        require_within_limit(manifest.bytes, shop.network.settings.max_transfer_bytes)
        if transfer.listed:
            if shop.history.read_scan(transfer).manifest != manifest:
                raise Refusal(refusals.MANIFEST_CHANGED)
            return
        require_publishable(manifest, bounds, str(shop.home.inbox / transfer.id))
        shop.space.require(manifest.bytes + len(manifest.paths) * ENTRY_BYTES)

    async def _finish(self, call: Call, _: NoFields) -> Reply:
        transfer = self._shop.ledger.find(call.link, call.id)
        if transfer is None or transfer.status != "completed":
            transfer, inflow = self._current(call)
            # Requests are served in order, so this waits for the files that came before it.
            if inflow.consumer.busy:
                await self.write(call, [])
            if not inflow.consumer.complete:
                raise Refusal(refusals.FILES_INCOMPLETE)
            await self._shop.ledger.end(transfer, "completed")
            self._shop.require_open(call, transfer)
        await self._require_recorded(transfer)
        return Reply({"status": "completed"})

    async def _require_recorded(self, transfer: Transfer) -> None:
        if not await self._shop.ledger.is_recorded(transfer):
            raise Refusal(refusals.IN_PROGRESS)

    def _current(self, call: Call) -> tuple[Transfer, _Inflow]:
        ledger = self._shop.ledger
        transfer = ledger.find(call.link, call.id)
        self._shop.require_open(call, transfer)
        if transfer is None or transfer.direction != "receive" or transfer.ended or not transfer.listed:
            raise Refusal(refusals.UNKNOWN_TRANSFER)
        inflow = self._inflows.get(call.id)
        # Either text has the sender offer again.
        if inflow is None or inflow.link is not call.link:
            raise Refusal(refusals.IN_PROGRESS)
        if not ledger.take_slot(call.id):
            raise Refusal(refusals.TOO_MANY)
        inflow.idle_ticks = 0
        ledger.move(transfer, "running")
        return transfer, inflow

    def _on_failed_write(self, failure: Failure, transfer: Transfer) -> Deferred[None]:
        error = failure.value
        assert isinstance(error, Exception)
        if not is_fatal(error):
            return fail(failure)
        reported = failure if isinstance(error, BridgeError) else Failure(as_fault(error))
        return self._shop.ledger.fail(transfer, error).addCallback(lambda _: reported.raiseException())

    def _on_down(self, link: Link) -> None:
        for id in [id for id, inflow in self._inflows.items() if inflow.link is link]:
            if transfer := self._shop.ledger.unfinished.get(id):
                self._shop.ledger.move(transfer, "paused", f"{link.pc.name} to connect")
            spawn(self._let_go(id, refusals.LINK_CLOSED))

    async def _on_end(self, transfer: Transfer) -> None:
        if transfer.direction == "receive":
            await self._let_go(transfer.id, refusals.CANCELLED if transfer.status == "cancelled" else refusals.FAILED)
            # A cancelled transfer's parts are kept to look at. A failed one's may be what filled the disk.
            if transfer.status == "failed":
                await self._shop.runtime.in_thread(discard_parts, self._shop.history.folder(transfer))

    async def _let_go(self, id: str, reason: str) -> None:
        async with self._turns.take(id):
            await self._shut(id, reason)
            self._shop.ledger.free_slot(id)

    async def _shut(self, id: str, reason: str) -> None:
        if inflow := self._inflows.pop(id, None):
            await inflow.consumer.close(Refusal(reason))


def require_publishable(manifest: Manifest, bounds: Bounds, destination: str) -> None:
    """Blocks."""
    manifest.check(bounds)
    if len(os.fsencode(destination)) + 1 + max(len(path.encode()) for path in manifest.paths) > LONGEST_PATH_BYTES:
        raise Refusal(refusals.UNSAFE_PATH)
    if os.path.lexists(destination):
        raise Refusal(refusals.DESTINATION_EXISTS)
