"""The file `manifest` in a transfer's folder, which holds its inventory. All of this blocks.

It is lines of JSON under zlib, which is there for its checksum: that spares us checking each entry again. The first
line is `[format, parents, samples]`, and each other line has a slice of every column.
"""

import contextlib
import json
import os
import zlib
from pathlib import Path
from typing import Any

import orjson

from agentbridge.errors import BridgeError
from agentbridge.system.files import replace_file
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.faults import is_passing

_FORMAT = 2
# Each line is one call that keeps the interpreter, and so the reactor, to itself.
_ENTRIES_IN_A_LINE = 8192


def write(folder: Path, inventory: Inventory) -> None:
    """A receiver's inventory has only the manifest."""
    starts = range(0, len(inventory.manifest.paths), _ENTRIES_IN_A_LINE)
    slices = [[column[start : start + _ENTRIES_IN_A_LINE] for column in _columns(inventory)] for start in starts]
    lines = [json.dumps([_FORMAT, inventory.parents, inventory.samples]).encode(), *map(orjson.dumps, slices)]
    replace_file(folder / "manifest", zlib.compress(b"\n".join(lines), level=0))


def read(folder: Path) -> Inventory:
    path = folder / "manifest"
    try:
        first, *lines = zlib.decompress(path.read_bytes()).split(b"\n")
    except (OSError, zlib.error) as error:
        if is_passing(error):
            raise
        raise BridgeError(f"{path} is missing or damaged, so this transfer cannot go on. Send it again.") from None
    heading = json.loads(first)
    if isinstance(heading, dict):
        inventory = _from_format_1(heading, lines)
        write(folder, inventory)
        return inventory
    inventory = Inventory(parents=heading[1], samples=heading[2])
    _extend(_columns(inventory), lines)
    return inventory


def _columns(inventory: Inventory) -> list[list[Any]]:
    manifest = inventory.manifest
    return [manifest.paths, manifest.sizes, manifest.times, inventory.inodes, inventory.stamps]


def _extend(columns: list[list[Any]], lines: list[bytes]) -> None:
    for line in lines:
        for column, values in zip(columns, orjson.loads(line), strict=True):
            column.extend(values)


def _from_format_1(parents: dict[str, str], lines: list[bytes]) -> Inventory:
    """That kept one number for a source's time and inode. A source that still gives it is as it was listed."""
    old = Inventory(parents=parents)
    _extend([old.manifest.paths, old.manifest.sizes, old.stamps], lines)
    if not old.stamps:
        return old
    new = Inventory(parents=parents)
    for entry, path in enumerate(old.manifest.paths):
        # Facts that no file has, so that it counts as changed.
        facts = os.stat_result([0] * 10, {"st_mtime_ns": 0, "st_ctime_ns": 0})
        with contextlib.suppress(OSError):
            now = os.lstat("/".join(old.source(entry)))
            if (now.st_mtime_ns * 0x9E3779B97F4A7C15 + now.st_ino) % 2**63 == old.stamps[entry]:
                facts = now
        new.add(path, facts)
    new.manifest.sizes[:] = old.manifest.sizes
    return new
