"""This PC on the network: listening, dialling and discovery, turned on and off as the settings say."""

import errno
import time
from collections.abc import Callable
from typing import Any

from twisted.internet.defer import maybeDeferred
from twisted.internet.error import CannotListenError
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
from agentbridge.network.keyfile import Pairing
from agentbridge.network.keyring import Keyring
from agentbridge.network.link import Link
from agentbridge.network.switchboard import Switchboard
from agentbridge.runtime import Runtime
from agentbridge.wire.addresses import Address, read_address
from agentbridge.wire.codes import is_same_code, read_code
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
        # These exist while networking runs.
        self._port: Any = None
        self._dialler: Dialler | None = None
        self._discovery: Discovery | None = None
        self._timer: LoopingCall | None = None

    async def apply(self, settings: NetworkSettings) -> None:
        """Links stay up through a change that does not concern them."""
        self.problem = None
        if self._port and self._must_restart(settings):
            await self._stop("the network settings changed")
        self.settings = settings
        await self._stop_discovery()
        try:
            await self.keyring.load(settings.name)
            await self._health.load()
            if settings.enabled:
                await self.keyring.establish()
            if settings.enabled and not self._port:
                self._start()
        except BridgeError as error:
            self.problem = str(error)
            await self._stop("networking failed")
        for id, link in list(self.switchboard.links.items()):
            if not self.keyring.holds(id, link.key):
                link.close("its key was removed")
        if self._port and settings.discovery:
            own = unstructure(self.keyring.own)
            self._discovery = Discovery(self._runtime, **own, port=self._port.getHost().port, bind=settings.bind)
            self._discovery.start()

    async def close(self) -> None:
        await self._stop_discovery()
        await self._stop("the broker stopped")
        await self._health.flush()

    def status(self) -> Document:
        status: Document = {
            "enabled": self._port is not None,
            "config": unstructure(self.settings),
            "discovered": self._discovery.discovered() if self._discovery else [],
            "paired": [self._describe(pairing) for pairing in self.keyring.pairings],
        }
        if self._port:
            status |= {"identity": unstructure(self.keyring.own), "port": self._port.getHost().port}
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
            raise BridgeError(f"{pairing.name} is not connected. {why}")
        return link

    async def invite(self) -> Document:
        self._require_running()
        return await self.keyring.invite()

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
        pairing = self.pairing(pc)
        await self.keyring.remove(pairing.id)
        self.switchboard.drop(pairing.id, "it was unlinked")
        self._health.forget(pairing)
        for notify in self.on_unlinked:
            notify(pairing)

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

    def _must_restart(self, new: NetworkSettings) -> bool:
        old = self.settings
        moved = new.port not in (old.port, self._port.getHost().port)
        return moved or (new.enabled, new.name, new.bind, new.bulk) != (old.enabled, old.name, old.bind, old.bulk)

    def _start(self) -> None:
        psk.require_support()
        self.switchboard.bulk = self.settings.bulk
        self._port = self._listen(Address(self.settings.bind, self.settings.port))
        self._dialler = dialler = Dialler(self._runtime, self.keyring, self.switchboard, self._health)

        def tick() -> None:
            self.switchboard.tick()
            dialler.redial()

        self._timer = self._runtime.every(limits.TICK_SECONDS, tick)
        log.info("Listening as {name} on port {port}", name=self.settings.name, port=self._port.getHost().port)
        dialler.redial()

    def _listen(self, address: Address) -> Any:
        acceptor = Acceptor(self.keyring, self.switchboard, self._health)
        try:
            return self._runtime.reactor.listenTCP(address.port, acceptor, backlog=512, interface=address.host)
        except CannotListenError as error:
            cause = error.socketError
            if cause.errno == errno.EADDRINUSE:
                problem = f"Port {address.port} is already in use. Stop what uses it, or choose another"
                raise BridgeError(f"{problem} with `agent-bridge configure --port PORT`.") from None
            problem = f"Cannot listen on {address}: {cause.strerror}. Choose another address or port"
            raise BridgeError(f"{problem} with `agent-bridge configure --bind ADDRESS --port PORT`.") from None

    async def _stop(self, reason: str) -> None:
        if self._timer and self._dialler:
            self._timer.stop()
            self._dialler.stop()
            port, dialler = self._port, self._dialler
            self._port = self._timer = self._dialler = None
            await maybeDeferred(port.stopListening)
            await self.switchboard.drop_all(reason)
            await dialler.stopped()

    async def _stop_discovery(self) -> None:
        discovery, self._discovery = self._discovery, None
        if discovery:
            await discovery.stop()

    def _require_running(self) -> Dialler:
        if self._dialler is None:
            raise BridgeError(self.problem or "Networking is off. Turn it on with `agent-bridge connect`.")
        return self._dialler

    def _describe(self, pairing: Pairing) -> Document:
        health = self._health.describe(pairing, pairing.id in self.switchboard.links)
        if pairing.pending_key:
            health.setdefault("lastError", advice.left_unfinished(pairing.name))
        address = {"address": str(pairing.address)} if pairing.address else {}
        return {**unstructure(pairing.identity), **health, **address}
