"""The command line."""

import argparse
from collections.abc import Callable, Collection
from pathlib import Path

from benchmarks.rows import ROWS
from benchmarks.tools import NAMES


def parse(arguments: list[str]) -> argparse.Namespace:
    rows = "\n".join(f"  {name:17}{row.__doc__.splitlines()[0]}" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure agent-bridge beside the other tools on PATH.\n"
        "Exits 1 if a measurement fails. A missed target is reported, and is no failure.",
        epilog=f"rows:\n{rows}\n\ntools:\n  {', '.join(NAMES)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--only", type=_some_of(ROWS), default=list(ROWS), metavar="ROW,...", help="run only these rows")
    add("--tools", type=_some_of(NAMES), default=NAMES, metavar="TOOL,...", help="ours runs whatever is named here")
    add("--rounds", type=_positive(int), default=3, metavar="N", help="rounds to take the median of (default: 3)")
    add("--scale", type=_positive(float), default=1.0, metavar="X", help="multiply sizes and counts, for a trial")
    add("--seed", type=int, default=1, metavar="N", help="what the inputs are generated from (default: 1)")
    add("--json", type=_new_file, metavar="FILE", help="also write the results, with every sample, here")
    add("--scratch", type=_folder, default="/var/tmp", metavar="DIR", help="on the disk to measure (default: /var/tmp)")
    return parser.parse_args(arguments)


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in chosen if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return chosen

    return names


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError("must be more than 0")
        return kind(text)

    return number


def _folder(text: str | Path) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def _new_file(text: str) -> Path:
    _folder(Path(text).parent)
    return Path(text)
