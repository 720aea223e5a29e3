"""Cancelling and aborting across the link: hearing of it, and telling of it until the other PC has heard."""

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.network.link import Link
from agentbridge.runtime import spawn
from agentbridge.transfer.dialects.channel import Call, Reply
from agentbridge.transfer.faults import reported_by
from agentbridge.transfer.record import Transfer
from agentbridge.transfer.workshop import Workshop
from agentbridge.wire import refusals
from agentbridge.wire.files import Abort, NoFields, Status
from agentbridge.wire.records import STREAM
from agentbridge.wire.schema import clip

# Only an offer that is already on its way can follow such an end, so few need remembering.
_STILLBORN_KEPT = 1024


class Endings:
    def __init__(self, shop: Workshop) -> None:
        self._shop = shop
        self._due: set[Transfer] = set()
        self._telling: set[Transfer] = set()
        shop.channel.serve("cancel", NoFields, lambda call, _: self._on_ended_there(call, None))
        shop.channel.serve("abort", Abort, lambda call, abort: self._on_ended_there(call, abort.error))
        # First, so that the other PC hears of a cancel before its chunks are refused.
        shop.ledger.on_end.insert(0, self._on_end)
        shop.switchboard.on_up.append(lambda _: self.advance())

    def recall(self) -> None:
        self._due = {transfer for transfer in self._shop.history.transfers.values() if transfer.farewell_due}

    def advance(self) -> None:
        keyring = self._shop.network.keyring
        for transfer in self._due - self._telling:
            link = self._shop.link_of(transfer)
            unlinked = keyring.loaded and not (transfer.pc and keyring.pairing(transfer.pc.id))
            if unlinked or (link and not link.speaks(STREAM)):
                self._told(transfer)
            elif link and self._shop.channel.has_room(link):
                spawn(self._tell(transfer, link))

    async def _on_end(self, transfer: Transfer) -> None:
        if transfer.farewell_due:
            self._due.add(transfer)
            self.advance()

    async def _tell(self, transfer: Transfer, link: Link) -> None:
        error = clip(transfer.public_error or refusals.FAILED, limits.STREAM_ERROR_UNITS)
        op, fields = ("cancel", {}) if transfer.status == "cancelled" else ("abort", {"error": error})
        self._telling.add(transfer)
        try:
            await self._shop.channel.request(link, transfer.id, op, fields)
            self._told(transfer)
        except Refusal:
            pass
        finally:
            self._telling.remove(transfer)

    def _told(self, transfer: Transfer) -> None:
        self._due.discard(transfer)
        transfer.farewell_due = False
        self._shop.history.save_if_possible(transfer)

    async def _on_ended_there(self, call: Call, error: str | None) -> Reply:
        """Never refused, since the other PC would go on asking for ever."""
        shop = self._shop
        status: Status = "cancelled" if error is None else "failed"
        try:
            transfer = shop.ledger.find(call.link, call.id)
        except Refusal:
            return Reply({"status": status})
        if transfer is None:
            if len(shop.stillborn) >= _STILLBORN_KEPT:
                del shop.stillborn[next(iter(shop.stillborn))]
            return Reply({"status": shop.stillborn.setdefault((call.link.pc.id, call.id), status)})
        if error is None:
            await shop.ledger.end(transfer, "cancelled")
        else:
            await shop.ledger.fail(transfer, reported_by(transfer.peer, error), tell=False)
        return Reply({"status": transfer.status})
