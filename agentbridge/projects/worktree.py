"""Taking snapshots of a folder and changing its files, through an index of our own."""

import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from agentbridge.projects import sensitive, trees
from agentbridge.projects.commands import Commands, terminated
from agentbridge.projects.copies import Copy, copies_folder
from agentbridge.projects.listing import Disk, Listing
from agentbridge.projects.repository import Repository
from agentbridge.projects.store import Store
from agentbridge.system.files import make_private_folder
from agentbridge.system.git import GitFailed
from agentbridge.system.sharing import patiently

_SETTINGS = (
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.sparseCheckout=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.protectHFS=true",
    "core.protectNTFS=true",
    "index.sparse=false",
    "submodule.recurse=false",
    "checkout.workers=0",
    # LFS files travel as they are, since the other PC may have no way to the server.
    *(f"filter.lfs.{part}=" for part in ("process", "clean", "smudge", "required")),
)
# From this many files on, git streams them into one pack instead of making a file for each.
_MANY = 200
_ARGUMENT_CHARACTERS = 4000


class Worktree:
    # Of the latest snapshot.
    listing: Listing

    def __init__(self, git: Commands, store: Store, copy: Copy, repository: Repository | None) -> None:
        self.store = store
        self.copy = copy
        self.repository = repository
        self.folder = Path(copy["folder"])
        # Untracked files that the latest snapshot left out.
        self.secrets: set[str] = set()
        self._plain_git = git
        self._index = copies_folder(store.home) / f"{copy['key']}.index"
        make_private_folder(self._index.parent)
        self._index.with_suffix(".index.lock").unlink(missing_ok=True)
        git_folder = repository.git_folder if repository else store.folder
        self._unindexed = store.git.using(*_SETTINGS, cwd=self.folder, GIT_DIR=git_folder, GIT_WORK_TREE=self.folder)
        self._use(self._index)
        if repository:
            store.borrow(repository.objects)

    def snapshot(self) -> str:
        """The tree of the files as git sees them."""
        self._use(self._index)
        try:
            tree = self._snapshot()
        except GitFailed:
            # The index is only a cache, and may name objects that have since been cleaned away.
            self._index.unlink(missing_ok=True)
            tree = self._snapshot()
        earlier = self.copy["tree"] if self.store.has(self.copy["tree"]) else self.committed_tree()
        gone = [path for path, change in trees.diff(self.store, earlier or tree, tree).items() if not change.new]
        unseen = [path for path in {*self.copy["withheld"], *gone} if not self._sees(path)]
        self.copy["withheld"] = sorted(Disk(self.folder).files_among(unseen))
        return tree

    def still_has(self, tree: str, paths: Collection[str]) -> bool:
        """True if those files are sure to be as in `tree`. In a large folder this is much quicker than a snapshot."""
        sure = self._index.exists() and self.copy["seed"] == self._seed_now() and not self.copy["masked"]
        emptied = set(os.listdir(self.folder)) <= {".git"}
        if not sure or emptied or not 0 < sum(map(len, paths)) < _ARGUMENT_CHARACTERS:
            return False
        return not self._git.output("--literal-pathspecs", "diff-index", "--name-only", tree, "--", *paths)

    def snapshot_with(self, paths: Collection[str]) -> str:
        """The last snapshot plus files that it does not see. They stay out of the index that is kept."""
        self.set_aside()
        trees.set_entries(self._git, dict.fromkeys(self.listing.unwatched.intersection(paths)), len(self.store.empty))
        self._add(paths)
        return self._git.text("write-tree")

    def set_aside(self) -> None:
        """Go on with a copy of the index."""
        if self._current == self._index:
            self._use(self.store.scratch / "index")
            _copy_index(self._index, self._current)

    def switch(self, before: str, after: str) -> None:
        """Write the files that differ. Git refuses, before it writes any, if one has changed since the snapshot."""
        changes = trees.diff(self.store, before, after)
        new_rules = before != self.store.empty and any(path.endswith(".gitignore") for path in changes)
        seen = self._list().untracked if new_rules else set()
        try:
            self._git.output("read-tree", "-m", "-u", before, after)
        except GitFailed:
            # So that the next run looks at every file.
            self._index.unlink(missing_ok=True)
            raise
        if new_rules:
            known = trees.diff(self.store, self.store.empty, after)
            self.copy["uncovered"] += self._list().untracked - seen - known.keys()

    def lend_index(self, to: Path) -> None:
        _copy_index(self._current, to)

    def committed_tree(self, commit: str | None = None) -> str | None:
        """The folder as a commit has it, by default the one that is checked out."""
        if not self.repository or not self.repository.head:
            return None
        name = f"{commit or self.repository.head}:{self.repository.prefix}"
        kind, _, tree = self.store.git.text(
            "cat-file", "--batch-check=%(objecttype) %(objectname)", "-z", stdin=terminated([name])
        ).partition(" ")
        return tree if kind == "tree" else None

    def _use(self, index: Path) -> None:
        self._current = index
        self._git = self._unindexed.using(GIT_INDEX_FILE=index)

    def _list(self) -> Listing:
        return Listing(self._plain_git, self.store, self.folder, self.repository)

    def _sees(self, path: str) -> bool:
        return path in self.listing.tracked or path in self.listing.untracked

    def _snapshot(self) -> str:
        self._seed()
        indexing = self._git.start("ls-files", "-z")
        comparing = self._git.start("diff-files", "-z", "--name-only", "--ignore-submodules")
        try:
            listing = self.listing = self._list()
        finally:
            indexed, stale = set(indexing.fields()), set(comparing.fields())
        self._leave_out_home()
        # Git watches a file outside a sparse checkout again once it is there, and has no need to write that down.
        flagged = self._git.start("ls-files", "-z", "-v").fields() if self.copy["masked"] else []
        rewatched = {line[2:] for line in flagged if line[0] not in "HM"} - listing.unwatched
        wanted, disk = listing.tracked | listing.untracked, Disk(self.folder)
        due = (stale | rewatched | wanted - indexed) & wanted
        present = set(disk.files_among(due))
        # In a repository, a file that has not changed may have been tracked when it was last seen.
        doubtful = listing.untracked if self.repository or listing.nested else present & listing.untracked
        sniffed = (path for path in doubtful if disk.kind(path) == stat.S_IFREG)
        self.secrets = {path for path in sniffed if sensitive.holds_private_key(self.folder / path)}
        self.secrets.update(filter(sensitive.has_secret_name, listing.untracked))
        self.copy["uncovered"] = sorted(listing.untracked.intersection(self.copy["uncovered"]))
        staying = self.secrets.union(self.copy["uncovered"])
        listing.untracked -= staying
        dropped = (indexed - wanted) | ((due - present | staying) & indexed) | rewatched
        trees.set_entries(self._git, dict.fromkeys(dropped), len(self.store.empty))
        self._add(present - staying)
        self.copy["withheld"] += dropped
        self.copy["masked"] = bool(listing.unwatched)
        return self._git.text("write-tree")

    def _leave_out_home(self) -> None:
        """It has this PC's keys."""
        if self.store.home.path.is_relative_to(self.folder):
            way = self.store.home.path.relative_to(self.folder).as_posix() + "/"
            for paths in (self.listing.tracked, self.listing.untracked):
                paths.difference_update([path for path in paths if path.startswith(way)])

    def _add(self, paths: Collection[str]) -> None:
        git = self._git.using("core.bigFileThreshold=1", "pack.compression=1") if len(paths) >= _MANY else self._git
        if paths:
            git.output(
                "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=terminated(sorted(paths))
            )

    def _seed(self) -> None:
        """Start from the user's index whenever that has changed. It knows modes and files that the disk does not."""
        repository, seed = self.repository, self._seed_now()
        if not repository or not seed or (seed == self.copy["seed"] and self._index.exists()):
            return
        # Until it is whole, this must not pass for the index that is kept.
        self._use(self.store.scratch / "seeded")
        _copy_index(repository.index, self._current)
        entries: dict[str, trees.Entry | None] = {}
        if (last := self.copy["tree"]) and self.store.has(last):
            # Git takes a file's mode, where the disk has none, and its line endings from the entry that it replaces.
            remoded = set(self.copy["remoded"])
            differing = trees.changes_in(self._git.start("diff-index", "--cached", "-z", last).fields())
            entries = {path: old for path, (old, new) in differing.items() if old and (not new or path in remoded)}
            self.copy["remoded"] = sorted(remoded.intersection(entries))
        if (repository.objects.parent / "lfs").exists():
            entries |= dict.fromkeys(self._git.start("ls-files", "-z", ":(attr:filter=lfs)").fields())
        trees.set_entries(self._git, entries, len(self.store.empty))
        patiently(os.replace, self._current, self._index)
        self._use(self._index)
        self.copy["seed"], self.copy["masked"] = seed, True

    def _seed_now(self) -> list[int] | None:
        if not self.repository or self.repository.prefix or not self.repository.index.exists():
            return None
        facts = self.repository.index.stat()
        return [facts.st_ino, facts.st_size, facts.st_mtime_ns]


def _copy_index(source: Path, target: Path) -> None:
    """With its time, by which git knows the files that may have changed in the moment that it was written."""
    target.unlink(missing_ok=True)
    if source.exists():
        facts = source.stat()
        shutil.copyfile(source, target)
        os.utime(target, ns=(facts.st_atime_ns, facts.st_mtime_ns))
