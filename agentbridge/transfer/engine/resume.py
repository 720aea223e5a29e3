"""Where a transfer goes on from."""

import itertools
from typing import NamedTuple

from agentbridge import limits
from agentbridge.wire.manifest import Manifest


class Resume(NamedTuple):
    """What the receiver has on disk."""

    # For each entry, 1 if it is known to be published.
    published: bytes | bytearray
    # The safe bytes of other entries, where there are any.
    offsets: dict[int, int]

    @classmethod
    def nothing(cls, manifest: Manifest) -> Resume:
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
