"""The two ways of following a file's content, one for each family of dialects."""

import hashlib
from typing import Protocol

from blake3 import blake3

from agentbridge.wire.framing import Bytes


class Tally(Protocol):
    def add(self, data: Bytes) -> None: ...

    def mark(self, chunk: Bytes) -> bytes:
        """Add a chunk, and return the digest that the journal keeps for it."""

    def digest(self) -> bytes: ...


class Sha256Tally:
    """A mark is the digest of the chunk alone."""

    def __init__(self) -> None:
        self._whole = hashlib.sha256()

    def add(self, data: Bytes) -> None:
        self._whole.update(data)

    def mark(self, chunk: Bytes) -> bytes:
        self._whole.update(chunk)
        return hashlib.sha256(chunk).digest()

    def digest(self) -> bytes:
        return self._whole.digest()


class Blake3Tally:
    """A mark is the digest of the file so far, so one pass over the content gives every mark and the seal."""

    def __init__(self) -> None:
        self._whole = blake3()

    def add(self, data: Bytes) -> None:
        self._whole.update(data)

    def mark(self, chunk: Bytes) -> bytes:
        return self._whole.update(chunk).digest()

    def digest(self) -> bytes:
        return self._whole.digest()
