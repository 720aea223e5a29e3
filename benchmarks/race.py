"""Timing transfers so that every tool meets the same conditions."""

import contextlib
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs

from benchmarks.bench import Bench
from benchmarks.inputs import MIB, Source, files_in
from benchmarks.processes import Failed
from benchmarks.results import progress
from benchmarks.tools import OURS, TOOLS
from benchmarks.tools.tool import Tool

_SETTLE_SECONDS = 0.3
_WORTH_DELETING_BYTES = 4 * MIB


@attrs.frozen(eq=False)
class Entrant:
    """A tool, and what it sends: several sources go at once, each in a command of its own."""

    tool: Tool
    sources: list[Source]

    @property
    def work(self) -> str:
        return self.sources[0].label + (f", {len(self.sources)} at once" if len(self.sources) > 1 else "")


def start_rivals(bench: Bench, names: list[str], **options: object) -> list[Tool]:
    rivals = []
    for name in filter(bench.has, names):
        with _excusing_rival(bench, name):
            rivals.append(TOOLS[name](bench, **options))
    return rivals


def race_tools(bench: Bench, tools: list[Tool], source: Source, rounds: int) -> dict[str, float]:
    medians = race(bench, [Entrant(tool, [source]) for tool in tools], rounds)
    return {entrant.tool.name: median for entrant, median in medians.items()}


def race(bench: Bench, entrants: list[Entrant], rounds: int) -> dict[Entrant, float]:
    """Median seconds. Entrants take turns, in a new order each round, and a rival that fails drops out."""
    samples: dict[Entrant, list[float]] = {}
    for entrant in entrants:
        with _excusing_rival(bench, entrant.tool.name):
            warm_up(bench, entrant.tool)
            samples[entrant] = []
    chance = bench.inputs.chance("turns")
    for _ in range(rounds):
        for entrant in chance.sample(list(samples), len(samples)):
            earlier = samples.pop(entrant)
            with _excusing_rival(bench, entrant.tool.name):
                samples[entrant] = [*earlier, _run(entrant)]
    finishers = [entrant for entrant in entrants if entrant in samples]
    return {entrant: bench.timing(entrant.work, entrant.tool.name, samples[entrant]) for entrant in finishers}


def warm_up(bench: Bench, tool: Tool) -> None:
    """A first run pays for loading the program, and perhaps for compiling it."""
    tool.send(bench.inputs.small_file())


def settle(*sources: Source) -> None:
    """No run pays for the dirty pages of the one before it."""
    for source in sources:
        source.warm()
    os.sync()
    time.sleep(_SETTLE_SECONDS)


def check_and_discard(source: Source, copy: Path) -> None:
    """Small files stay until the suite ends, since ext4 may be slow to create files where many were just deleted."""
    try:
        source.check(copy)
    finally:
        for path in files_in(copy):
            if path.stat().st_size >= _WORTH_DELETING_BYTES:
                path.unlink()


def _run(entrant: Entrant) -> float:
    settle(*entrant.sources)
    with ThreadPoolExecutor(len(entrant.sources)) as pool:
        deliveries = list(pool.map(entrant.tool.send, entrant.sources))
    for source, delivery in zip(entrant.sources, deliveries, strict=True):
        check_and_discard(source, delivery.copy)
    seconds = max(delivery.seconds for delivery in deliveries)
    progress(f"  {entrant.tool.name:12}{seconds:8.3f} s  {entrant.work}")
    return seconds


@contextlib.contextmanager
def _excusing_rival(bench: Bench, name: str) -> Iterator[None]:
    try:
        yield
    except (Failed, OSError) as error:
        if name == OURS:
            raise
        bench.fail(f"{name}: {error}")
