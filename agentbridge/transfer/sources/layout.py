"""Where each chosen path goes inside a transfer."""

import os
from collections import defaultdict
from pathlib import PurePath

from agentbridge.transfer.faults import Fault
from agentbridge.wire import refusals
from agentbridge.wire.manifest import alias


def tops(paths: list[str]) -> dict[str, str]:
    """For each path, the top-level entry that is or holds it.

    A path goes under its own name. Those that share a name go under the folders that tell them apart, and so does
    whatever else was chosen in those folders.
    """
    top_of = {path: path for path in paths}
    while True:
        by_name = defaultdict(set)
        for top in top_of.values():
            by_name[alias(os.path.basename(top))].add(top)
        lifted = {top for namesakes in by_name.values() if len(namesakes) > 1 for top in _lift(namesakes)}
        if not lifted:
            return top_of
        for path, top in top_of.items():
            top_of[path] = next((up for up in map(str, reversed(PurePath(top).parents)) if up in lifted), top)


def clash(one: str, other: str) -> Fault:
    advice = "Send them in separate transfers."
    return Fault(refusals.UNSAFE_PATH, f"{one} and {other} would arrive under one name. {advice}")


def _lift(namesakes: set[str]) -> set[str]:
    """The entries that lead to them from the deepest folder that holds them all."""
    if len({os.path.normcase(PurePath(path).anchor) for path in namesakes}) == 1:
        depth = len(PurePath(os.path.commonpath(list(map(os.path.dirname, namesakes)))).parts)
        lifted = {str(PurePath(*PurePath(path).parts[: depth + 1])) for path in namesakes}
        if lifted != namesakes:
            return lifted
    raise clash(*sorted(namesakes)[:2])
