"""What the receiver does on disk. All of this blocks.

A file grows as `<index>.part` beside the journal. A batch of pieces then goes through these steps, in this order:

    write -> journal the chunks -> sync -> read back -> link into the inbox -> journal that -> sync -> unlink

Only then is it acknowledged. Whichever step a crash interrupts, the disk says what happened to each file:

    a whole part, linked there     it is in the inbox
    any other part                 it is good as far as it matches the journal
    no part, and journalled        it was published, even if it has since been moved away
"""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.system import files
from agentbridge.system.folders import LONGEST_PATH_BYTES, Folders
from agentbridge.system.sharing import patiently, remove_unless_held
from agentbridge.transfer.engine import journal
from agentbridge.transfer.engine.digests import Tally
from agentbridge.transfer.engine.readback import ReadBack
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.faults import Fault
from agentbridge.wire import refusals
from agentbridge.wire.manifest import FOLDER, Bounds, Manifest
from agentbridge.wire.pieces import Piece

_PART = re.compile(r"(0|[1-9][0-9]*)\.part")


class Written(NamedTuple):
    """A piece that is in its part, without its data."""

    entry: int
    end: int
    mark: bytes
    seal: bytes | None


def discard_parts(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        for name in filter(_PART.fullmatch, os.listdir(folder)):
            remove_unless_held(folder / name)


def discard_empty_folders(top: Path) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def require_publishable(manifest: Manifest, bounds: Bounds, destination: str) -> None:
    manifest.check(bounds)
    if len(os.fsencode(destination)) + 1 + max(len(path.encode()) for path in manifest.paths) > LONGEST_PATH_BYTES:
        raise Refusal(refusals.UNSAFE_PATH)
    if os.path.lexists(destination):
        raise Refusal(refusals.DESTINATION_EXISTS)


def acknowledged(folder: Path, manifest: Manifest) -> tuple[int, int]:
    """The bytes and files that the journal tells of, without checking them as `recover` does."""
    published, marks = journal.recall(os.path.join(folder, "journal"))
    whole = [manifest.sizes[entry] for entry in published if entry < len(manifest.sizes)]
    return sum(whole) + sum(max(ends) for entry, ends in marks.items() if entry not in published), len(whole)


class Staging:
    def __init__(self, folder: Path, destination: Path, manifest: Manifest, tally: type[Tally]) -> None:
        self.manifest = manifest
        self.folder = str(folder)
        self._journal = os.path.join(folder, "journal")
        self._destination = str(destination)
        self._tally = tally
        # For each unfinished file: how far it has been read back, and its time after our last write.
        self._read_backs: dict[int, ReadBack] = {}
        self._times: dict[int, int] = {}
        # Files that were found damaged, or written to by something else. These are read back again from their start.
        self._disturbed: set[int] = set()

    def recover(self) -> Resume:
        """Make the folders, and find out what is safely here. This is how a new transfer starts, too."""
        sizes = self.manifest.sizes
        recalled = journal.recall(self._journal)
        parts = [int(match[1]) for name in os.listdir(self.folder) if (match := _PART.fullmatch(name))]
        parts = [entry for entry in parts if entry < len(sizes) and sizes[entry] != FOLDER]
        shared = {entry for entry in parts if self._is_whole_and_shared(entry)}
        linked = {entry for entry in shared if entry in recalled.published or self._is_in_inbox(entry)}
        # Its other name may be a published file that was moved, which must not be cut.
        for entry in shared - linked:
            patiently(os.unlink, self._part(entry))
        offsets = {entry: self._recheck(entry, recalled.marks[entry]) for entry in parts if entry not in shared}
        journal.append(self._journal, [(entry, journal.PUBLISHED, bytes(32)) for entry in linked])
        # A crash of the broker alone leaves things that look written and are not yet on disk.
        touched = {self.folder, *self._make_folders(), *(self._target(entry)[0] for entry in linked)}
        files.sync([self._journal, *map(self._part, offsets)], touched)
        for entry in linked:
            remove_unless_held(self._part(entry))
        published = bytearray(len(sizes))
        for entry in linked | (recalled.published - offsets.keys()):
            if entry < len(sizes) and sizes[entry] != FOLDER:
                published[entry] = 1
        return Resume(published, {entry: offset for entry, offset in offsets.items() if offset})

    def write(self, pieces: Iterable[Piece]) -> list[Written]:
        runs = itertools.groupby(pieces, lambda piece: piece.entry)
        return [written for entry, run in runs for written in self._write_run(entry, run)]

    def commit(self, written: list[Written]) -> None:
        seals = {each.entry: each.seal for each in written if each.seal}
        # A file that is published before it is acknowledged has no need of its last marks.
        marks = [(entry, end, mark) for entry, end, mark, _ in written if entry not in seals]
        parts = [self._part(entry) for entry in {each.entry for each in written}]
        if marks:
            journal.append(self._journal, marks)
        begun = any(each.end <= limits.CHUNK_BYTES for each in written)
        files.sync([*parts, self._journal] if marks else parts, [self.folder] if begun else [])
        for entry, end in {entry: end for entry, end, _ in marks}.items():
            self._read_backs.setdefault(entry, ReadBack(self._tally())).read_on((None, self._part(entry)), end)
        if not seals:
            return
        touched: set[str] = set()
        with Folders() as folders:
            for entry, seal in seals.items():
                self._publish(folders, entry, seal, touched)
        journal.append(self._journal, [(entry, journal.PUBLISHED, seal) for entry, seal in seals.items()])
        files.sync([self._journal], touched)
        for entry in seals:
            remove_unless_held(self._part(entry))

    def _write_run(self, entry: int, run: Iterable[Piece]) -> list[Written]:
        """Pieces that follow one another in one file."""
        part, written, length, modified = self._part(entry), [], 0, None
        descriptor = files.open_private(part, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        try:
            if entry in self._times and self._times.pop(entry) != os.fstat(descriptor).st_mtime_ns:
                self._disturbed.add(entry)
            for _, offset, data, mark, seal in run:
                length += files.write_all(descriptor, data)
                written.append(Written(entry, offset + len(data), mark, seal))
            if length >= limits.CHUNK_BYTES:
                files.drop_from_cache(descriptor, max(each.end for each in written) - length, length)
            if not written[-1].seal:
                self._times[entry] = os.fstat(descriptor).st_mtime_ns
            elif entry < len(self.manifest.times):
                modified = self.manifest.times[entry] * 1000
        finally:
            files.close_as_of(descriptor, part, modified)
        return written

    def _publish(self, folders: Folders, entry: int, seal: bytes, touched: set[str]) -> None:
        part, size = self._part(entry), self.manifest.sizes[entry]
        read_back = self._read_backs.pop(entry, None)
        if read_back is None or entry in self._disturbed:
            read_back = ReadBack(self._tally())
        if read_back.finish((None, part), size) != seal:
            local = f"{self.manifest.paths[entry]} did not match its checksum on disk. Have it sent again."
            raise Fault(refusals.BAD_FILE, local)
        folder, name = self._target(entry)
        place = folders.locate(folder, name, made=touched)
        touched.add(folder)
        try:
            # Unlike a rename, a link never replaces what is there.
            os.link(part, place[1], dst_dir_fd=place[0])
        except FileExistsError:
            # It is ours if only its journal record was lost.
            if ReadBack(self._tally()).finish(place, size) != seal:
                local = f"Another file is in the way of {folder}/{name}. Have it sent again."
                raise Fault(refusals.DESTINATION_EXISTS, local) from None

    def _is_whole_and_shared(self, entry: int) -> bool:
        facts = os.lstat(self._part(entry))
        return facts.st_nlink > 1 and facts.st_size == self.manifest.sizes[entry]

    def _is_in_inbox(self, entry: int) -> bool:
        try:
            return os.path.samefile(self._part(entry), os.path.join(*self._target(entry)))
        except FileNotFoundError, NotADirectoryError:
            return False

    def _recheck(self, entry: int, marks: dict[int, bytes]) -> int:
        """Cut a part back to the last chunk that matches the journal."""
        tally, good, size = self._tally(), 0, self.manifest.sizes[entry]
        with open(self._part(entry), "r+b", opener=files.open_private) as file:
            while good < (end := min(good + limits.CHUNK_BYTES, size)) and end in marks:
                if marks[end] != tally.mark(file.read(end - good)):
                    self._disturbed.add(entry)
                    break
                good = end
            file.truncate(good)
        self._read_backs[entry] = ReadBack(tally, good)
        self._times[entry] = os.stat(self._part(entry)).st_mtime_ns
        return good

    def _make_folders(self) -> set[str]:
        """Gives the folders whose entries must be synced."""
        wanted = [path for path, size in zip(self.manifest.paths, self.manifest.sizes, strict=True) if size == FOLDER]
        folders = [self._destination, *(f"{self._destination}/{path}" for path in wanted)]
        touched = set(map(os.path.dirname, folders))
        with Folders() as way:
            for folder in folders:
                way.locate(folder, "", made=touched)
        return touched

    def _part(self, entry: int) -> str:
        return f"{self.folder}{os.sep}{entry}.part"

    def _target(self, entry: int) -> tuple[str, str]:
        folder, _, name = f"{self._destination}/{self.manifest.paths[entry]}".rpartition("/")
        return folder, name
