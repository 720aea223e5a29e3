"""Comparing, editing and merging trees, without touching a file."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from agentbridge.projects.commands import Commands, terminated
from agentbridge.projects.store import Store

SUBMODULE = "160000"

_SUBMODULE_LINE = re.compile(rb"\x00160000 commit (\w+)\t([^\x00]+)")


class Entry(NamedTuple):
    mode: str
    id: str


class Change(NamedTuple):
    old: Entry | None
    new: Entry | None


Changes = dict[str, Change]


class Merged(NamedTuple):
    tree: str
    conflicts: list[str]


def changes_in(fields: list[str]) -> Changes:
    """From git's raw diff format."""
    changes = {}
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = facts[1:].split()
        old = None if old_mode == "000000" else Entry(old_mode, old_id)
        changes[path] = Change(old, None if new_mode == "000000" else Entry(new_mode, new_id))
    return changes


def diff(store: Store, old: str, new: str) -> Changes:
    command = ("diff-tree", "-r", "-z", "--ignore-submodules=none", old, new)
    if (old, new) not in store.diffs:
        store.diffs[old, new] = changes_in(store.git.start(*command).fields()) if old != new else {}
    changes: Changes = store.diffs[old, new]
    return changes


def submodules_in(store: Store, tree: str) -> dict[str, str]:
    """The commit of each, by path. Do this first with a peer's tree: a few objects can spell out billions of entries.

    This listing stops at a bound, where a diff would gather them all in memory.
    """
    listing = store.git.start("ls-tree", "-r", "-t", "-z", tree).bounded()
    return {os.fsdecode(path): id.decode() for id, path in _SUBMODULE_LINE.findall(b"\0" + listing)}


def set_entries(index: Commands, entries: Mapping[str, Entry | None], id_length: int) -> None:
    """None removes. No file is looked at, so an entry that is set counts as stale until one is."""
    absent = Entry("0", "0" * id_length)
    removals_first = sorted(entries.items(), key=lambda item: item[1] is not None)
    lines = ["{} {}\t{}".format(*entry or absent, path) for path, entry in removals_first]
    if lines:
        index.output("update-index", "-z", "--index-info", stdin=terminated(lines))


def edited(store: Store, tree: str, entries: Mapping[str, Entry | None]) -> str:
    if not entries:
        return tree
    index = store.git.using("core.splitIndex=false", "core.ignoreCase=false", GIT_INDEX_FILE=store.scratch / "edited")
    index.output("read-tree", tree)
    set_entries(index, entries, len(tree))
    return index.text("write-tree")


def merge(store: Store, base: str, ours: str, theirs: str) -> Merged:
    """Files with conflicts are in the tree, with markers."""
    if base == ours or theirs in (base, ours):
        return Merged(theirs if base == ours else ours, [])
    # Git 2.38 finds the base only through parents, and names the sides in its markers only after refs.
    for name, tree in (("here", ours), ("sent", theirs)):
        (store.folder / "refs" / name).write_bytes(store.wrap(tree, store.wrap(base)).encode())
    try:
        # A new file stays where its author put it, whatever the other side has moved out of that folder.
        git = store.git.using("merge.directoryRenames=false")
        options = ("--write-tree", "-z", "--name-only", "--no-messages")
        output = git.output("merge-tree", *options, "here", "sent", statuses=(0, 1))
    finally:
        for name in ("here", "sent"):
            (store.folder / "refs" / name).unlink()
    tree, *conflicts = filter(None, os.fsdecode(output).split("\0"))
    return Merged(tree, conflicts)


def way_to(path: str) -> Iterator[str]:
    """The folders that lead to `path`, innermost first."""
    while path := path.rpartition("/")[0]:
        yield path
