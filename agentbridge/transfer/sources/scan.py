"""Walking what was selected, to list it and to refuse what cannot be sent. All of this blocks."""

import contextlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.home import Home
from agentbridge.system.folders import Folders, Place, is_link, listing
from agentbridge.text import one_line
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.faults import Fault
from agentbridge.transfer.sources import ignores
from agentbridge.transfer.sources.ignores import Rules
from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire import refusals
from agentbridge.wire.manifest import BULK_BOUNDS, alias, name_fault, weight
from agentbridge.wire.schema import utf16_length

_SKIPPED_LISTED = 200
# Ours, and those of a Node broker that has lived in the same home.
_SECRET_NAMES = ("agentbridge.*", "network", "network/keys.json*", "token", "dashboard-key", "*.db", "*.db-*")
_SECRET = "is one of the broker's own private files"
_LINK = "is a symbolic link"


def scan(
    selection: Selection, home: Home, most_entries: int, wanted: Callable[[], bool]
) -> tuple[Inventory, list[str]]:
    """Also gives a line for each unsafe entry that was left out. The walk ends early once it is not `wanted`."""
    walk = _Walk(selection, _secrets(home), most_entries, wanted)
    for path in selection.paths:
        walk.add_chosen(path)
    if not walk.found.manifest.paths:
        raise Fault("nothing is left to send", "Nothing is left to send: every path was excluded or unsafe.")
    unlisted = walk.skipped_count - len(walk.skipped)
    return walk.found, walk.skipped + ([f"and {unlisted:,} more"] if unlisted else [])


def _secrets(home: Home) -> set[tuple[int, int]]:
    """Known by identity, so that another name for one, by a hard link or a mount, gains nothing."""
    secrets = set()
    for path in (path for pattern in _SECRET_NAMES for path in home.path.glob(pattern)):
        with contextlib.suppress(FileNotFoundError):
            facts = path.stat()
            secrets.add((facts.st_dev, facts.st_ino))
    return secrets


class _Walk:
    def __init__(
        self, selection: Selection, secrets: set[tuple[int, int]], most_entries: int, wanted: Callable[[], bool]
    ) -> None:
        self.found = Inventory()
        self.skipped: list[str] = []
        self.skipped_count = 0
        self._selection = selection
        self._secrets = secrets
        self._most_entries = most_entries
        self._wanted = wanted
        self._tops: dict[str, str] = {}
        self._weight = 0
        # These are about the chosen path that is being walked.
        self._parent = ""
        self._excluded: list[Rules] = []

    def add_chosen(self, given: str) -> None:
        path = os.path.normpath(given)
        self._parent, name = os.path.split(path)
        if not name:
            raise Fault("a whole disk cannot be sent", f"{path} has no name to send it under. Name folders in it.")
        if self._tops.get(alias(name)) == path:
            return
        with Folders() as folders:
            place, facts = self._reach(folders, given, path)
            selection, is_folder = self._selection, stat.S_ISDIR(facts.st_mode)
            # As in `send-files * --exclude build`. A folder that is named alone is wanted, whatever it is called.
            by_name = len(selection.paths) > 1 or not is_folder
            if selection.exclude:
                self._excluded = [ignores.exclusions(selection.exclude, selection.cwd, path, by_name=by_name)]
            if ignores.ignored(self._excluded, name, is_folder):
                return
            if other := self._tops.get(alias(name)):
                advice = "Send them apart, or send a folder that holds both."
                raise Fault(refusals.UNSAFE_PATH, f"{other} and {path} would arrive under one name. {advice}")
            self._tops[alias(name)] = path
            self.found.parents[name] = self._parent
            gitignores = ignores.inherited_gitignores(path) if self._selection.gitignore and is_folder else []
            self._add(place, name, name, facts, gitignores)

    def _reach(self, folders: Folders, given: str, path: str) -> tuple[Place, os.stat_result]:
        name = os.path.basename(path)
        try:
            place = folders.locate(self._parent, name)
            facts = os.stat(place[1], dir_fd=place[0], follow_symlinks=False)
            direct = os.pardir not in Path(given).parts or os.path.realpath(given) == os.path.realpath(path)
            if direct and (self._selection.skip_unsafe or not is_link(facts)):
                if any((up.st_dev, up.st_ino) in self._secrets for up in map(os.stat, Path(path).parents)):
                    raise Fault(f"{name} {_SECRET}", f"{path} {_SECRET}, which are never sent.")
                return place, facts
        except UnicodeEncodeError:
            raise Fault(refusals.UNSAFE_PATH, f"{path} is not valid Unicode.") from None
        except OSError as error:
            if os.path.realpath(given) == path:
                local = f"Cannot read {path}: {error.strerror}. Check the path."
                raise Fault(f"cannot read {name}: {error.strerror}", local) from None
        local = f"{given} is, or goes through, a symbolic link. Send its real path: {os.path.realpath(given)}"
        raise Fault(refusals.FETCH_FORBIDDEN, local)

    def _add(self, place: Place, path: str, name: str, facts: os.stat_result, gitignores: list[Rules]) -> None:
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
                    self._unsafe(path, f"cannot be read ({error.strerror})")
                    return
                self._list(path, facts)
                self._add_contents(path, *contents, gitignores)

    def _add_contents(
        self, folder: str, descriptor: int | None, prefix: str, names: list[str], gitignores: list[Rules]
    ) -> None:
        if not self._wanted():
            raise Refusal(refusals.CANCELLED)
        if self._selection.gitignore:
            names = [name for name in names if name != ".git"]
            if ".gitignore" in names:
                spec = ignores.read_gitignore(descriptor, f"{prefix}.gitignore")
                gitignores = [*gitignores, Rules(spec, len(folder) + 1)]
        layers = gitignores + self._excluded
        aliases: set[str] = set()
        for name in names:
            path = f"{folder}/{name}"
            try:
                facts = os.stat(prefix + name, dir_fd=descriptor, follow_symlinks=False)
            except FileNotFoundError:
                continue
            except OSError as error:
                self._unsafe(path, f"cannot be read ({error.strerror})")
                continue
            if layers and ignores.ignored(layers, path, stat.S_ISDIR(facts.st_mode)):
                continue
            if (key := alias(name)) in aliases:
                self._unsafe(path, "has a name that differs from another only in case or accents")
                continue
            aliases.add(key)
            self._add((descriptor, prefix + name), path, name, facts, gitignores)

    def _fault_of(self, path: str, name: str, facts: os.stat_result) -> str | None:
        if is_link(facts):
            return _LINK
        if not stat.S_ISREG(facts.st_mode) and not stat.S_ISDIR(facts.st_mode):
            return "is a device, socket or pipe"
        if (facts.st_dev, facts.st_ino) in self._secrets:
            return _SECRET
        if path.count("/") >= BULK_BOUNDS.components or utf16_length(path) > limits.PATH_UNITS:
            return "has too long a path"
        return name_fault(name)

    def _unsafe(self, path: str, fault: str) -> None:
        if not self._selection.skip_unsafe:
            advice = "Leave it out with --exclude, or all such entries with --skip-unsafe."
            raise Fault(f"{path} {fault}", f"{os.path.join(self._parent, path)} {fault}. {advice}")
        self.skipped_count += 1
        if len(self.skipped) < _SKIPPED_LISTED:
            self.skipped.append(one_line(f"{path} {fault}"))

    def _list(self, path: str, facts: os.stat_result) -> None:
        manifest = self.found.manifest
        self._weight += weight(path)
        if len(manifest.paths) == self._most_entries or self._weight > limits.BULK_MANIFEST_WEIGHT:
            local = f"That is over the limit of {self._most_entries:,} files and folders, or of their names' length."
            raise Fault(refusals.MANIFEST_TOO_LARGE, f"{local} Send it in parts, or leave some out with --exclude.")
        self.found.add(path, facts)
