"""What a run found."""

import operator
import sys

import attrs

_COMPARISONS = {"at least": operator.ge, "over": operator.gt, "under": operator.lt, "at most": operator.le}


@attrs.frozen
class Timing:
    row: str
    work: str
    tool: str
    median: float
    seconds: list[float]


@attrs.frozen
class Target:
    comparison: str
    bound: float

    def is_met_by(self, value: float) -> bool:
        return _COMPARISONS[self.comparison](value, self.bound)


# Two timings of the same work differ by about a tenth.
THE_SAME = Target("at least", 0.9)


@attrs.frozen
class Figure:
    """`value` is None if it could not be measured. `lacking` names the tools that its target needs and did not get."""

    row: str
    what: str
    value: float | None
    unit: str
    target: Target | None
    lacking: list[str]
    verdict: str = attrs.field(init=False)

    @verdict.default
    def _judge(self) -> str:
        if self.target is None:
            return ""
        if self.value is None:
            return "not judged"
        if not self.target.is_met_by(self.value):
            return "missed"
        return "not judged" if self.lacking else "met"


@attrs.define
class Results:
    hardware: str
    rounds: int
    scale: float
    seed: int
    seconds: float = 0
    tools: dict[str, str] = attrs.Factory(dict)
    skipped: dict[str, str] = attrs.Factory(dict)
    timings: list[Timing] = attrs.Factory(list)
    figures: list[Figure] = attrs.Factory(list)
    failures: list[str] = attrs.Factory(list)


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
