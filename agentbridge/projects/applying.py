"""Bringing a send into a folder."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from agentbridge.errors import BridgeError, InvalidInput, NotFound
from agentbridge.home import Home
from agentbridge.projects import ancestry, checkouts, discards, notes, trees, versions
from agentbridge.projects.ancestry import Details
from agentbridge.projects.arrivals import arrived, ask_again
from agentbridge.projects.cleaning import UNDOABLE, tidy
from agentbridge.projects.commands import StrPath
from agentbridge.projects.copies import Apply, Position, all_copies, load_copy, new_id, own_clock
from agentbridge.projects.merging import Merge, untouched_base
from agentbridge.projects.outlines import restore_outline
from agentbridge.projects.packs import Send
from agentbridge.projects.runs import Run, seeing
from agentbridge.projects.store import Store, algorithm_of, exclusive
from agentbridge.projects.targets import Search
from agentbridge.projects.trees import Merged
from agentbridge.projects.undoing import revert, undo_apply
from agentbridge.projects.unpacking import Incomplete, unpack
from agentbridge.projects.worktree import Worktree
from agentbridge.results import Applied
from agentbridge.text import one_line

if TYPE_CHECKING:
    from agentbridge.client import Client


def apply_project(
    client: Client,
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
            return undo_apply(home, git, id, folder, dry_run=dry_run, merge=merge)
    sender, description = arrived(client, id)
    with exclusive(home) as git:
        store = Store(home, git, description["project"], algorithm_of(description["files"]))
        try:
            send = unpack(store, id, description)
        except Incomplete:
            if holder := _superseded_in(home, folder, description):
                return Run(store, holder, dry_run=dry_run, merge=merge).needless()
            raise BridgeError(ask_again(client, sender, description)) from None
        if sender:
            store.catalog["sends"][versions.name_of(send["version"])]["exchanged"].setdefault(sender.rpartition("/")[0])
        details = ancestry.read_details(store, send["details"])
        search = Search(git, store, send, details)
        folder, worktree = search.named(folder) if folder else search.default(Path(os.path.realpath(cwd)))
        run = Run(store, folder, dry_run=dry_run, merge=merge)
        run.result["leftOut"] = send["leftOut"]
        if not worktree and run.may_write(store.empty, Merged(send["files"], [])):
            worktree = search.create(folder)
        if worktree and not run.resume(worktree, id):
            run.finish_earlier(worktree)
            _apply(run, worktree, id, send, details)
        tidy(store)
        return run.result


def _apply(run: Run, worktree: Worktree, transfer: str, send: Send, details: Details) -> None:
    store, copy, repository, version = run.store, worktree.copy, worktree.repository, send["version"]
    id, clock = copy["id"], own_clock(copy, store.versions())
    if before := untouched_base(worktree, clock, send, details):
        merged = Merged(send["files"], [])
    else:
        before = worktree.snapshot()
        if before == store.empty:
            id, clock = new_id() if clock else id, {}
        elif discards.was_discarded(worktree, before, send, details):
            id, clock = new_id(), {}
            run.notes.append("What was applied here before has been discarded, so all the sender's changes apply.")
        if versions.contains(clock, version):
            _repeat(run, worktree, transfer)
            return
        before = seeing(worktree, before, send["files"])
        if send["files"] != version["tree"]:
            worktree.set_aside()
        restore_outline(store, copy)
        merged = Merge(worktree, before, clock, send, details).result()
    allowed = run.may_write_in(worktree, before, merged)
    if (allowed or run.dry_run) and (lost := discards.taken_back(worktree, before, merged.tree)):
        run.notes.append(f"This takes back what was not committed in {notes.some(lost)}. --undo restores it.")
    if not allowed:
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


def _repeat(run: Run, worktree: Worktree, transfer: str) -> None:
    undone = next((each for each in worktree.copy["applies"] if each["transfer"] == transfer and each["undone"]), None)
    if undone:
        revert(run, worktree, undone)
    else:
        run.needless()


def _superseded_in(home: Home, folder: Path | None, send: Send) -> Path | None:
    """A store forgets what an old send builds on, but a folder that has a newer one does not need it."""
    for each in [folder] if folder else [Path(copy["folder"]) for copy in all_copies(home)]:
        if each.is_dir() and versions.contains(load_copy(home, each)["clock"], send["version"]):
            return each
    return None


def _bring_history(run: Run, worktree: Worktree, send: Send, details: Details) -> Position | None:
    """Where the checkout is to go, if it follows the sender."""
    store, repository, head = run.store, worktree.repository, send["version"]["head"]
    if not repository or repository.prefix or not ancestry.has_history(send):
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
