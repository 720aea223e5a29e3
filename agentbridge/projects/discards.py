"""Noticing changes that have gone from a folder without being committed."""

from agentbridge.projects import ancestry, trees
from agentbridge.projects.ancestry import Details
from agentbridge.projects.packs import Send
from agentbridge.projects.worktree import Worktree


def was_discarded(worktree: Worktree, snapshot: str, send: Send, details: Details) -> bool:
    """By `git stash` or `git reset --hard`, say. Only the changes since would make a tree that nobody has had."""
    copy, repository, version = worktree.copy, worktree.repository, send["version"]
    if not repository or not copy["applies"] or repository.prefix != send["prefix"]:
        return False
    last, origin = copy["applies"][-1], version["origin"] or ""
    if last["reached"] != copy["clock"] or version["clock"][origin] < copy["clock"].get(origin, 0):
        return False
    was_reset = last["head"] == repository.head and last["after"] != snapshot == worktree.committed_tree()
    return (was_reset or is_stashed(worktree, snapshot)) and ancestry.common_commit(repository, details) is not None


def is_stashed(worktree: Worktree, snapshot: str) -> bool:
    """True if the last apply was put aside. Unlike an edit that restores the old lines, that is no answer to it."""
    store, copy, repository = worktree.store, worktree.copy, worktree.repository
    if not repository or not copy["applies"]:
        return False
    last = copy["applies"][-1]
    if last["reached"] != copy["clock"] or not (last["head"] and store.has(last["after"])):
        return False
    stash = repository.git.text("rev-list", "-1", "--parents", "--ignore-missing", "refs/stash", "--").split()
    if not stash or repository.git.text("merge-base", last["head"], "HEAD", statuses=(0, 1, 128)) != last["head"]:
        return False
    # A stash's parents are the commit that it was made on, the index, and perhaps the untracked files.
    tracked, committed, _, *untracked = (worktree.committed_tree(commit) or store.empty for commit in stash)
    for base, tree in [(committed, tracked), *((store.empty, each) for each in untracked)]:
        applied = trees.diff(store, base, tree).keys() - trees.diff(store, last["after"], tree).keys()
        if applied and applied & trees.diff(store, snapshot, trees.merge(store, base, snapshot, tree).tree).keys():
            return True
    return False


def taken_back(worktree: Worktree, before: str, after: str) -> list[str]:
    """The files that a change puts back as the checked-out commit has them."""
    changes = trees.diff(worktree.store, before, after)
    committed = worktree.committed_tree() if changes and before != worktree.store.empty else None
    return sorted(changes.keys() - trees.diff(worktree.store, committed, after).keys()) if committed else []
