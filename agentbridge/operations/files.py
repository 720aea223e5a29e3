"""Sending and fetching files."""

from typing import Annotated

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.operations import Count, operation
from agentbridge.peers.sessions import Session
from agentbridge.transfer.record import Wish
from agentbridge.transfer.service import Transfers
from agentbridge.transfer.sources import excludes
from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire.files import NOTE_CHARACTERS, Cover, Project
from agentbridge.wire.schema import Document, Items, Label, Text, clip, structure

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
        git_settings: list[Annotated[str, Text(verbatim=True)]] | None = None,
        message: str | None = None,
        project: Document | None = None,
        queue: bool = True,
    ) -> Document:
        """Without `queue`, a PC that is away is refused with `NotConnected`."""
        selection = Selection.of(_named(paths), cwd, exclude or [], gitignore, skip_unsafe, git_settings or ())
        if message and len(message) > NOTE_CHARACTERS:
            most = f"A note has at most {NOTE_CHARACTERS:,} characters, and this one has {len(message):,}."
            raise InvalidInput(f"{most} Send the text as one of the files.")
        cover = Cover(message if message and message.strip() else None, project=_project(project) if project else None)
        return await self._transfers.send(caller, to, selection, cover, queue)

    @operation
    async def fetch_files(
        self,
        caller: Session,
        source: str,
        paths: Paths,
        exclude: Annotated[list[Label], Items(0, limits.STREAM_ENTRIES)] | None = None,
        skip_unsafe: bool = False,
        queue: bool = True,
    ) -> Document:
        excludes.require_valid(exclude or [])
        return await self._transfers.fetch(caller, source, Wish(_named(paths), exclude or [], skip_unsafe), queue)

    @operation
    async def list_files(
        self,
        caller: Session,
        source: str,
        path: str | None = None,
        after: str | None = None,
        limit: Count | None = None,
    ) -> Document:
        return await self._transfers.listings.ask(caller, source, path, after, limit)

    @operation
    async def transfers(self) -> Document:
        return {"transfers": self._transfers.recent()}

    @operation
    async def transfer(self, id: str, wait: float = 0) -> Document:
        """One transfer's progress, as soon as it has ended or `wait` seconds have passed."""
        return await self._transfers.progress(id, wait)

    async def cancel_transfer(self, id: str) -> Document:
        return {"id": id, "cancelled": await self._transfers.cancel(id)}


def _project(given: Document) -> Project:
    """Only a glance is promised, so what is too long is cut."""
    changed = [clip(path, 256) for path in structure(given.get("changed", []), list[str], "project.changed")[:200]]
    summary = clip(structure(given.get("summary", ""), str, "project.summary"), 2000)
    return structure({**given, "summary": summary, "changed": changed}, Project, "project")


def _named(paths: list[str]) -> list[str]:
    if not paths or "" in paths:
        raise InvalidInput("A path is empty or missing. Name a file or a folder; . is the current one.")
    return paths
