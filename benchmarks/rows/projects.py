"""Getting a working tree onto the other PC, until it is applied there."""

import collections
import itertools
import statistics
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.inputs import Source
from benchmarks.links import DIRECT, SLOW, Link
from benchmarks.projects import Commands, McpTools, Project
from benchmarks.race import settle, start_rivals, warm_up
from benchmarks.results import THE_SAME, Target, progress
from benchmarks.tools import OURS
from benchmarks.tools.ours import Ours

_USUAL_FILES = 1500
_COMMITS = 60
_RSYNCS = ["rsync-z", "rsync-master"]

# By our way and the rival.
_Targets = dict[tuple[str, str], Target]


def edits_slow_link(bench: Bench) -> None:
    """Three edited files of 1,500 at 100 Mbit/s and 30 ms, against rsync in place."""
    targets = {
        ("tools", "rsync-z"): Target("at least", 3),
        ("tools", "rsync-master"): Target("over", 1),
        ("commands", "rsync-z"): Target("at least", 1.5),
    }
    _race_edits(bench, _usual_project(bench), SLOW, 2 * bench.rounds, targets, Target("under", 10))


def edits(bench: Bench) -> None:
    """The same on loopback."""
    _race_edits(bench, _usual_project(bench), DIRECT, 2 * bench.rounds, {("tools", "rsync-z"): Target("at least", 1.5)})


def edits_big_tree(bench: Bench) -> None:
    """The same on loopback, in a tree of 50,000 files."""
    project = Project(bench, bench.inputs.excerpts(50_000), commits=1)
    _race_edits(
        bench, project, DIRECT, bench.rounds, {("tools", "rsync-z"): THE_SAME, ("commands", "rsync-z"): THE_SAME}
    )


def first_send(bench: Bench) -> None:
    """A project's first send and apply, on the slow link and on loopback, against a shallow clone."""
    source = _usual_project(bench).source
    for link in (SLOW, DIRECT):
        rivals, samples = start_rivals(bench, ["git"], link=link), collections.defaultdict(list)
        for _ in range(bench.rounds):
            # Brokers that had met the project would send only its changes.
            ours, copy = Ours(bench, link), _place_for(bench, source)
            warm_up(bench, ours)
            settle(source)
            samples[OURS].append(Commands(ours).carry(source.path, copy).whole)
            source.check(copy)
            for rival in rivals:
                settle(source)
                seconds, copy = rival.send(source)
                samples[rival.name].append(seconds)
                source.check(copy)
        medians = {name: bench.timing(f"{source.label}, {link}", name, samples[name]) for name in samples}
        bench.compare(f"two commands, {link},", medians[OURS], medians, ["git"], THE_SAME)


def apply(bench: Bench) -> None:
    """Applying three edited files of 1,500 and of 15,000, by command and by tool."""
    medians = collections.defaultdict(list)
    for count in (_USUAL_FILES, 10 * _USUAL_FILES):
        project, ours = Project(bench, bench.inputs.excerpts(count), commits=1), Ours(bench)
        path, copy = project.source.path, _place_for(bench, project.source)
        first = Commands(ours).carry(path, copy).applying
        bench.timing(f"a new folder, {project.source.label}, commands", OURS, [first])
        for way in (Commands(ours), McpTools(bench, ours)):
            samples = []
            for _ in range(1 + bench.rounds):
                project.edit()
                settle()
                samples.append(way.carry(path, copy).applying)
                project.source.check(copy)
            medians[way.name].append(bench.timing(f"3 edits, {project.source.label}, {way.name}", OURS, samples[1:]))
    for name, (small, large) in medians.items():
        bench.figure(f"cost of ten times the files, {name}", large / small, "x")


def _usual_project(bench: Bench) -> Project:
    return Project(bench, bench.inputs.modules(_USUAL_FILES), _COMMITS)


def _place_for(bench: Bench, source: Source) -> Path:
    return bench.folder() / source.path.name


def _race_edits(
    bench: Bench, project: Project, link: Link, rounds: int, targets: _Targets, kilobytes: Target | None = None
) -> None:
    """After each edit, one of our ways updates our copy and one of rsync's updates its own. Round 0 is a warm-up."""
    ours, path, chance = Ours(bench, link), project.source.path, bench.inputs.chance("turns")
    ways = [Commands(ours), McpTools(bench, ours)]
    rsyncs = start_rivals(bench, _RSYNCS, link=link)
    our_copy, their_copy = _place_for(bench, project.source), _place_for(bench, project.source)
    ways[0].carry(path, our_copy)
    if rsyncs:
        rsyncs[0].update(path, their_copy)
    seconds, carried = collections.defaultdict(list), collections.defaultdict(list)
    for _ in range(1 + rounds):
        for pair in itertools.zip_longest(ways, rsyncs):
            project.edit()
            for entrant in filter(None, chance.sample(pair, 2)):
                settle()
                before = link.carried()
                if entrant in ways:
                    copy, taken = our_copy, entrant.carry(path, our_copy).whole
                else:
                    copy, taken = their_copy, entrant.update(path, their_copy)
                seconds[entrant.name].append(taken)
                carried[entrant.name].append((link.carried() - before) / 1000)
                project.source.check(copy)
                progress(f"  {entrant.name:12}{taken:8.3f} s  {carried[entrant.name][-1]:,.1f} kB")
    for way in ways:
        work = f"3 edits, {project.source.label}, {way.name}"
        median = bench.timing(work, OURS, seconds[way.name][1:])
        medians = {rsync.name: bench.timing(work, rsync.name, seconds[rsync.name][1:]) for rsync in rsyncs}
        for rival in _RSYNCS:
            bench.compare(way.name, median, medians, [rival], targets.get((way.name, rival)))
    for entrant in (*ways, *rsyncs):
        target = kilobytes if entrant in ways else None
        bench.figure(f"on the wire, {entrant.name}", statistics.median(carried[entrant.name][1:]), "kB", target)
