"""This PC on the network: listening, dialling and discovery, turned on and off as the settings say."""

import time
from collections.abc import Callable

from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from agentbridge import limits
from agentbridge.config import NetworkSettings
from agentbridge.errors import BridgeError, InvalidInput, Refusal
from agentbridge.home import Home
from agentbridge.network import advice, psk
from agentbridge.network.acceptor import Acceptor
from agentbridge.network.dialler import Dialler
from agentbridge.network.discovery import Discovery
from agentbridge.network.health import HealthBook
from agentbridge.network.keyfile import Invitation, Pairing
from agentbridge.network.keyring import Keyring
from agentbridge.network.link import Link
from agentbridge.network.listener import AddressMissing, Listener, covers
from agentbridge.network.refused import Refused
from agentbridge.network.sightings import Sightings
from agentbridge.network.switchboard import Switchboard
from agentbridge.runtime import Runtime, spawn
from agentbridge.wire.addresses import Address, read_address
from agentbridge.wire.codes import is_same_code, read_code
from agentbridge.wire.framing import Frame
from agentbridge.wire.records import UNLINK, Identity
from agentbridge.wire.schema import Document, unstructure

log = Logger()


class NetworkService:
    def __init__(self, home: Home, runtime: Runtime) -> None:
        self.settings = NetworkSettings()
        # Why networking is not running, or the keys cannot be read.
        self.problem: str | None = None
        self.keyring = Keyring(home, runtime)
        self._health = HealthBook(home, runtime)
        self.switchboard = Switchboard(runtime, self._health)
        self.on_unlinked: list[Callable[[Pairing], object]] = []
        self._runtime = runtime
        self._refused = Refused(runtime)
        self._sightings = Sightings(self.keyring, runtime.clock)
        acceptor = Acceptor(self.keyring, self.switchboard, self._health, self._refused)
        self._listener = Listener(runtime.reactor, acceptor)
        self.switchboard.features.append(UNLINK)
        self.switchboard.handlers["agentbridge-unlinked"] = self._on_unlinked_there
        # These exist while networking runs.
        self._dialler: Dialler | None = None
        self._discovery: Discovery | None = None
        self._timer: LoopingCall | None = None

    async def apply(self, settings: NetworkSettings) -> None:
        """Links stay up through a change that does not concern them."""
        if self._dialler and self._must_restart(settings):
            await self._stop("the network settings changed")
        self.settings = settings
        await self._stop_discovery()
        try:
            await self.keyring.load(settings.name)
            await self._health.load()
            self.problem = None
            if settings.enabled:
                await self.keyring.establish()
                self._start()
        except BridgeError as error:
            self.problem = str(error)
            await self._stop("networking failed")
        for id, link in list(self.switchboard.links.items()):
            if not self.keyring.holds(id, link.key):
                link.close("its key was removed")
        if self._dialler and settings.discovery:
            self._discovery = Discovery(
                self._runtime, self.keyring.own, lambda: self._listener.address, self._keys_of_absent_callers
            )
            self._discovery.on_heard.append(self._sightings.hear)
            self._discovery.start()

    async def try_out(self, new: NetworkSettings) -> None:
        """Refuse settings that would replace a working listener with none."""
        if self._listener.address and new.enabled and self._moves_listener(new):
            await self._listener.try_out(Address(new.bind, new.port))

    def cut_off_by(self, new: NetworkSettings) -> list[Pairing]:
        """The PCs that dial this one, and might no longer reach it where they do."""
        here = self._listener.address
        if here is None or (new.enabled and not self._moves_listener(new)):
            return []
        same_port = new.enabled and new.port == here.port

        def still_reaches(pairing: Pairing) -> bool:
            link = self.switchboard.links.get(pairing.id)
            return same_port and covers(new.bind, link.transport.getHost().host if link else here.host)

        return [pairing for pairing in self.keyring.pairings if not pairing.address and not still_reaches(pairing)]

    async def close(self) -> None:
        await self._stop_discovery()
        await self._stop("the broker stopped")
        await self.keyring.flush()
        await self._health.flush()

    def status(self) -> Document:
        status: Document = {
            "enabled": self._listener.address is not None,
            "config": unstructure(self.settings),
            "discovered": self._discovery.discovered() if self._discovery else [],
            "paired": [
                *map(self._describe, self.keyring.pairings),
                *map(self._describe_former, self.keyring.unlinked_by),
            ],
            "invitations": [_describe_invitation(each) for each in self.keyring.invitations()],
            "refused": self._refused.recent(),
        }
        if self._dialler:
            status["identity"] = unstructure(self.keyring.own)
        if self._listener.address:
            status["port"] = self._listener.address.port
        if self._discovery:
            status["discoveryDiagnostics"] = self._discovery.diagnostics()
        return {**status, "error": self.problem} if self.problem else status

    def pairing(self, pc: str) -> Pairing:
        """The pairing that a person means by a name or an id."""
        if not self.keyring.loaded:
            raise BridgeError(self.problem)
        return self.keyring.named(pc)

    def link_to(self, pairing: Pairing) -> Link:
        self._require_running()
        link = self.switchboard.links.get(pairing.id)
        if link is None:
            why = self._health.describe(pairing, False).get("lastError", "Check that its broker is running.")
            raise BridgeError(f"{pairing.name} is not connected. {self.remedy(pairing) or why}")
        return link

    def remedy(self, pairing: Pairing) -> str | None:
        """What to do about a PC that is not connected, if discovery has heard it elsewhere."""
        address = self._heard_elsewhere(pairing)
        return advice.heard_elsewhere(pairing.name, address) if address else None

    async def invite(self) -> Document:
        if self._listener.address is None:
            raise BridgeError(self.problem or advice.OFF)
        return await self.keyring.invite()

    async def revoke(self, id: str | None) -> int:
        count, begun = await self.keyring.revoke(id)
        for pairing in begun:
            self._end(pairing)
        return count

    async def link(self, address: str, code: str) -> Document:
        if is_same_code(address, code):
            # A short code passes for a host name, and looking that up would give it away.
            raise InvalidInput("That is the code again, not an address. Give the other PC's, as in 192.168.1.20.")
        return unstructure(await self._require_running().link(read_address(address), read_code(code)))

    async def relink(self, pc: str, address: str) -> Document:
        pairing = self.pairing(pc)
        if pairing.address is None:
            raise BridgeError(
                f"{pairing.name} dials this PC, so no address is kept here. "
                f"On {pairing.name}, run `agent-bridge relink {self.settings.name} ADDRESS`."
            )
        return unstructure(await self._require_running().relink(pairing.id, read_address(address)))

    async def unlink(self, pc: str) -> None:
        if former := self.keyring.former(pc):
            await self.keyring.remove(former.id)
            self._health.forget(former)
            return
        pairing = self.pairing(pc)
        await self.keyring.remove(pairing.id)
        link = self.switchboard.links.get(pairing.id)
        if link and link.speaks(UNLINK):
            self.switchboard.part(link, {"type": "agentbridge-unlinked"}, "it was unlinked")
        self._end(pairing)
        self._health.forget(pairing)

    async def verify(self, pc: str) -> tuple[Link, float]:
        link = self.link_to(self.pairing(pc))
        if not link.hello.echo:
            raise BridgeError(f"{link.pc.name} is linked, but its broker is too old to be checked. Update it there.")
        started = time.perf_counter()
        try:
            await link.request({"type": "echo"})
        except Refusal:
            raise BridgeError(f"{link.pc.name} did not answer. Check that it is awake and on the network.") from None
        round_trip_ms = round((time.perf_counter() - started) * 1000, 2)
        self._health.verified(link.pc, round_trip_ms)
        return link, round_trip_ms

    def _on_unlinked_there(self, link: Link, _frame: Frame) -> None:
        async def remove(pairing: Pairing) -> None:
            await self.keyring.note_unlinked_by(pairing)
            self._end(pairing)

        link.close("the other PC unlinked this one")
        if pairing := self.keyring.pairing(link.pc.id):
            spawn(remove(pairing))

    def _end(self, pairing: Pairing) -> None:
        self.switchboard.drop(pairing.id, "it was unlinked")
        self._sightings.forget(pairing.id)
        for notify in self.on_unlinked:
            notify(pairing)

    def _heard_elsewhere(self, pairing: Pairing) -> Address | None:
        return None if pairing.id in self.switchboard.links else self._sightings.likeliest(pairing)

    def _keys_of_absent_callers(self) -> list[str]:
        """A key that has been replaced shows that its PC has one of our brokers."""
        callers = [each for each in self.keyring.pairings if each.rotated and not each.address]
        return [each.key for each in callers if each.id not in self.switchboard.links]

    def _must_restart(self, new: NetworkSettings) -> bool:
        old = self.settings
        return self._moves_listener(new) or (new.enabled, new.name, new.bulk) != (old.enabled, old.name, old.bulk)

    def _moves_listener(self, new: NetworkSettings) -> bool:
        wanted = Address(new.bind, new.port)
        return wanted not in (Address(self.settings.bind, self.settings.port), self._listener.address)

    def _start(self) -> None:
        psk.require_support()
        self._listen()
        if self._dialler is None:
            self.switchboard.bulk = self.settings.bulk
            self._dialler = Dialler(self._runtime, self.keyring, self.switchboard, self._health)
            self._timer = self._runtime.every(limits.TICK_SECONDS, self._tick)
            self._dialler.redial()

    def _tick(self) -> None:
        try:
            self._listen()
        except BridgeError as error:
            self.problem = str(error)
        self.switchboard.tick()
        self.keyring.drop_expired()
        dialler = self._require_running()
        dialler.redial()
        if self.settings.follow_moves:
            dialler.follow(self._sightings.take_turn)

    def _listen(self) -> None:
        """An address that is missing stops nothing else, since a VPN often comes up after the broker."""
        if self._listener.address:
            return
        try:
            self._listener.open(Address(self.settings.bind, self.settings.port))
        except AddressMissing:
            self.problem = advice.waiting_for(self.settings.bind)
        else:
            self.problem = None
            log.info("Listening as {name} on {address}", name=self.settings.name, address=self._listener.address)

    async def _stop(self, reason: str) -> None:
        if self._timer and self._dialler:
            self._timer.stop()
            self._dialler.stop()
            dialler, self._timer, self._dialler = self._dialler, None, None
            await self._listener.close()
            await self.switchboard.drop_all(reason)
            await dialler.stopped()

    async def _stop_discovery(self) -> None:
        discovery, self._discovery = self._discovery, None
        if discovery:
            await discovery.stop()

    def _require_running(self) -> Dialler:
        if self._dialler is None:
            raise BridgeError(self.problem or advice.OFF)
        return self._dialler

    def _describe(self, pairing: Pairing) -> Document:
        health = self._health.describe(pairing, pairing.id in self.switchboard.links)
        if pairing.pending_key:
            health.setdefault("lastError", advice.left_unfinished(pairing.name))
        extras = {
            "address": pairing.address,
            "heardAt": self._heard_elsewhere(pairing),
            "remedy": self.remedy(pairing),
            "invitation": None if pairing.unfinished else pairing.invitation,
        }
        return {**unstructure(pairing.identity), **health, **{key: str(each) for key, each in extras.items() if each}}

    def _describe_former(self, pc: Identity) -> Document:
        health = self._health.describe(pc, connected=False)
        return {**unstructure(pc), **health, "unlinked": True, "lastError": advice.unlinked_by(pc.name)}


def _describe_invitation(invitation: Invitation) -> Document:
    made = invitation.expires_at - limits.INVITATION_SECONDS * 1000
    return {"id": invitation.id, "createdAt": made, "expiresAt": invitation.expires_at}
