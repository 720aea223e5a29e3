"""What other PCs ask about transfers, in whatever dialect: checked, and passed to the transfer's owner."""

from collections.abc import Awaitable, Callable

from agentbridge.errors import Refusal
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Directory
from agentbridge.results import Status
from agentbridge.runtime import Runtime
from agentbridge.transfer.dialects.channel import Call, Channel, Reply
from agentbridge.transfer.dialects.dialect import Dialect, Proposal, is_modern
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.faults import Fault
from agentbridge.transfer.incoming import Incoming
from agentbridge.transfer.machine import Machine, lane_of
from agentbridge.transfer.record import Transfer, Wish, new_transfer, same_peer
from agentbridge.transfer.registry import Registry
from agentbridge.transfer.slots import Slots
from agentbridge.transfer.sources.selection import Selection
from agentbridge.transfer.states import DECIDED
from agentbridge.wire import refusals
from agentbridge.wire.files import Abort, Answer, Fetch, NoFields
from agentbridge.wire.pieces import Expand, Piece
from agentbridge.wire.records import Sender

# Only an offer that is already on its way can follow such an end, so few need remembering.
_STILLBORN_KEPT = 1024


class Requests:
    def __init__(
        self,
        *,
        channel: Channel,
        registry: Registry,
        slots: Slots,
        directory: Directory,
        network: NetworkService,
        runtime: Runtime,
        new_owner: Callable[[Transfer], Machine],
        new_arrival: Callable[[Transfer], Incoming],
    ) -> None:
        self._registry = registry
        self._slots = slots
        self._directory = directory
        self._network = network
        self._runtime = runtime
        self._new_owner = new_owner
        self._new_arrival = new_arrival
        # Transfers that another PC ended before we had heard of them, by PC and id.
        self._stillborn: dict[tuple[str, str], Status] = {}
        channel.serve("fetch", Fetch, self._on_fetch)
        channel.serve("finish", NoFields, self._on_finish)
        channel.serve("cancel", NoFields, lambda call, _: self._on_ended(call, refusals.CANCELLED))
        channel.serve("abort", Abort, lambda call, abort: self._on_ended(call, abort.error))

    async def screen(self, call: Call, sender: Sender, to: str) -> None:
        await self._admit(call, sender, to)

    async def offer(self, call: Call, proposal: Proposal, dialect: Dialect) -> Resume | None:
        admitted = await self._admit(call, proposal.sender, proposal.to)
        machine = admitted if isinstance(admitted, Incoming) else self._new_arrival(admitted)
        return await machine.open(call.link, proposal, dialect)

    def write(self, call: Call, pieces: list[Piece], expand: Expand | None = None) -> Awaitable[None]:
        machine = self._registry.find_live(call)
        return machine.write(call.link, pieces, expand) if isinstance(machine, Incoming) else self._refuse_data(call)

    async def reject(self, call: Call, fault: Fault) -> None:
        await (await self._receiver(call)).reject(call.link, fault)

    async def _refuse_data(self, call: Call) -> None:
        await self._find_open(call)
        raise Refusal(refusals.UNKNOWN_TRANSFER)

    async def _admit(self, call: Call, sender: Sender, to: str) -> Incoming | Transfer:
        """The checks on an offer that need no manifest. Gives its owner, or the record of a new transfer."""
        call.link.require_advertised(sender)
        machine = await self._find_open(call)
        if machine is None:
            now = self._runtime.now()
            transfer = new_transfer(call.id, "receive", call.link.pc, self._recipient(call, to), sender, now)
            if not self._registry.has_room_for(transfer) or not self._slots.has_room(lane_of(transfer)):
                raise Refusal(refusals.TOO_MANY)
            return transfer
        record = machine.record
        is_listed = record.reach != "nothing"
        same_sender = same_peer(record.other, sender) if is_listed else record.other.name.lower() == sender.name.lower()
        if not isinstance(machine, Incoming) or record.own.name.lower() != to.lower() or not same_sender:
            raise Refusal(refusals.MANIFEST_CHANGED if is_listed else refusals.OFFER_NOT_ASKED_FOR)
        needs_session = not (is_modern(call.link) or record.wish or machine.state in DECIDED)
        if needs_session and not same_peer(record.own, self._recipient(call, to)):
            raise Refusal(refusals.RECIPIENT_OFFLINE)
        if not machine.has_room():
            raise Refusal(refusals.TOO_MANY)
        return machine

    def _recipient(self, call: Call, name: str) -> Sender:
        """Between our brokers, files wait in the inbox for a session that has left."""
        if session := self._directory.reachable(name):
            return session.sender
        if not is_modern(call.link):
            raise Refusal(refusals.RECIPIENT_OFFLINE)
        holder = self._directory.holder(name, from_afar=True)
        if holder is None:
            raise Refusal(refusals.NO_SUCH_PEER)
        return Sender(holder.id, holder.name, holder.agent)

    async def _on_finish(self, call: Call, _: NoFields) -> Reply:
        await (await self._receiver(call)).finish(call.link)
        return Reply(Answer(status="completed"))

    async def _on_fetch(self, call: Call, fetch: Fetch) -> Reply:
        call.link.require_advertised(fetch.from_)
        wish = Wish(fetch.paths, fetch.exclude or [], bool(fetch.skip_unsafe))
        if machine := await self._find_open(call):
            record = machine.record
            asked = (record.direction, record.own.name.lower(), record.other.name, record.wish)
            if asked != ("send", fetch.source.lower(), fetch.from_.name, wish):
                raise Refusal(refusals.FETCH_CHANGED)
            return Reply(Answer(status=record.status))
        source, settings = self._directory.reachable(fetch.source), self._network.settings
        if source is None:
            raise Refusal(refusals.SOURCE_OFFLINE)
        selection = Selection.fetched(wish.paths, source.cwd, settings, wish.exclude, wish.skip_unsafe)
        selection.require_within(settings.fetch_roots)
        parties = (call.link.pc, source.sender, fetch.from_)
        transfer = new_transfer(call.id, "send", *parties, self._runtime.now(), selection=selection, wish=wish)
        if not self._registry.has_room_for(transfer):
            raise Refusal(refusals.TOO_MANY)
        await self._new_owner(transfer).begin()
        return Reply(Answer(status="queued"))

    async def _on_ended(self, call: Call, words: str) -> Reply:
        """Refused only for a moment, since the other PC goes on asking until it is answered."""
        status: Status = "cancelled" if words == refusals.CANCELLED else "failed"
        try:
            machine = await self._registry.find(call)
        except Refusal:
            return Reply(Answer(status=status))
        if machine:
            return Reply(Answer(status=await machine.ended_there(words)))
        if len(self._stillborn) >= _STILLBORN_KEPT:
            del self._stillborn[next(iter(self._stillborn))]
        return Reply(Answer(status=self._stillborn.setdefault((call.link.pc.id, call.id), status)))

    async def _receiver(self, call: Call) -> Incoming:
        machine = await self._find_open(call)
        if not isinstance(machine, Incoming):
            raise Refusal(refusals.UNKNOWN_TRANSFER)
        return machine

    async def _find_open(self, call: Call) -> Machine | None:
        if machine := await self._registry.find(call):
            await machine.require_open()
        elif status := self._stillborn.get((call.link.pc.id, call.id)):
            raise Refusal(refusals.CANCELLED if status == "cancelled" else refusals.FAILED)
        return machine
