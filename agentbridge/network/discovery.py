"""Announcing this broker on the LAN, and remembering who else does. Nothing here pairs, dials or trusts."""

import contextlib
import socket
from collections.abc import Callable
from typing import Any

from twisted.internet.defer import Deferred, succeed
from twisted.internet.error import CannotListenError, MulticastJoinError
from twisted.internet.interfaces import IDelayedCall
from twisted.internet.protocol import DatagramProtocol
from twisted.internet.task import LoopingCall

from agentbridge import limits
from agentbridge.runtime import Runtime, spawn
from agentbridge.system.interfaces import Interface, lan_interfaces
from agentbridge.wire import announcement
from agentbridge.wire.addresses import Address
from agentbridge.wire.records import Identity
from agentbridge.wire.schema import Document, unstructure

# Reading rests after each burst, so a flood gets a few percent of the reactor and the kernel drops the excess.
BURST_DATAGRAMS = 256
REST_SECONDS = 0.1


class Discovery(DatagramProtocol):
    """Hears every LAN, and announces on those where the listener can be reached."""

    noisy = False
    transport: Any

    def __init__(
        self,
        runtime: Runtime,
        own: Identity,
        listening_at: Callable[[], Address | None],
        keys_to_vouch_with: Callable[[], list[str]] = list,
    ) -> None:
        # Each is given an announcement and its source, even when there is no room to list it.
        self.on_heard: list[Callable[[announcement.Announcement, str], object]] = []
        self._runtime = runtime
        self._own = own
        self._listening_at = listening_at
        self._keys_to_vouch_with = keys_to_vouch_with
        # By instance id, each with the time at which it goes stale.
        self._heard: dict[str, tuple[Document, float]] = {}
        self._received = 0
        self._joined: set[Interface] = set()
        self._reports: list[Document] = []
        self._problem: str | None = None
        self._timer: LoopingCall | None = None
        self._round: Deferred[None] = succeed(None)
        self._rest: IDelayedCall | None = None

    def start(self) -> None:
        """Whatever fails shows in `diagnostics`, and is tried again each round."""
        self._timer = self._runtime.every(announcement.INTERVAL_SECONDS, self._begin_round)
        self._begin_round()

    async def stop(self) -> None:
        if self._timer:
            self._timer.stop()
            self._timer = None
        await self._round
        if self._rest and self._rest.active():
            self._rest.cancel()
        if self.transport:
            await self.transport.stopListening()

    def discovered(self) -> list[Document]:
        """`{id, name, fingerprint, host, port, seenAt}` for each broker heard lately, by name."""
        self._forget_stale()
        return sorted((hint for hint, _ in self._heard.values()), key=lambda hint: (hint["name"].lower(), hint["id"]))

    def diagnostics(self) -> Document:
        """`{listening, error?, interfaces: [{name, address, announcing, error?}]}`, as of the last round."""
        report = {"listening": self.transport is not None, "interfaces": self._reports}
        return {**report, "error": self._problem} if self._problem else report

    def datagramReceived(self, datagram: bytes, addr: tuple[str, int]) -> None:
        self._received += 1
        if self._received % BURST_DATAGRAMS == 0:
            self._pause_reading()
        heard = announcement.decode(datagram)
        if heard is None or heard.id == self._own.id:
            return
        for notify in self.on_heard:
            notify(heard, addr[0])
        if heard.id not in self._heard:
            self._forget_stale()
            if len(self._heard) >= announcement.MOST_REMEMBERED:
                return
        # Reinserting keeps the oldest first.
        self._heard.pop(heard.id, None)
        identity = {"id": heard.id, "name": heard.name, "fingerprint": heard.fingerprint}
        hint = {**identity, "host": addr[0], "port": heard.port, "seenAt": self._runtime.now()}
        self._heard[heard.id] = hint, self._runtime.clock.seconds() + announcement.EXPIRY_SECONDS

    def stopProtocol(self) -> None:
        self._joined.clear()

    def _forget_stale(self) -> None:
        now = self._runtime.clock.seconds()
        while self._heard and self._heard[oldest := next(iter(self._heard))][1] <= now:
            del self._heard[oldest]

    def _pause_reading(self) -> None:
        port, throughput = self.transport, self.transport.maxThroughput

        def resume() -> None:
            port.maxThroughput = throughput
            port.startReading()

        # Twisted reads until it has this many bytes, which empty datagrams would never add up to.
        port.maxThroughput = 0
        port.stopReading()
        self._rest = self._runtime.clock.callLater(REST_SECONDS, resume)

    def _begin_round(self) -> None:
        if self._round.called:
            self._problem = None if self.transport else self._listen()
            self._round = spawn(self._visit_interfaces())

    def _listen(self) -> str | None:
        try:
            # One byte more than is allowed tells an oversized datagram from one that just fits.
            self._runtime.reactor.listenMulticast(
                limits.DISCOVERY_PORT, self, maxPacketSize=announcement.DATAGRAM_BYTES + 1, listenMultiple=True
            )
        except CannotListenError as error:
            return f"Cannot listen on UDP port {limits.DISCOVERY_PORT}: {error.socketError.strerror}."
        return None

    async def _visit_interfaces(self) -> None:
        try:
            present = await self._runtime.in_thread(lan_interfaces)
        except OSError as error:
            self._problem = f"Cannot list the network interfaces: {error.strerror}."
            return
        for gone in self._joined.difference(present):
            self._joined.remove(gone)
            # Some systems drop the membership along with the address.
            with contextlib.suppress(MulticastJoinError):
                await self.transport.leaveGroup(announcement.GROUP, gone.address)
        self._reports = [await self._visit(interface) for interface in present]

    async def _visit(self, interface: Interface) -> Document:
        problems = [await self._join(interface)]
        listener = self._listening_at()
        reachable = listener is not None and listener.host in ("0.0.0.0", "::", interface.address)
        if listener and reachable:
            here = Address(interface.address, listener.port)
            vouchers = [announcement.voucher(key, here) for key in self._keys_to_vouch_with()]
            datagram = announcement.encode(**unstructure(self._own), port=here.port, vouchers=vouchers)
            problems += [_send(datagram, interface, address) for address in _audiences(interface)]
        report = {"name": interface.name, "address": interface.address, "announcing": reachable}
        return {**report, "error": " ".join(filter(None, problems))} if any(problems) else report

    async def _join(self, interface: Interface) -> str | None:
        # An adapter joins once, however many addresses it has.
        if self.transport and all(joined.name != interface.name for joined in self._joined):
            try:
                await self.transport.joinGroup(announcement.GROUP, interface.address)
            except MulticastJoinError as error:
                return f"Cannot join {announcement.GROUP}: {error.args[-1]}."
            self._joined.add(interface)
        return None


def _audiences(interface: Interface) -> list[str]:
    """Some access points pass broadcasts but not multicast, so both are used where the subnet has a broadcast."""
    subnet = interface.ip.network
    return [announcement.GROUP, str(subnet.broadcast_address)] if subnet.prefixlen < 31 else [announcement.GROUP]


def _send(datagram: bytes, interface: Interface, destination: str) -> str | None:
    """Hearers dial the source address, so the datagram leaves from a socket that is bound to the right one."""
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, announcement.TTL)
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, interface.ip.ip.packed)
            sender.bind((interface.address, 0))
            sender.sendto(datagram, (destination, limits.DISCOVERY_PORT))
    except OSError as error:
        return f"Cannot send to {destination}: {error.strerror}."
    return None
