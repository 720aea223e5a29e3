"""Turning what people and machines call things into names that the wire takes."""

import re
import unicodedata
from collections.abc import Callable, Iterable

NAME_CHARACTERS = 64


def name_from(text: str, longest: int = NAME_CHARACTERS) -> str:
    """The nearest valid name, or nothing if `text` has no letter or digit to make one from."""
    unaccented = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return re.sub(r"[^A-Za-z0-9._-]", "-", unaccented).lstrip("._-")[:longest]


def find_named[T](typed: str, candidates: Iterable[T], names: Callable[[T], Iterable[str]]) -> T | None:
    """The candidate that goes by exactly `typed`, or else the only one that does but for letter case."""
    nearly = []
    for candidate in candidates:
        known = list(names(candidate))
        if typed in known:
            return candidate
        if typed.lower() in map(str.lower, known):
            nearly.append(candidate)
    return nearly[0] if len(nearly) == 1 else None
