"""Whether speed and memory hold as the work grows."""

from benchmarks.bench import Bench
from benchmarks.inputs import GIB
from benchmarks.race import Entrant, race
from benchmarks.results import THE_SAME, Target
from benchmarks.tools.ours import Ours


def many_files(bench: Bench) -> None:
    """100,000 small files, against 10,000."""
    ours = Ours(bench)
    fewer, more = bench.inputs.small_files(10_000), bench.inputs.small_files(100_000)
    for_fewer, for_more = race(bench, [Entrant(ours, [fewer]), Entrant(ours, [more])], bench.rounds).values()
    growth = (for_more / more.files) / (for_fewer / fewer.files)
    bench.figure(f"cost per file at {more.files:,} against {fewer.files:,}", growth, "x", Target("at most", 1.3))
    ours.record_peak_memory(Target("under", 200))


def huge_file(bench: Bench) -> None:
    """One file of 8 GiB, against one of 1 GiB."""
    huge = bench.inputs.big_file(8 * GIB)
    bench.callback(bench.inputs.discard, huge)
    _against_one_file(bench, Entrant(Ours(bench), [huge]), bench.long_rounds)


def four_at_once(bench: Bench) -> None:
    """Four commands at once with 1 GiB each, against one."""
    others = [bench.inputs.big_file(number=number) for number in (1, 2, 3)]
    for source in others:
        bench.callback(bench.inputs.discard, source)
    _against_one_file(bench, Entrant(Ours(bench), [bench.inputs.big_file(), *others]), bench.rounds)


def _against_one_file(bench: Bench, heavy: Entrant, rounds: int) -> None:
    light = Entrant(heavy.tool, [bench.inputs.big_file()])
    medians = race(bench, [light, heavy], rounds)
    rates = {entrant: sum(source.bytes for source in entrant.sources) / medians[entrant] for entrant in medians}
    bench.figure(f"total rate against one {light.work}", rates[heavy] / rates[light], "x", THE_SAME)
    heavy.tool.record_peak_memory(Target("under", 120))
