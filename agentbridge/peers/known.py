"""The names that sessions have had, here and on paired PCs, so that an address means the same while they are away."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

# For each PC. The name that was taken longest ago makes way.
NAMES_REMEMBERED = 4096
_NAMES_COMPARED = 256


class Holder(NamedTuple):
    """The latest session to have had a name."""

    name: str
    id: str
    agent: str
    # Known only for this PC.
    folder: str = ""

    @property
    def is_job(self) -> bool:
        return self.id.startswith("job:")


class KnownNames:
    """`pc` is an instance id, or empty for this PC."""

    def __init__(self) -> None:
        self.on_change: list[Callable[[str, Holder], object]] = []
        # Until then, a name that is not found here may yet be known.
        self.recalled = False
        self._holders: dict[str, dict[str, Holder]] = defaultdict(dict)
        # By id, and by name in lower case. None where two names differ only in case.
        self._aliases: dict[str, dict[str, Holder | None]] = {}

    def recall(self, stored: Iterable[tuple[str, Holder]]) -> None:
        noted, self._holders = self._holders, defaultdict(dict)
        for pc, holder in stored:
            self._holders[pc][holder.name] = holder
        self._aliases.clear()
        self.recalled = True
        for pc, holders in noted.items():
            for holder in holders.values():
                self.note(pc, holder)

    def note(self, pc: str, holder: Holder) -> None:
        holders = self._holders[pc]
        if holders.get(holder.name) == holder:
            return
        holders.pop(holder.name, None)
        holders[holder.name] = holder
        if len(holders) > NAMES_REMEMBERED:
            del holders[next(iter(holders))]
        self._aliases.pop(pc, None)
        for notify in self.on_change if self.recalled else ():
            notify(pc, holder)

    def forget(self, pc: str, name: str) -> None:
        if self._holders[pc].pop(name, None):
            self._aliases.pop(pc, None)

    def find(self, pc: str, typed: str) -> Holder | None:
        """By its name, else by its id or by the only name that differs in letter case alone."""
        if holder := self._holders[pc].get(typed):
            return holder
        if pc not in self._aliases:
            aliases = self._aliases[pc] = {}
            for each in self._holders[pc].values():
                for alias in {each.name.lower(), each.id.lower()} - {""}:
                    aliases[alias] = None if alias in aliases else each
        return self._aliases[pc].get(typed.lower())

    def in_folder(self, folder: str) -> list[Holder]:
        return [holder for holder in self._holders[""].values() if holder.folder == folder and not holder.is_job]

    def nearest(self, pcs: Iterable[str], typed: str) -> tuple[str, str] | None:
        """The PC and the name that are most like `typed`, if any is like it. An earlier PC wins a tie."""
        names: dict[str, tuple[str, str]] = {}
        for pc in pcs:
            for name in list(self._holders[pc])[-_NAMES_COMPARED:]:
                names.setdefault(name.lower(), (pc, name))
        return next((names[match] for match in difflib.get_close_matches(typed.lower(), names, 1)), None)
