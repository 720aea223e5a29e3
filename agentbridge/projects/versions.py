"""Which sends a copy's files already contain.

A clock gives, for each copy, the number of its latest send that is contained. Snapshots have no parents, so a send
never drags along the branches and files of those before it, and a store can forget old ones.
"""

from collections.abc import Iterable
from typing import TypedDict

Clock = dict[str, int]

MOST_COPIES = 64


class Version(TypedDict):
    # The copy that sent it, or None for a merge of sends that crossed.
    origin: str | None
    clock: Clock
    tree: str
    # The commit that was checked out.
    head: str | None


def name_of(version: Version) -> str:
    origin = version["origin"]
    return f"{origin}-{version['clock'][origin]}" if origin else version["tree"]


def within(inner: Clock, outer: Clock) -> bool:
    return all(outer.get(copy, 0) >= number for copy, number in inner.items())


def joined(one: Clock, other: Clock) -> Clock:
    """Numbers are times of sending, so what is dropped past the bound is the copy that has been silent longest."""
    both = {copy: max(one.get(copy, 0), other.get(copy, 0)) for copy in one | other}
    return dict(sorted(both.items(), key=lambda item: item[1])[-MOST_COPIES:])


def contains(clock: Clock, version: Version) -> bool:
    origin = version["origin"]
    return clock.get(origin, 0) >= version["clock"][origin] if origin else within(version["clock"], clock)


def completed(clock: Clock, known: list[Version]) -> Clock:
    """With all that its sends contain, which a PC that has lost its records no longer says."""
    for version in sorted(known, key=lambda version: -max(version["clock"].values())):
        if contains(clock, version):
            clock = joined(clock, version["clock"])
    return clock


def latest_common(one: Clock, other: Clock, known: list[Version]) -> list[Version]:
    """The versions that both contain and that no other such version does. Several mean that sends have crossed."""
    common = [version for version in known if contains(one, version) and contains(other, version)]
    latest: list[tuple[Version, Clock]] = []
    for version in common:
        if not any(contains(clock, version) for _, clock in latest):
            clock = completed(version["clock"], common)
            latest = [*(pair for pair in latest if not contains(clock, pair[0])), (version, clock)]
    return [version for version, _ in latest]


def frontier(clock: Clock, known: Iterable[Version]) -> list[Version]:
    """Each copy's latest send in `clock`. The last state that two copies share is always in one of their frontiers."""
    return [each for each in known if (origin := each["origin"]) and clock.get(origin) == each["clock"][origin]]
