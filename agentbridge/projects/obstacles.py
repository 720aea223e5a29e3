"""What stands in the way of writing a change. All of it is found before the first file is touched."""

import os
import re
import shutil
import stat
import sys
import tempfile
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from agentbridge.errors import BridgeError
from agentbridge.projects import trees
from agentbridge.projects.commands import terminated
from agentbridge.projects.listing import Disk
from agentbridge.projects.notes import some
from agentbridge.projects.store import Store
from agentbridge.projects.trees import Changes
from agentbridge.system.folders import LONGEST_PATH_BYTES

# Names that every disk takes.
_PLAIN = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)\b)[\w.+@,=()\[\] -]{0,99}[\w)\]+-]", re.ASCII | re.IGNORECASE)
_SPARE_BYTES = 16 << 20


def occupied(folder: Path, changes: Changes) -> list[str]:
    """The new files whose place is taken by something that the snapshot does not see, such as an ignored file."""
    disk = Disk(folder)
    leaving = {path for path, change in changes.items() if not change.new}
    respelled = {_alias(path): path for path in leaving}

    def stays(path: str) -> bool:
        kind = disk.kind(path)
        if kind is None or path in leaving:
            return False
        if kind == stat.S_IFDIR:
            return any(stays(f"{path}/{name}") for name in os.listdir(folder / path))
        twin = respelled.get(_alias(path))
        return not (twin and disk.kind(twin) and os.path.samestat(os.lstat(folder / twin), os.lstat(folder / path)))

    return [
        path
        for path, change in changes.items()
        if not change.old and (stays(path) or any(not disk.is_folder(way) and stays(way) for way in trees.way_to(path)))
    ]


def require_writable(store: Store, folder: Path, tree: str, changes: Changes, closed: Iterable[Path]) -> None:
    """`changes` lead to `tree`. Nothing may be written in the folders of `closed`."""
    existing = next(each for each in [folder, *folder.parents] if each.exists())
    for place in (each for each in closed if each.is_relative_to(folder)):
        way = _alias(place.relative_to(folder).as_posix()) + "/"
        if inside := [path for path in changes if f"{_alias(path)}/".startswith(way)]:
            raise BridgeError(f"This send would change {some(inside)}, in {place}. Nothing was changed.")
    if added := [path for path, change in changes.items() if not change.old]:
        room = LONGEST_PATH_BYTES - len(os.fsencode(folder)) - 1
        unfit = [path for path in added if len(os.fsencode(path)) > room] or _unfit(store, existing, tree, added)
        if unfit:
            raise BridgeError(
                f"The disk of {folder} cannot hold the names of {some(unfit)}. Nothing was changed. "
                "Ask the sender to rename them."
            )
    blobs = terminated((change.new.id for change in changes.values() if change.new), "\n")
    size = sum(map(int, store.git.text("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=blobs).split()))
    if size + _SPARE_BYTES > (free := shutil.disk_usage(existing).free):
        raise BridgeError(
            f"This takes {size >> 20:,} MiB, and {existing} has {free >> 20:,} MiB free. Make room first."
        )


def _unfit(store: Store, existing: Path, tree: str, added: list[str]) -> list[str]:
    """Only the disk knows what it takes, so names that are in any doubt are tried on it."""
    new = _with_folders(added)
    doubtful = [[path] for path in new if not _PLAIN.fullmatch(path, path.rfind("/") + 1)]
    if sys.platform == "win32":
        from agentbridge.wire.manifest import name_fault

        # Trying these would open a device or a stream.
        if faulty := [path for (path,) in doubtful if name_fault(path.rpartition("/")[2])]:
            return sorted(faulty)
    spellings: dict[str, list[str]] = {}
    for path in _with_folders(trees.diff(store, store.empty, tree) if _may_fold(existing) else added):
        spellings.setdefault(_alias(path), []).append(path)
    doubtful += [paths for paths in spellings.values() if len(paths) > 1 and new.intersection(paths)]
    if not doubtful:
        return []
    with tempfile.TemporaryDirectory(prefix=".agent-bridge-", dir=existing) as trial:
        return sorted({path for paths in doubtful if not _fit_together(trial, paths) for path in paths})


def _may_fold(folder: Path) -> bool:
    """False if the disk is seen to tell capital letters from small ones."""
    with os.scandir(folder) as entries:
        sample = next(
            (entry.name for entry in entries if entry.name.isascii() and entry.name.swapcase() != entry.name), ""
        )
    return os.path.lexists(folder / sample.swapcase())


def _fit_together(trial: str, paths: list[str]) -> bool:
    names = {path.rpartition("/")[2] for path in paths}
    try:
        for name in names:
            os.mkdir(os.path.join(trial, name))
        return set(map(_alias, os.listdir(trial))) == set(map(_alias, names))
    except OSError, ValueError:
        return False
    finally:
        for name in os.listdir(trial):
            os.rmdir(os.path.join(trial, name))


def _with_folders(paths: Iterable[str]) -> set[str]:
    found = set(paths)
    return found.union(*map(trees.way_to, {path.rpartition("/")[0] + "/" for path in found}))


def _alias(path: str) -> str:
    return path.lower() if path.isascii() else unicodedata.normalize("NFD", path).casefold()
