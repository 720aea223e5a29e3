"""The parts of file transfer, joined up: what a person or an agent can ask for."""

import heapq
import uuid

import attrs
from twisted.internet.task import LoopingCall

from agentbridge import limits
from agentbridge.config import NetworkSettings
from agentbridge.errors import BridgeError, InvalidInput, NotConnected, NotFound, Refusal
from agentbridge.home import Home
from agentbridge.mail.service import MailService
from agentbridge.network.link import Link
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Target
from agentbridge.peers.sessions import Session
from agentbridge.runtime import Runtime
from agentbridge.transfer.bundles import Bundles
from agentbridge.transfer.dialects.bulk import BulkDialect
from agentbridge.transfer.dialects.channel import Channel
from agentbridge.transfer.dialects.dialect import Dialect, is_modern
from agentbridge.transfer.dialects.stream import StreamDialect
from agentbridge.transfer.engine.space import Space
from agentbridge.transfer.faults import Fault, as_fault, require_within_limit
from agentbridge.transfer.incoming import Incoming
from agentbridge.transfer.machine import Machine, state_at_rest
from agentbridge.transfer.notices import Notices
from agentbridge.transfer.outgoing import Outgoing
from agentbridge.transfer.record import Contents, Transfer, Wish, absent_peer, new_transfer
from agentbridge.transfer.registry import Registry
from agentbridge.transfer.requests import Requests
from agentbridge.transfer.slots import Slots
from agentbridge.transfer.sources.remote import Listings
from agentbridge.transfer.sources.scan import scan
from agentbridge.transfer.sources.selection import Selection
from agentbridge.transfer.states import State
from agentbridge.transfer.store import Store
from agentbridge.wire.files import EAGER, QUEUE, ZSTD, Cover
from agentbridge.wire.ids import new_id
from agentbridge.wire.records import BULK, STREAM, Sender
from agentbridge.wire.schema import Document, clip

_TICK_SECONDS = 1
_LIFETIME_SECONDS = NetworkSettings().outbox_seconds
_NOTE_IDS = uuid.UUID("5c1f0d52-9b7e-4a36-8d0a-6e2b7c4f91a3")


class Transfers:
    def __init__(self, home: Home, network: NetworkService, mail: MailService, runtime: Runtime) -> None:
        self.channel = Channel(network.switchboard)
        self.slots = Slots(runtime.clock, on_room=self._nudge)
        self._idle_places = Slots(runtime.clock, on_room=lambda: None)
        self.space = Space(home.path)
        self._home = home
        self._network = network
        self._mail = mail
        self._directory = mail.directory
        self._runtime = runtime
        self._store = Store(home, runtime)
        self._registry = Registry(self._store, self._owner_of)
        self._notices = Notices(home.inbox, mail.mailboxes, runtime)
        self._timers: list[LoopingCall] = []
        requests = Requests(
            channel=self.channel,
            registry=self._registry,
            slots=self.slots,
            directory=mail.directory,
            network=network,
            runtime=runtime,
            new_owner=self._adopt,
            new_arrival=self._new_arrival,
        )
        self._bulk = BulkDialect(self.channel, requests, runtime.clock)
        self._dialects: dict[str, Dialect] = {BULK: self._bulk, STREAM: StreamDialect(self.channel, requests)}
        self._bundles = Bundles(
            home=home,
            registry=self._registry,
            space=self.space,
            directory=mail.directory,
            network=network,
            runtime=runtime,
            new_arrival=self._new_arrival,
        )
        self.listings = Listings(home, network, mail.directory, mail.roster, self.channel, runtime)
        network.switchboard.features += [QUEUE, ZSTD, EAGER]
        network.switchboard.on_up.append(lambda _: self._nudge())
        network.switchboard.on_down.append(lambda _: self._nudge())
        network.on_unlinked.append(lambda _: self._nudge())

    @property
    def problems(self) -> list[str]:
        return self._store.problems

    async def load(self) -> None:
        for transfer in await self._store.load():
            if isinstance(machine := self._adopt(transfer), Incoming):
                await machine.recount()

    def start(self) -> None:
        every = self._runtime.every
        self._timers = [every(_TICK_SECONDS, self._tick), every(limits.HEARTBEAT_SECONDS, self.channel.beat)]
        self._nudge()

    def lose_home(self) -> None:
        self._store.is_lost = True

    async def close(self) -> None:
        while self._timers:
            self._timers.pop().stop()
        for machine in self._registry.live():
            await machine.close()
        self.slots.close()
        await self._store.close()

    async def send(self, caller: Session, to: str, selection: Selection, cover: Cover, queue: bool) -> Document:
        target, now = self._directory.resolve(to), self._runtime.now()
        if target.pc is None:
            parties = (None, self._local_recipient(target), caller.sender)
            transfer = new_transfer(new_id(), "receive", *parties, now, cover=cover, selection=selection)
            return await self._bundles.deliver(transfer)
        link = self._link_for(caller, target, queue)
        if link and not is_modern(link):
            self._require_online(target)
        parties_afar = (target.pc.identity, caller.sender, _peer(link, target.name))
        transfer = new_transfer(new_id(), "send", *parties_afar, now, cover=cover, selection=selection)
        return await self._begin(transfer if link else await self._previewed(transfer, selection), target)

    async def fetch(self, caller: Session, source: str, wish: Wish, queue: bool) -> Document:
        target = self._directory.resolve(source)
        if target.pc is None:
            raise InvalidInput(f"{target} is on this PC, so its files can be read where they are.")
        if link := self._link_for(caller, target, queue):
            self._require_online(target)
            if not link.speaks(STREAM):
                raise BridgeError(f"The broker on {link.pc.name} is too old to be fetched from. Update it there.")
        too_long = sum(map(len, [*wish.paths, *wish.exclude])) > limits.RECORD_BYTES // 7
        if too_long or any(clip(path, limits.PATH_UNITS) != path for path in wish.paths):
            raise InvalidInput("Those paths are too long, or not valid Unicode. Fetch a folder that holds them.")
        parties = (target.pc.identity, caller.sender, _peer(link, target.name))
        return await self._begin(new_transfer(new_id(), "receive", *parties, self._runtime.now(), wish=wish), target)

    def recent(self) -> list[Document]:
        """All that are unfinished, and the newest of the others."""
        live = [machine for machine in self._registry.live() if machine.state is not State.CHECKING]
        unfinished = [machine.progress() for machine in live if not machine.record.ended]
        ended = [*self._store.recent.values(), *(machine.record for machine in live if machine.record.ended)]
        newest = heapq.nlargest(limits.HISTORY_SHOWN - len(unfinished), ended[::-1], key=lambda t: t.updated_at)
        shown = [*reversed(unfinished), *(transfer.progress(self._home.inbox) for transfer in newest)]
        return sorted(shown, key=lambda progress: progress["updatedAt"], reverse=True)

    async def progress(self, id: str, wait: float) -> Document:
        machine = await self._registry.require(id)
        await machine.await_outcome(wait)
        return machine.progress()

    async def cancel(self, id: str) -> bool:
        return await (await self._registry.require(id)).cancel()

    async def clean(self, before: float, inbox: bool, apply: bool) -> Document:
        return await self._store.clean(before, inbox, apply)

    # Beginning.

    def _local_recipient(self, target: Target) -> Sender:
        holder = self._directory.holder(target.name, from_afar=False)
        if holder is None:
            raise NotFound(f"{self._directory.never_seen(target)} {self._directory.who_is_online(None)}")
        return Sender(holder.id, holder.name, holder.agent)

    def _link_for(self, caller: Session, target: Target, queue: bool) -> Link | None:
        """None for a PC that is away, if the transfer may wait for it."""
        assert target.pc is not None
        self._directory.require_public(caller)
        try:
            return self._network.link_to(target.pc)
        except BridgeError as error:
            if not self._network.settings.outbox_seconds:
                raise
            if not queue:
                raise NotConnected(str(error)) from None
            return None

    def _require_online(self, target: Target) -> None:
        if not self._directory.is_online(target.pc_id, target.name):
            raise BridgeError(f"{target} is not online, as it must be. {self._directory.who_is_online(target.pc)}")

    async def _previewed(self, transfer: Transfer, selection: Selection) -> Transfer:
        """A mistake in what is to wait for days is reported now."""
        try:
            inventory, skipped = await self._runtime.in_thread(
                scan, selection, self._home, limits.BULK_ENTRIES, lambda: bool(self._timers)
            )
            require_within_limit(inventory.manifest.bytes, self._network.settings.max_transfer_bytes)
        except (Refusal, OSError) as error:
            raise BridgeError(as_fault(error).local) from None
        cover = attrs.evolve(transfer.cover, skipped=skipped or None)
        return attrs.evolve(transfer, contents=Contents.of(inventory.manifest), cover=cover)

    async def _begin(self, transfer: Transfer, target: Target) -> Document:
        if not self._registry.has_room_for(transfer):
            raise BridgeError(
                f"{limits.UNFINISHED_TRANSFERS_PER_PC} transfers with that PC are unfinished, which is the most. "
                "Wait for some, or cancel them."
            )
        machine = self._adopt(transfer)
        try:
            await machine.begin()
        except Fault as fault:
            raise BridgeError(fault.local) from None
        progress, is_waiting = machine.progress(), machine.state is State.WAITING
        if is_waiting and not self._directory.is_known(target.pc_id, target.name):
            progress["note"] = self._directory.never_seen(target)
        told = ("paths", "waitingFor", "note") if is_waiting else ("paths",)
        return {"id": transfer.id, "status": "queued", **{key: progress[key] for key in told if key in progress}}

    # Owners.

    def _adopt(self, transfer: Transfer) -> Machine:
        self._registry.add(machine := self._owner_of(transfer))
        return machine

    def _new_arrival(self, transfer: Transfer) -> Incoming:
        self._registry.add(machine := self._incoming(transfer, State.CHECKING))
        return machine

    def _owner_of(self, transfer: Transfer) -> Machine:
        if transfer.direction == "receive":
            return self._incoming(transfer, state_at_rest(transfer))
        return Outgoing(
            record=transfer,
            state=state_at_rest(transfer),
            dialects=self._dialects,
            post_note=self._post_note,
            home=self._home,
            store=self._store,
            slots=self.slots,
            notices=self._notices,
            channel=self.channel,
            network=self._network,
            directory=self._directory,
            roster=self._mail.roster,
            runtime=self._runtime,
            on_settled=self._registry.retire,
        )

    def _incoming(self, transfer: Transfer, state: State) -> Incoming:
        return Incoming(
            record=transfer,
            state=state,
            space=self.space,
            idle_places=self._idle_places,
            home=self._home,
            store=self._store,
            slots=self.slots,
            notices=self._notices,
            channel=self.channel,
            network=self._network,
            directory=self._directory,
            roster=self._mail.roster,
            runtime=self._runtime,
            on_settled=self._registry.retire,
        )

    async def _post_note(self, transfer: Transfer) -> None:
        if transfer.pc and transfer.cover.message and (pairing := self._network.keyring.pairing(transfer.pc.id)):
            id = str(uuid.uuid5(_NOTE_IDS, transfer.id))
            note = transfer.cover.message
            await self._mail.sending.queue(transfer.own, pairing, transfer.other.name, note, transfer.id, id)

    def _nudge(self) -> None:
        for machine in self._registry.live() if self._timers else ():
            machine.nudge()

    def _tick(self) -> None:
        self._bulk.tick()
        # With queueing turned off, what has begun still survives a drop.
        lifetime = self._network.settings.outbox_seconds or _LIFETIME_SECONDS
        oldest_allowed = self._mail.outbox.time_counted() - 1000 * lifetime
        for machine in self._registry.live():
            machine.tick()
            machine.expire_if_from_before(oldest_allowed)


def _peer(link: Link | None, name: str) -> Sender:
    return link.peers[name].sender if link and name in link.peers else absent_peer(name)
