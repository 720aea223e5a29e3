"""The sending end of the one transfer engine: reading and hashing sources, no faster than they are taken."""

from collections.abc import Callable
from typing import Any, Protocol

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IPushProducer
from twisted.python.failure import Failure
from zope.interface import implementer

from agentbridge.runtime import Runtime
from agentbridge.transfer.engine.reader import Reader
from agentbridge.wire.pieces import Piece


class BatchConsumer(Protocol):
    """Twisted's IConsumer, for batches. A write's Deferred fires once its pieces are on the receiver's disk."""

    @property
    def appetite(self) -> int:
        """How many bytes it would like in a batch."""

    def registerProducer(self, producer: IPushProducer, streaming: bool) -> None: ...

    def unregisterProducer(self) -> None: ...

    def write(self, data: list[Any]) -> Deferred[None]: ...


@implementer(IPushProducer)
class Producer:
    def __init__(self, reader: Reader, runtime: Runtime, prepare: Callable[[list[Piece]], list[Any]] = list) -> None:
        """`prepare` makes a batch of the pieces that have been read, on the same worker."""
        self._reader = reader
        self._runtime = runtime
        self._prepare = prepare
        self._paused = self._stopped = self._reading = False
        self._ready: list[Any] = []
        self._unacknowledged = 0
        self._finished: Deferred[None] = Deferred(lambda _: self.stopProducing())

    def pour(self, consumer: BatchConsumer) -> Deferred[None]:
        """Fires when every batch has been acknowledged, or with the first failure."""
        self._consumer = consumer
        consumer.registerProducer(self, True)
        self._pump()
        return self._finished

    def pauseProducing(self) -> None:
        self._paused = True

    def resumeProducing(self) -> None:
        if self._paused:
            self._paused = False
            self._pump()

    def stopProducing(self) -> None:
        self._stopped = True
        self._consumer.unregisterProducer()

    def _pump(self) -> None:
        if self._stopped or (self._paused and self._ready):
            return
        batch, self._ready = self._ready, []
        # The next read starts first, so that it overlaps the sending of this one.
        if not self._reading and not self._reader.done:
            self._reading = True
            self._runtime.in_thread(self._read, self._consumer.appetite).addCallback(self._on_read).addErrback(
                self._fail
            )
        if batch:
            self._unacknowledged += 1
            self._consumer.write(batch).addCallbacks(self._on_acknowledged, self._fail)
        elif not self._reading and not self._unacknowledged:
            self.stopProducing()
            self._finished.callback(None)

    def _read(self, most_bytes: int) -> list[Any]:
        return self._prepare(self._reader.read(most_bytes))

    def _on_read(self, batch: list[Any]) -> None:
        self._reading, self._ready = False, batch
        self._pump()

    def _on_acknowledged(self, _: None) -> None:
        self._unacknowledged -= 1
        self._pump()

    def _fail(self, failure: Failure) -> None:
        if not self._stopped:
            self.stopProducing()
            self._finished.errback(failure)
