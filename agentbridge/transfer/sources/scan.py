"""Walking what was selected, to list it and to refuse what cannot be sent. All of this blocks."""

import contextlib
import os
import stat
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.home import Home
from agentbridge.system.folders import Place, is_link, listing
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.faults import Fault, is_passing
from agentbridge.transfer.sources import excludes, layout
from agentbridge.transfer.sources.excludes import Excludes, Rule
from agentbridge.transfer.sources.guard import LINK, SECRET, Guard, link_refusal
from agentbridge.transfer.sources.ignores import GitListing, Tree
from agentbridge.transfer.sources.omissions import Omissions
from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire import refusals
from agentbridge.wire.manifest import BULK_BOUNDS, alias, name_fault, weight
from agentbridge.wire.schema import utf16_length

_WAYS_AROUND = "Leave it out with --exclude, or all such entries with --skip-unsafe"


def scan(
    selection: Selection, home: Home, most_entries: int, wanted: Callable[[], bool]
) -> tuple[Inventory, list[str]]:
    """Also gives lines that say what was left out. The walk ends early once it is not `wanted`."""
    with (
        Guard(selection, home) as guard,
        GitListing(selection.git_settings, skip_unreadable=selection.skip_unsafe) as git,
    ):
        return _Walk(selection, guard, git, most_entries, wanted).run()


class _Chosen(NamedTuple):
    given: str
    facts: os.stat_result
    # What git lists in it, or None if git is not asked.
    tree: Tree | None = None


class _Walk:
    def __init__(
        self, selection: Selection, guard: Guard, git: GitListing, most_entries: int, wanted: Callable[[], bool]
    ) -> None:
        self._selection = selection
        self._guard = guard
        self._git = git
        self._most_entries = most_entries
        self._wanted = wanted
        self._excludes = Excludes(selection.exclude)
        self._found = Inventory()
        self._left_out = Omissions()
        self._weight = 0
        # The folder that holds the top-level entry which is being walked.
        self._parent = ""

    def run(self) -> tuple[Inventory, list[str]]:
        chosen = self._choose()
        if self._selection.gitignore:
            chosen = self._without_ignored(chosen)
        self._add_chosen(chosen)
        lines = self._left_out.lines(self._excludes.unmatched)
        # A folder that is simply empty goes as it is.
        if not self._found.manifest.files and (self._left_out or self._selection.gitignore):
            text = f"No file is left to send. Left out: {'; '.join(lines[:5])}" if lines else "There is no file to send"
            raise Fault(text, f"{text}.")
        return self._found, lines

    def _choose(self) -> dict[str, _Chosen]:
        """By real path, those that are not excluded."""
        chosen = {}
        for given in self._selection.paths:
            self._require_wanted()
            path, facts = self._guard.reach(given)
            name, one = os.path.basename(path), _Chosen(given, facts)
            if not name:
                raise Fault("a whole disk cannot be sent", f"{path} has no name to send it under. Name folders in it.")
            if self._excludes.leave_out(self._rules(path, one), name, stat.S_ISDIR(facts.st_mode)):
                self._left_out.excluded.add(name)
            else:
                chosen[path] = one
        return chosen

    def _rules(self, path: str, one: _Chosen) -> list[Rule]:
        # Another PC knows a path as a refusal gave it, from the top of the transfer.
        starts = [self._selection.cwd, *([os.path.dirname(path)] if self._selection.fetch_roots else [])]
        return self._excludes.rules([path, one.given], starts, by_name=not self._is_lone_folder(one.facts))

    def _is_lone_folder(self, facts: os.stat_result) -> bool:
        """Such a one is wanted whatever it is called. Any other path may be from the shell's `*`."""
        return len(self._selection.paths) == 1 and stat.S_ISDIR(facts.st_mode)

    def _without_ignored(self, chosen: dict[str, _Chosen]) -> dict[str, _Chosen]:
        kept: dict[str, _Chosen] = {}
        by_folder = defaultdict(list)
        for path, one in chosen.items():
            if self._is_lone_folder(one.facts):
                return {path: one._replace(tree=self._git.everything_in(path))}
            by_folder[os.path.dirname(path)].append(os.path.basename(path))
        for folder, names in by_folder.items():
            self._require_wanted()
            tree = self._git.among(folder, names)
            for name in names:
                path = os.path.join(folder, name)
                if name in tree:
                    kept[path] = chosen[path]._replace(tree=tree[name])
                else:
                    self._left_out.ignored.add(name)
        return kept

    def _add_chosen(self, chosen: dict[str, _Chosen]) -> None:
        # By alias of its path in the transfer: each chosen path, and each folder on the way to one.
        placed: dict[str, str] = {}
        for target, top in layout.tops(list(chosen)).items():
            self._parent = os.path.dirname(top)
            names = (os.path.basename(top) + target[len(top) :]).split(os.sep)
            for depth in range(1, len(names) + 1):
                path, source = "/".join(names[:depth]), os.path.join(self._parent, *names[:depth])
                if alias(path) not in placed:
                    placed[alias(path)] = source
                    self._add_on_the_way(path, source, chosen.get(source))
                elif placed[alias(path)] != source:
                    raise layout.clash(placed[alias(path)], source)
                if source in chosen:
                    break

    def _add_on_the_way(self, path: str, source: str, one: _Chosen | None) -> None:
        """A chosen path with all that is in it, or else only the folder that leads to one."""
        (folder, name), facts = os.path.split(source), self._guard.look_at(source)
        if one:
            rules = self._rules(source, one) if stat.S_ISDIR(facts.st_mode) else []
            self._add(self._guard.locate(folder, name), path, name, facts, rules, one.tree)
        elif fault := self._fault_of(path, name, facts):
            raise Fault(f"{path} {fault}", f"{source} {fault}. Send what is in it in a separate transfer.")
        else:
            self._list(path, facts)

    def _add(
        self, place: Place, path: str, name: str, facts: os.stat_result, rules: list[Rule], tree: Tree | None
    ) -> None:
        if fault := self._fault_of(path, name, facts):
            self._unsafe(path, fault)
        elif not os.access(place[1], os.R_OK, dir_fd=place[0]):
            self._unsafe(path, "cannot be read")
        elif stat.S_ISREG(facts.st_mode):
            self._list(path, facts)
        else:
            with contextlib.ExitStack() as stack:
                try:
                    contents = stack.enter_context(listing(place))
                except OSError as error:
                    self._unreadable(path, error)
                    return
                self._list(path, facts)
                self._add_contents(path, *contents, excludes.inside(rules, name), tree)

    def _add_contents(
        self, folder: str, descriptor: int | None, prefix: str, names: list[str], rules: list[Rule], tree: Tree | None
    ) -> None:
        self._require_wanted()
        if tree is not None:
            if not tree and ".git" in names:
                tree = self._git.everything_in(os.path.join(self._parent, *folder.split("/")))
            self._note_ignored(folder, names, rules, tree)
            # Git's spelling, which on macOS and Windows may differ from the disk's in case and accents.
            names = sorted(tree)
        aliases: set[str] = set()
        for name in names:
            path = f"{folder}/{name}"
            try:
                facts = os.stat(prefix + name, dir_fd=descriptor, follow_symlinks=False)
            except FileNotFoundError:
                continue
            except OSError as error:
                self._unreadable(path, error)
                continue
            is_folder = stat.S_ISDIR(facts.st_mode)
            if is_folder and self._guard.is_private(facts):
                continue
            if rules and self._excludes.leave_out(rules, name, is_folder):
                self._left_out.excluded.add(path)
            elif (key := alias(name)) in aliases:
                self._unsafe(path, "has a name that differs from another only in case or accents")
            else:
                aliases.add(key)
                self._add((descriptor, prefix + name), path, name, facts, rules, None if tree is None else tree[name])

    def _note_ignored(self, folder: str, names: list[str], rules: list[Rule], tree: Tree) -> None:
        if unlisted := [name for name in names if name not in tree]:
            listed = set(map(alias, tree))
            for name in unlisted:
                if alias(name) not in listed:
                    excluded = self._excludes.leave_out(rules, name, is_folder=True)
                    (self._left_out.excluded if excluded else self._left_out.ignored).add(f"{folder}/{name}")

    def _fault_of(self, path: str, name: str, facts: os.stat_result) -> str | None:
        if is_link(facts):
            return LINK
        if not stat.S_ISREG(facts.st_mode) and not stat.S_ISDIR(facts.st_mode):
            return "is a device, socket or pipe"
        if self._guard.is_secret(facts):
            return SECRET
        if path.count("/") >= BULK_BOUNDS.components or utf16_length(path) > limits.PATH_UNITS:
            return "has too long a path"
        return name_fault(name)

    def _unreadable(self, path: str, error: OSError) -> None:
        if is_passing(error):
            raise error
        self._unsafe(path, f"cannot be read ({error.strerror})")

    def _unsafe(self, path: str, fault: str) -> None:
        if self._selection.skip_unsafe:
            self._left_out.unsafe.add(f"{path} {fault}")
            return
        source, fetched = os.path.join(self._parent, *path.split("/")), bool(self._selection.fetch_roots)
        if fault == LINK and not fetched:
            raise link_refusal(source, source, f"{_WAYS_AROUND}. ")
        public = f"{path} {fault}. {_WAYS_AROUND}" if fetched else f"{path} {fault}"
        raise Fault(public, f"{source} {fault}." if fetched else f"{source} {fault}. {_WAYS_AROUND}.")

    def _list(self, path: str, facts: os.stat_result) -> None:
        self._weight += weight(path)
        if len(self._found.manifest.paths) == self._most_entries or self._weight > limits.BULK_MANIFEST_WEIGHT:
            local = f"That is over the limit of {self._most_entries:,} files and folders, or of their names' length."
            raise Fault(refusals.MANIFEST_TOO_LARGE, f"{local} Send it in parts, or leave some out with --exclude.")
        if "/" not in path:
            self._found.parents[path] = self._parent
        self._found.add(path, facts)

    def _require_wanted(self) -> None:
        if not self._wanted():
            raise Refusal(refusals.CANCELLED)
