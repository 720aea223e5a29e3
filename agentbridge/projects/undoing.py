"""Taking an apply back."""

from pathlib import Path

from agentbridge.errors import BridgeError, NotFound
from agentbridge.home import Home
from agentbridge.projects import trees
from agentbridge.projects.cleaning import UNDOABLE, tidy
from agentbridge.projects.commands import Commands
from agentbridge.projects.copies import Apply, Copy, Outcome, all_copies, load_copy
from agentbridge.projects.repository import find_repository
from agentbridge.projects.runs import Run, seeing
from agentbridge.projects.store import Store, algorithm_of
from agentbridge.projects.worktree import Worktree
from agentbridge.results import Applied


def undo_apply(home: Home, git: Commands, transfer: str, folder: Path | None, *, dry_run: bool, merge: bool) -> Applied:
    def record_in(copy: Copy) -> Apply | None:
        outcome = copy["writing"]["outcome"] if copy["writing"] else copy
        return next((each for each in outcome["applies"] if each["transfer"] == transfer and not each["undone"]), None)

    folders = [folder] if folder else [Path(copy["folder"]) for copy in all_copies(home) if record_in(copy)]
    for copy in (load_copy(home, each) for each in folders if each.is_dir()):
        if record := record_in(copy):
            break
    else:
        raise NotFound(
            f"There is nothing to undo{f' in {folder}' if folder else ''}: that send was not applied, "
            f"is undone already, or is not among the last {UNDOABLE} applies."
        )
    store = Store(home, git, copy["project"], algorithm_of(record["before"]))
    if not (store.has(record["before"]) and store.has(record["after"])):
        raise BridgeError("That apply can no longer be undone: what it replaced has been cleaned away.")
    worktree = Worktree(git, store, copy, find_repository(git, Path(copy["folder"])))
    run = Run(store, worktree.folder, dry_run=dry_run, merge=merge)
    if not run.resume(worktree, transfer, backwards=True):
        run.finish_earlier(worktree)
        revert(run, worktree, record)
    tidy(store)
    return run.result


def revert(run: Run, worktree: Worktree, record: Apply) -> None:
    """Take an apply back, or put back one that is undone."""
    copy, repository = worktree.copy, worktree.repository
    start, goal = (record["before"], record["after"]) if record["undone"] else (record["after"], record["before"])
    now = seeing(worktree, worktree.snapshot(), start)
    merged = trees.merge(run.store, start, now, goal)
    if not run.may_write_in(worktree, now, merged):
        return
    outcome: Outcome
    position = None
    if copy["clock"] == record["reached"] and not record["undone"]:
        # Nobody has been told that this copy had the send, so it can be as if it never had.
        outcome = {"id": record["id"], "clock": record["clock"], "applies": [a for a in copy["applies"] if a != record]}
        at = copy["position"]
        if repository and at and (repository.branch, repository.head) == (at["branch"], record["head"]):
            position = record["position"]
    else:
        flipped: Apply = {**record, "undone": not record["undone"]}
        applies = [flipped if each == record else each for each in copy["applies"]]
        outcome = {"id": copy["id"], "clock": copy["clock"], "applies": applies}
    run.write(worktree, now, merged.tree, outcome, position)
