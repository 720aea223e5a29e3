"""The broker's end of one local connection: lines of JSON, after each side has proved that it knows the token."""

import secrets
from collections.abc import Callable
from typing import Any

import attrs
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.interfaces import IPushProducer
from twisted.internet.protocol import Protocol, connectionDone
from twisted.logger import Logger
from twisted.python.failure import Failure
from zope.interface import implementer

from agentbridge import __version__, handshake, limits
from agentbridge.broker import Broker
from agentbridge.errors import BridgeError, InvalidInput, ProtocolError
from agentbridge.local.arguments import check_arguments
from agentbridge.runtime import spawn
from agentbridge.text import printable
from agentbridge.wire.framing import Deframer, Frame, encode_line
from agentbridge.wire.schema import Document, structure

_GREETING_BYTES = 4096
# Generous, since a client may submit a long run of requests before it reads any answer.
_UNREAD_BYTES = 64 * limits.MIB
_FULL = "The broker has as many connections as it can serve here. Close some sessions or scripts, and try again."

log = Logger()


@attrs.frozen
class _Request:
    id: int
    op: str
    args: Document


@implementer(IPushProducer)
class LocalProtocol(Protocol):
    transport: Any

    def __init__(self, broker: Broker, token: str, has_room: Callable[[], bool]) -> None:
        # Fires when the client has proved itself and been let in, or has gone.
        self.greeted: Deferred[None] = Deferred()
        self.disconnected: Deferred[None] = Deferred()
        self._broker = broker
        self._token = token
        self._has_room = has_room
        self._challenge = secrets.token_hex(16)
        self._deframer = Deframer(_GREETING_BYTES)
        self._handle: Callable[[Frame], None] = self._on_challenge
        self._caller = broker.console
        self._joining = False
        self._open_requests = self._open_bytes = 0
        self._waits: dict[int, Deferred[Document]] = {}
        # What has been written since the client fell behind, or None while it keeps up.
        self._unread_bytes: int | None = None

    def close(self) -> None:
        """Hang up once the answers so far are sent."""
        self.connected = False
        self.transport.unregisterProducer()
        self.transport.loseConnection()

    def abort(self) -> None:
        self.connected = False
        self.transport.abortConnection()

    def connectionMade(self) -> None:
        self.transport.registerProducer(self, True)
        self._deadline = self._broker.runtime.clock.callLater(limits.HANDSHAKE_SECONDS, self.abort)

    def dataReceived(self, data: bytes) -> None:
        self._deframer.feed(data)
        try:
            while self.connected and (frame := self._deframer.next()):
                self._handle(frame)
        except ProtocolError, InvalidInput:
            self.abort()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.connected = False
        self._end_greeting()
        for wait in list(self._waits.values()):
            wait.cancel()
        self._leave()
        self.disconnected.callback(None)

    def pauseProducing(self) -> None:
        self._unread_bytes = self._unread_bytes or 0

    def resumeProducing(self) -> None:
        self._unread_bytes = None

    def stopProducing(self) -> None:
        """`connectionLost` follows, and does the work."""

    def _on_challenge(self, frame: Frame) -> None:
        proof = handshake.proof(self._token, "broker", structure(frame.record.get("challenge"), str))
        self._write({"proof": proof, "challenge": self._challenge, "version": __version__})
        self._handle = self._on_proof

    def _on_proof(self, frame: Frame) -> None:
        if not handshake.proves(frame.record.get("proof"), self._token, "client", self._challenge):
            raise ProtocolError("wrong token")
        self._deframer.longest = limits.LOCAL_LINE_BYTES
        if self._has_room():
            self._end_greeting()
            self._handle = self._on_request
        else:
            self._handle = self._on_request_when_full

    def _on_request_when_full(self, frame: Frame) -> None:
        request = structure(frame.record, _Request)
        if request.op == "stop":
            self._on_request(frame)
        else:
            self._write({"id": request.id, "error": _FULL, "kind": "BridgeError"})

    def _end_greeting(self) -> None:
        if self._deadline.active():
            self._deadline.cancel()
        if not self.greeted.called:
            self.greeted.callback(None)

    def _on_request(self, frame: Frame) -> None:
        if "abandon" in frame.record:
            if wait := self._waits.get(structure(frame.record["abandon"], int)):
                wait.cancel()
            return
        request = structure(frame.record, _Request)
        if request.id in self._waits:
            raise ProtocolError("a request has the id of one that is still waiting")
        answered = spawn(self._answer(request))
        # Waits never stop us reading, or we would not hear that they are abandoned or that the client has gone.
        if request.id not in self._waits:
            size = frame.size
            self._count_open(1, size)
            answered.addCallback(lambda _: self._count_open(-1, -size))

    def _count_open(self, requests: int, size: int) -> None:
        """A client that asks faster than we can answer is made to wait."""
        was_full = self._is_full()
        self._open_requests += requests
        self._open_bytes += size
        if self.connected and self._is_full() != was_full:
            if was_full:
                self.transport.resumeProducing()
            else:
                self.transport.pauseProducing()

    def _is_full(self) -> bool:
        return self._open_requests >= limits.LOCAL_OPEN_REQUESTS or self._open_bytes >= limits.UNANSWERED_BYTES

    async def _answer(self, request: _Request) -> None:
        try:
            self._write({"id": request.id, "result": await self._perform(request)})
        except BridgeError as error:
            self._write({"id": request.id, "error": printable(str(error)), "kind": type(error).__name__})
        except Exception:
            log.failure("The {operation} operation failed", operation=request.op)
            problem = f"The broker hit a fault of its own. The details are in {self._broker.home.log}."
            self._write({"id": request.id, "error": printable(problem), "kind": "BridgeError"})

    async def _perform(self, request: _Request) -> Document:
        if request.op == "join":
            return await self._join(request.args)
        if request.op not in self._broker.operations:
            raise BridgeError("This broker is of another version. Run `agent-bridge restart`.")
        operation = self._broker.operations[request.op]
        arguments = check_arguments(operation, request.args)
        if "caller" in operation.__annotations__:
            arguments["caller"] = self._caller
        if not arguments.get("wait"):
            result: Document = await operation(**arguments)
            return result
        if len(self._waits) >= limits.LOCAL_OPEN_REQUESTS:
            raise BridgeError(f"{len(self._waits):,} requests are waiting on this connection. Abandon some first.")
        # Only waits can be abandoned: anything else that was asked for gets done.
        self._waits[request.id] = wait = Deferred.fromCoroutine(operation(**arguments))
        try:
            result = await wait
        except CancelledError:
            result = await operation(**{**arguments, "wait": 0})
        finally:
            del self._waits[request.id]
        return result

    async def _join(self, given: Document) -> Document:
        if self._joining or self._caller is not self._broker.console:
            raise BridgeError("This connection has already joined. Open another for a second peer.")
        self._joining = True
        try:
            join = self._broker.sessions.join
            self._caller = session = await join(**check_arguments(join, given))
        finally:
            self._joining = False
        if not self.connected:
            self._leave()
        return session.describe()

    def _leave(self) -> None:
        if self._caller is not self._broker.console:
            self._broker.sessions.leave(self._caller)

    def _write(self, document: Document) -> None:
        if not self.connected:
            return
        line = encode_line(document)
        if self._unread_bytes is not None:
            self._unread_bytes += len(line)
            if self._unread_bytes > _UNREAD_BYTES:
                log.warn("Dropped a client of {peer}, which stopped reading its answers", peer=self._caller.name)
                self.abort()
                return
        self.transport.write(line)
        # A lone answer goes now, which brings a message 7% sooner. A burst is left to be gathered.
        if self._open_requests <= 1:
            self.transport.doWrite()
