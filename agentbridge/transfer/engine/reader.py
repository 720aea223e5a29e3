"""Turning sources into pieces, in order. All of this blocks.

Each file is found afresh for each batch, and looked at after it is read and before anything of it is sent. If it has
been touched, its last piece is withheld until a second reading has given the same digest, so none arrives torn.
"""

import os
import sys

from agentbridge import limits
from agentbridge.system.folders import Folders, Place, open_to_read
from agentbridge.transfer.engine.digests import Tally
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.engine.readback import ReadBack
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.faults import Fault, is_passing
from agentbridge.wire.manifest import FOLDER
from agentbridge.wire.pieces import Piece

_PIECES_AT_ONCE = 512
# Hashing what is not to be sent is done in steps too, so that it can be cancelled.
_PASSED_OVER_AT_ONCE = 64 * limits.MIB
# Windows gives no time of last change, so a file that takes several reads may be touched without looking it.
_TOUCHES_SHOW = sys.platform != "win32"


class _Changed(Exception):
    pass


class Reader:
    def __init__(self, inventory: Inventory, resume: Resume, tally: type[Tally]) -> None:
        self._inventory = inventory
        self._sizes = inventory.manifest.sizes
        self._resume = resume
        self._new_tally = tally
        self._entry = self._offset = 0
        self._tally = tally()
        self._room = 0
        self._withheld: tuple[Piece, ReadBack] | None = None

    @property
    def done(self) -> bool:
        return self._entry == len(self._sizes)

    def read(self, most_bytes: int) -> list[Piece]:
        """May give nothing and yet not be `done`."""
        pieces: list[Piece] = []
        self._room = most_bytes
        last = min(self._entry + _PIECES_AT_ONCE, len(self._sizes))
        with Folders() as folders:
            while self._entry < last and self._room > 0:
                if self._sizes[self._entry] == FOLDER or self._resume.published[self._entry]:
                    self._entry += 1
                elif self._read_file(folders, pieces):
                    self._entry, self._offset, self._tally = self._entry + 1, 0, self._new_tally()
        return pieces

    def _read_file(self, folders: Folders, pieces: list[Piece]) -> bool:
        """Whether its last piece is among `pieces`."""
        path, source = self._inventory.manifest.paths[self._entry], self._inventory.source(self._entry)
        try:
            place = folders.locate(*source)
            return self._read_again(place, pieces) if self._withheld else self._read_on(place, pieces)
        except OSError as error:
            if is_passing(error):
                raise
            local = f"Cannot read {_shown(source)}: {error.strerror}. Put that right, then send it again."
            raise Fault(f"cannot read {path}: {error.strerror}", local) from None
        except _Changed:
            local = f"{_shown(source)} changed while it was being sent. Send it again."
            raise Fault(f"source file changed: {path}", local) from None

    def _read_on(self, place: Place, pieces: list[Piece]) -> bool:
        descriptor = open_to_read(place)
        try:
            ended = self._cut(descriptor, pieces)
            facts = os.fstat(descriptor)
            touched = not self._inventory.is_untouched(self._entry, facts)
            if touched and not self._inventory.looks_intact(self._entry, descriptor, facts):
                raise _Changed
        finally:
            os.close(descriptor)
        if ended and (touched or (not _TOUCHES_SHOW and self._offset > limits.CHUNK_BYTES)):
            self._withheld, self._offset = (pieces.pop(), ReadBack(self._new_tally())), 0
            return False
        return ended

    def _read_again(self, place: Place, pieces: list[Piece]) -> bool:
        assert self._withheld is not None
        (last_piece, second_reading), size = self._withheld, self._sizes[self._entry]
        start, self._offset = self._offset, min(self._offset + _PASSED_OVER_AT_ONCE, size)
        second_reading.read_on(place, self._offset)
        self._room -= self._offset - start
        if self._offset < size:
            return False
        if second_reading.tally.digest() != last_piece.seal:
            raise _Changed
        pieces.append(last_piece)
        self._withheld = None
        return True

    def _cut(self, descriptor: int, pieces: list[Piece]) -> bool:
        size, safe = self._sizes[self._entry], self._resume.offsets.get(self._entry, 0)
        passing_until = self._offset + _PASSED_OVER_AT_ONCE
        if self._offset:
            os.lseek(descriptor, self._offset, os.SEEK_SET)
        while self._room > 0:
            start, length = self._offset, min(limits.CHUNK_BYTES, size - self._offset)
            data = os.read(descriptor, length)
            if len(data) < length:
                raise _Changed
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


def _shown(source: tuple[str, str]) -> str:
    return os.path.normpath("/".join(source))
