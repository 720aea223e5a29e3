"""The receiving end of the one transfer engine.

Pieces pass through two stages, each on a worker: one writes them, and the other makes them durable and publishes
finished files. Each stage takes all that has piled up behind it, so a slow sync is shared by many pieces while the
next are being written.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred, fail, succeed
from twisted.internet.interfaces import IConsumer, IPushProducer
from twisted.python.failure import Failure
from zope.interface import implementer

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.runtime import Runtime
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.engine.space import ENTRY_BYTES, Space
from agentbridge.transfer.engine.staging import Staging, Written
from agentbridge.transfer.faults import Fault
from agentbridge.wire import refusals
from agentbridge.wire.manifest import FOLDER
from agentbridge.wire.pieces import Expand, Piece

_WORTHWHILE_BYTES = 3 * limits.MIB
_WORTHWHILE_PIECES = 32


class _Receipt(NamedTuple):
    done: Deferred[None]
    bytes: int
    files: int


def _expanded(expand: Expand, wanted: list[bool]) -> Iterator[Piece]:
    """Lazily, so that the worker does it, and for one frame at a time."""
    yield from itertools.compress(expand(), wanted)


@implementer(IConsumer)
class Consumer:
    appetite = limits.MIB

    def __init__(
        self,
        staging: Staging,
        resume: Resume,
        space: Space,
        runtime: Runtime,
        on_progress: Callable[[int, int], object],
    ) -> None:
        """`on_progress` is given the bytes and files that have just become safe."""
        self._staging = staging
        self._space = space
        self._runtime = runtime
        self._on_progress = on_progress
        self._producer: IPushProducer | None = None
        # What has been accepted, which runs ahead of what is on disk.
        self._sealed = bytearray(resume.published)
        self._offsets = dict(resume.offsets)
        self._unwritten: list[Iterable[Piece]] = []
        self._unwritten_pieces = 0
        self._uncommitted: list[Written] = []
        self._awaiting_write: list[_Receipt] = []
        self._awaiting_commit: list[_Receipt] = []
        self._writing = self._committing = False
        self._backlog = 0
        self._failure: Failure | None = None
        self._closing: list[Deferred[None]] = []
        safe_bytes, safe_files = resume.totals(staging.manifest)
        self._files_left = staging.manifest.files - safe_files
        self._owed = staging.manifest.bytes - safe_bytes + self._files_left * ENTRY_BYTES
        space.reserved[self] = self._owed

    @property
    def complete(self) -> bool:
        return not self._files_left

    @property
    def busy(self) -> bool:
        return self._writing or self._committing

    def registerProducer(self, producer: Any, streaming: bool) -> None:
        self._producer = producer

    def unregisterProducer(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.resumeProducing()

    def write(self, data: Any, expand: Expand | None = None) -> Deferred[None]:  # type: ignore[override]
        """Takes a list of pieces. A plain `Refusal` leaves the transfer sound, and any other failure ends it."""
        if self._failure is not None:
            return fail(self._failure)
        try:
            wanted = [self._accept(piece) for piece in data]
        except Refusal:
            return fail()
        pieces = list(itertools.compress(data, wanted))
        receipt = _Receipt(Deferred(), sum([len(each.data) for each in pieces]), sum([bool(x.seal) for x in pieces]))
        self._unwritten.append(_expanded(expand, wanted) if expand else pieces)
        self._unwritten_pieces += len(pieces)
        self._awaiting_write.append(receipt)
        self._backlog += receipt.bytes
        if self._backlog > limits.UNWRITTEN_BYTES and self._producer is not None:
            self._producer.pauseProducing()
        self._pump()
        return receipt.done

    def release_space(self) -> None:
        """Until the next write."""
        self._space.reserved.pop(self, None)

    def close(self, reason: Refusal) -> Deferred[None]:
        """Refuse what is waiting, and fire when the workers have left the disk."""
        self._stop(Failure(reason))
        if not self.busy:
            return succeed(None)
        self._closing.append(Deferred())
        return self._closing[-1]

    def _accept(self, piece: Piece) -> bool:
        """False for the repeated end of a file that is already sealed."""
        entry, offset, data, _, seal = piece
        sizes = self._staging.manifest.sizes
        if entry >= len(sizes) or sizes[entry] == FOLDER:
            raise Refusal(refusals.BAD_INDEX)
        size = sizes[entry]
        expected = size if self._sealed[entry] else self._offsets.get(entry, 0)
        if data or not seal:
            if offset != expected or expected == size:
                raise Refusal(refusals.BAD_OFFSET)
            if len(data) != min(limits.CHUNK_BYTES, size - offset):
                raise Fault(refusals.BAD_CHUNK, "The other PC sent a chunk of the wrong length.")
        if not seal:
            self._offsets[entry] = expected + len(data)
            return True
        if expected + len(data) != size:
            raise Refusal(refusals.FILE_INCOMPLETE)
        self._offsets.pop(entry, None)
        first_time, self._sealed[entry] = not self._sealed[entry], 1
        return first_time

    def _pump(self) -> None:
        if self._awaiting_commit and not self._committing:
            self._committing = True
            written, receipts = self._uncommitted, self._awaiting_commit
            self._uncommitted, self._awaiting_commit = [], []
            self._runtime.in_thread(self._staging.commit, written).addBoth(self._on_committed, receipts)
        # What is written during a commit must wait for the next, so there is time to gather a worthwhile amount.
        worthwhile = (
            not self._committing or self._backlog >= _WORTHWHILE_BYTES or self._unwritten_pieces >= _WORTHWHILE_PIECES
        )
        if self._awaiting_write and not self._writing and worthwhile:
            self._writing = True
            pieces, receipts = itertools.chain.from_iterable(self._unwritten), self._awaiting_write
            self._unwritten, self._awaiting_write, self._unwritten_pieces = [], [], 0
            # The reservation is given up before the space is taken, so that the two are never both counted.
            promised = sum(receipt.bytes + receipt.files * ENTRY_BYTES for receipt in receipts)
            self._owed -= promised
            self._space.reserved[self] = self._owed
            self._runtime.in_thread(self._write, pieces, promised).addBoth(self._on_written, receipts)
        while self._closing and not self.busy:
            self._closing.pop().callback(None)

    def _write(self, pieces: Iterable[Piece], promised: int) -> list[Written]:
        self._space.require(promised, self)
        return self._staging.write(pieces)

    def _on_written(self, outcome: list[Written] | Failure, receipts: list[_Receipt]) -> None:
        self._writing = False
        self._backlog -= sum(receipt.bytes for receipt in receipts)
        self._awaiting_commit += receipts
        if isinstance(outcome, Failure):
            self._stop(outcome)
        elif self._failure is not None:
            self._stop(self._failure)
        else:
            self._uncommitted += outcome
        self._pump()
        if self._backlog <= limits.UNWRITTEN_BYTES and self._producer is not None:
            self._producer.resumeProducing()

    def _on_committed(self, outcome: Failure | None, receipts: list[_Receipt]) -> None:
        self._committing = False
        if isinstance(outcome, Failure):
            self._awaiting_commit[:0] = receipts
            self._stop(outcome)
        else:
            files = sum(receipt.files for receipt in receipts)
            self._files_left -= files
            self._on_progress(sum(receipt.bytes for receipt in receipts), files)
            for receipt in receipts:
                receipt.done.callback(None)
        self._pump()

    def _stop(self, failure: Failure) -> None:
        self._failure = self._failure or failure
        self.release_space()
        receipts = self._awaiting_commit + self._awaiting_write
        self._unwritten, self._uncommitted, self._awaiting_write, self._awaiting_commit = [], [], [], []
        for receipt in receipts:
            receipt.done.errback(self._failure)
        self.unregisterProducer()
