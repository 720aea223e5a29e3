"""Cutting a byte stream into records.

A record is a line of JSON. Between two brokers that speak the bulk dialect it may instead be a binary frame: a zero
byte, the lengths of a JSON record and of its attachment, and then both. No line starts with a zero byte.
"""

import json
import struct
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from agentbridge import limits
from agentbridge.errors import ProtocolError
from agentbridge.wire.schema import Document

Bytes = bytes | bytearray | memoryview

_HEADER = struct.Struct("!xII")
_BUFFERS_KEPT = 12


class Frame(NamedTuple):
    record: Document
    attachment: memoryview
    size: int


def encode(record: Document, attachment: Sequence[Bytes] = ()) -> list[Bytes]:
    """The parts to write, one after the other."""
    if not attachment:
        return [encode_line(record)]
    text = orjson.dumps(record)
    return [_HEADER.pack(len(text), sum(map(len, attachment))) + text, *attachment]


def encode_line(record: Document) -> bytes:
    try:
        # orjson's result holds 4 KiB however short it is, and lines may queue. Adding makes a tight copy.
        return orjson.dumps(record) + b"\n"
    except orjson.JSONEncodeError:
        # A path that is not UTF-8 holds lone surrogates, which only the standard encoder writes.
        return json.dumps(record).encode() + b"\n"


def parse(text: Bytes) -> Document:
    try:
        try:
            record = orjson.loads(text)
        except orjson.JSONDecodeError:
            # orjson refuses the lone surrogates that Node writes where it cuts a string.
            record = json.loads(str(text, "utf-8"), parse_constant=_refuse_constant)
    except ValueError, RecursionError:
        raise ProtocolError("a record is not JSON") from None
    if type(record) is not dict:
        raise ProtocolError("a record is not an object")
    return record


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


class Deframer:
    """Each byte is searched and copied a fixed number of times, however the stream is cut up."""

    def __init__(self, longest: int = limits.RECORD_BYTES) -> None:
        self.longest = longest
        self.binary = False
        self._buffer = bytearray()
        self._searched = 0
        # The binary frame that is arriving: the length of its record, its memory, and the part still to be filled.
        self._record_length = 0
        self._frame = self._unfilled = memoryview(b"")
        self._memory: list[bytearray] = []

    def free_memory(self) -> None:
        """Call this now and then, so that an idle link holds none."""
        self._memory.clear()

    def feed(self, data: Bytes) -> None:
        if not self._unfilled:
            self._buffer += data
            return
        fits = min(len(data), len(self._unfilled))
        self._unfilled[:fits] = data[:fits]
        self._unfilled = self._unfilled[fits:]
        self._buffer += data[fits:]

    def next(self) -> Frame | None:
        """The next whole record, if it has arrived."""
        if not self._frame and self.binary and self._buffer.startswith(b"\0"):
            if len(self._buffer) < _HEADER.size:
                return None
            self._start_frame()
        if not self._frame:
            return self._next_line()
        if self._unfilled:
            return None
        frame, self._frame, self._unfilled = self._frame, memoryview(b""), memoryview(b"")
        return Frame(parse(frame[: self._record_length]), frame[self._record_length :], len(frame))

    def _start_frame(self) -> None:
        self._record_length, attached = _HEADER.unpack_from(self._buffer)
        if not self._record_length or self._record_length + attached > self.longest:
            raise ProtocolError("a frame has a bad length")
        self._frame = self._lend(self._record_length + attached)
        arrived = min(len(self._buffer) - _HEADER.size, len(self._frame))
        self._frame[:arrived] = memoryview(self._buffer)[_HEADER.size : _HEADER.size + arrived]
        self._unfilled = self._frame[arrived:]
        del self._buffer[: _HEADER.size + arrived]

    def _lend(self, size: int) -> memoryview:
        """Fresh memory must be mapped and cleared, which costs more than decrypting what goes in it."""
        buffer = next((each for each in self._memory if len(each) >= size and not _is_viewed(each)), None)
        if buffer is None:
            buffer = bytearray(size)
            self._memory = [buffer, *self._memory[: _BUFFERS_KEPT - 1]]
        return memoryview(buffer)[:size]

    def _next_line(self) -> Frame | None:
        end = self._buffer.find(b"\n", self._searched)
        if (len(self._buffer) if end < 0 else end) > self.longest:
            raise ProtocolError("a record is too long")
        if end < 0:
            self._searched = len(self._buffer)
            return None
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        self._searched = 0
        return Frame(parse(line), memoryview(b""), end)


def _is_viewed(buffer: bytearray) -> bool:
    """Python refuses to resize a buffer while any view of it is alive."""
    try:
        buffer.append(buffer.pop())
    except BufferError:
        return True
    return False
