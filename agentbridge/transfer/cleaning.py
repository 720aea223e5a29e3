"""Freeing the disk of transfers that ended long ago. This blocks, needs no free space, and needs no broker."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.system.folders import is_link
from agentbridge.transfer.sources.selection import Selection
from agentbridge.transfer.statefiles import StateFiles
from agentbridge.wire.schema import UUID, Document


def clean(home: Home, before: float, inbox: bool, apply: bool) -> Document:
    """`{transfers, inbox}`, each `{count, bytes}`: what is from before `before` (in ms), or with `apply` has gone."""
    files = StateFiles(home)
    try:
        # Listed first, so that a transfer which begins meanwhile has no folder here without its state there.
        received = [path for path in home.inbox.glob("*") if UUID.pattern.fullmatch(path.name)] if inbox else []
        stems, settled = files.stems(), files.settled()
        old = _old_transfers(files, stems, set(settled), before)
        kept = {stem.lower() for stem in stems - old}
        # A folder goes whole or not at all: whoever has put something new in it still needs the rest.
        folders = [path for path in received if path.name.lower() not in kept and _is_untouched(path, before)]
        state_bytes = sum(_sweep(path, apply) for id in old for path in (files.folder(id), files.path(id)))
        if apply and old:
            files.keep_settled([id for id in settled if id not in old])
        inbox_bytes = sum(_sweep(path, apply) for path in folders)
    except OSError as error:
        raise BridgeError(f"Cannot clean {error.filename}: {error.strerror}.") from None
    return {
        "transfers": {"count": len(old), "bytes": state_bytes},
        "inbox": {"count": len(folders), "bytes": inbox_bytes},
    }


def discard_pack(home: Home, selection: Selection) -> None:
    """A project's pack is made for one transfer, and only the broker knows when that is over."""
    folder = Path(selection.paths[0]).parent
    if folder.parent == home.outgoing_packs:
        shutil.rmtree(folder, ignore_errors=True)


def _old_transfers(files: StateFiles, stems: set[str], settled: set[str], before: float) -> set[str]:
    old = set()
    for id in stems:
        with contextlib.suppress(BridgeError):
            transfer = files.read(id)
            if transfer and transfer.ended and transfer.updated_at < before and (id in settled or not transfer.owed):
                old.add(id)
    return old


def _is_untouched(path: Path, before: float) -> bool:
    """By the time of last change, since files arrive with their old times, and `mv` and `cp -p` keep those too."""
    try:
        # On Windows that is when a file was made.
        return all(
            1000 * (max(facts.st_ctime, facts.st_mtime) if sys.platform == "win32" else facts.st_ctime) < before
            for facts in _everything_in(str(path))
        )
    except FileNotFoundError, PermissionError:
        return False


def _everything_in(top: str) -> Iterator[os.stat_result]:
    paths = [top]
    while paths:
        facts = os.lstat(path := paths.pop())
        yield facts
        if _is_folder(facts):
            paths += [os.path.join(path, name) for name in os.listdir(path)]


def _sweep(path: Path, remove: bool) -> int:
    try:
        size = sum(facts.st_size for facts in _everything_in(str(path)) if not _is_folder(facts))
        if remove and _is_folder(path.lstat()):
            shutil.rmtree(path)
        elif remove:
            path.unlink()
    except FileNotFoundError:
        return 0
    return size


def _is_folder(facts: os.stat_result) -> bool:
    return stat.S_ISDIR(facts.st_mode) and not is_link(facts)
