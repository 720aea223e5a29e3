"""What an apply and an undo share."""

from pathlib import Path

from agentbridge.errors import BridgeError
from agentbridge.projects import notes, obstacles, sensitive, trees, writing
from agentbridge.projects.copies import Outcome, Position
from agentbridge.projects.listing import Disk
from agentbridge.projects.store import Store
from agentbridge.projects.trees import Merged
from agentbridge.projects.worktree import Worktree
from agentbridge.results import Applied


class Run:
    """One apply or undo: the checks before writing, and the account of what came of it."""

    def __init__(self, store: Store, folder: Path, *, dry_run: bool, merge: bool) -> None:
        self.store = store
        self.dry_run = dry_run
        self._folder = folder
        self._merge = merge
        self._allowed: tuple[str, str] | None = None
        self.notes: list[str] = []
        self.result: Applied = {
            "folder": str(folder),
            "changed": [],
            "conflicts": [],
            "written": False,
            "leftOut": [],
            "runByTools": [],
            "notes": self.notes,
        }

    def finish_earlier(self, worktree: Worktree) -> None:
        if self.dry_run and worktree.copy["writing"]:
            raise BridgeError(
                f"An earlier apply in {self._folder} was cut short. Apply without --dry-run to finish it."
            )
        self.notes += writing.finish(worktree)

    def resume(self, worktree: Worktree, transfer: str, *, backwards: bool = False) -> bool:
        """If the apply of this very transfer was cut short, finish that or take it back."""
        pending, store = worktree.copy["writing"], self.store
        if not pending or self.dry_run or not (store.has(pending["before"]) and store.has(pending["after"])):
            return False
        begun = [each for each in pending["outcome"]["applies"] if each not in worktree.copy["applies"]]
        if [(each["transfer"], each["undone"]) for each in begun] != [(transfer, False)]:
            return False
        self.result["changed"] = list(trees.diff(store, pending["before"], pending["after"]))
        self.result["runByTools"] = sensitive.run_by_tools(self._folder, self.result["changed"])
        self.notes += writing.finish(worktree, backwards=backwards)
        self.result["written"] = True
        return True

    def needless(self) -> Applied:
        self.notes.append(f"{self._folder} already has this send or a newer one, so nothing was changed.")
        return self.result

    def may_write(self, before: str, merged: Merged, closed: tuple[Path, ...] = ()) -> bool:
        """If not, the result says why."""
        if self._allowed == (before, merged.tree):
            return True
        folder, changes = self._folder, trees.diff(self.store, before, merged.tree)
        obstacles.require_writable(self.store, folder, merged.tree, changes, (self.store.home.path, *closed))
        blocked = obstacles.occupied(folder, changes) if folder.exists() else []
        self.result["changed"] = list(changes)
        self.result["conflicts"] = sorted({*merged.conflicts, *blocked})
        self.result["runByTools"] = sensitive.run_by_tools(folder, changes)
        if blocked:
            self.notes.append(
                f"Nothing was changed in {folder}: files that git ignores are in the way of {notes.some(blocked)}. "
                "Move them aside."
            )
        elif merged.conflicts and not self._merge:
            self.notes.append(
                f"Nothing was changed in {folder}: both sides have changed {notes.some(merged.conflicts)}. "
                "To write the files with conflict markers, use --merge."
            )
        else:
            self._allowed = None if self.dry_run else (before, merged.tree)
            self.notes.append(f"{'Would change' if self.dry_run else 'Changed'} {notes.tally(changes)} in {folder}.")
            if merged.conflicts:
                self.notes.append(f"There are conflicts to resolve in {notes.some(merged.conflicts)}.")
            if unmarked := [path for path in merged.conflicts if path not in changes]:
                self.notes.append(
                    f"No markers can be written in {notes.some(unmarked)}, so yours are kept. "
                    "An apply to a new folder shows what was sent."
                )
            if watched := self.result["runByTools"]:
                self.notes.append(f"Tools act on {notes.some(watched)} by themselves. Read the changes there first.")
        return self._allowed is not None

    def may_write_in(self, worktree: Worktree, before: str, merged: Merged) -> bool:
        repository = worktree.repository
        if self.may_write(before, merged, (repository.objects.parent, repository.git_folder) if repository else ()):
            return True
        # Our index now names this snapshot's files.
        self.store.keep_trees(before, near=[worktree.copy["tree"], merged.tree])
        return False

    def write(self, worktree: Worktree, before: str, after: str, outcome: Outcome, position: Position | None) -> None:
        self.notes += writing.write(
            worktree, {"before": before, "after": after, "outcome": outcome, "position": position}
        )
        self.result["written"] = True


def seeing(worktree: Worktree, snapshot: str, incoming: str) -> str:
    """The snapshot with the files that it passes over but `incoming` has, so that they are merged and not replaced."""
    changes = trees.diff(worktree.store, snapshot, incoming)
    unseen = [*obstacles.occupied(worktree.folder, changes), *worktree.listing.unwatched.intersection(changes)]
    files = Disk(worktree.folder).files_among(unseen)
    return worktree.snapshot_with(files) if files else snapshot
