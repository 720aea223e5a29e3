"""Sending files over loopback, beside other tools."""

import os
import tempfile

from benchmarks.bench import Bench
from benchmarks.inputs import GIB, MIB, Source
from benchmarks.race import check_and_discard, race_tools, settle, start_rivals, warm_up
from benchmarks.results import Target
from benchmarks.tools import OURS
from benchmarks.tools.ours import Ours

_WITHOUT_SSH = ["croc", "syncthing", "wormhole"]
_RIVALS = ["rsync", "rsync-fsync", "scp", *_WITHOUT_SSH]


def big_file(bench: Bench) -> None:
    """One incompressible file of 1 GiB."""
    medians = _race_everyone(bench, bench.inputs.big_file(), bench.rounds)
    bench.compare("speed", medians[OURS], medians, ["scp"], Target("at least", 1.2))
    bench.compare("speed", medians[OURS], medians, ["syncthing"], Target("at least", 2.2))
    bench.compare("speed", medians[OURS], medians, ["croc", "wormhole"], Target("at least", 2))
    bench.compare("speed", medians[OURS], medians, ["rsync-fsync"], Target("at least", 1.4))


def small_files(bench: Bench) -> None:
    """4,000 files of 0.2 to 8 kB."""
    _tree(bench, bench.inputs.small_files(), Target("at least", 2))


def mixed_tree(bench: Bench) -> None:
    """Python's standard library."""
    _tree(bench, bench.inputs.library(), Target("at least", 1))


def one_file(bench: Bench) -> None:
    """One file of 2 kB, which is mostly start-up."""
    medians = _race_everyone(bench, bench.inputs.small_file(), 3 * bench.rounds)
    bench.compare("speed", medians[OURS], medians, ["scp"], Target("over", 1))


def dirty_disk(bench: Bench) -> None:
    """100 small files just after another program wrote 2 GiB to that disk, against on a quiet one."""
    ours, source, size = Ours(bench), bench.inputs.small_files(100), bench.inputs.scaled(2 * GIB)
    warm_up(bench, ours)
    turns = [(_send_after(bench, ours, source, 0), _send_after(bench, ours, source, size)) for _ in range(bench.rounds)]
    quiet = bench.timing(source.label, OURS, [seconds for seconds, _ in turns])
    dirty = bench.timing(
        f"{source.label}, after {size / MIB:,.0f} MiB unsynced", OURS, [seconds for _, seconds in turns]
    )
    bench.figure("cost against a quiet disk", dirty / quiet, "x", Target("at most", 4))


def file_stream(bench: Bench) -> None:
    """file-stream-v1, the dialect for Node brokers, between two of ours."""
    tools = [Ours(bench, bulk=False), *start_rivals(bench, ["rsync-fsync"])]
    for source, ratio in ((bench.inputs.big_file(), 0.35), (bench.inputs.small_files(), 0.25)):
        medians = race_tools(bench, tools, source, bench.rounds)
        bench.compare(source.label, medians[OURS], medians, ["rsync-fsync"], Target("at least", ratio))


def _send_after(bench: Bench, ours: Ours, source: Source, unsynced_bytes: int) -> float:
    settle(source)
    block = os.urandom(MIB)
    with tempfile.TemporaryFile(dir=bench.folder(), buffering=0) as file:
        for _ in range(0, unsynced_bytes, MIB):
            file.write(block)
        delivery = ours.send(source)
    check_and_discard(source, delivery.copy)
    return delivery.seconds


def _tree(bench: Bench, source: Source, against_rsync: Target) -> None:
    medians = _race_everyone(bench, source, bench.rounds)
    bench.compare("speed", medians[OURS], medians, [*_WITHOUT_SSH, "scp"], Target("at least", 2))
    bench.compare("speed", medians[OURS], medians, ["rsync-fsync"], Target("at least", 2))
    bench.compare("speed", medians[OURS], medians, ["rsync"], against_rsync)


def _race_everyone(bench: Bench, source: Source, rounds: int) -> dict[str, float]:
    ours = Ours(bench)
    medians = race_tools(bench, [ours, *start_rivals(bench, _RIVALS)], source, rounds)
    ours.record_peak_memory()
    return medians
