"""Changing a folder's files so that a kill at any point loses nothing."""

import stat

from agentbridge.errors import BridgeError
from agentbridge.projects import checkouts, obstacles, trees
from agentbridge.projects.copies import Writing, save_copy
from agentbridge.projects.listing import Disk
from agentbridge.projects.notes import some
from agentbridge.projects.trees import Entry
from agentbridge.projects.worktree import Worktree
from agentbridge.system.files import sync
from agentbridge.system.git import GitFailed
from agentbridge.text import one_line

_UNTOUCHED = ("not uptodate", "would be overwritten", "would be removed", "would lose untracked", "invalid path")


def write(worktree: Worktree, writing: Writing) -> list[str]:
    """The folder has just been seen to be `before`. Gives notes for the user."""
    store, copy = worktree.store, worktree.copy
    before, after = writing["before"], writing["after"]
    changes = trees.diff(store, before, after)
    store.keep_trees(before, after, near=[copy["tree"], *(version["tree"] for version in store.versions()[-1:])])
    store.save()
    unfinished, copy["writing"] = copy["writing"], writing
    if changes or writing["position"]:
        save_copy(store.home, copy)
    if changes:
        try:
            worktree.switch(before, after)
        except GitFailed as error:
            if any(sign in error.complaint for sign in _UNTOUCHED):
                copy["writing"] = unfinished
                save_copy(store.home, copy)
                raise BridgeError(f"Nothing was changed, since {error} Try again.") from None
            raise BridgeError(
                f"Not every file could be written: {error} Mend that, then apply again to finish. "
                "To go back instead, use --undo."
            ) from None
        _sync(worktree, changes)
    notes = _move(worktree, writing)
    remoded = (path for path, (old, new) in changes.items() if old and new and old.mode != new.mode)
    outcome = writing["outcome"]
    copy["id"], copy["clock"], copy["applies"] = outcome["id"], outcome["clock"], outcome["applies"]
    copy["tree"], copy["remoded"], copy["writing"] = after, sorted({*copy["remoded"], *remoded}), None
    save_copy(store.home, copy)
    return notes


def finish(worktree: Worktree, *, backwards: bool = False) -> list[str]:
    """Complete or take back what an earlier run left half written, keeping whatever was edited since."""
    store, copy, writing = worktree.store, worktree.copy, worktree.copy["writing"]
    if writing is None:
        return []
    start, goal = writing["before"], writing["after"]
    if not (store.has(start) and store.has(goal)):
        copy["writing"] = None
        return [f"An earlier apply in {worktree.folder} was cut short, and what it needs to finish is gone."]
    planned = trees.diff(store, start, goal)
    if backwards:
        start, goal = goal, start
        writing = {**writing, "outcome": {"id": copy["id"], "clock": copy["clock"], "applies": copy["applies"]}}
        writing["position"] = None
    worktree.snapshot()
    now = worktree.snapshot_with(Disk(worktree.folder).files_among(planned))
    torn = {
        path: planned[path][backwards]
        for path, (_, found) in trees.diff(store, writing["after"], now).items()
        if path in planned and found != planned[path].old and _is_torn(worktree, found, planned[path].new)
    }
    merged = trees.merge(store, start, trees.edited(store, now, torn), goal)
    if blocked := obstacles.occupied(worktree.folder, trees.diff(store, now, merged.tree)):
        raise BridgeError(f"An earlier apply was cut short, and {some(blocked)} stand in its way. Move them aside.")
    if worktree.repository and writing["position"] and not copy["tips"]:
        # Nobody else has worked in a checkout that is still being made.
        for lock in list(worktree.repository.git_folder.rglob("*.lock")):
            lock.unlink()
    notes = write(worktree, {**writing, "before": now, "after": merged.tree})
    done = f"An earlier apply was cut short, and has now been {'taken back' if backwards else 'finished'}."
    if merged.conflicts:
        raise BridgeError(
            f"{done} It conflicts with edits made since. Resolve the markers in {some(merged.conflicts)}."
        )
    return [done, *notes]


def _is_torn(worktree: Worktree, found: Entry | None, intended: Entry | None) -> bool:
    """Git removes a file and then writes the new one, so a kill leaves it missing or cut short."""
    if found is None or intended is None:
        return found is None
    part = worktree.store.git.output("cat-file", "blob", found.id).removesuffix(b"\r")
    whole = worktree.store.git.start("cat-file", "blob", intended.id).beginning(len(part) + 1)
    return len(whole) > len(part) and whole.startswith(part)


def _sync(worktree: Worktree, changes: trees.Changes) -> None:
    """Were these lost in a power cut but the record kept, the next send would take the changes back."""
    disk, folder = Disk(worktree.folder), worktree.folder
    files = [f"{folder}/{path}" for path, change in changes.items() if change.new and disk.kind(path) == stat.S_IFREG]
    folders = {path.rpartition("/")[0] for path in changes}
    if made_or_gone := {path.rpartition("/")[0] for path, change in changes.items() if not all(change)}:
        folders.update([""], *map(trees.way_to, made_or_gone))
    sync(files, [folder / way for way in folders if disk.is_folder(way)])


def _move(worktree: Worktree, writing: Writing) -> list[str]:
    if not (worktree.repository and writing["position"]):
        return []
    try:
        checkouts.move(worktree, worktree.repository, writing["position"])
    except GitFailed as error:
        return [f"The files are in place, but the branch could not follow: {one_line(error.complaint[:300])}."]
    return []
