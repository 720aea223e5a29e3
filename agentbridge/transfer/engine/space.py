"""Free disk space, less what running transfers have been promised."""

import shutil
from pathlib import Path

from agentbridge import limits
from agentbridge.transfer.faults import Fault
from agentbridge.wire import refusals

# A file's last block, its directory entries and its journal record.
ENTRY_BYTES = 4608


class Space:
    def __init__(self, home: Path) -> None:
        # What each transfer has yet to write, oldest first. Only the reactor changes this.
        self.reserved: dict[object, int] = {}
        self._home = home

    def require(self, more: int, holder: object = None) -> None:
        """Blocks. A holder gives way to those before it, and not to those after, so that a newcomer fails alone."""
        for other, reserved in self.reserved.copy().items():
            more += reserved
            if other is holder:
                break
        # One part in a thousand is for the journal and the file system's own records.
        total, _, free = shutil.disk_usage(self._home)
        needed = more * 1001 // 1000 + limits.free_space_floor(total)
        if free < needed:
            local = f"The disk has {free:,} bytes free, and transfers need {needed:,}."
            raise Fault(refusals.NO_SPACE, f"{local} Free some space, then have it sent again.")
