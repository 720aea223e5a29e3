"""The broker's end of one local connection: lines of JSON, after each side has proved that it knows the token."""

import functools
import inspect
import secrets
from collections.abc import Callable
from typing import Any

import attrs
import orjson
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.protocol import Protocol, connectionDone
from twisted.logger import Logger
from twisted.python.failure import Failure

from agentbridge import __version__, handshake, limits
from agentbridge.broker import OPERATIONS, Broker
from agentbridge.errors import BridgeError, InvalidInput, ProtocolError
from agentbridge.runtime import spawn
from agentbridge.text import printable
from agentbridge.wire.framing import Deframer
from agentbridge.wire.schema import Document, structure

_GREETING_BYTES = 4096

log = Logger()


@attrs.frozen
class _Request:
    id: int
    op: str
    args: Document


class LocalProtocol(Protocol):
    transport: Any

    def __init__(self, broker: Broker, token: str) -> None:
        self.disconnected: Deferred[None] = Deferred()
        self._broker = broker
        self._token = token
        self._challenge = secrets.token_hex(16)
        self._deframer = Deframer(_GREETING_BYTES)
        self._handle: Callable[[Document], None] = self._on_challenge
        self._caller = broker.console
        self._joining = False
        self._open_requests = 0
        self._waits: dict[int, Deferred[Document]] = {}

    def connectionMade(self) -> None:
        self._deadline = self._broker.runtime.clock.callLater(limits.HANDSHAKE_SECONDS, self.transport.abortConnection)

    def dataReceived(self, data: bytes) -> None:
        self._deframer.feed(data)
        try:
            while frame := self._deframer.next():
                self._handle(frame.record)
        except (ProtocolError, InvalidInput):
            self.transport.abortConnection()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.connected = False
        if self._deadline.active():
            self._deadline.cancel()
        for wait in list(self._waits.values()):
            wait.cancel()
        self._leave()
        self.disconnected.callback(None)

    def _on_challenge(self, record: Document) -> None:
        proof = handshake.proof(self._token, "broker", structure(record.get("challenge"), str))
        self._write({"proof": proof, "challenge": self._challenge, "version": __version__})
        self._handle = self._on_proof

    def _on_proof(self, record: Document) -> None:
        if not handshake.proves(record.get("proof"), self._token, "client", self._challenge):
            raise ProtocolError("wrong token")
        if self._deadline.active():
            self._deadline.cancel()
        self._deframer.longest = limits.LOCAL_LINE_BYTES
        self._handle = self._on_request

    def _on_request(self, record: Document) -> None:
        if "abandon" not in record:
            spawn(self._answer(structure(record, _Request)))
        elif wait := self._waits.get(structure(record["abandon"], int)):
            wait.cancel()

    async def _answer(self, request: _Request) -> None:
        self._open_requests += 1
        if self._open_requests == limits.LOCAL_OPEN_REQUESTS:
            self.transport.pauseProducing()
        try:
            self._write({"id": request.id, "result": await self._perform(request)})
        except BridgeError as error:
            self._write({"id": request.id, "error": printable(str(error)), "kind": type(error).__name__})
        except Exception:
            log.failure("The {operation} operation failed", operation=request.op)
            problem = f"The broker hit a fault of its own. The details are in {self._broker.home.log}."
            self._write({"id": request.id, "error": printable(problem), "kind": "BridgeError"})
        finally:
            if self._open_requests == limits.LOCAL_OPEN_REQUESTS:
                self.transport.resumeProducing()
            self._open_requests -= 1

    async def _perform(self, request: _Request) -> Document:
        if request.op == "join":
            return await self._join(request.args)
        if request.op not in OPERATIONS:
            raise BridgeError("This broker is of another version. Run `agent-bridge stop`, then `agent-bridge start`.")
        operation = OPERATIONS[request.op]
        arguments = _check_arguments(operation, request.args)
        if "caller" in operation.__annotations__:
            arguments["caller"] = self._caller
        if not arguments.get("wait"):
            result: Document = await operation(self._broker, **arguments)
            return result
        # Only waits can be abandoned: anything else that was asked for gets done.
        self._waits[request.id] = wait = Deferred.fromCoroutine(operation(self._broker, **arguments))
        try:
            result = await wait
        except CancelledError:
            result = await operation(self._broker, **{**arguments, "wait": 0})
        finally:
            self._waits.pop(request.id, None)
        return result

    async def _join(self, given: Document) -> Document:
        if self._joining or self._caller is not self._broker.console:
            raise BridgeError("This connection has already joined. Open another for a second peer.")
        self._joining = True
        try:
            self._caller = session = await self._broker.join(**_check_arguments(Broker.join, given))
        finally:
            self._joining = False
        if not self.connected:
            self._leave()
        return session.describe()

    def _leave(self) -> None:
        if self._caller is not self._broker.console:
            self._broker.leave(self._caller)

    def _write(self, document: Document) -> None:
        self.transport.write(orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE))


def _check_arguments(operation: Callable[..., Any], given: Document) -> Document:
    kinds, required = _parameters(operation)
    if not required <= given.keys() <= kinds.keys():
        wrong = ", ".join(sorted((required - given.keys()) | (given.keys() - kinds.keys())))
        raise InvalidInput(f"{operation.__name__} has missing or unknown arguments: {wrong[:200]}")
    return {name: structure(value, kinds[name], name) for name, value in given.items()}


@functools.cache
def _parameters(operation: Callable[..., Any]) -> tuple[dict[str, Any], set[str]]:
    """The type of each argument that a client may give, and the names of those that it must."""
    open_to_clients = [p for p in inspect.signature(operation).parameters.values() if p.name not in ("self", "caller")]
    required = {each.name for each in open_to_clients if each.default is each.empty}
    return {each.name: each.annotation for each in open_to_clients}, required
