"""What may be read: the way to a chosen path, and the entries that are never given out. All of this blocks."""

import contextlib
import fnmatch
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from agentbridge.errors import Refusal
from agentbridge.home import Home
from agentbridge.system.folders import Folders, is_link
from agentbridge.transfer.faults import Fault, is_passing
from agentbridge.transfer.sources.selection import Selection, root_of
from agentbridge.wire import refusals

SECRET = "is one of the broker's own private files"
LINK = "is a symbolic link"

# Ours, and those of a Node broker that has lived in the same home.
_SECRET_NAMES = ("agentbridge.*", "network", "keys.json*", "token", "dashboard-key", "*.db", "*.db-*")


class Guard(Folders):
    def __init__(self, selection: Selection, home: Home) -> None:
        super().__init__()
        self._cwd = selection.cwd
        self._roots = selection.fetch_roots
        self._secrets = _identities(_secrets(home))
        self._private = _identities(selection.private_folders)
        self._seen: dict[str, os.stat_result] = {}

    def is_secret(self, facts: os.stat_result) -> bool:
        return (facts.st_dev, facts.st_ino) in self._secrets

    def is_private(self, facts: os.stat_result) -> bool:
        """Another PC is not even told the name of such a folder."""
        return (facts.st_dev, facts.st_ino) in self._private

    def reach(self, given: str) -> tuple[str, os.stat_result]:
        """The real path of `given`, and what is there, which may be a link or a secret itself."""
        try:
            return self._reach_in_root(given) if self._roots else self._reach_for_caller(given)
        except UnicodeEncodeError:
            raise Fault(refusals.UNSAFE_PATH, f"{given} is not valid Unicode.") from None
        except OSError as error:
            if is_passing(error):
                raise
            raise unreadable(given, error) from None

    def look_at(self, path: str) -> os.stat_result:
        """`path` is real, but for its last name."""
        if path not in self._seen:
            folder, name = os.path.split(path)
            descriptor, entry = self.locate(folder, name) if name else (None, path)
            self._seen[path] = os.stat(entry, dir_fd=descriptor, follow_symlinks=False)
        return self._seen[path]

    def _reach_for_caller(self, given: str) -> tuple[str, os.stat_result]:
        path, *names = PurePath(given).parts
        for position, name in enumerate(names, 1):
            self._require_open(path, given)
            path = os.path.dirname(path) if name == os.pardir else os.path.join(path, name)
            if is_link(self.look_at(path)) and (position < len(names) or os.path.realpath(path) == self._cwd):
                if self._is_callers(path):
                    raise link_refusal(path, given)
                return self._reach_for_caller(os.path.join(os.path.realpath(path, strict=True), *names[position:]))
        return path, self.look_at(path)

    def _is_callers(self, path: str) -> bool:
        """What is inside the caller's folder may have come with a checkout. Without a folder, everything is."""
        above = map(str, PurePath(path).parents)
        return not self._cwd or not _identities([self._cwd]).isdisjoint(_identities(above))

    def _reach_in_root(self, given: str) -> tuple[str, os.stat_result]:
        given = self._respelled(given)
        root = root_of(given, self._roots)
        if root is None:
            raise Refusal(refusals.FETCH_FORBIDDEN)
        path, *names = PurePath(given).parts
        for name in names:
            self._require_open(path, given)
            if is_link(self.look_at(path)):
                public = f"{PurePath(os.path.relpath(path, root)).as_posix()} {LINK}, which is never followed"
                raise Fault(public, f"{path} {LINK}, which is never followed for another PC.")
            path = os.path.join(path, name)
            if len(path) <= len(root) and is_link(self.look_at(path)):
                raise Fault(refusals.FETCH_FORBIDDEN, f"The fetch root {root} leads through the symbolic link {path}.")
            if len(path) >= len(root) and self.is_private(self.look_at(path)):
                raise Fault(refusals.FETCH_FORBIDDEN, f"{path} is one of network.privateFolders.")
        return path, self.look_at(path)

    def _respelled(self, path: str) -> str:
        """A root with a link in it counts only as another name for a root without, so the link opens nothing new."""
        root = root_of(path, self._roots)
        if root and root_of(real := os.path.realpath(root), self._roots):
            return os.path.normpath(os.path.join(real, os.path.relpath(path, root)))
        return path

    def _require_open(self, folder: str, given: str) -> None:
        if self.is_secret(self.look_at(folder)):
            raise Fault(f"{os.path.basename(given)} {SECRET}", f"{given} {SECRET}, which are never sent.")


def unreadable(path: str, error: OSError) -> Fault:
    public = f"cannot read {os.path.basename(path)}: {error.strerror}"
    return Fault(public, f"Cannot read {path}: {error.strerror}. Check the path.")


def link_refusal(link: str, given: str, advice: str = "") -> Fault:
    """For the caller, whose path `given` is `link` or goes through it."""
    local = (
        f"{link} {LINK}. {advice}To send a working tree with its links, use `agent-bridge send-project`. "
        f"To send what the link leads to, give the real path: {os.path.realpath(given)}"
    )
    return Fault(f"{os.path.basename(link)} {LINK}", local)


def _secrets(home: Home) -> Iterator[Path]:
    """`Path.glob` would find none in a moment without descriptors."""
    for folder in home.path, home.network:
        with contextlib.suppress(FileNotFoundError):
            names = os.listdir(folder)
            yield from (folder / name for pattern in _SECRET_NAMES for name in fnmatch.filter(names, pattern))


def _identities(paths: Iterable[str | Path]) -> set[tuple[int, int]]:
    """Another name for a file, by a hard link, a mount or other letter case, has the same identity."""
    identities = set()
    for path in paths:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            facts = os.stat(path)
            identities.add((facts.st_dev, facts.st_ino))
    return identities
