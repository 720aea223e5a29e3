"""Sending and fetching files."""

from typing import Annotated

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.operations import operation
from agentbridge.peers.sessions import Session
from agentbridge.transfer.service import Transfers
from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire.schema import Document, Items, Text

Paths = Annotated[list[Annotated[str, Text(0, 4096, verbatim=True)]], Items(0, limits.STREAM_ENTRIES)]


class FileOperations:
    def __init__(self, transfers: Transfers) -> None:
        self._transfers = transfers

    @operation
    async def send_files(
        self,
        caller: Session,
        to: str,
        paths: Paths,
        cwd: Annotated[str, Text(1, 4096, verbatim=True)],
        exclude: list[str] | None = None,
        gitignore: bool = False,
        skip_unsafe: bool = False,
    ) -> Document:
        """What `skip_unsafe` left out is listed as `skipped: [text]`, here or in the transfer's progress."""
        selection = Selection.of(_named(paths), cwd, exclude or [], gitignore, skip_unsafe)
        return await self._transfers.send(caller, to, selection)

    @operation
    async def fetch_files(self, caller: Session, source: str, paths: Paths) -> Document:
        return await self._transfers.fetch(caller, source, _named(paths))

    @operation
    async def transfers(self) -> Document:
        return {"transfers": self._transfers.history.recent()}

    @operation
    async def transfer(self, id: str, wait: float = 0) -> Document:
        """One transfer's progress, as soon as it has ended or `wait` seconds have passed."""
        return await self._transfers.progress(id, wait)

    async def cancel_transfer(self, id: str) -> Document:
        return {"id": id, "cancelled": await self._transfers.cancel(id)}


def _named(paths: list[str]) -> list[str]:
    if not paths or "" in paths:
        raise InvalidInput("A path is empty or missing. Name a file or a folder; . is the current one.")
    return paths
