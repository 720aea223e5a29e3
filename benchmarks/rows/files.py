"""Sending files over loopback, beside other tools."""

from benchmarks.bench import Bench
from benchmarks.inputs import Source
from benchmarks.race import race_tools, start_rivals
from benchmarks.results import Target
from benchmarks.tools import OURS
from benchmarks.tools.ours import Ours

_WITHOUT_SSH = ["croc", "syncthing", "wormhole"]
_RIVALS = ["rsync", "rsync-fsync", "scp", *_WITHOUT_SSH]


def big_file(bench: Bench) -> None:
    """One incompressible file of 1 GiB."""
    medians = _race_everyone(bench, bench.inputs.big_file(), bench.rounds)
    bench.compare("speed", medians[OURS], medians, _WITHOUT_SSH, Target("at least", 2))
    bench.compare("speed", medians[OURS], medians, ["rsync-fsync"], Target("at least", 1.4))


def small_files(bench: Bench) -> None:
    """4,000 files of 0.2 to 8 kB."""
    _tree(bench, bench.inputs.small_files())


def mixed_tree(bench: Bench) -> None:
    """Python's standard library."""
    _tree(bench, bench.inputs.library())


def one_file(bench: Bench) -> None:
    """One file of 2 kB, which is mostly start-up."""
    medians = _race_everyone(bench, bench.inputs.small_file(), 3 * bench.rounds)
    bench.compare("speed", medians[OURS], medians, ["scp"], Target("over", 1))


def file_stream(bench: Bench) -> None:
    """file-stream-v1, the dialect for Node brokers, between two of ours."""
    tools = [Ours(bench, bulk=False), *start_rivals(bench, ["rsync-fsync"])]
    for source, ratio in ((bench.inputs.big_file(), 0.35), (bench.inputs.small_files(), 0.25)):
        medians = race_tools(bench, tools, source, bench.rounds)
        bench.compare(source.label, medians[OURS], medians, ["rsync-fsync"], Target("at least", ratio))


def _tree(bench: Bench, source: Source) -> None:
    medians = _race_everyone(bench, source, bench.rounds)
    bench.compare("speed", medians[OURS], medians, [*_WITHOUT_SSH, "scp"], Target("at least", 2))
    bench.compare("speed", medians[OURS], medians, ["rsync-fsync"], Target("at least", 2))
    bench.compare("speed", medians[OURS], medians, ["rsync"], Target("at least", 1))


def _race_everyone(bench: Bench, source: Source, rounds: int) -> dict[str, float]:
    ours = Ours(bench)
    medians = race_tools(bench, [ours, *start_rivals(bench, _RIVALS)], source, rounds)
    ours.record_peak_memory()
    return medians
