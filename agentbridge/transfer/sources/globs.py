"""Matching a pattern against a tree while it is walked, one name at a time.

Patterns also come from other PCs. One regular expression for a whole path, as libraries for .gitignore files make,
can take years over `*a*a*a*a*a*a*a*a*b`, and stop the broker meanwhile. Those of `fnmatch` never backtrack so.
"""

import fnmatch
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

ANY_FOLDERS = "**"

_WILDCARD = re.compile(r"[*?\[]")


class Glob(NamedTuple):
    """A pattern as it stands in one folder."""

    # For each component. None stands for any number of folders.
    tests: list[Callable[[str], object] | None]
    # The components that a name in this folder may match. With none, nothing further down matches either.
    positions: frozenset[int]

    @classmethod
    def of(cls, components: list[str]) -> Glob:
        if components[-1] == ANY_FOLDERS:
            components = [*components, "*"]
        return cls([_test(component) for component in components], frozenset())._at([0])

    def matches(self, name: str) -> bool:
        test = self.tests[-1]
        return len(self.tests) - 1 in self.positions and test is not None and bool(test(name))

    def inside(self, folder: str) -> Glob:
        reached = []
        for position in self.positions - {len(self.tests) - 1}:
            if (test := self.tests[position]) is None:
                reached.append(position)
            elif test(folder):
                reached.append(position + 1)
        return self._at(reached)

    def _at(self, reached: Iterable[int]) -> Glob:
        positions: set[int] = set()
        for position in reached:
            while position not in positions:
                positions.add(position)
                position += self.tests[position] is None
        return Glob(self.tests, frozenset(positions))


def has_wildcard(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def _test(component: str) -> Callable[[str], object] | None:
    if component == ANY_FOLDERS:
        return None
    return re.compile(fnmatch.translate(component)).match if has_wildcard(component) else component.__eq__
