"""Putting changes into words."""

from collections.abc import Collection

from agentbridge.projects.trees import Changes
from agentbridge.text import one_line

_NAMED = 10
_NAME_LENGTH = 200


def some(paths: Collection[str]) -> str:
    named = ", ".join(one_line(path[:_NAME_LENGTH]) for path in list(paths)[:_NAMED])
    return f"{named} and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else named


def files(count: int) -> str:
    return f"{count:,} file{'' if count == 1 else 's'}"


def tally(changes: Changes) -> str:
    """Such as `3 files (2 edited, 1 new)`."""
    kinds = ["new" if not old else "edited" if new else "deleted" for old, new in changes.values()]
    parts = [f"{kinds.count(kind):,} {kind}" for kind in ("edited", "new", "deleted") if kind in kinds]
    return f"{files(len(kinds))} ({', '.join(parts)})" if parts else "no files"
