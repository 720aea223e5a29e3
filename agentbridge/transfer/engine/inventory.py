"""A transfer's sources as they stood when listed, and how to tell whether they still do. All of this blocks."""

import contextlib
import heapq
import os
import stat

import attrs
from blake3 import blake3

from agentbridge import limits
from agentbridge.system.folders import Folders, open_to_read
from agentbridge.wire.manifest import FOLDER, Manifest

# Only its content tells a file that grew from one that was rewritten. Reading every file twice would be slow, and
# those that grow are among the last to have been written.
_SAMPLED_FILES = 512
_SAMPLED_END_BYTES = 64 * limits.KIB
_STORABLE = 2**63 - 1


@attrs.frozen
class Inventory:
    manifest: Manifest = attrs.Factory(Manifest)
    # The folder that holds each top-level entry.
    parents: dict[str, str] = attrs.Factory(dict)
    # For each entry. The device is left out, as it may differ after a restart.
    inodes: list[int] = attrs.Factory(list)
    stamps: list[int] = attrs.Factory(list)
    # For some files, by path: a digest of both ends.
    samples: dict[str, str] = attrs.Factory(dict)

    def add(self, path: str, facts: os.stat_result) -> None:
        """List a regular file or a folder."""
        self.manifest.paths.append(path)
        self.manifest.sizes.append(FOLDER if stat.S_ISDIR(facts.st_mode) else facts.st_size)
        self.manifest.times.append(_microseconds(facts))
        self.inodes.append(facts.st_ino & _STORABLE)
        self.stamps.append(_stamp(facts))

    def source(self, entry: int) -> tuple[str, str]:
        """Its folder and its name."""
        path = self.manifest.paths[entry]
        folder, _, name = f"{self.parents[path.partition('/')[0]]}/{path}".rpartition("/")
        return folder, name

    def take_samples(self) -> None:
        """The last step of listing. A file that has changed since it was added is listed as it now stands."""
        sizes, times = self.manifest.sizes, self.manifest.times
        files = (entry for entry, size in enumerate(sizes) if size != FOLDER)
        with Folders() as folders:
            for entry in sorted(heapq.nlargest(_SAMPLED_FILES, files, key=times.__getitem__)):
                # Whatever is wrong with it is reported when its turn comes.
                with contextlib.suppress(OSError):
                    descriptor = open_to_read(folders.locate(*self.source(entry)))
                    try:
                        self._take_sample(entry, descriptor)
                    finally:
                        os.close(descriptor)

    def is_untouched(self, entry: int, facts: os.stat_result) -> bool:
        same_size = facts.st_size == self.manifest.sizes[entry]
        return same_size and self._is_same_file(entry, facts) and _stamp(facts) == self.stamps[entry]

    def is_stale(self) -> bool:
        """Whether any file has been touched, or cannot be looked at."""
        with Folders() as folders:
            try:
                for entry, size in enumerate(self.manifest.sizes):
                    folder, name = folders.locate(*self.source(entry))
                    if size != FOLDER and not self.is_untouched(
                        entry, os.stat(name, dir_fd=folder, follow_symlinks=False)
                    ):
                        return True
            except OSError:
                return True
        return False

    def looks_intact(self, entry: int, descriptor: int, facts: os.stat_result) -> bool:
        """Whether a file that has been touched seems to begin with what was listed."""
        size, sample = self.manifest.sizes[entry], self.samples.get(self.manifest.paths[entry])
        if sample is None:
            return facts.st_size == size and self._is_same_file(entry, facts)
        return stat.S_ISREG(facts.st_mode) and facts.st_size >= size and _sample(descriptor, size) == sample

    def _take_sample(self, entry: int, descriptor: int) -> None:
        facts = os.fstat(descriptor)
        if self._is_same_file(entry, facts):
            self.samples[self.manifest.paths[entry]] = _sample(descriptor, facts.st_size)
            self.manifest.sizes[entry], self.manifest.times[entry] = facts.st_size, _microseconds(facts)
            self.stamps[entry] = _stamp(facts)

    def _is_same_file(self, entry: int, facts: os.stat_result) -> bool:
        return facts.st_ino & _STORABLE == self.inodes[entry] and stat.S_ISREG(facts.st_mode)


def _stamp(facts: os.stat_result) -> int:
    """`cp -p` puts the time of modification back, but nothing can put back the time of the last change."""
    return (facts.st_mtime_ns * 0x9E3779B97F4A7C15 + facts.st_ctime_ns) & _STORABLE


def _microseconds(facts: os.stat_result) -> int:
    return min(max(facts.st_mtime_ns // 1000, 0), limits.SAFE_INTEGER)


def _sample(descriptor: int, size: int) -> str:
    digest = blake3()
    for start in (0, max(size - _SAMPLED_END_BYTES, _SAMPLED_END_BYTES)) if size > _SAMPLED_END_BYTES else (0,):
        os.lseek(descriptor, start, os.SEEK_SET)
        digest.update(os.read(descriptor, min(size - start, _SAMPLED_END_BYTES)))
    return digest.hexdigest(16)
