"""Where a Producer's pieces go when the receiver is on another PC. It pauses for the socket and for the window."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.interfaces import IConsumer, IPushProducer
from twisted.python.failure import Failure
from zope.interface import implementer

from agentbridge.network.link import Link
from agentbridge.transfer.dialects.channel import Answered, Channel
from agentbridge.wire.files import Answer, NoFields
from agentbridge.wire.framing import Bytes

# Called with a request's answer, or with None if it failed.
Release = Callable[[Answer | None], None]

_ROOM_FOR_CANCELS = 8


class Parcel(NamedTuple):
    """One request, and the progress that its response means."""

    op: str
    fields: object
    attachment: Sequence[Bytes] = ()
    bytes: int = 0
    files: int = 0


# The last of every transfer.
FINISH = Parcel("finish", NoFields())


class Window(Protocol):
    """How much may be unanswered."""

    @property
    def appetite(self) -> int: ...

    def admit(self, parcel: Parcel) -> Release | None:
        """If there is room: take it, and return what gives it back."""


@implementer(IConsumer)
class Outlet:
    def __init__(
        self,
        channel: Channel,
        link: Link,
        id: str,
        window: Window,
        on_progress: Callable[[int, int], object],
        on_finish: Callable[[], object],
    ) -> None:
        self._channel = channel
        self._link = link
        self._id = id
        self._window = window
        self._on_progress = on_progress
        self._on_finish = on_finish
        self._producer: IPushProducer | None = None
        self._waiting: deque[tuple[Parcel, Deferred[None]]] = deque()

    @property
    def appetite(self) -> int:
        return self._window.appetite

    def registerProducer(self, producer: Any, streaming: bool) -> None:
        self._producer = producer
        self._link.writers.append(self._pump)

    def unregisterProducer(self) -> None:
        if self._producer is not None:
            self._producer = None
            self._link.writers.remove(self._pump)
            self._waiting.clear()

    def write(self, data: Any) -> Deferred[None]:  # type: ignore[override]
        """Takes a list of parcels."""
        parcels: list[tuple[Parcel, Deferred[None]]] = [(parcel, Deferred()) for parcel in data]
        answered = gatherResults([done for _, done in parcels], consumeErrors=True)
        self._waiting += parcels
        self._pump()
        return answered.addCallbacks(lambda _: None, lambda failure: failure.value.subFailure)

    def _pump(self) -> None:
        while self._waiting and self._link_has_room() and (release := self._window.admit(self._waiting[0][0])):
            parcel, done = self._waiting.popleft()
            op, fields, attachment, size, files = parcel
            if parcel is FINISH:
                self._on_finish()
            request = self._channel.request(self._link, self._id, op, fields, attachment)
            request.addBoth(self._on_answer, release, size, files, done)
        if self._producer is not None:
            if self._waiting:
                self._producer.pauseProducing()
            else:
                self._producer.resumeProducing()

    def _link_has_room(self) -> bool:
        return not self._link.congested and self._channel.has_room(self._link, leaving=_ROOM_FOR_CANCELS)

    def _on_answer(
        self, answer: Answered | Failure, release: Release, size: int, files: int, done: Deferred[None]
    ) -> None:
        release(None if isinstance(answer, Failure) else answer.data)
        if isinstance(answer, Failure):
            done.errback(answer)
        else:
            if self._producer is not None and (size or files):
                self._on_progress(size, files)
            done.callback(None)
