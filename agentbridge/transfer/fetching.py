"""Asking another PC to send, and being asked."""

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.network.link import Link
from agentbridge.runtime import spawn
from agentbridge.transfer.dialects.channel import Call, Reply
from agentbridge.transfer.record import Transfer, same_peer
from agentbridge.transfer.sending import Sending
from agentbridge.transfer.sources.selection import Selection
from agentbridge.transfer.workshop import Workshop
from agentbridge.wire import refusals
from agentbridge.wire.files import Fetch
from agentbridge.wire.records import STREAM
from agentbridge.wire.schema import unstructure


class Fetching:
    def __init__(self, shop: Workshop, sending: Sending) -> None:
        self._shop = shop
        self._sending = sending
        self._asking: set[str] = set()
        self._asked_at: dict[str, float] = {}
        shop.channel.serve("fetch", Fetch, self._on_fetch)

    def advance(self) -> None:
        """A fetch is repeated until its offer comes. From then on the source looks after it."""
        shop, now = self._shop, self._shop.runtime.clock.seconds()
        self._asked_at = {id: time for id, time in self._asked_at.items() if 0 <= now - time < limits.TICK_SECONDS}
        for transfer in list(shop.ledger.unfinished.values()):
            if transfer.direction == "receive" and transfer.requested is not None and not transfer.listed:
                link = shop.link_of(transfer)
                due = transfer.id not in self._asking and transfer.id not in self._asked_at
                if due and link and link.speaks(STREAM) and shop.channel.has_room(link):
                    self._asked_at[transfer.id] = now
                    spawn(self._ask(transfer, link))

    async def _ask(self, transfer: Transfer, link: Link) -> None:
        shop = self._shop
        session = shop.presence.sessions.get(transfer.own.name)
        if session is None or not same_peer(session.sender, transfer.own):
            shop.ledger.move(transfer, "queued", f"{transfer.own.name} to come online")
            return
        shop.ledger.move(transfer, "queued", f"{transfer.peer} to offer the files")
        fields = {"from": unstructure(session.sender), "source": transfer.other.name, "paths": transfer.requested}
        self._asking.add(transfer.id)
        try:
            with shop.roster.pinned(link, session.sender):
                await shop.channel.request(link, transfer.id, "fetch", fields)
        except Refusal as refusal:
            if str(refusal) not in refusals.PASSING:
                shop.give_up(transfer, refusal)
        finally:
            self._asking.remove(transfer.id)

    async def _on_fetch(self, call: Call, fetch: Fetch) -> Reply:
        shop = self._shop
        call.link.require_advertised(fetch.from_)
        transfer = shop.ledger.find(call.link, call.id)
        shop.require_open(call, transfer)
        if transfer is not None:
            asked = (transfer.direction, transfer.own.name, transfer.other.name, transfer.requested)
            if asked != ("send", fetch.source, fetch.from_.name, fetch.paths):
                raise Refusal(refusals.FETCH_CHANGED)
            return Reply({"status": transfer.status})
        source = shop.presence.sessions.get(fetch.source)
        if source is None:
            raise Refusal(refusals.SOURCE_OFFLINE)
        selection = Selection.fetched(fetch.paths, source.cwd)
        selection.require_within(shop.network.settings.fetch_roots)
        transfer = shop.new_transfer(call.id, "send", call.link.pc, source.sender, fetch.from_)
        transfer.selection, transfer.requested = selection, fetch.paths
        if not shop.ledger.has_room_for(transfer):
            raise Refusal(refusals.TOO_MANY)
        await shop.ledger.add_durably(transfer)
        self._sending.advance()
        return Reply({"status": "queued"})
