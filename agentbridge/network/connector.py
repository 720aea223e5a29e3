"""Making a TCP connection, and saying why one could not be made."""

import socket
from typing import Any

from twisted.internet import error
from twisted.internet.abstract import isIPAddress, isIPv6Address
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.endpoints import HostnameEndpoint, TCP4ClientEndpoint, TCP6ClientEndpoint
from twisted.internet.protocol import Factory, Protocol

from agentbridge import limits
from agentbridge.errors import BridgeError
from agentbridge.network import advice
from agentbridge.runtime import Runtime
from agentbridge.system.interfaces import interface_with
from agentbridge.wire.addresses import Address


class Unreachable(BridgeError):
    pass


class Connector:
    def __init__(self, runtime: Runtime) -> None:
        self.stopped = False
        self._runtime = runtime
        self._attempts: set[Deferred[Protocol]] = set()

    def stop(self) -> None:
        self.stopped = True
        for attempt in list(self._attempts):
            attempt.cancel()

    async def connect(self, protocol: Protocol, address: Address) -> None:
        if self.stopped:
            raise BridgeError("Networking was turned off.")
        factory = Factory.forProtocol(lambda: protocol)
        # It would log its start and its end, at every dial.
        factory.noisy = False
        attempt: Deferred[Protocol] = _endpoint(self._runtime.reactor, address).connect(factory)
        timer = self._runtime.clock.callLater(limits.HANDSHAKE_SECONDS, attempt.cancel)
        self._attempts.add(attempt)
        try:
            await attempt
        except error.ConnectionRefusedError:
            is_own = await self._runtime.in_thread(interface_with, address.host)
            raise Unreachable((advice.own_address if is_own else advice.nothing_listening)(address)) from None
        except socket.gaierror:
            raise Unreachable(advice.unknown_zone(address)) from None
        except error.DNSLookupError, ValueError:
            raise Unreachable(advice.unknown_host(address)) from None
        except error.ConnectError as failure:
            if address.host.startswith("fe80:") and "%" not in address.host:
                raise Unreachable(advice.unknown_zone(address)) from None
            raise Unreachable(advice.no_answer(address, failure.osError)) from None
        except error.ConnectingCancelledError, CancelledError:
            raise Unreachable(advice.no_answer(address)) from None
        finally:
            self._attempts.remove(attempt)
            if timer.active():
                timer.cancel()


def _endpoint(reactor: Any, address: Address) -> Any:
    """Only names go to the resolver: it drops the zone of a link-local address, and slow lookups can tie it up."""
    if isIPAddress(address.host):
        return TCP4ClientEndpoint(reactor, *address)
    return (TCP6ClientEndpoint if isIPv6Address(address.host) else HostnameEndpoint)(reactor, *address)
