"""Windows will not move or delete a file that another program has open, as a virus scanner or an editor may."""

import contextlib
import os
import sys
import time
from collections.abc import Callable

# How that refusal is raised. Elsewhere it never happens, and this catches nothing.
HELD: tuple[type[OSError], ...] = (PermissionError,) if sys.platform == "win32" else ()

_GONE_OR_HELD = contextlib.suppress(FileNotFoundError, *HELD)
_PATIENCE_SECONDS = 2
_POLL_SECONDS = 0.02


def patiently[**P, T](change: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Make a change to a file, waiting out a reader that soon lets go. This blocks."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return change(*args, **kwargs)
        except HELD:
            time.sleep(_POLL_SECONDS)
    return change(*args, **kwargs)


def remove_unless_held(path: str | os.PathLike[str]) -> None:
    """For a file that does no harm if it stays, and may be gone already."""
    with _GONE_OR_HELD:
        os.unlink(path)
