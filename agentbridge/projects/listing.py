"""Asking git which files belong to a project. Those of submodules and nested repositories count as its own."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from agentbridge.projects.commands import Commands
from agentbridge.projects.repository import Repository, find_repository
from agentbridge.projects.store import Store
from agentbridge.system.git import WHOLE_INDEX, require_all_rules

_LIST = ("ls-files", "-z", "-v", "--stage", "--others", "--exclude-standard", "--", ".", WHOLE_INDEX)
# Its lines are `? PATH` and `TAG MODE ID STAGE<tab>PATH`.
_UNTRACKED = re.compile(r"\0\? ([^\0]*[^\0/])(?=\0)")
_REPOSITORY = re.compile(r"\0\? ([^\0]*)/(?=\0)")
_TRACKED = re.compile(r"\0[^?][^\t]*\t([^\0]*)")
_UNWATCHED = re.compile(r"\0[^?HM][^\t]*\t([^\0]*)")
_SUBMODULE = re.compile(r"\0[^?] 160000 [^\t]*\t([^\0]*)")


class Listing:
    def __init__(self, git: Commands, store: Store, folder: Path, repository: Repository | None) -> None:
        self.tracked: set[str] = set()
        self.untracked: set[str] = set()
        # Tracked, but git has been told not to look at them: outside a sparse checkout, or assumed unchanged.
        self.unwatched: set[str] = set()
        # Submodules that have no files here.
        self.hollow: list[str] = []
        self.nested: dict[str, Repository] = {}
        self._git = git
        self._store = store
        self._folder = folder
        self._top = self._asking("", repository)
        self._add("", self._top)

    def matching(self, pattern: str) -> list[str]:
        """The files that a .gitignore pattern matches, ignored or not."""
        found = self._top.start("ls-files", "-z", "--cached", "--others", "--ignored", f"--exclude={pattern}").fields()
        # Git does not look inside nested repositories, and reads ./ as no path at all.
        named = os.path.relpath(self._folder / pattern.lstrip("/"), self._folder).replace(os.sep, "/")
        if not {"..", ".git"}.intersection(named.lower().split("/")):
            found.append(named)
        return Disk(self._folder).files_among(found)

    def _asking(self, way: str, repository: Repository | None) -> Commands:
        if repository:
            return repository.git
        folder = self._folder / way
        return self._store.git.using(cwd=folder, GIT_WORK_TREE=folder, GIT_INDEX_FILE=self._store.scratch / "none")

    def _add(self, way: str, git: Commands) -> None:
        listing = git.start(*_LIST)
        output = "\0" + os.fsdecode(listing.bounded())
        require_all_rules(listing.complaint)

        def paths(line: re.Pattern[str]) -> set[str]:
            return {way + path for path in line.findall(output)} if way else set(line.findall(output))

        inner = paths(_SUBMODULE) | paths(_REPOSITORY)
        self.tracked |= paths(_TRACKED) - inner
        self.untracked |= paths(_UNTRACKED)
        self.unwatched |= paths(_UNWATCHED)
        for path in sorted(inner):
            self._enter(path)

    def _enter(self, path: str) -> None:
        folder = self._folder / path
        if not Disk(self._folder).is_folder(path) or not os.listdir(folder):
            self.hollow.append(path)
            return
        repository = find_repository(self._git, folder) if (folder / ".git").exists() else None
        if repository and not repository.prefix:
            self.nested[path] = repository
        self._add(f"{path}/", self._asking(path, self.nested.get(path)))


class Disk:
    """What lies at the paths of a folder, never looking through a link."""

    def __init__(self, folder: Path) -> None:
        self._folder = os.path.join(folder, "")
        self._folders = {"": True}

    def kind(self, path: str) -> int | None:
        """As stat.S_IFMT gives it."""
        try:
            found = self.is_folder(path.rpartition("/")[0])
            return stat.S_IFMT(os.lstat(self._folder + path).st_mode) if found else None
        except OSError, ValueError:
            return None

    def is_folder(self, path: str) -> bool:
        if path not in self._folders:
            self._folders[path] = self.kind(path) == stat.S_IFDIR
        return self._folders[path]

    def files_among(self, paths: Iterable[str]) -> list[str]:
        """Links count as files."""
        return [path for path in paths if self.kind(path) in (stat.S_IFREG, stat.S_IFLNK)]
