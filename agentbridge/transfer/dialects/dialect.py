"""What the streaming dialects have in common, as the sender and the receiver see them."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from agentbridge.network.link import Link
from agentbridge.transfer.dialects.channel import Call
from agentbridge.transfer.dialects.outlet import Parcel, Window
from agentbridge.transfer.engine.digests import Tally
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.faults import Fault
from agentbridge.wire.files import QUEUE, Cover
from agentbridge.wire.manifest import Bounds, Manifest
from agentbridge.wire.pieces import Expand, Piece
from agentbridge.wire.records import BULK, Sender


class Proposal(NamedTuple):
    """An offer, however it is encoded."""

    sender: Sender
    to: str
    manifest: Manifest
    cover: Cover = Cover()


class Dialect(Protocol):
    @property
    def tally(self) -> type[Tally]: ...

    @property
    def bounds(self) -> Bounds: ...

    async def offer(self, link: Link, id: str, proposal: Proposal, meanwhile: Callable[[], object]) -> Resume | None:
        """What the receiver has already, or None if the transfer is complete there.

        `meanwhile` is called if data may follow before that is known.
        """

    def encode(self, link: Link, pieces: list[Piece]) -> list[Parcel]:
        """Blocks."""

    def window(self, link: Link) -> Window: ...


class Receiver(Protocol):
    """Where a dialect passes what it has decoded."""

    async def screen(self, call: Call, sender: Sender, to: str) -> None:
        """Refuse an offer, if that can be done before all of its manifest is here."""

    async def offer(self, call: Call, proposal: Proposal, dialect: Dialect) -> Resume | None: ...

    def write(self, call: Call, pieces: list[Piece], expand: Expand | None = None) -> Awaitable[None]: ...

    async def reject(self, call: Call, fault: Fault) -> None:
        """End a transfer whose data arrived damaged."""


def is_modern(link: Link) -> bool:
    """Whether files go with their cover and their times, and need no session at the other end."""
    return link.speaks(BULK) and link.speaks(QUEUE)
