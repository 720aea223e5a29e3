"""One transfer, as it is remembered."""

from pathlib import Path
from typing import Annotated, Literal

import attrs

from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire.files import Status
from agentbridge.wire.records import Identity, Sender
from agentbridge.wire.schema import Document, Text, Uuid

Direction = Literal["send", "receive"]

FORMAT = 1
FINAL = ("completed", "cancelled", "failed")


@attrs.define(eq=False, kw_only=True)
class Transfer:
    agentbridge_format: int = FORMAT
    id: Uuid
    direction: Direction
    status: Status = "queued"
    # None for a delivery within this PC.
    pc: Identity | None = None
    # The peer here and the one there. A session that restarts has a new id, so only name and agent are compared.
    own: Sender
    other: Sender
    created_at: int
    updated_at: int
    bytes: int = 0
    total_bytes: int = 0
    files: int = 0
    total_files: int = 0
    error: str | None = None
    skipped: list[str] | None = None

    selection: Selection | None = None
    # On both sides of a fetch: the paths as the requester wrote them.
    requested: list[Annotated[str, Text(verbatim=True)]] | None = None
    # Its manifest is stored.
    listed: bool = False
    # The other PC has taken the offer.
    accepted: bool = False
    # It left as one record, which cannot be called back.
    dispatched: bool = False

    # Once it has ended: what is still owed to the peer here and to the other PC, and what the other PC may be told.
    notice_due: bool = False
    farewell_due: bool = False
    public_error: str | None = None

    # While it is queued or paused. This is not stored.
    waiting_for: str | None = attrs.field(default=None, init=False)

    @property
    def ended(self) -> bool:
        return self.status in FINAL

    @property
    def all_acknowledged(self) -> bool:
        """The other PC may have completed it, and only its last answer been lost."""
        return self.accepted and self.files == self.total_files

    @property
    def started_here(self) -> bool:
        return (self.direction == "send") == (self.requested is None)

    @property
    def peer(self) -> str:
        return f"{self.pc.name}/{self.other.name}" if self.pc else self.other.name

    @property
    def percent(self) -> int:
        if self.status == "completed":
            return 100
        return min(99, 100 * self.bytes // self.total_bytes) if self.total_bytes else 0

    def progress(self, inbox: Path) -> Document:
        optional = {
            "inbox": str(inbox / self.id) if self.direction == "receive" else None,
            "error": self.error,
            "waitingFor": self.waiting_for if self.status in ("queued", "paused") else None,
            "skipped": self.skipped,
        }
        return {
            "id": self.id,
            "direction": self.direction,
            "peer": self.peer,
            "status": self.status,
            "bytes": self.bytes,
            "totalBytes": self.total_bytes,
            "files": self.files,
            "totalFiles": self.total_files,
            "percent": self.percent,
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
            **{key: value for key, value in optional.items() if value},
        }


def same_peer(one: Sender, other: Sender) -> bool:
    return (one.name, one.agent) == (other.name, other.agent)
