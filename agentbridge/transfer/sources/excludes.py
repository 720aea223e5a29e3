"""Patterns that leave entries out of a transfer, written as in a .gitignore file."""

import glob
import os
import re
from typing import NamedTuple

from agentbridge.errors import InvalidInput
from agentbridge.transfer.sources.globs import ANY_FOLDERS, Glob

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


class Rule(NamedTuple):
    typed: str
    glob: Glob


class Excludes:
    def __init__(self, patterns: list[str]) -> None:
        self._patterns = list(filter(None, map(str.strip, patterns)))
        self.unmatched = dict.fromkeys(self._patterns)

    def rules(self, spellings: list[str], starts: list[str], *, by_name: bool) -> list[Rule]:
        """As they stand in the folder that holds a chosen path. The first of its `spellings` is the real one.

        A pattern that leads there from one of `starts` is a path, as a shell completes it. Any other is about what
        is inside, and with `by_name` a bare name is about the chosen path too.
        """
        top = glob.escape(os.path.basename(spellings[0]))
        rules = []
        for typed in self._patterns:
            pattern = typed.removeprefix("!").replace(os.sep, "/").rstrip("/")
            if "/" not in pattern:
                components = [*([] if by_name else [top]), ANY_FOLDERS, *_components(pattern)]
            else:
                components = [top, *_components(_from_inside(pattern, spellings, starts))]
            rules.append(Rule(typed, Glob.of(components)))
        return rules

    def leave_out(self, rules: list[Rule], name: str, is_folder: bool) -> bool:
        """The last rule that matches decides."""
        verdict = False
        for typed, pattern in rules:
            if pattern.matches(name) and (is_folder or not typed.endswith(("/", os.sep))):
                self.unmatched.pop(typed, None)
                verdict = not typed.startswith("!")
        return verdict


def inside(rules: list[Rule], folder: str) -> list[Rule]:
    return [Rule(typed, deeper) for typed, pattern in rules if (deeper := pattern.inside(folder)).positions]


def require_valid(patterns: list[str]) -> None:
    for typed in filter(None, map(str.strip, patterns)):
        if not typed.removeprefix("!").strip("/" + os.sep):
            raise InvalidInput(f"The exclude pattern {typed!r} is not valid. Write it as in a .gitignore file.")


def _from_inside(pattern: str, spellings: list[str], starts: list[str]) -> str:
    for start in starts:
        as_path = os.path.join(os.path.normpath(os.path.join(start, pattern)), "")
        for chosen in spellings:
            if os.path.normcase(as_path).startswith(os.path.normcase(chosen + os.sep)):
                return as_path[len(chosen) :].replace(os.sep, "/")
    return pattern


def _components(pattern: str) -> list[str]:
    """In the spelling of `fnmatch`."""
    pattern = re.sub(r"\[:([a-z]+):\]", lambda match: _CLASSES.get(match[1], match[0]), pattern)
    pattern = re.sub(r"\\(.)|\[\^", lambda match: glob.escape(match[1]) if match[1] else "[!", pattern)
    return [component for component in pattern.split("/") if component not in ("", os.curdir)]
