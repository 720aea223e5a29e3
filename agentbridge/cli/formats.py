"""Sizes, times and tables as people read them."""

import time
from collections.abc import Iterable, Sequence

from agentbridge.text import one_line

_LAST_SECOND = 2**34


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(amount: float) -> str:
    if amount < 1024:
        return f"{amount:.0f} B"
    for unit in ("KiB", "MiB", "GiB"):
        amount /= 1024
        if amount < 1024:
            return f"{amount:.1f} {unit}"
    return f"{amount / 1024:,.1f} TiB"


def files(number: int, amount: float) -> str:
    return f"{count(number, 'file')} ({size(amount)})"


def duration(milliseconds: float) -> str:
    seconds = max(0, round(milliseconds / 1000))
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return count(round(seconds / length), unit)
    return count(seconds, "second")


def ago(epoch_ms: float) -> str:
    elapsed = time.time() * 1000 - epoch_ms
    return "just now" if elapsed < 2000 else f"{duration(elapsed)} ago"


def moment(epoch_ms: float) -> str:
    # Another PC chose the number, and the calendar functions take only some.
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(min(epoch_ms / 1000, _LAST_SECOND)))


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Aligned lines, one for each row whatever its cells hold. A column of empty cells is left out."""
    body = [[one_line(str(cell)) for cell in row] for row in rows]
    columns = [column for column in zip(headings, *body, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in zip(*columns, strict=True)]
