"""The parts of file transfer, joined up: what a person or an agent can ask for."""

from twisted.internet.task import LoopingCall

from agentbridge import limits
from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.home import Home
from agentbridge.mail.service import MailService
from agentbridge.network.keyfile import Pairing
from agentbridge.network.link import Link
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Target
from agentbridge.peers.sessions import Session
from agentbridge.runtime import Runtime
from agentbridge.transfer import cleaning
from agentbridge.transfer.bundles import Bundles
from agentbridge.transfer.dialects.bulk import BulkDialect
from agentbridge.transfer.dialects.stream import StreamDialect
from agentbridge.transfer.endings import Endings
from agentbridge.transfer.faults import Fault
from agentbridge.transfer.fetching import Fetching
from agentbridge.transfer.receiving import Receiving
from agentbridge.transfer.record import Direction, Transfer
from agentbridge.transfer.sending import Sending
from agentbridge.transfer.sources.selection import Selection
from agentbridge.transfer.workshop import Workshop
from agentbridge.wire.ids import new_id
from agentbridge.wire.records import STREAM
from agentbridge.wire.schema import Document, clip

_TICK_SECONDS = 1


class Transfers:
    def __init__(self, home: Home, network: NetworkService, mail: MailService, runtime: Runtime) -> None:
        self._shop = shop = Workshop(home, network, mail, runtime)
        self.history = shop.history
        self._directory = mail.directory
        self._endings = Endings(shop)
        self._receiving = Receiving(shop)
        self._bundles = Bundles(shop)
        self._bulk = BulkDialect(shop, self._receiving)
        self._sending = Sending(shop, StreamDialect(shop.channel, self._receiving), self._bulk, self._bundles)
        self._fetching = Fetching(shop, self._sending)
        self._timers: list[LoopingCall] = []
        network.on_unlinked.append(lambda _: self._end_unlinked())

    async def load(self) -> None:
        await self.history.load()
        self._shop.ledger.recall()
        self._endings.recall()

    def start(self) -> None:
        every = self._shop.runtime.every
        self._timers = [every(_TICK_SECONDS, self._tick), every(limits.HEARTBEAT_SECONDS, self._shop.channel.beat)]
        self._sending.advance()

    async def close(self) -> None:
        while self._timers:
            self._timers.pop().stop()
        await self._sending.close()
        await self._receiving.close()
        await self._shop.ledger.close()

    async def send(self, caller: Session, to: str, selection: Selection) -> Document:
        target = self._require_online(to)
        if target.pc is None:
            return await self._bundles.deliver(caller, self._shop.presence.sessions[target.name], selection)
        transfer, _ = self._begin("send", caller, target.pc, target.name)
        transfer.selection = selection
        await self._record(transfer)
        self._sending.advance()
        return {"id": transfer.id, "status": "queued"}

    async def fetch(self, caller: Session, source: str, paths: list[str]) -> Document:
        target = self._require_online(source)
        if target.pc is None:
            raise InvalidInput(f"{target} is on this PC, so its files can be read where they are.")
        transfer, link = self._begin("receive", caller, target.pc, target.name)
        if not link.speaks(STREAM):
            raise BridgeError(f"The broker on {link.pc.name} is too old to be fetched from. Update it there.")
        too_long = sum(map(len, paths)) > limits.RECORD_BYTES // 7
        if too_long or any(clip(path, limits.PATH_UNITS) != path for path in paths):
            raise InvalidInput("Those paths are too long, or not valid Unicode. Fetch a folder that holds them.")
        transfer.requested = paths
        await self._record(transfer)
        self._fetching.advance()
        return {"id": transfer.id, "status": "queued"}

    async def progress(self, id: str, wait: float) -> Document:
        return await self._shop.ledger.progress(id, wait)

    async def cancel(self, id: str) -> bool:
        ledger = self._shop.ledger
        transfer = ledger.require(id)
        if transfer.dispatched:
            return False
        await ledger.end(transfer, "cancelled", tell=True)
        if not await ledger.is_recorded(transfer):
            raise BridgeError("The transfer has stopped, but that could not be saved. Check the disk's free space.")
        return transfer.status == "cancelled"

    async def clean(self, before: float, inbox: bool, apply: bool) -> Document:
        return await cleaning.clean(self._shop, before, inbox, apply)

    def _require_online(self, address: str) -> Target:
        target = self._directory.resolve(address)
        if target.pc:
            self._shop.network.link_to(target.pc)
        if not self._directory.is_online(target.pc.id if target.pc else "", target.name):
            raise BridgeError(f"{target} is not online, as it must be. {self._directory.who_is_online(target.pc)}")
        return target

    def _begin(self, direction: Direction, caller: Session, pc: Pairing, name: str) -> tuple[Transfer, Link]:
        link = self._shop.network.link_to(pc)
        other = link.peers[name].sender
        return self._shop.new_transfer(new_id(), direction, link.pc, caller.sender, other), link

    async def _record(self, transfer: Transfer) -> None:
        if not self._shop.ledger.has_room_for(transfer):
            raise BridgeError(
                f"{limits.UNFINISHED_TRANSFERS_PER_PC} transfers with that PC are unfinished, which is the most. "
                "Wait for some, or cancel them."
            )
        try:
            await self._shop.ledger.add_durably(transfer)
        except Fault as fault:
            raise BridgeError(fault.local) from None

    def _tick(self) -> None:
        self._end_unlinked()
        self._endings.advance()
        self._sending.advance()
        self._fetching.advance()
        self._receiving.tick()
        self._bulk.tick()
        self._shop.ledger.tick()

    def _end_unlinked(self) -> None:
        """Checked at each tick too, since a crash may come between the unlinking and this."""
        keyring = self._shop.network.keyring
        for transfer in list(self._shop.ledger.unfinished.values()) if keyring.loaded else ():
            if transfer.pc and not keyring.pairing(transfer.pc.id):
                self._shop.ledger.fail(transfer, BridgeError(f"{transfer.pc.name} was unlinked."), tell=False)
