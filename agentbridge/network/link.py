"""One connection to another broker: its records, its requests and its keep-alive.

A link starts closed to traffic. Whoever admits it reads the opening records one by one with `expect`, checks them,
and calls `open`. Records that arrive meanwhile wait, unread.
"""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

from twisted.internet.defer import Deferred, fail
from twisted.internet.interfaces import IDelayedCall, IReactorTime

from agentbridge import limits
from agentbridge.errors import InvalidInput, NoAnswer, ProtocolError, Refusal
from agentbridge.network.psk import TlsSession
from agentbridge.network.tls import SecureProtocol
from agentbridge.runtime import spawn
from agentbridge.wire import framing, refusals
from agentbridge.wire.features import spelled_out
from agentbridge.wire.framing import Bytes, Frame
from agentbridge.wire.ids import new_id
from agentbridge.wire.records import BULK, HOLD, Hello, Identity, Peer, Request, Result, Sender, Snapshot
from agentbridge.wire.schema import Document, structure

# A handler checks its record at once, and may return the work of answering it.
Handler = Callable[["Link", Frame], Coroutine[Deferred[Any], Any, None] | None]

# Between ours, so that a burst of mail takes fewer commits. It stays within what the other end reads unanswered.
_OUR_WIDTH = limits.UNANSWERED_RECORDS // limits.OPEN_REQUESTS
_QUIET_TICKS = 2
_SILENT_TICKS = limits.SILENT_LINK_SECONDS // limits.TICK_SECONDS


class Link(SecureProtocol):
    # Both are known once the link is open.
    pc: Identity
    hello: Hello

    def __init__(self, session: TlsSession, clock: IReactorTime) -> None:
        super().__init__(session)
        self.peers: dict[str, Peer] = {}
        # The multiple of the usual number of requests that may be open.
        self.width = 1
        self.on_closed: list[Callable[[Link], object]] = []
        self._clock = clock
        self._deframer = framing.Deframer()
        self._handlers: Mapping[str, Handler] | None = None
        self._opening: Deferred[None] | None = None
        self._offered: Sequence[str] = ()
        self._shared: set[str] = set()
        self._advertised: list[Document] = []
        self._requests: dict[str, tuple[Deferred[Result], IDelayedCall]] = {}
        self._unanswered = self._unanswered_bytes = 0
        self._ticks_unheard = self._ticks_unspoken = 0

    # Opening.

    async def handshake(self) -> str:
        """The key that both ends hold."""
        await self._await(lambda: self.key, limits.HANDSHAKE_SECONDS)
        assert self.key is not None
        return self.key

    def greet(self, own: Identity, capabilities: Sequence[str], peers: list[Document]) -> None:
        self._offered, self._advertised = capabilities, peers
        who = {"id": own.id, "name": own.name, "fingerprint": own.fingerprint}
        abilities = {"echo": True, "receipts": True, "capabilities": capabilities}
        self.send({"type": "hello", "v": 1, **who, "peers": peers, **abilities})

    async def expect[T](self, record_type: str, kind: type[T]) -> T:
        try:
            frame = await self._await(self._deframer.next, limits.HELLO_SECONDS)
            if frame.record.get("type") != record_type:
                raise ProtocolError(f"its {record_type} is missing")
            return structure(frame.record, kind, record_type)
        except (ProtocolError, InvalidInput) as error:
            self.close(f"the other PC broke the protocol: {error}")
            raise NoAnswer(self.ended) from None

    def open(self, hello: Hello, handlers: Mapping[str, Handler], announce: Callable[[Link], object]) -> None:
        """`announce` is called before any waiting record is handled."""
        self.pc, self.hello = hello.identity, hello
        self.peers = {peer.name: peer for peer in hello.peers}
        self._shared = spelled_out([*hello.capabilities, *hello.additional_capabilities]) & spelled_out(self._offered)
        self._deframer.binary = self.speaks(BULK)
        self.width = _OUR_WIDTH if self.speaks(HOLD) else 1
        self._handlers = {"peers": Link._on_peers, "echo": Link._on_echo, "result": Link._on_result, **handlers}
        announce(self)
        self.release("opening")
        self._dispatch()

    # In use.

    def speaks(self, capability: str) -> bool:
        """Whether both ends advertised that capability or feature."""
        return capability in self._shared

    def send(self, record: Document, attachment: Sequence[Bytes] = ()) -> None:
        self._ticks_unspoken = 0
        self.write(framing.encode(record, attachment))

    def request(self, record: Document, seconds: float = limits.RESULT_SECONDS) -> Deferred[Result]:
        """Fails with the other end's `Refusal`, or with `NoAnswer`."""
        if self.ended or len(self._requests) >= self.width * limits.OPEN_REQUESTS:
            return fail(NoAnswer(refusals.LINK_CLOSED if self.ended else refusals.WRITE_LIMIT))
        rid = new_id()
        answer: Deferred[Result] = Deferred()
        self._requests[rid] = answer, self._clock.callLater(seconds, self._time_out, rid)
        self.send({**record, "rid": rid})
        return answer

    def advertise(self, peers: list[Document]) -> None:
        if peers != self._advertised:
            self._advertised = peers
            self.send({"type": "peers", "peers": peers})

    def require_advertised(self, sender: Sender) -> None:
        peer = self.peers.get(sender.name)
        if peer is None or peer.sender != sender:
            raise Refusal(refusals.UNKNOWN_SENDER)

    def tick(self) -> None:
        """Ticks are counted, not seconds, so that a PC which wakes from sleep gives its links time to answer."""
        self._deframer.free_memory()
        if not self.hello.echo:
            self.send({"type": "peers", "peers": self._advertised})
            return
        self._ticks_unheard = 0 if self._holds else self._ticks_unheard + 1
        self._ticks_unspoken += 1
        if self._ticks_unheard > _SILENT_TICKS:
            self.close("the other PC stopped answering")
        elif max(self._ticks_unheard, self._ticks_unspoken) > _QUIET_TICKS:
            # Any bytes at all show that it lives, so the answer itself does not matter.
            self.request({"type": "echo"}).addErrback(lambda failure: failure.trap(Refusal))

    # What the connection tells us.

    def secured(self) -> None:
        self._advance_opening()

    def plaintext_received(self, data: Bytes) -> None:
        self._ticks_unheard = 0
        self._deframer.feed(data)
        if self._handlers is None:
            self._advance_opening()
        else:
            self._dispatch()

    def closed(self, reason: str) -> None:
        self._advance_opening()
        for notify in self.on_closed:
            notify(self)
        requests, self._requests = self._requests, {}
        for answer, timer in requests.values():
            timer.cancel()
            answer.errback(NoAnswer(refusals.LINK_CLOSED))

    async def _await[T](self, probe: Callable[[], T | None], seconds: float) -> T:
        timer = self._clock.callLater(seconds, self.close, "no answer came in time")
        try:
            while (found := probe()) is None:
                if self.ended:
                    raise NoAnswer(self.ended)
                self._opening = Deferred()
                self.release("opening")
                await self._opening
            self.hold("opening")
            return found
        finally:
            if timer.active():
                timer.cancel()

    def _advance_opening(self) -> None:
        opening, self._opening = self._opening, None
        if opening is not None:
            opening.callback(None)

    def _dispatch(self) -> None:
        assert self._handlers is not None
        try:
            while not self.ended and (frame := self._deframer.next()):
                handler = self._handlers.get(structure(frame.record.get("type"), str, "type"))
                if handler is None:
                    raise ProtocolError("a record is of an unknown type")
                if work := handler(self, frame):
                    # One emoji makes Python keep a whole string at four bytes a character.
                    self._track(work, 4 * (frame.size - len(frame.attachment)) + len(frame.attachment))
        except (ProtocolError, InvalidInput) as error:
            self.close(f"the other PC broke the protocol: {error}")

    def _track(self, work: Coroutine[Deferred[Any], Any, None], size: int) -> None:
        """A PC that asks faster than we can answer is made to wait."""

        def count(records: int) -> None:
            self._unanswered += records
            self._unanswered_bytes += records * size
            if self._unanswered >= limits.UNANSWERED_RECORDS or self._unanswered_bytes >= limits.UNANSWERED_BYTES:
                self.hold("unanswered")
            else:
                self.release("unanswered")

        count(1)
        spawn(work).addCallback(lambda _: count(-1))

    def _on_peers(self, frame: Frame) -> None:
        self.peers = {peer.name: peer for peer in structure(frame.record, Snapshot).peers}

    def _on_echo(self, frame: Frame) -> None:
        self.send({"type": "result", "rid": structure(frame.record, Request).rid, "delivered": True})

    def _on_result(self, frame: Frame) -> None:
        result = structure(frame.record, Result)
        if result.rid in self._requests:
            answer, timer = self._requests.pop(result.rid)
            timer.cancel()
            if result.error:
                answer.errback(Refusal(result.error))
            else:
                answer.callback(result)

    def _time_out(self, rid: str) -> None:
        answer, _ = self._requests.pop(rid)
        answer.errback(NoAnswer(refusals.TIMED_OUT))
