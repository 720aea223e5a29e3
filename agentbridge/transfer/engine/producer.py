"""The sending end of the one transfer engine: reading and hashing sources, no faster than they are taken."""

import itertools
import os
from collections.abc import Callable
from typing import NamedTuple, Protocol

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IPushProducer
from twisted.python.failure import Failure
from zope.interface import implementer

from agentbridge import limits
from agentbridge.runtime import Runtime
from agentbridge.system.folders import Folders, open_to_read
from agentbridge.transfer.engine.digests import Tally
from agentbridge.transfer.faults import Fault
from agentbridge.transfer.sources.scan import Scan, stamp
from agentbridge.wire.manifest import FOLDER, Manifest
from agentbridge.wire.pieces import Piece

_PIECES_AT_ONCE = 512
# Hashing what the receiver already has is done in steps too, so that it can be cancelled.
_PASSED_OVER_AT_ONCE = 64 * limits.MIB


class Resume(NamedTuple):
    """What the receiver has on disk."""

    # For each entry, 1 if it is known to be published.
    published: bytes | bytearray
    # The safe bytes of other entries, where there are any.
    offsets: dict[int, int]

    @classmethod
    def nothing(cls, manifest: Manifest) -> "Resume":
        return cls(bytes(len(manifest.sizes)), {})

    def fits(self, manifest: Manifest) -> bool:
        sizes = manifest.sizes
        return len(self.published) == len(sizes) and all(
            entry < len(sizes)
            and offset <= sizes[entry]
            and (offset == sizes[entry] or not offset % limits.CHUNK_BYTES)
            for entry, offset in self.offsets.items()
        )

    def totals(self, manifest: Manifest) -> tuple[int, int]:
        """Bytes and files."""
        whole = list(itertools.compress(manifest.sizes, self.published)) if 1 in self.published else []
        return sum(whole) + sum(self.offsets.values()), len(whole)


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
    def __init__(self, reader: "Reader", runtime: Runtime, before_read: Callable[[], object] = lambda: None) -> None:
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


class Reader:
    """Turns a scan into pieces, in order. It blocks, and finds each file afresh for each batch."""

    def __init__(self, scan: Scan, resume: Resume, tally: type[Tally]) -> None:
        self._scan = scan
        self._resume = resume
        self._new_tally = tally
        self._entry = self._offset = 0
        self._tally = tally()
        self._room = 0

    @property
    def done(self) -> bool:
        return self._entry == len(self._scan.manifest.paths)

    def read(self, most_bytes: int) -> list[Piece]:
        """May give nothing and yet not be `done`."""
        manifest = self._scan.manifest
        pieces: list[Piece] = []
        self._room = most_bytes
        last = min(self._entry + _PIECES_AT_ONCE, len(manifest.paths))
        with Folders() as folders:
            while self._entry < last and self._room > 0:
                if manifest.sizes[self._entry] == FOLDER or self._read_file(folders, pieces):
                    self._entry, self._offset, self._tally = self._entry + 1, 0, self._new_tally()
        return pieces

    def _read_file(self, folders: Folders, pieces: list[Piece]) -> bool:
        """Whether the file was read to its end."""
        entry, scan = self._entry, self._scan
        path, size = scan.manifest.paths[entry], scan.manifest.sizes[entry]
        source = f"{scan.parents[path.partition('/')[0]]}/{path}"
        folder, _, name = source.rpartition("/")
        try:
            descriptor = open_to_read(folders.locate(folder, name))
            try:
                ended = bool(self._resume.published[entry]) or self._cut(descriptor, size, pieces)
                # After the reading, so that a change during it is seen, and before anything is sent.
                facts = os.fstat(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            local = f"Cannot read {os.path.normpath(source)}: {error.strerror}. Put that right, then send it again."
            raise Fault(f"cannot read {path}: {error.strerror}", local) from None
        except EOFError:
            facts = None
        if facts is None or facts.st_size != size or stamp(facts) != scan.stamps[entry]:
            local = f"{os.path.normpath(source)} changed while it was being sent. Send it again."
            raise Fault(f"source file changed: {path}", local)
        return ended

    def _cut(self, descriptor: int, size: int, pieces: list[Piece]) -> bool:
        safe = self._resume.offsets.get(self._entry, 0)
        passing_until = self._offset + _PASSED_OVER_AT_ONCE
        if self._offset:
            os.lseek(descriptor, self._offset, os.SEEK_SET)
        while self._room > 0:
            start, length = self._offset, min(limits.CHUNK_BYTES, size - self._offset)
            data = os.read(descriptor, length)
            if len(data) < length:
                raise EOFError
            self._offset += length
            if start < safe:
                self._tally.add(data)
                self._room = self._room if self._offset < passing_until else 0
                continue
            mark = self._tally.mark(data)
            self._room -= length
            pieces.append(Piece(self._entry, start, data, mark, self._tally.digest() if self._offset == size else None))
            if self._offset == size:
                return True
        return False
