"""File content in transit, and its binary form in the bulk dialect."""

import struct
from typing import NamedTuple

from agentbridge import limits
from agentbridge.errors import ProtocolError
from agentbridge.wire.framing import Bytes

# Entry index, offset, length, whether the file ends here, and digest.
_ROW = struct.Struct("!IQI?32s")


class Piece(NamedTuple):
    """A chunk of the file at a manifest index, the end of that file, or both."""

    entry: int
    offset: int
    data: Bytes
    # The digest by which this chunk is rechecked on resuming.
    mark: bytes
    # The digest of the whole file, which asks for it to be verified and published.
    seal: bytes | None


def pack(pieces: list[Piece]) -> list[Bytes]:
    table = b"".join(
        [_ROW.pack(entry, offset, len(data), bool(seal), seal or mark) for entry, offset, data, mark, seal in pieces]
    )
    contents = [piece.data for piece in pieces if piece.data]
    # Each part costs a call into TLS, and joining costs a copy.
    return [table, *contents] if len(contents) <= 8 else [b"".join([table, *contents])]


def unpack(count: int, attachment: memoryview) -> list[Piece]:
    pieces, start = [], count * _ROW.size
    if start > len(attachment):
        raise ProtocolError("a frame is shorter than its table")
    for entry, offset, length, ends, digest in _ROW.iter_unpack(attachment[:start]):
        if length > limits.CHUNK_BYTES:
            raise ProtocolError("a piece is too long")
        pieces.append(Piece(entry, offset, attachment[start : start + length], digest, digest if ends else None))
        start += length
    if start != len(attachment):
        raise ProtocolError("a frame's length is not that of its pieces")
    return pieces
