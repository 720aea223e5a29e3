"""A TCP connection secured by a pre-shared key, with bounded buffers in both directions.

Twisted's own TLS wrapper moves 16 KiB a call and copies it several times, which costs more than the encryption.
"""

import contextlib
import re
import socket
import sys
from collections.abc import Callable, Hashable
from typing import Any

from OpenSSL import SSL
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IPullProducer
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from zope.interface import implementer

from agentbridge import limits
from agentbridge.network.psk import TlsSession
from agentbridge.wire.framing import Bytes

_READ_BYTES = 16 * limits.KIB
_BULK_READ_BYTES = 512 * limits.KIB
# More than this goes straight to the socket. Less is gathered, so that a burst of records takes few calls.
_GATHERED_BYTES = 64 * limits.KIB
# Mail waits behind whatever the kernel has taken and not sent, so it is given little.
_KERNEL_BACKLOG_BYTES = 512 * limits.KIB
# By number, since portable builds of Python lack the name.
_TCP_NOTSENT_LOWAT = {"linux": 25, "darwin": 0x201}
# This follows the alert that ends a handshake, where TLS reads no further. Nothing protects it, so it only ever
# chooses the wording of an error.
_EXPLANATION = re.compile(rb"agentbridge-rejected:([a-z]{1,16})\n\Z")


@implementer(IPullProducer)
class SecureProtocol(Protocol):
    transport: Any

    def __init__(self, session: TlsSession) -> None:
        # The key that the handshake proved. Nothing is written or believed before it is set.
        self.key: str | None = None
        # Why the connection ended, once it has.
        self.ended: str | None = None
        # Whether the other end broke off the handshake, as it does when it lacks the key.
        self.rejected = False
        # Its word for why, if it gave one.
        self.rejected_as: str | None = None
        # At the acceptor: our word for why the key with this digest does not work, if it may be told.
        self.explain_rejection: Callable[[str], str | None] = lambda _: None
        self.congested = False
        # Those who hold back while `congested`. Each is called when that may have changed.
        self.writers: list[Callable[[], object]] = []
        self.disconnected: Deferred[None] = Deferred()
        self._session = session
        self._tls = session.tls
        # What the transport has been given since it last ran dry.
        self._buffered = 0
        # Plaintext that waits for that, and is then encrypted together.
        self._unsent = bytearray()
        self._holds: set[Hashable] = set()

    def secured(self) -> None:
        raise NotImplementedError

    def plaintext_received(self, data: Bytes) -> None:
        """`data` is only valid during the call."""
        raise NotImplementedError

    def closed(self, reason: str) -> None:
        raise NotImplementedError

    def write(self, parts: list[Bytes]) -> None:
        if self.ended or self.key is None:
            return
        size = sum(map(len, parts))
        if not self._buffered or (size > _GATHERED_BYTES and not self._unsent and not self.congested):
            self._encrypt(parts)
            return
        for part in parts:
            self._unsent += part
        self.congested |= len(self._unsent) > _GATHERED_BYTES
        if len(self._unsent) > limits.UNSENT_LINK_BYTES:
            self.close("the other PC stopped reading")

    def wake_writers(self) -> None:
        # Whoever went first goes last the next time, so that transfers share the link.
        self.writers = self.writers[1:] + self.writers[:1]
        for wake in list(self.writers):
            wake()

    def hold(self, holder: Hashable) -> None:
        """Stop reading from the socket until each holder has called `release`."""
        if not self._holds and not self.ended:
            self.transport.pauseProducing()
        self._holds.add(holder)

    def release(self, holder: Hashable) -> None:
        if holder in self._holds:
            self._holds.remove(holder)
            if not self._holds and not self.ended:
                self.transport.resumeProducing()

    def close(self, reason: str, *, flush: bool = False) -> None:
        """`flush` is for a last few words, which the kernel always has room for."""
        if self.ended:
            return
        self.ended = reason
        if self.transport is not None:
            self.transport.unregisterProducer()
            if flush and not self.congested:
                self._encrypt_unsent()
                self.transport.loseConnection()
            else:
                self.transport.abortConnection()
        self._unsent.clear()
        self.congested = False
        self.closed(reason)
        self.wake_writers()

    def detach(self) -> Any:
        """Give up the transport with all that was written still to go, so that `close` leaves it open."""
        while self._unsent:
            self._encrypt_unsent()
        transport, self.transport = self.transport, None
        transport.unregisterProducer()
        # What arrives is dropped. Left unread, it would reset the connection and lose what is on its way out.
        transport.resumeProducing()
        return transport

    def is_other_end_of(self, other: SecureProtocol) -> bool:
        return other is not self and other._session.client_random() == self._session.client_random()

    def connectionMade(self) -> None:
        if self.ended:
            self.transport.abortConnection()
            return
        self.transport.bufferSize = _READ_BYTES
        self.transport.registerProducer(self, False)
        # Some systems refuse options on a socket that the other end has already reset.
        with contextlib.suppress(OSError):
            self.transport.setTcpNoDelay(True)
            self.transport.setTcpKeepAlive(True)
            if option := _TCP_NOTSENT_LOWAT.get(sys.platform):
                self.transport.getHandle().setsockopt(socket.IPPROTO_TCP, option, _KERNEL_BACKLOG_BYTES)
        self._shake_hands()

    def dataReceived(self, data: bytes) -> None:
        if self.ended:
            return
        # Each read allocates its whole size first, which for a large one takes longer than handling a message.
        self.transport.bufferSize = _BULK_READ_BYTES if self.key and len(data) >= _READ_BYTES else _READ_BYTES
        self._tls.bio_write(data)
        if self.key is None:
            if explanation := _EXPLANATION.search(data[-64:]):
                self.rejected_as = explanation[1].decode()
            self._shake_hands()
        while self.key is not None and not self.ended:
            try:
                plaintext = self._session.decrypt()
            except SSL.ZeroReturnError:
                self.close("the other PC closed the connection")
            except SSL.Error:
                self.close("data was altered on its way here")
            else:
                if not plaintext:
                    return
                self.plaintext_received(plaintext)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.transport = None
        self.close("the connection was closed")
        self.disconnected.callback(None)

    def resumeProducing(self) -> None:
        """Twisted calls this whenever it has sent all that it was given."""
        self._buffered = 0
        was_congested, self.congested = self.congested, False
        while self._unsent and not self._buffered:
            self._encrypt_unsent()
        if was_congested:
            self.wake_writers()

    def stopProducing(self) -> None:
        """`connectionLost` follows, and does the work."""

    def _shake_hands(self) -> None:
        try:
            self._tls.do_handshake()
        except SSL.WantReadError:
            self._flush()
            return
        except SSL.Error as error:
            self._flush()
            if self._session.asked_for and (word := self.explain_rejection(self._session.asked_for[0])):
                self.transport.write(f"agentbridge-rejected:{word}\n".encode())
            self.rejected = "alert" in str(error) and "protocol version" not in str(error)
            self.close("the TLS handshake failed", flush=True)
            return
        self._flush()
        self.key = self._session.proven_key()
        if self.key is None:
            self.close("the TLS handshake did not use the key")
        else:
            self.transport.SEND_LIMIT = limits.RECORD_BYTES
            self.secured()

    def _encrypt_unsent(self) -> None:
        if part := self._unsent[: limits.MIB]:
            del self._unsent[: limits.MIB]
            self._encrypt([part])

    def _encrypt(self, parts: list[Bytes]) -> None:
        for part in parts:
            self._tls.send(part)
        self._flush()

    def _flush(self) -> None:
        for ciphertext in self._session.outgoing():
            sent = 0
            if not self._buffered and len(ciphertext) > _GATHERED_BYTES:
                # The transport would copy it twice more, which slows a large file by a few percent.
                # If this fails the transport will too, and report it.
                with contextlib.suppress(OSError):
                    sent = self.transport.getHandle().send(ciphertext)
            if sent < len(ciphertext):
                self.transport.write(bytes(ciphertext[sent:]))
                self._buffered += len(ciphertext) - sent
        self.congested = self._buffered + len(self._unsent) > _GATHERED_BYTES
