"""What was left out of a transfer, in a few lines however much it was."""

from collections.abc import Iterable

from agentbridge.text import one_line
from agentbridge.wire.schema import clip

_UNSAFE_LISTED = 200
_NAMED_IN_A_LINE = 12
_LINE_UNITS = 512
_NAMES_UNITS = 400


class Sample:
    """Some of many paths, those nearest the top first."""

    def __init__(self, most: int = _NAMED_IN_A_LINE) -> None:
        self.count = 0
        self._most = most
        self._paths: list[str] = []

    def add(self, path: str) -> None:
        self.count += 1
        self._paths.append(path)
        if len(self._paths) > 100 * self._most:
            self._paths = self.nearest()

    def nearest(self) -> list[str]:
        return sorted(self._paths, key=lambda path: path.count("/"))[: self._most]


class Omissions:
    def __init__(self) -> None:
        self.unsafe = Sample(_UNSAFE_LISTED)
        self.ignored = Sample()
        self.excluded = Sample()

    def __bool__(self) -> bool:
        return bool(self.unsafe.count or self.ignored.count or self.excluded.count)

    def lines(self, unmatched: Iterable[str]) -> list[str]:
        lines = self.unsafe.nearest()
        if unlisted := self.unsafe.count - len(lines):
            lines.append(f"and {unlisted:,} more")
        for option, sample in ("--gitignore", self.ignored), ("--exclude", self.excluded):
            if sample.count:
                lines.append(f"by {option}: {_some(sample.nearest(), sample.count)}")
        if patterns := list(unmatched):
            advice = " (a comma does not separate patterns)" if any("," in each for each in patterns) else ""
            lines.append(f"--exclude matched nothing: {_some(patterns, len(patterns))}{advice}")
        return [clip(one_line(line), _LINE_UNITS) for line in lines]


def _some(names: list[str], count: int) -> str:
    while len(names) > 1 and sum(map(len, names)) > _NAMES_UNITS:
        names = names[: len(names) // 2]
    shown = ", ".join(clip(one_line(name), _NAMES_UNITS) for name in names)
    return f"{shown} and {count - len(names):,} more" if count > len(names) else shown
