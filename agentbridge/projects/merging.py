"""Merging a send with a folder's snapshot: above all, choosing the state that both started from."""

import hashlib
import re
from collections.abc import Iterable

from agentbridge.projects import ancestry, obstacles, trees, versions
from agentbridge.projects.ancestry import Details
from agentbridge.projects.packs import Send
from agentbridge.projects.store import Store
from agentbridge.projects.trees import Entry, Merged
from agentbridge.projects.versions import Clock, Version
from agentbridge.projects.worktree import Worktree
from agentbridge.system.git import GitFailed

_VERSIONS_SEARCHED = 4
_POINTER_BYTES = 1024
_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w{64})\nsize (\d+)\n")

Entries = dict[str, Entry | None]


def untouched_base(worktree: Worktree, clock: Clock, send: Send, details: Details) -> str | None:
    """The last common state, if all that the sender has changed since is as it was. Then there is nothing to merge."""
    store, version = worktree.store, send["version"]
    latest = versions.latest_common(clock, versions.completed(version["clock"], store.versions()), store.versions())
    if len(latest) != 1 or send["files"] != version["tree"]:
        return None
    base = latest[0]["tree"]
    changes = trees.diff(store, base, send["files"])
    if _withheld(store, base, send, details) or not worktree.still_has(base, changes):
        return None
    return None if obstacles.occupied(worktree.folder, changes) else base


def _withheld(store: Store, base: str, send: Send, details: Details) -> Entries:
    """The changes to `base` after which it seems that the sender has changed none of what it withheld."""
    withheld = set(details["withheld"])
    changes = trees.diff(store, base, send["files"]) if withheld else {}
    return {path: new for path, (old, new) in changes.items() if old and withheld & {path, *trees.way_to(path)}}


class Merge:
    def __init__(self, worktree: Worktree, ours: str, clock: Clock, send: Send, details: Details) -> None:
        self._worktree = worktree
        self._store = worktree.store
        self._ours = ours
        self._theirs = send["files"]
        self._our_clock = clock
        self._their_clock = versions.completed(send["version"]["clock"], self._store.versions())
        self._send = send
        self._details = details

    def result(self) -> Merged:
        store = self._store
        if self._ours == store.empty:
            return Merged(self._theirs, [])
        shared = self._shared(self._our_clock, self._their_clock)
        if shared:
            base = shared["tree"]
        else:
            base = self._tree_of(self._common_commit())
            base = trees.edited(store, base, self._seen_before(trees.diff(store, self._ours, self._theirs)))
        base = trees.edited(store, base, _withheld(store, base, self._send, self._details))
        merged = trees.merge(store, base, self._ours, self._theirs)
        better = self._better_bases(base, shared, merged.conflicts) if merged.conflicts else {}
        return trees.merge(store, trees.edited(store, base, better), self._ours, self._theirs) if better else merged

    def _shared(self, one: Clock, other: Clock) -> Version | None:
        """The last state that two copies have in common. Where sends have crossed, that is their merge."""
        store = self._store
        latest = versions.latest_common(one, other, store.versions())
        if not latest:
            return None
        shared = latest[0]
        for version in latest[1:]:
            earlier = self._shared(shared["clock"], version["clock"])
            base = earlier["tree"] if earlier else self._tree_of(self._common_commit(shared["head"], version["head"]))
            tree = trees.merge(store, base, shared["tree"], version["tree"]).tree
            store.keep_trees(tree, near=[shared["tree"], version["tree"]])
            clock = versions.joined(shared["clock"], version["clock"])
            shared = {"origin": None, "clock": clock, "tree": tree, "head": version["head"]}
            # The next crossing starts from here, when the sends before it may be forgotten.
            store.add_base(shared)
        return shared

    def _common_commit(self, *heads: str | None) -> str | None:
        """Of those two commits if the repository has them, else of its own and the sender's."""
        repository = self._worktree.repository
        if not repository or repository.prefix != self._send["prefix"]:
            return None
        known = heads and repository.git.text("merge-base", *filter(None, heads), statuses=(0, 1, 128, 129))
        return known or ancestry.common_commit(repository, self._details)

    def _tree_of(self, commit: str | None) -> str:
        """As a snapshot would have it, with the files of its submodules."""
        store = self._store
        tree = (commit and self._worktree.committed_tree(commit)) or store.empty
        return trees.edited(store, tree, self._submodule_files("", tree))

    def _submodule_files(self, way: str, tree: str) -> Entries:
        store, entries = self._store, Entries()
        for path, commit in trees.submodules_in(store, tree).items():
            nested = self._worktree.listing.nested.get(way + path)
            if nested and nested.git.text("rev-parse", "-q", "--verify", f"{commit}^{{tree}}", statuses=(0, 1)):
                store.borrow(nested.objects)
                files = trees.diff(store, store.empty, commit)
                entries |= {f"{way}{path}/{inner}": change.new for inner, change in files.items()}
                entries |= self._submodule_files(f"{way}{path}/", commit)
            entries[way + path] = None
        return entries

    def _better_bases(self, base: str, shared: Version | None, conflicts: list[str]) -> Entries:
        """For conflicts that are none, because the two sides have more in common than the base knows."""
        store, better = self._store, Entries()
        in_base = self._entries(base, conflicts)
        if shared and (commit := self._common_commit()) and self._is_newer(commit, shared["head"]):
            better |= self._entries(self._tree_of(commit), conflicts)
        better |= self._seen_before(path for path in conflicts if path not in in_base)
        sides = trees.diff(store, self._ours, self._theirs)
        for path, entry in (in_base | better).items():
            if entry and path in sides and (real := self._pointed_at(entry, sides[path])):
                better[path] = real
        return better

    def _entries(self, tree: str, paths: list[str]) -> Entries:
        everything = trees.diff(self._store, self._store.empty, tree)
        return {path: everything[path].new for path in paths if path in everything}

    def _is_newer(self, commit: str, than: str | None) -> bool:
        """Both sides have pulled since they last exchanged anything."""
        assert self._worktree.repository
        try:
            return bool(than and self._worktree.repository.git.text("rev-list", "-1", commit, f"^{than}", "--"))
        except GitFailed:
            return False

    def _seen_before(self, paths: Iterable[str]) -> Entries:
        """Where one side's file is a version that the other has had and has moved on from, that is the base."""
        store, wanted, found = self._store, set(paths), Entries()
        sides = trees.diff(store, self._ours, self._theirs)
        whole = {name: held["send"]["files"] for name, held in store.catalog["sends"].items()}
        known = sorted(store.versions(), key=lambda version: max(version["clock"].values()))
        known = [version for version in known if version != self._send["version"]]
        matches: list[Entries] = []
        for side, (tree, other_clock) in enumerate([(self._ours, self._their_clock), (self._theirs, self._our_clock)]):
            matches.append({})
            for version in [each for each in known if versions.contains(other_clock, each)][-_VERSIONS_SEARCHED:]:
                differing = trees.diff(store, whole.get(versions.name_of(version), version["tree"]), tree)
                same = (wanted & sides.keys()) - differing.keys()
                matches[-1] |= {path: sides[path][side] for path in same if sides[path][side]}
        for path in matches[0].keys() ^ matches[1].keys():
            found[path] = matches[0].get(path) or matches[1][path]
        return found

    def _pointed_at(self, base: Entry, sides: Iterable[Entry | None]) -> Entry | None:
        """A commit has only a pointer to an LFS file, where a snapshot has the file."""
        git = self._store.git
        if pointer := _POINTER.match(git.start("cat-file", "blob", base.id).beginning(_POINTER_BYTES)):
            for side in filter(None, sides):
                content = git.start("cat-file", "blob", side.id).beginning(int(pointer[2]) + 1)
                if hashlib.sha256(content).hexdigest() == pointer[1].decode():
                    return side
        return None
