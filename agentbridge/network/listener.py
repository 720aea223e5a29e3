"""The TCP port that other PCs dial."""

import contextlib
import errno
import ipaddress
from socket import gaierror
from typing import Any

from twisted.internet.defer import maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import Factory

from agentbridge.errors import BridgeError
from agentbridge.wire.addresses import Address


class AddressMissing(BridgeError):
    """This PC does not have the address, which may only mean that a VPN or a cable is not up yet."""


class _PortTaken(BridgeError):
    pass


class Listener:
    def __init__(self, reactor: Any, factory: Factory) -> None:
        self._reactor = reactor
        self._factory = factory
        self._socket: Any = None
        # Where it listens, with the port that the system chose.
        self.address: Address | None = None

    def open(self, address: Address) -> None:
        self._socket = self._listen(address)
        self.address = Address(address.host, self._socket.getHost().port)

    async def close(self) -> None:
        socket, self._socket, self.address = self._socket, None, None
        if socket:
            await maybeDeferred(socket.stopListening)

    async def try_out(self, other: Address) -> None:
        """Fail as `open(other)` would, but go on listening here. No connection is disturbed."""
        try:
            await self._probe(other)
        except _PortTaken:
            own = self.address
            if own is None or own.port != other.port:
                raise
            # It may be our own socket that is in the way.
            await maybeDeferred(self._socket.stopListening)
            try:
                await self._probe(other)
            finally:
                self._reopen()

    async def _probe(self, address: Address) -> None:
        await maybeDeferred(self._listen(address).stopListening)

    def _reopen(self) -> None:
        address, self.address, self._socket = self.address, None, None
        if address:
            # If it has lost its address meanwhile, its owner finds it closed and keeps trying.
            with contextlib.suppress(BridgeError):
                self.open(address)

    def _listen(self, address: Address) -> Any:
        try:
            return self._reactor.listenTCP(address.port, self._factory, backlog=512, interface=address.host)
        except CannotListenError as error:
            cause = error.socketError
        if cause.errno == errno.EADDRINUSE:
            problem = f"Port {address.port} is already in use. Stop what uses it, or choose another"
            raise _PortTaken(f"{problem} with `agent-bridge configure --port PORT`.")
        if cause.errno in (errno.EADDRNOTAVAIL, errno.ENODEV) or isinstance(cause, gaierror):
            problem = f"This PC does not have the address {address.host}. Bring that network up, or choose another"
            raise AddressMissing(f"{problem} with `agent-bridge configure --bind ADDRESS`.")
        problem = f"Cannot listen on {address}: {cause.strerror}. Choose another address or port"
        raise BridgeError(f"{problem} with `agent-bridge configure --bind ADDRESS --port PORT`.")


def covers(bind: str, host: str) -> bool:
    """Whether a listener on `bind` takes what is dialled to `host`, which is an address of this PC."""
    listening, dialled = ipaddress.ip_address(bind), ipaddress.ip_address(host)
    dialled = getattr(dialled, "ipv4_mapped", None) or dialled
    return listening == dialled or (listening.is_unspecified and listening.version == dialled.version)
