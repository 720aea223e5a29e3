"""One transfer, as it is remembered."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

import attrs

from agentbridge.client import FINAL_STATUSES
from agentbridge.results import Status
from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire.files import Cover
from agentbridge.wire.manifest import Manifest
from agentbridge.wire.records import Identity, Sender
from agentbridge.wire.schema import Document, Text, Uuid, unstructure

Direction = Literal["send", "receive"]
# How far things may have gone at the receiver. From `offered` on, the manifest is stored and fixed. `whole` means
# that it may have completed, and only its last answer been lost. So does `dispatched`, for the one record of the
# oldest brokers, which cannot be called back.
Reach = Literal["nothing", "offered", "accepted", "whole", "dispatched"]
# Once it has ended: a notice for the peer here, word of a cancel or a failure for the other PC, and its note as an
# ordinary message for a broker that takes none with files. Paying one twice does no harm.
Debt = Literal["notice", "farewell", "note"]
Verbatim = Annotated[str, Text(verbatim=True)]

FORMAT = 2

_NAMES_SHOWN = 20
_PATHS_SHOWN = 100


@attrs.frozen
class Wish:
    """What a fetch asks for, as the requester wrote it."""

    paths: list[Verbatim]
    exclude: list[str] = attrs.Factory(list)
    skip_unsafe: bool = False


@attrs.frozen
class Contents:
    bytes: int = 0
    files: int = 0
    # The first few top-level names, and how many there are.
    names: list[Verbatim] = attrs.Factory(list)
    name_count: int = 0

    @classmethod
    def of(cls, manifest: Manifest) -> Contents:
        names = [path for path in manifest.paths if "/" not in path]
        return cls(manifest.bytes, manifest.files, names[:_NAMES_SHOWN], len(names))

    @classmethod
    def asked_for(cls, paths: list[str]) -> Contents:
        """Until there is a manifest. The paths may be another system's."""
        names = [re.split(r"[/\\]", os.path.normpath(path))[-1] or path for path in paths[:_NAMES_SHOWN]]
        return cls(names=names, name_count=len(paths))


@attrs.frozen(kw_only=True)
class Transfer:
    agentbridge_format: int = FORMAT
    id: Uuid
    direction: Direction
    status: Status = "queued"
    # None for a delivery within this PC.
    pc: Identity | None = None
    # The peer here and the one there. A session that restarts has a new id, so ids are never compared.
    own: Sender
    other: Sender
    created_at: int
    updated_at: int
    # When it began or last got further. It expires counting from then.
    active_at: int
    contents: Contents = Contents()
    # How much of that is safe at the receiver.
    bytes: int = 0
    files: int = 0
    cover: Cover = attrs.Factory(Cover)
    selection: Selection | None = None
    wish: Wish | None = None
    reach: Reach = "nothing"
    error: str | None = None
    # The same as the other PC may be told it.
    public_error: str | None = None
    owed: list[Debt] = attrs.Factory(list)

    @property
    def ended(self) -> bool:
        return self.status in FINAL_STATUSES

    @property
    def started_here(self) -> bool:
        return (self.direction == "send") == (self.wish is None)

    @property
    def peer(self) -> str:
        return f"{self.pc.name}/{self.other.name}" if self.pc else self.other.name

    @property
    def percent(self) -> int:
        if self.status == "completed":
            return 100
        return min(99, 100 * self.bytes // self.contents.bytes) if self.contents.bytes else 0

    def folder_in(self, inbox: Path) -> str | None:
        """Where its files are, or will be."""
        never_made = self.ended and self.reach == "nothing"
        return str(inbox / self.id) if self.direction == "receive" and not never_made else None

    def progress(self, inbox: Path, waiting_for: str | None = None) -> Document:
        sender, recipient = (self.own.name, self.peer) if self.direction == "send" else (self.peer, self.own.name)
        optional = {
            "inbox": self.folder_in(inbox),
            "error": self.error,
            "waitingFor": waiting_for,
            "paths": self.selection and [os.path.normpath(path) for path in self.selection.paths[:_PATHS_SHOWN]],
            **unstructure(self.cover),
        }
        return {
            "id": self.id,
            "direction": self.direction,
            "peer": self.peer,
            "from": sender,
            "to": recipient,
            "status": self.status,
            "bytes": self.bytes,
            "totalBytes": self.contents.bytes,
            "files": self.files,
            "totalFiles": self.contents.files,
            "percent": self.percent,
            "names": self.contents.names,
            "nameCount": self.contents.name_count,
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
            **{key: value for key, value in optional.items() if value},
        }


def new_transfer(
    id: str,
    direction: Direction,
    pc: Identity | None,
    own: Sender,
    other: Sender,
    now: int,
    *,
    cover: Cover | None = None,
    selection: Selection | None = None,
    wish: Wish | None = None,
) -> Transfer:
    return Transfer(
        id=id,
        direction=direction,
        pc=pc,
        own=own,
        other=other,
        created_at=now,
        updated_at=now,
        active_at=now,
        contents=Contents.asked_for(selection.paths if selection else wish.paths if wish else []),
        cover=cover or Cover(),
        selection=selection,
        wish=wish,
    )


def absent_peer(name: str) -> Sender:
    """For a peer that is not online to say what it is."""
    return Sender(name, name, "other")


def same_peer(one: Sender, other: Sender) -> bool:
    return (one.name, one.agent) == (other.name, other.agent)
