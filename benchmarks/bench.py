"""What a row works with: folders, servers that end with the row, and a place for its figures."""

import contextlib
import math
import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.inputs import Inputs
from benchmarks.processes import Process
from benchmarks.results import Figure, Results, Target, Timing, progress


class Bench(contextlib.ExitStack):
    def __init__(self, row: str, scratch: Path, inputs: Inputs, results: Results) -> None:
        super().__init__()
        self.inputs = inputs
        self.rounds = results.rounds
        # For work that lasts long enough to average itself.
        self.long_rounds = math.ceil(results.rounds / 3)
        self._row = row
        self._scratch = scratch
        self._results = results

    def has(self, tool: str) -> bool:
        return tool in self._results.tools

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="", dir=self._scratch))

    def start(self, *command: object, **options: Any) -> Process:
        return self.enter_context(Process(*command, **options))

    def timing(self, work: str, tool: str, seconds: list[float]) -> float:
        """Record the samples, and return their median."""
        median = statistics.median(seconds)
        self._results.timings.append(Timing(self._row, work, tool, median, seconds))
        return median

    def figure(self, what: str, value: float, unit: str, target: Target | None = None) -> None:
        self._results.figures.append(Figure(self._row, what, value, unit, target, []))

    def compare(
        self, what: str, ours: float, medians: dict[str, float], rivals: list[str], target: Target | None
    ) -> None:
        """Record how many times faster than the fastest of `rivals` we are."""
        measured = [medians[name] for name in rivals if name in medians]
        ratio = min(measured) / ours if measured else None
        against = rivals[0] if len(rivals) == 1 else f"the best of {', '.join(rivals)}"
        lacking = [name for name in rivals if name not in medians]
        self._results.figures.append(Figure(self._row, f"{what} against {against}", ratio, "x", target, lacking))

    def fail(self, reason: str) -> None:
        progress(f"  failed: {reason}")
        self._results.failures.append(f"{self._row}: {reason}")
