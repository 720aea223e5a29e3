"""Telling a folder from another that later takes its place."""

import ctypes
import os
import sys

_CURRENT_FOLDER = -100
_STATX_BTIME = 0x800
_STATX_BYTES = 256
_STATX_BTIME_FIELD = slice(80, 92)


def birthmark(path: str | os.PathLike[str]) -> str:
    """It stays the same through edits and moves. A number alone would not do, since disks reuse them at once."""
    facts = os.stat(path)
    if sys.platform == "linux":
        answer = ctypes.create_string_buffer(_STATX_BYTES)
        if statx := getattr(ctypes.CDLL(None), "statx", None):
            statx(_CURRENT_FOLDER, os.fsencode(path), 0, _STATX_BTIME, answer)
        born: object = answer.raw[_STATX_BTIME_FIELD].hex()
    else:
        born = facts.st_birthtime
    return f"{facts.st_ino}@{born}"
