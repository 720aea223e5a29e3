"""File content in transit, and its binary form in the bulk dialect."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from agentbridge import limits
from agentbridge.errors import ProtocolError
from agentbridge.wire import compression
from agentbridge.wire.framing import Bytes

# Entry index, offset, length, whether the file ends here, and digest.
_ROW = struct.Struct("!IQI?32s")
# A large frame is first judged by a sixteenth of it, in bits of this size.
_SAMPLE_BYTES = 2 * limits.KIB
_ZEROS = memoryview(bytes(limits.CHUNK_BYTES))


class Piece(NamedTuple):
    """A chunk of the file at a manifest index, the end of that file, or both."""

    entry: int
    offset: int
    data: Bytes
    # The digest by which this chunk is rechecked on resuming.
    mark: bytes
    # The digest of the whole file, which asks for it to be verified and published.
    seal: bytes | None


# Blocks, and gives with their data the pieces of which only an outline is known.
Expand = Callable[[], list[Piece]]


def pack(pieces: list[Piece]) -> list[Bytes]:
    contents = [piece.data for piece in pieces if piece.data]
    # Each part costs a call into TLS, and joining costs a copy.
    return [_table(pieces), *contents] if len(contents) <= 8 else [b"".join([_table(pieces), *contents])]


def pack_compressed(pieces: list[Piece], level: int) -> list[Bytes] | None:
    """None if that gains too little to be worth the receiver's while."""
    content = b"".join([piece.data for piece in pieces])
    if len(content) > limits.CHUNK_BYTES:
        sample = b"".join([content[at : at + _SAMPLE_BYTES] for at in range(0, len(content), 16 * _SAMPLE_BYTES)])
        if not _shrunk(sample, level):
            return None
    compressed = _shrunk(content, level)
    return [_table(pieces), compressed] if compressed else None


def _shrunk(content: bytes, level: int) -> bytes | None:
    compressed = compression.compress(content, level)
    return compressed if len(compressed) < 0.97 * len(content) else None


def unpack(count: int, attachment: memoryview) -> list[Piece]:
    table, content = _split(count, attachment)
    if _length(table) != len(content):
        raise ProtocolError("a frame's length is not that of its pieces")
    return _cut(table, content)


def outline(count: int, attachment: memoryview) -> list[Piece]:
    """The pieces of a compressed frame with zeros for their data, which takes no time and no memory."""
    table, _ = _split(count, attachment)
    if _length(table) > compression.MOST_BYTES:
        raise ProtocolError("a frame would expand too far")
    rows = _ROW.iter_unpack(table)
    return [
        Piece(entry, at, _ZEROS[:length], digest, digest if ends else None) for entry, at, length, ends, digest in rows
    ]


def unpack_compressed(count: int, attachment: memoryview) -> list[Piece] | None:
    """For a frame that `outline` has taken. None if it does not expand to what its table says."""
    table, compressed = _split(count, attachment)
    content = compression.expand(compressed, length := _length(table))
    return _cut(table, memoryview(content)) if content is not None and len(content) == length else None


def _table(pieces: list[Piece]) -> bytes:
    return b"".join(
        [_ROW.pack(entry, offset, len(data), bool(seal), seal or mark) for entry, offset, data, mark, seal in pieces]
    )


def _split(count: int, attachment: memoryview) -> tuple[memoryview, memoryview]:
    if count * _ROW.size > len(attachment):
        raise ProtocolError("a frame is shorter than its table")
    return attachment[: count * _ROW.size], attachment[count * _ROW.size :]


def _length(table: memoryview) -> int:
    lengths: list[int] = [row[2] for row in _ROW.iter_unpack(table)]
    if max(lengths, default=0) > limits.CHUNK_BYTES:
        raise ProtocolError("a piece is too long")
    return sum(lengths)


def _cut(table: memoryview, content: memoryview) -> list[Piece]:
    pieces, start = [], 0
    for entry, offset, length, ends, digest in _ROW.iter_unpack(table):
        pieces.append(Piece(entry, offset, content[start : start + length], digest, digest if ends else None))
        start += length
    return pieces
