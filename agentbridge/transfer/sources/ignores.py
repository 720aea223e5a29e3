"""Patterns that leave entries out of a transfer, written as in a .gitignore file."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import PathSpec

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.system.folders import open_to_read

# pathspec lets a pattern match any folder above a path, so `!conf/` would bring back all that is in conf. Git asks
# about each entry alone. Ending both pattern and path with a component that no sendable name has gives the same.
_FOLDER, _FILE, _EITHER = "/\x01d", "/\x01f", "/\x01?"

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
    "blank": " \t",
    "space": " \t",
}


class Rules(NamedTuple):
    """Patterns, and how to turn a manifest path into the path that they are about."""

    spec: "PathSpec[Any]"
    dropped: int
    prefix: str = ""


def ignored(layers: list[Rules], path: str, is_folder: bool) -> bool:
    """The last layer that has a view decides."""
    for spec, dropped, prefix in reversed(layers):
        verdict = spec.check_file(f"{prefix}{path[dropped:]}{_FOLDER if is_folder else _FILE}").include
        if verdict is not None:
            return bool(verdict)
    return False


def exclusions(patterns: list[str], cwd: str, chosen: str, *, by_name: bool) -> Rules:
    """For the path `chosen` and all in it.

    A pattern that leads from `cwd` to there is a path, as a shell completes it. Any other is about what is inside,
    and with `by_name` a bare name is about `chosen` too.
    """
    top = re.sub(r"[\\*?\[]", r"\\\g<0>", os.path.basename(chosen))
    lines = []
    for typed in filter(None, map(str.strip, patterns)):
        sign, pattern = ("!", typed[1:]) if typed.startswith("!") else ("", typed)
        pattern = pattern.replace(os.sep, "/")
        slash = "/" if pattern.endswith("/") else ""
        as_path = Path(os.path.normpath(os.path.join(cwd, pattern)))
        if "/" not in pattern.rstrip("/"):
            lines.append(f"{sign}**/{pattern}" if by_name else f"{sign}/{top}/**/{pattern}")
        elif as_path.is_relative_to(chosen):
            lines.append(f"{sign}/{'/'.join([top, *as_path.relative_to(chosen).parts])}{slash}")
        else:
            lines.append(f"{sign}/{top}/{pattern.removeprefix('./').lstrip('/')}")
        if not pattern.strip("/") or not _compile(lines[-1]):
            raise InvalidInput(f"The exclude pattern {typed!r} is not valid. Write it as in a .gitignore file.")
    return Rules(PathSpec([compiled for line in lines for compiled in _compile(line)]), 0)


def read_gitignore(folder: int | None, name: str) -> "PathSpec[Any]":
    """Like git, this passes over a file that it cannot read and a line that makes no sense."""
    lines = []

    def opener(path: str, _flags: int) -> int:
        return open_to_read((folder, path))

    with contextlib.suppress(OSError), open(name, encoding="utf-8-sig", errors="replace", opener=opener) as file:
        lines = file.read(limits.MIB).split("\n")
    return PathSpec([compiled for line in lines if not line.startswith("#") for compiled in _compile(line)])


def inherited_gitignores(folder: str) -> list[Rules]:
    """The rules that reach `folder` from higher up in its repository, outermost first."""
    path = Path(folder)
    repository = next((each for each in [path, *path.parents] if os.path.lexists(each / ".git")), None)
    if repository is None:
        return []
    files = [(repository, repository / ".git/info/exclude")]
    files += [(each, each / ".gitignore") for each in reversed(path.parents) if each.is_relative_to(repository)]
    layers = []
    for base, file in files:
        way_down = "".join(f"{part}/" for part in path.relative_to(base).parts)
        layers.append(Rules(read_gitignore(None, str(file)), len(path.name) + 1, way_down))
    return layers


def _compile(line: str) -> list[Any]:
    """The one pattern of a line, or none if it is blank or not valid."""
    sign, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
    pattern = re.sub(r"\[:([a-z]+):\]", lambda match: _CLASSES.get(match[1], match[0]), pattern)
    stripped = pattern.rstrip(" ")
    pattern = pattern[: len(stripped) + stripped.endswith("\\")]
    ending, pattern = _FOLDER if pattern.endswith("/") else _EITHER, pattern.removesuffix("/")
    if not pattern.strip("/"):
        return []
    anchored = f"/{pattern.removeprefix('/')}" if "/" in pattern else f"**/{pattern}"
    try:
        whole = f"{sign}{anchored}{'/*' if anchored.endswith('/**') else ''}{ending}"
        return [each for each in PathSpec.from_lines("gitignore", [whole]).patterns if each.include is not None]
    except (ValueError, re.error):
        return []
