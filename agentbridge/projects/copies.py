"""What is remembered about each folder that has a project."""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import TypedDict

from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.projects.holdings import projects_folder
from agentbridge.projects.packs import FORMAT
from agentbridge.projects.versions import Clock, Version, completed, joined
from agentbridge.system.births import birthmark
from agentbridge.system.files import make_private_folder, replace_file
from agentbridge.system.sharing import patiently


class Position(TypedDict):
    """Where a checkout's history stands."""

    branch: str | None
    head: str | None
    # New files that are staged.
    added: list[str]


class Apply(TypedDict):
    transfer: str
    before: str
    after: str
    # As they were before.
    id: str
    clock: Clock
    position: Position | None
    # As they were afterwards. While the clock still stands there, the copy has been neither sent nor applied to.
    head: str | None
    reached: Clock
    undone: bool


class Outcome(TypedDict):
    """What becomes true of a copy once its files have been written."""

    id: str
    clock: Clock
    applies: list[Apply]


class Writing(TypedDict):
    """Is on disk before the first file is touched, so that the next run can finish."""

    before: str
    after: str
    outcome: Outcome
    # Where a checkout that follows its sender goes.
    position: Position | None


class Copy(Outcome):
    format: int
    key: str
    folder: str
    project: str
    # The latest snapshot, and how the user's index stood when ours was made from it.
    tree: str | None
    seed: list[int] | None
    # Our index may have files that git has been told not to look at.
    masked: bool
    # Files that were part of the project and are still on disk, but that snapshots no longer see.
    withheld: list[str]
    # Untracked files that were ignored until an apply changed the rules. What leaves this PC is not a peer's choice.
    uncovered: list[str]
    # Files whose mode an apply has changed, which not every disk can remember.
    remoded: list[str]
    # Only in a checkout that an apply created: where it was last put, and each branch as it was left.
    position: Position | None
    tips: dict[str, str | None]
    writing: Writing | None


def copies_folder(home: Home) -> Path:
    return projects_folder(home) / "copies"


def key_of(home: Home, folder: Path, *, with_git: bool = True) -> str:
    """The same after a move or after its records are lost, and another for a fresh clone in its place."""
    marks = [birthmark(home.path), birthmark(folder)]
    if with_git and (folder / ".git").exists():
        marks.append(birthmark(folder / ".git"))
    return hashlib.sha256(" ".join(marks).encode()).hexdigest()[:16]


def new_id() -> str:
    return os.urandom(8).hex()


def load_copy(home: Home, folder: Path) -> Copy:
    """That of a folder which is new to us has an empty clock."""
    key = key_of(home, folder)
    path = copies_folder(home) / f"{key}.json"
    if not path.exists():
        # A plain folder is still itself after `git init`.
        with contextlib.suppress(FileNotFoundError):
            patiently(os.rename, path.with_stem(key_of(home, folder, with_git=False)), path)
    if known := _read(path):
        return {**known, "key": key, "folder": str(folder)}
    return {
        "format": FORMAT,
        "key": key,
        "folder": str(folder),
        "project": key,
        "id": key,
        "clock": {},
        "applies": [],
        "tree": None,
        "seed": None,
        "masked": False,
        "withheld": [],
        "uncovered": [],
        "remoded": [],
        "position": None,
        "tips": {},
        "writing": None,
    }


def all_copies(home: Home) -> list[Copy]:
    """The last to be sent from or applied to comes first."""
    paths = sorted(copies_folder(home).glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
    return [{**copy, "key": path.stem} for path in paths if (copy := _read(path))]


def save_copy(home: Home, copy: Copy) -> None:
    make_private_folder(copies_folder(home))
    replace_file(copies_folder(home) / f"{copy['key']}.json", json.dumps(copy).encode())


def _read(path: Path) -> Copy | None:
    try:
        copy: Copy = json.loads(path.read_bytes())
        if copy["format"] > FORMAT:
            raise BridgeError(f"{path} was written by a newer agent-bridge. Upgrade this one.")
    except FileNotFoundError, ValueError, TypeError, KeyError:
        return None
    return copy


def own_clock(copy: Copy, known: list[Version]) -> Clock:
    """A folder has all that it ever sent, even if its record of that is lost."""
    sent = [version["clock"][copy["id"]] for version in known if copy["id"] in version["clock"]]
    return completed(joined(copy["clock"], {copy["id"]: max(sent)}) if sent else copy["clock"], known)
