"""Bringing a send into a folder, and taking it out again."""

import contextlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from agentbridge.errors import BridgeError, InvalidInput, NotFound
from agentbridge.home import Home
from agentbridge.projects import checkouts, history, notes, obstacles, sensitive, trees, versions, writing
from agentbridge.projects.cleaning import UNDOABLE, tidy
from agentbridge.projects.commands import Commands, StrPath
from agentbridge.projects.copies import Apply, Copy, Outcome, Position, all_copies, load_copy, new_id, own_clock
from agentbridge.projects.history import Details
from agentbridge.projects.listing import Disk
from agentbridge.projects.merging import Merge, untouched_base
from agentbridge.projects.outlines import restore_outline
from agentbridge.projects.packs import PACK_NAME, Description, Send, read_description
from agentbridge.projects.repository import find_repository
from agentbridge.projects.results import Applied
from agentbridge.projects.store import Store, algorithm_of, exclusive
from agentbridge.projects.targets import Search
from agentbridge.projects.trees import Merged
from agentbridge.projects.unpacking import Incomplete, unpack
from agentbridge.projects.worktree import Worktree
from agentbridge.text import one_line

if TYPE_CHECKING:
    from agentbridge.client import Client

_ARRIVAL_SECONDS = 10


def apply_project(
    client: "Client",
    id: str,
    into: StrPath | None = None,
    *,
    cwd: StrPath = ".",
    dry_run: bool = False,
    merge: bool = False,
    undo: bool = False,
) -> Applied:
    home, id = client.home, id.strip().lower()
    if not re.fullmatch("[0-9a-f-]{36}", id):
        raise NotFound(f"{id[:64]!r} is not a transfer's id. The notice of the project's arrival has it.")
    if into == "":
        raise InvalidInput("The folder's name is empty. Leave it out, or write . for the current one.")
    folder = None if into is None else Path(os.path.realpath(os.path.join(cwd, os.path.expanduser(into))))
    if undo:
        with exclusive(home) as git:
            return _undo(home, git, id, folder, dry_run=dry_run, merge=merge)
    sender, description = _arrived(client, id)
    with exclusive(home) as git:
        store = Store(home, git, description["project"], algorithm_of(description["files"]))
        try:
            send = unpack(store, id, description)
        except Incomplete:
            raise BridgeError(_ask_again(client, sender, description)) from None
        if sender:
            store.catalog["sends"][versions.name_of(send["version"])]["exchanged"].setdefault(sender.rpartition("/")[0])
        details = history.read_details(store, send["details"])
        search = Search(git, store, send, details)
        folder, worktree = search.named(folder) if folder else search.default(Path(os.path.realpath(cwd)))
        run = _Run(store, folder, dry_run=dry_run, merge=merge)
        run.result["leftOut"] = send["leftOut"]
        if worktree:
            run.finish_earlier(worktree)
        elif run.may_write(store.empty, Merged(send["files"], [])):
            worktree = search.create(folder)
        if worktree:
            _apply(run, worktree, id, send, details)
        tidy(store)
        return run.result


class _Run:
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

    def may_write(self, before: str, merged: Merged, closed: tuple[Path, ...] = ()) -> bool:
        """If not, the result says why."""
        if self._allowed == (before, merged.tree):
            return True
        folder, changes = self._folder, trees.diff(self.store, before, merged.tree)
        obstacles.require_writable(self.store, folder, merged.tree, changes, (self.store.home.path, *closed))
        blocked = obstacles.occupied(folder, changes) if folder.exists() else []
        self.result["changed"] = list(changes)
        self.result["conflicts"] = sorted({*merged.conflicts, *blocked})
        self.result["runByTools"] = sensitive.run_by_tools(changes)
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


def _apply(run: _Run, worktree: Worktree, transfer: str, send: Send, details: Details) -> None:
    store, copy, repository, version = run.store, worktree.copy, worktree.repository, send["version"]
    id, clock = copy["id"], own_clock(copy, store.versions())
    if before := untouched_base(worktree, clock, send, details):
        merged = Merged(send["files"], [])
    else:
        before = worktree.snapshot()
        if before == store.empty:
            id, clock = new_id() if clock else id, {}
        elif _was_discarded(worktree, before, send, details):
            id, clock = new_id(), {}
            run.notes.append("What was applied here before has been discarded, so all the sender's changes apply.")
        if versions.contains(clock, version):
            _repeat(run, worktree, transfer)
            return
        before = _seeing(worktree, before, send["files"])
        if send["files"] != version["tree"]:
            worktree.set_aside()
        restore_outline(store, copy)
        merged = Merge(worktree, before, clock, send, details).result()
    if not run.may_write_in(worktree, before, merged):
        return
    position = _bring_history(run, worktree, send, details)
    reached = versions.joined(clock, versions.completed(version["clock"], store.versions()))
    record: Apply = {
        "transfer": transfer,
        "before": before,
        "after": merged.tree,
        "id": copy["id"],
        "clock": copy["clock"],
        "position": copy["position"] if position else None,
        "head": position["head"] if position else repository.head if repository else None,
        "reached": reached,
        "undone": False,
    }
    applies = [*(each for each in copy["applies"] if each["transfer"] != transfer), record][-UNDOABLE:]
    run.write(worktree, before, merged.tree, {"id": id, "clock": reached, "applies": applies}, position)


def _repeat(run: _Run, worktree: Worktree, transfer: str) -> None:
    undone = next((each for each in worktree.copy["applies"] if each["transfer"] == transfer and each["undone"]), None)
    if undone:
        _revert(run, worktree, undone)
    else:
        run.notes.append(f"{worktree.folder} already has this send or a newer one, so nothing was changed.")


def _seeing(worktree: Worktree, snapshot: str, incoming: str) -> str:
    """The snapshot with the files that it passes over but `incoming` has, so that they are merged and not replaced."""
    changes = trees.diff(worktree.store, snapshot, incoming)
    unseen = [*obstacles.occupied(worktree.folder, changes), *worktree.listing.unwatched.intersection(changes)]
    files = Disk(worktree.folder).files_among(unseen)
    return worktree.snapshot_with(files) if files else snapshot


def _was_discarded(worktree: Worktree, snapshot: str, send: Send, details: Details) -> bool:
    """By `git stash` or `git reset --hard`, say. Only the changes since would make a tree that nobody has had."""
    copy, repository, version = worktree.copy, worktree.repository, send["version"]
    if not repository or not copy["applies"] or repository.prefix != send["prefix"]:
        return False
    last, origin = copy["applies"][-1], version["origin"] or ""
    return (
        (last["reached"], last["head"]) == (copy["clock"], repository.head)
        and version["clock"][origin] >= copy["clock"].get(origin, 0)
        and last["after"] != snapshot == worktree.committed_tree()
        and history.common_commit(repository, details) is not None
    )


def _bring_history(run: _Run, worktree: Worktree, send: Send, details: Details) -> Position | None:
    """Where the checkout is to go, if it follows the sender."""
    store, repository, head = run.store, worktree.repository, send["version"]["head"]
    if not repository or repository.prefix or not history.has_history(send):
        return None
    follows = checkouts.may_follow(repository, worktree.copy, send["branch"], details)
    if head and head != repository.head:
        created = worktree.copy["position"] is not None
        theirs = f"The sender is at commit {head[:12]}" + (f" of {one_line(send['branch'])}" if send["branch"] else "")
        if not checkouts.bring_commits(store, repository, details["commits"], may_cut=created):
            run.notes.append(
                f"{theirs}, too far from this history to add. Apply it to a new folder to see its commits."
            )
        elif not follows and repository.git.text(
            "rev-list", "-1", head, "--not", *filter(None, [repository.head]), "--"
        ):
            since = f"HEAD..{head[:12]}" if repository.head else head[:12]
            run.notes.append(
                f"{theirs}. No branch here was moved: `git log {since}` shows its commits, "
                f"and `git branch NAME {head[:12]}` keeps them."
            )
    if not follows:
        return None
    uncommitted = trees.diff(store, head or store.empty, send["files"]) if details["added"] else {}
    added = [path for path in details["added"] if path in uncommitted and not uncommitted[path].old]
    return {"branch": send["branch"], "head": head, "added": added}


def _undo(home: Home, git: Commands, transfer: str, folder: Path | None, *, dry_run: bool, merge: bool) -> Applied:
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
    run = _Run(store, worktree.folder, dry_run=dry_run, merge=merge)
    if record not in copy["applies"] and not dry_run:
        run.notes += writing.finish(worktree, backwards=True)
        run.result["written"] = True
    else:
        run.finish_earlier(worktree)
        _revert(run, worktree, record)
    tidy(store)
    return run.result


def _revert(run: _Run, worktree: Worktree, record: Apply) -> None:
    """Take an apply back, or put back one that is undone."""
    copy, repository = worktree.copy, worktree.repository
    start, goal = (record["before"], record["after"]) if record["undone"] else (record["after"], record["before"])
    now = _seeing(worktree, worktree.snapshot(), start)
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


def _arrived(client: "Client", id: str) -> tuple[str | None, Description]:
    """The sender's address, unless the transfer has been cleaned from the list, and what it sent."""
    pack = client.home.inbox / id / PACK_NAME
    try:
        progress = client.transfer(id, wait=_ARRIVAL_SECONDS if pack.parent.exists() else 0)
    except NotFound:
        if not pack.exists():
            raise
        progress = {"direction": "receive", "status": "completed", "peer": None}
    if progress["direction"] != "receive":
        raise BridgeError(f"That transfer went from here to {progress['peer']}. It is applied on that PC.")
    if progress["status"] in ("cancelled", "failed"):
        raise BridgeError(f"That transfer never arrived: its status is {progress['status']}. Ask for it again.")
    if progress["status"] != "completed":
        raise BridgeError("That transfer is still on its way. A notice comes when it has arrived.")
    try:
        with open(pack, "rb") as file:
            return progress["peer"], read_description(file)
    except (FileNotFoundError, IsADirectoryError):
        if pack.parent.exists() and "project" not in progress:
            raise BridgeError(f"That transfer is plain files, not a project. They are in {pack.parent}.") from None
        raise BridgeError("That send has been cleaned from the inbox. Ask for it to be sent again.") from None


def _ask_again(client: "Client", sender: str | None, description: Description) -> str:
    cause = "This send builds on an earlier one that this PC no longer has, so nothing was changed."
    request = (
        f"Your send of the project {one_line(description['name'])} could not be applied: this PC no longer has an "
        "earlier send that it builds on. Please send the project again while the PCs are connected. "
        "That send will bring all that is missing."
    )
    if sender:
        with contextlib.suppress(BridgeError):
            client.send(sender, request)
            return f"{cause} {sender} has been asked to send the project again. Apply that send instead."
    return f"{cause} Ask for the project to be sent again, and apply that send instead."
