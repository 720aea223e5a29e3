"""The receiver's append-only record of what it has acknowledged. All of this blocks."""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from agentbridge.system.files import open_private

# In place of an offset: the whole file is in the inbox.
PUBLISHED = 2**64 - 1

_FIELDS = struct.Struct("!IQ32s")
_RECORD = struct.Struct(f"!{_FIELDS.size}sI")


class Recalled(NamedTuple):
    published: set[int]
    # For each entry, the mark of the chunk that ends at each offset.
    marks: dict[int, dict[int, bytes]]


def append(path: str, records: Iterable[tuple[int, int, bytes]]) -> None:
    """Each is an entry, the offset at which a chunk ends, and its digest. The caller syncs."""
    packed = (_FIELDS.pack(*record) for record in records)
    with open(path, "ab", opener=open_private) as file:
        file.write(b"".join([_RECORD.pack(fields, zlib.crc32(fields)) for fields in packed]))


def recall(path: str) -> Recalled:
    """A damaged record counts as never written, and a torn one at the end is cut off."""
    with open(path, "a+b", opener=open_private) as file:
        file.seek(0)
        content = file.read()
        whole = len(content) - len(content) % _RECORD.size
        file.truncate(whole)
    recalled = Recalled(set(), defaultdict(dict))
    for fields, check in _RECORD.iter_unpack(memoryview(content)[:whole]):
        if zlib.crc32(fields) == check:
            entry, end, digest = _FIELDS.unpack(fields)
            if end == PUBLISHED:
                recalled.published.add(entry)
            else:
                recalled.marks[entry][end] = digest
    return recalled
