"""Which folder a send is applied to, and whether that folder has the project at all."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.home import Home
from agentbridge.projects import ancestry, trees
from agentbridge.projects.ancestry import Details
from agentbridge.projects.commands import Commands
from agentbridge.projects.copies import Copy, all_copies, load_copy
from agentbridge.projects.listing import Disk
from agentbridge.projects.packs import Send
from agentbridge.projects.repository import Repository, find_repository
from agentbridge.projects.store import Store
from agentbridge.projects.versions import name_of
from agentbridge.projects.worktree import Worktree

# Unrelated projects have these in common.
_BOILERPLATE = re.compile(r"(?:^|/)(?:\.|licen[cs]e|copying)", re.IGNORECASE)


class Target(NamedTuple):
    folder: Path
    # None for a folder that is missing or has nothing in it.
    worktree: Worktree | None


def require_outside(home: Home, folder: Path) -> None:
    if folder.is_relative_to(home.path) and home.inbox not in folder.parents:
        raise InvalidInput(f"{folder} is agent-bridge's own. Choose a folder outside {home.path}.")
    if ".git" in map(str.lower, folder.parts):
        raise InvalidInput(f"{folder} is git's own. Choose the folder with the working files.")
    if os.path.lexists(folder) and not folder.is_dir():
        raise InvalidInput(f"{folder} is a file. Name the project's folder.")


class Search:
    def __init__(self, git: Commands, store: Store, send: Send, details: Details) -> None:
        self._git = git
        self._store = store
        self._send = send
        self._details = details

    def named(self, folder: Path) -> Target:
        require_outside(self._store.home, folder)
        if self._is_blank(folder):
            return Target(folder, None)
        if worktree := self._opened_if_related(folder):
            return Target(folder, worktree)
        if (place := self._same_place(folder)) and self._opened_if_related(place):
            raise BridgeError(f"Nothing was changed in {folder}: this send belongs in {place}. Name that folder.")
        raise BridgeError(
            f"{folder} does not hold this project, so nothing was changed. "
            "Name a folder that does, or a new one to put it in."
        )

    def default(self, cwd: Path) -> Target:
        for folder in self._candidates(cwd):
            if folder.is_dir() and not self._is_senders(folder) and (worktree := self._opened_if_related(folder)):
                require_outside(self._store.home, folder)
                return Target(folder, worktree)
        # The name is the peer's, and must not be one that tools read their settings from.
        name = re.sub(r"[^\w.+ -]", "_", self._send["name"][:60]).strip(". -") or "project"
        if self._is_senders(cwd) or self._is_senders(cwd / name):
            raise BridgeError(f"This was sent from {cwd} on this PC. Name another folder to apply it to.")
        if Path(os.path.realpath(cwd / name)) != cwd / name:
            raise BridgeError(f"{cwd / name} is a link, so nothing was changed. Name the folder to apply this to.")
        return self.named(cwd / name)

    def create(self, folder: Path) -> Worktree:
        folder.mkdir(parents=True, exist_ok=True)
        if ancestry.has_history(self._send):
            self._git.output("init", "--quiet", f"--object-format={self._store.algorithm}", folder)
        repository = find_repository(self._git, folder)
        worktree = self._opened(load_copy(self._store.home, folder), repository)
        if repository and ancestry.has_history(self._send):
            worktree.copy["position"] = {"branch": repository.branch, "head": None, "added": []}
        return worktree

    def _candidates(self, cwd: Path) -> Iterator[Path]:
        yield from (Path(copy["folder"]) for copy in all_copies(self._store.home) if self._is_kin(copy))
        if place := self._same_place(cwd):
            yield place
        yield cwd

    def _same_place(self, folder: Path) -> Path | None:
        """Another folder of its repository, which lies where the sent one lies in the sender's."""
        if not folder.is_dir() or not (repository := find_repository(self._git, folder)):
            return None
        top = folder.parents[repository.prefix.count("/") - 1] if repository.prefix else folder
        place = top / self._send["prefix"]
        if place == folder or not place.is_relative_to(top) or not os.path.isdir(place):
            return None
        # The way is the peer's, and may lead through a link or into git's own folder.
        found = find_repository(self._git, place)
        return (
            place
            if found and (found.git_folder, found.prefix) == (repository.git_folder, self._send["prefix"])
            else None
        )

    def _is_senders(self, folder: Path) -> bool:
        return (
            folder.is_dir()
            and load_copy(self._store.home, folder)["id"] == self._send["version"]["origin"]
            and ("" in self._store.catalog["sends"][name_of(self._send["version"])]["exchanged"])
        )

    def _is_blank(self, folder: Path) -> bool:
        names = os.listdir(folder) if folder.is_dir() else []
        if names and load_copy(self._store.home, folder)["writing"]:
            return False
        repository = find_repository(self._git, folder) if names == [".git"] else None
        return not names or (names == [".git"] and not (repository and repository.head))

    def _is_kin(self, copy: Copy) -> bool:
        theirs = self._send["version"]["clock"]
        return copy["project"] == self._send["project"] or bool(theirs.keys() & {copy["id"], *copy["clock"]})

    def _opened_if_related(self, folder: Path) -> Worktree | None:
        copy, repository = load_copy(self._store.home, folder), find_repository(self._git, folder)
        if repository and repository.algorithm != self._store.algorithm:
            return None
        same_place = repository and repository.prefix == self._send["prefix"]
        if self._is_kin(copy) or (repository and same_place and ancestry.common_commit(repository, self._details)):
            return self._opened(copy, repository)
        # Only the files are left to go by. Their names come first, since the folder may be somebody's whole home.
        store = self._store
        files, blank = trees.diff(store, store.empty, self._send["files"]), store.id_of("blob", b"")
        telling = {
            path for path, (_, new) in files.items() if new and new.id != blank and not _BOILERPLATE.search(path)
        }
        theirs = telling or set(files)
        share = 0.75 if repository and repository.head and self._details["ancestors"] else 0.5
        enough = max(1, share * len(theirs))
        if len(Disk(folder).files_among(theirs)) < enough:
            return None
        worktree = Worktree(self._git, store, copy, repository)
        ours = worktree.snapshot()
        candidates = [self._send["files"], *(version["tree"] for version in store.versions()[-8:])]
        same = (theirs - trees.diff(store, ours, tree).keys() for tree in candidates)
        return self._opened(copy, repository) if any(len(each) >= enough for each in same) else None

    def _opened(self, copy: Copy, repository: Repository | None) -> Worktree:
        if copy["project"] != self._store.project:
            self._store.absorb(copy["project"])
            copy["project"] = self._store.project
        return Worktree(self._git, self._store, copy, repository)
