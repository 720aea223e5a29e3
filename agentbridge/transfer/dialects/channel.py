"""The requests, responses and heartbeats of `file-stream` records, which every streaming dialect rides on."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, NamedTuple

import attrs
from twisted.internet.defer import Deferred, fail

from agentbridge import limits
from agentbridge.errors import BridgeError, NoAnswer, ProtocolError, Refusal
from agentbridge.network.link import Link
from agentbridge.network.switchboard import Switchboard
from agentbridge.transfer.faults import as_fault
from agentbridge.wire import refusals
from agentbridge.wire.files import Answer, Envelope, NoFields, Response
from agentbridge.wire.framing import Bytes, Frame
from agentbridge.wire.ids import new_id
from agentbridge.wire.records import BULK, STREAM
from agentbridge.wire.schema import Document, clip, structure, unstructure

# A Node broker hangs up on a 73rd open request. Offers and finishes, one to a slot, are not held back.
_OPEN_ON_A_LINK = 64
_PATIENT_BEATS = limits.STREAM_ANSWER_SECONDS // limits.HEARTBEAT_SECONDS


class Call(NamedTuple):
    """What comes with a request besides its fields."""

    link: Link
    id: str
    attachment: memoryview


class Reply(NamedTuple):
    # An attrs record.
    data: object
    attachment: Sequence[Bytes] = ()


class Answered(NamedTuple):
    # An `Answer`, unless the request asked for another kind.
    data: Any
    attachment: memoryview


class RemoteRefusal(Refusal):
    """The other PC's own words."""


@attrs.define
class _Open:
    answer: Deferred[Answered]
    kind: type[Any]
    silent_beats: int = 0


class _Operation(NamedTuple):
    capability: str
    kind: type[Any]
    perform: Callable[[Call, Any], Awaitable[Reply | None]]


class Channel:
    def __init__(self, switchboard: Switchboard) -> None:
        self._operations: dict[str, _Operation] = {}
        # Both by link, transfer id and rid.
        self._open: dict[tuple[Link, str, str], _Open] = {}
        self._answering: set[tuple[Link, str, str]] = set()
        # Links on which a response has come since the last beat.
        self._answered: set[Link] = set()
        switchboard.handlers["file-stream"] = self._on_record
        switchboard.on_down.append(self._on_down)

    def serve[T](
        self, op: str, kind: type[T], perform: Callable[[Call, T], Awaitable[Reply | None]], capability: str = STREAM
    ) -> None:
        self._operations[op] = _Operation(capability, kind, perform)

    def request(
        self,
        link: Link,
        id: str,
        op: str,
        fields: object,
        attachment: Sequence[Bytes] = (),
        answer: type[Any] = Answer,
    ) -> Deferred[Answered]:
        if link.ended:
            return fail(NoAnswer(refusals.LINK_CLOSED))
        rid = new_id()
        self._open[link, id, rid] = request = _Open(Deferred(), answer)
        _send(link, {"kind": "request", "id": id, "rid": rid, "op": op, **unstructure(fields)}, attachment)
        return request.answer

    @property
    def open_requests(self) -> int:
        return len(self._open)

    def has_room(self, link: Link, leaving: int = 0) -> bool:
        """Whether another request may be opened, `leaving` room for that many more."""
        room = _OPEN_ON_A_LINK - leaving
        return link.speaks(BULK) or len(self._open) < room or sum(key[0] is link for key in self._open) < room

    def beat(self) -> None:
        """One timer serves every request, in both directions."""
        for link, id, rid in list(self._answering):
            _send(link, {"kind": "heartbeat", "id": id, "rid": rid})
        answered, self._answered = self._answered, set()
        for key, request in list(self._open.items()):
            # On a slow link, a request may only be waiting its turn behind those that are being answered.
            request.silent_beats = 0 if key[0] in answered else request.silent_beats + 1
            if request.silent_beats > _PATIENT_BEATS and key in self._open:
                del self._open[key]
                request.answer.errback(NoAnswer(refusals.TIMED_OUT))
                key[0].wake_writers()

    def _on_record(self, link: Link, frame: Frame) -> Coroutine[Deferred[Any], Any, None] | None:
        payload = frame.record.get("payload")
        envelope = structure(payload, Envelope, "payload")
        key = (link, envelope.id, envelope.rid)
        if envelope.kind == "request":
            operation = self._operations.get(envelope.op or "")
            if operation is None or not link.speaks(operation.capability):
                raise ProtocolError("a file request is of a kind that was not agreed")
            call = Call(link, envelope.id, frame.attachment)
            return self._respond(key, operation.perform(call, structure(payload, operation.kind, "payload")))
        if envelope.kind == "heartbeat":
            if key in self._open:
                self._open[key].silent_beats = 0
            return None
        response = structure(payload, Response, "payload")
        if request := self._open.get(key):
            data = None if response.error else structure(response.data, request.kind, "payload.data")
            del self._open[key]
            self._answered.add(link)
            if response.error:
                request.answer.errback(RemoteRefusal(response.error))
            else:
                request.answer.callback(Answered(data, frame.attachment))
            link.wake_writers()
        return None

    async def _respond(self, key: tuple[Link, str, str], work: Awaitable[Reply | None]) -> None:
        link, id, rid = key
        response = {"kind": "response", "id": id, "rid": rid}
        self._answering.add(key)
        try:
            data, attachment = await work or Reply(NoFields())
            _send(link, {**response, "data": unstructure(data)}, attachment)
        except Exception as error:
            _send(link, {**response, "data": {}, "error": clip(str(as_fault(error)), limits.STREAM_ERROR_UNITS)})
            if not isinstance(error, (BridgeError, OSError)):
                raise
        finally:
            self._answering.discard(key)

    def _on_down(self, link: Link) -> None:
        for key in [key for key in self._open if key[0] is link]:
            self._open.pop(key).answer.errback(NoAnswer(refusals.LINK_CLOSED))


def _send(link: Link, payload: Document, attachment: Sequence[Bytes] = ()) -> None:
    link.send({"type": "file-stream", "payload": payload}, attachment)
