"""The digest of a file as the disk holds it. All of this blocks."""

import os

from agentbridge import limits
from agentbridge.system import files
from agentbridge.system.folders import Place, open_to_read
from agentbridge.transfer.engine.digests import Tally

_BLOCK_BYTES = 512 * limits.KIB
# Past this much, a file would push other things out of the system's cache, and growing that is itself slow.
_CACHED_BYTES = 32 * limits.MIB


class ReadBack:
    """Follows a file as it grows, so that a large one is checked while it arrives and not all at the end."""

    def __init__(self, tally: Tally, offset: int = 0) -> None:
        self.tally = tally
        self._offset = offset

    def read_on(self, place: Place, end: int) -> None:
        """Read on to `end`, or as far as there is. What comes before `end` must have been synced."""
        start = self._offset
        descriptor = open_to_read(place)
        try:
            if start:
                os.lseek(descriptor, start, os.SEEK_SET)
            while (wanted := min(end - self._offset, _BLOCK_BYTES)) > 0:
                data = os.read(descriptor, wanted)
                self.tally.add(data)
                self._offset += len(data)
                if len(data) < wanted:
                    break
            if self._offset > _CACHED_BYTES:
                behind = max(_CACHED_BYTES, start - _CACHED_BYTES)
                files.drop_from_cache(descriptor, behind, self._offset - behind)
        finally:
            os.close(descriptor)

    def finish(self, place: Place, size: int) -> bytes:
        """Asking for one byte more than is due shows up a file that is too long."""
        self.read_on(place, size + 1)
        return self.tally.digest()
