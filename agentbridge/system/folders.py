"""Reaching files without following a link at any step of the way."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import Self

from agentbridge.system.files import open_descriptor

# A folder's descriptor and a name within it. On Windows, which has no such descriptors: None and a whole path.
Place = tuple[int | None, str]

if sys.platform == "win32":
    LONGEST_PATH_BYTES = 32_000
    _READING = os.O_RDONLY
else:
    LONGEST_PATH_BYTES = os.pathconf("/", "PC_PATH_MAX") - 1
    _READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    _LISTING = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    # O_PATH passes through a folder that may be entered but not listed.
    _PASSING = _LISTING | getattr(os, "O_PATH", 0)


def is_link(facts: os.stat_result) -> bool:
    """True of a Windows junction too."""
    if sys.platform == "win32" and facts.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return True
    return stat.S_ISLNK(facts.st_mode)


class Folders:
    """Keeps the way to the last folder open, since files mostly come folder by folder.

    A folder that is open stays the same folder, so swapping a link in for it changes nothing. On Windows each step
    is only looked at, which leaves a moment for such a swap.
    """

    def __init__(self) -> None:
        self._last: str | None = None
        self._way: list[tuple[str, int | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._retreat(0)

    def locate(self, folder: str, name: str, made: set[str] | None = None) -> Place:
        """`folder` is absolute. With `made`, missing folders are created, and their parents are added to it."""
        if folder != self._last:
            self._last = None
            self._advance(os.path.normpath(folder), made)
            self._last = folder
        path, descriptor = self._way[-1]
        return (descriptor, name) if descriptor is not None else (None, _extended(os.path.join(path, name)))

    def _advance(self, folder: str, made: set[str] | None) -> None:
        while self._way and not (folder + os.sep).startswith(os.path.join(self._way[-1][0], "")):
            self._retreat(len(self._way) - 1)
        if not self._way:
            root = os.path.splitdrive(folder)[0] + os.sep
            self._way.append((root, _enter(None, root)))
        for name in filter(None, folder[len(self._way[-1][0]) :].split(os.sep)):
            parent, descriptor = self._way[-1]
            path = os.path.join(parent, name)
            place = name if descriptor is not None else _extended(path)
            try:
                self._way.append((path, _enter(descriptor, place)))
            except FileNotFoundError:
                if made is None:
                    raise
                with contextlib.suppress(FileExistsError):
                    os.mkdir(place, 0o700, dir_fd=descriptor)
                made.add(parent)
                self._way.append((path, _enter(descriptor, place)))

    def _retreat(self, depth: int) -> None:
        while len(self._way) > depth:
            if (descriptor := self._way.pop()[1]) is not None:
                os.close(descriptor)


@contextlib.contextmanager
def listing(place: Place) -> Iterator[tuple[int | None, str, list[str]]]:
    """Open a folder, and give its descriptor, the prefix that its entries need, and their names in order."""
    if sys.platform == "win32":
        _enter(*place)
        yield None, place[1] + os.sep, sorted(os.listdir(place[1]))
    else:
        descriptor = open_descriptor(place[1], _LISTING, place[0])
        try:
            yield descriptor, "", sorted(os.listdir(descriptor))
        finally:
            os.close(descriptor)


def open_to_read(place: Place) -> int:
    """Never waits, as opening a pipe would. The caller checks that this is the file that it expects."""
    return open_descriptor(place[1], _READING, place[0])


def _enter(parent: int | None, name: str) -> int | None:
    if sys.platform == "win32":
        facts = os.lstat(name)
        if is_link(facts) or not stat.S_ISDIR(facts.st_mode):
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        descriptor = None
    else:
        descriptor = open_descriptor(name, _PASSING, parent)
    return descriptor


def _extended(path: str) -> str:
    """The form in which Windows takes a path of over 260 characters."""
    if path.startswith("\\\\?\\"):
        return path
    return "\\\\?\\UNC" + path[1:] if path.startswith("\\\\") else "\\\\?\\" + path
