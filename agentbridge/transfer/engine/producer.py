"""The sending end of the one transfer engine: reading and hashing sources, no faster than they are taken."""

from collections.abc import Callable
from typing import Protocol

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IPushProducer
from twisted.python.failure import Failure
from zope.interface import implementer

from agentbridge.runtime import Runtime
from agentbridge.transfer.engine.reader import Reader
from agentbridge.wire.pieces import Piece


class PieceConsumer(Protocol):
    """Twisted's IConsumer, for batches of pieces. A write's Deferred fires once they are on the receiver's disk."""

    @property
    def appetite(self) -> int:
        """How many bytes it would like in a batch."""

    def registerProducer(self, producer: IPushProducer, streaming: bool) -> None: ...

    def unregisterProducer(self) -> None: ...

    def write(self, data: list[Piece]) -> Deferred[None]: ...


@implementer(IPushProducer)
class Producer:
    def __init__(self, reader: Reader, runtime: Runtime, before_read: Callable[[], object] = lambda: None) -> None:
        self._reader = reader
        self._runtime = runtime
        self._before_read = before_read
        self._paused = self._stopped = self._reading = False
        self._ready: list[Piece] = []
        self._unacknowledged = 0
        self._finished: Deferred[None] = Deferred(lambda _: self.stopProducing())

    def pour(self, consumer: PieceConsumer) -> Deferred[None]:
        """Fires when every piece has been acknowledged, or with the first failure."""
        self._consumer = consumer
        consumer.registerProducer(self, True)
        self._advance()
        return self._finished

    def pauseProducing(self) -> None:
        self._paused = True

    def resumeProducing(self) -> None:
        if self._paused:
            self._paused = False
            self._advance()

    def stopProducing(self) -> None:
        self._stopped = True
        self._consumer.unregisterProducer()

    def _advance(self) -> None:
        if self._stopped or (self._paused and self._ready):
            return
        pieces, self._ready = self._ready, []
        # The next read starts first, so that it overlaps the sending of this one.
        if not self._reading and not self._reader.done:
            self._reading = True
            self._runtime.in_thread(self._read, self._consumer.appetite).addCallback(self._on_read).addErrback(
                self._fail
            )
        if pieces:
            self._unacknowledged += 1
            self._consumer.write(pieces).addCallbacks(self._on_acknowledged, self._fail)
        elif not self._reading and not self._unacknowledged:
            self.stopProducing()
            self._finished.callback(None)

    def _read(self, most_bytes: int) -> list[Piece]:
        self._before_read()
        return self._reader.read(most_bytes)

    def _on_read(self, pieces: list[Piece]) -> None:
        self._reading, self._ready = False, pieces
        self._advance()

    def _on_acknowledged(self, _: None) -> None:
        self._unacknowledged -= 1
        self._advance()

    def _fail(self, failure: Failure) -> None:
        if not self._stopped:
            self.stopProducing()
            self._finished.errback(failure)
