"""Packing what another PC lacks of a folder, and handing that to the broker."""

import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from agentbridge.errors import BridgeError, InvalidInput, NotFound, NotRunning
from agentbridge.projects import ancestry, discards, notes, sensitive, trees, versions, writing
from agentbridge.projects.ancestry import Details
from agentbridge.projects.cleaning import tidy
from agentbridge.projects.commands import StrPath
from agentbridge.projects.copies import load_copy, new_id, own_clock, save_copy
from agentbridge.projects.listing import Disk
from agentbridge.projects.packs import DIFF_NAME, FORMAT, MOST_BASES, MOST_LEFT_OUT, PACK_NAME, Send, first_line
from agentbridge.projects.recipients import Recipient, tips_of
from agentbridge.projects.repository import find_repository
from agentbridge.projects.store import Store, algorithm_of, exclusive, remove
from agentbridge.projects.targets import require_outside
from agentbridge.projects.versions import Version, name_of
from agentbridge.projects.worktree import Worktree
from agentbridge.results import CopiedProject, Project, StartedProject
from agentbridge.system.files import sync
from agentbridge.text import one_line

if TYPE_CHECKING:
    from agentbridge.client import Client

_DIFF_BYTES = 2 << 20
_MOST_NAMED = 200
# Half of what the wire allows, where a character may count twice.
_NAME_LENGTH = 127
_SUMMARY_LENGTH = 1000


def send_project(
    client: Client,
    to: str,
    path: StrPath = ".",
    *,
    message: str | None = None,
    include: Iterable[str] = (),
    queue: bool = True,
) -> StartedProject | CopiedProject:
    home, folder = client.home, Path(os.path.realpath(path))
    require_outside(home, folder)
    if not folder.is_dir():
        raise NotFound(f"There is no folder {folder}. Name the project's folder, after the peer.")
    with exclusive(home) as git:
        repository, copy = find_repository(git, folder), load_copy(home, folder)
        store = Store(home, git, copy["project"], repository.algorithm if repository else algorithm_of(copy["tree"]))
        worktree = Worktree(git, store, copy, repository)
        recipient = Recipient(client, store, to)
        try:
            remarks = writing.finish(worktree)
            tree = worktree.snapshot()
        finally:
            recipient.hear_answer()
        included = _included(worktree, include)
        files = worktree.snapshot_with(included) if included else tree
        if files == store.empty:
            raise InvalidInput(f"{folder} has no files to send: it is empty, or all are ignored or secret.")
        if discards.is_stashed(worktree, tree):
            copy["id"], copy["clock"] = new_id(), {}
            remarks.append("What was last applied here is in git's stash. The recipient keeps those changes.")
        send, details = _describe(worktree, recipient, tree, files, set(included))
        outgoing = home.outgoing_packs / new_id()
        earlier_clock = copy["clock"]
        try:
            outgoing.mkdir(parents=True)
            summary, changed = _write_diff(worktree, recipient, send, details, outgoing / DIFF_NAME)
            commits = _write_pack(worktree, recipient, send, details, outgoing / PACK_NAME)
            paths = [outgoing / DIFF_NAME, outgoing / PACK_NAME]
            sync(paths, [outgoing, outgoing.parent])
            copy["clock"], copy["tree"] = send["version"]["clock"], tree
            save_copy(home, copy)
            project = _for_notice(send["name"], summary, changed)
            started = client.send_files(to, paths, message=message, project=project, queue=queue)
        except NotRunning:
            # The broker may have taken the transfer before it went.
            raise
        except BridgeError, OSError:
            remove(outgoing)
            if copy["clock"] != earlier_clock:
                save_copy(home, {**copy, "clock": earlier_clock})
            store.save()
            raise
        exchanged: dict[str, str | None] = {recipient.pc: started["id"]}
        store.catalog["sends"][name_of(send["version"])] = {"send": send, "commits": commits, "exchanged": exchanged}
        tidy(store)
    if repository and repository.prefix:
        remarks.append(f"Only {repository.prefix} of its repository goes, as plain files without history.")
    if recipient.outdated:
        remarks.append(f"{recipient.pc} can apply this only once it has agent-bridge 0.2 or newer.")
    sent = {**started, "paths": [str(folder)], "summary": summary, "leftOut": send["leftOut"], "notes": remarks}
    return cast(StartedProject | CopiedProject, sent)


def _included(worktree: Worktree, patterns: Iterable[str]) -> list[str]:
    listing, included = worktree.listing, set()
    for pattern in map(str.strip, patterns):
        found = listing.matching(pattern) if pattern else []
        if not found:
            raise InvalidInput(f"No file in {worktree.folder} matches {pattern!r}. Write it as in a .gitignore file.")
        included.update(found)
    unseen = included - listing.tracked - listing.untracked
    return [path for path in unseen if not (worktree.folder / path).is_relative_to(worktree.store.home.path)]


def _describe(
    worktree: Worktree, recipient: Recipient, tree: str, files: str, included: set[str]
) -> tuple[Send, Details]:
    store, copy, repository, listing = worktree.store, worktree.copy, worktree.repository, worktree.listing
    known = store.versions()
    clock = own_clock(copy, known)
    bases = [version for version in versions.frontier(clock, known) if version["origin"] != copy["id"]]
    # A PC that has lost its store still has the files, and needs to see what they came from.
    bases += [version for version in recipient.lost() if version not in bases and versions.contains(clock, version)]
    clock = versions.joined(clock, {copy["id"]: max(int(time.time() * 1000), clock.get(copy["id"], 0) + 1)})
    head = repository.head if repository else None
    version: Version = {"origin": copy["id"], "clock": clock, "tree": tree, "head": head}
    unsent = [path for path in copy["withheld"] if path not in included]
    masked = Disk(worktree.folder).files_among(listing.unwatched)
    details: Details = {
        "commits": [],
        "ancestors": "",
        "added": [],
        "withheld": sorted({*unsent, *listing.hollow, *masked}),
    }
    if repository:
        details["commits"], details["ancestors"] = _history(worktree, bases)
    if repository and not repository.prefix:
        new = ("diff-index", "--cached", "-z", "--name-only", "--diff-filter=A", head or store.empty, "--")
        details["added"] = repository.git.start(*new).fields()
    send: Send = {
        "format": FORMAT,
        "project": store.project,
        "name": worktree.folder.name or "project",
        "version": version,
        "files": files,
        "branch": repository.branch if repository and not repository.prefix else None,
        "prefix": repository.prefix if repository else "",
        "details": ancestry.write_details(store, details),
        "bases": bases[-MOST_BASES:],
        "leftOut": _left_out(worktree, included),
    }
    return send, details


def _history(worktree: Worktree, bases: list[Version]) -> tuple[list[str], str]:
    """A long one takes time to list, so that is done once for each commit."""
    assert worktree.repository
    for held in worktree.store.catalog["sends"].values():
        version = held["send"]["version"]
        if (version["origin"], version["head"]) == (worktree.copy["id"], worktree.repository.head):
            details = ancestry.read_details(worktree.store, held["send"]["details"])
            return details["commits"], details["ancestors"]
    return ancestry.recent_history(worktree.repository, {base["head"] for base in bases})


def _left_out(worktree: Worktree, included: set[str]) -> list[str]:
    listing = worktree.listing
    # Most are ignored as well, and the recipient will miss them all the same.
    at_top = Disk(worktree.folder).files_among(filter(sensitive.has_secret_name, os.listdir(worktree.folder)))
    reasons = {
        **dict.fromkeys(worktree.copy["withheld"], "ignored on the sender's side"),
        **dict.fromkeys(worktree.copy["uncovered"], "ignored until an apply changed the rules"),
        **dict.fromkeys(sorted({*worktree.secrets, *at_top} - listing.tracked), "may hold a secret"),
        **dict.fromkeys(listing.hollow, "a submodule that is not checked out"),
    }
    named = [f"{one_line(path[:1000])} ({reason})" for path, reason in reasons.items() if path not in included]
    return [*named[-MOST_LEFT_OUT:], *([f"and {len(named) - MOST_LEFT_OUT:,} more"] if named[MOST_LEFT_OUT:] else [])]


def _write_diff(
    worktree: Worktree, recipient: Recipient, send: Send, details: Details, path: Path
) -> tuple[str, list[str]]:
    """Gives the summary and the changed paths."""
    store, files = worktree.store, send["files"]
    earlier = next(
        (version["tree"] for version in recipient.had if versions.contains(send["version"]["clock"], version)), None
    )
    # A subfolder goes without history, so its last commit must not show here either.
    base = earlier or (None if send["prefix"] else worktree.committed_tree()) or store.empty
    # A submodule's files would be all there is to read, and what is withheld has not been deleted.
    changes = trees.diff(store, base, files)
    inner = {path for path, (old, _) in changes.items() if old and old.mode == trees.SUBMODULE}.union(
        details["withheld"]
    )
    hidden = {path: new for path, (_, new) in changes.items() if inner and inner & {path, *trees.way_to(path)}}
    base = trees.edited(store, base, hidden)
    changes = trees.diff(store, base, files)
    patch = (
        store.git.using("core.quotePath=false").start("diff-tree", "-r", "-p", "-M", base, files).beginning(_DIFF_BYTES)
    )
    where = f" on branch {one_line(send['branch'])}" if send["branch"] else ""
    if earlier:
        summary = f"Changed since the last exchange{where}: {notes.tally(changes)}."
    elif base == store.empty:
        summary = f"The whole project{where}: {notes.files(len(changes))}."
    elif not changes:
        summary = f"The whole project{where}, all of it committed."
    else:
        summary = f"The whole project{where}. Not yet committed: {notes.tally(changes)}."
    if watched := sensitive.run_by_tools(worktree.folder, changes):
        summary += f" Tools act on {notes.some(watched)} by themselves."
    if send["leftOut"]:
        summary += f" Left out: {notes.some(send['leftOut'])}."
    if len(patch) == _DIFF_BYTES:
        patch = patch[: patch.rfind(b"\n") + 1] + b"\nThe diff is cut off here. Apply the project to see the rest.\n"
    path.write_bytes(f"{summary}\n\n".encode() + patch)
    return summary, list(changes)


def _for_notice(name: str, summary: str, changed: list[str]) -> Project:
    def shortened(text: str, length: int) -> str:
        return text if len(text) <= length else f"{text[: length - 3]}..."

    return {
        "name": shortened(one_line(name), _NAME_LENGTH),
        "summary": shortened(summary, _SUMMARY_LENGTH),
        "changed": [shortened(one_line(path), _NAME_LENGTH) for path in changed[:_MOST_NAMED]],
    }


def _write_pack(worktree: Worktree, recipient: Recipient, send: Send, details: Details, path: Path) -> list[str]:
    """Gives the commits that the send consists of, which are then in the store too."""
    store = worktree.store
    commits = ancestry.commits_of(send, details, store.wrap)
    packed, needs, known = recipient.plan(commits)
    with open(path, "wb") as file:
        file.write(first_line({**send, "needs": needs, "commits": packed}))
        file.flush()
        if not store.commits and (whole := store.keep(commits)):
            with open(whole, "rb") as stored:
                shutil.copyfileobj(stored, file)
            return commits
        packing = store.start_packing(packed, known, file)
        try:
            latest = list(store.catalog["sends"].values())[-1:]
            near = [store.wrapper(worktree.copy["tree"] or store.empty)]
            store.keep(commits, [*near, *(tip for held in latest for tip in tips_of(store, held))])
        finally:
            packing.result()
    return commits
