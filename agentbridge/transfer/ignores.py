"""Patterns that leave entries out of a transfer, written as in a .gitignore file."""

import contextlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.system.folders import Place, open_to_read


class Rules(NamedTuple):
    """Patterns, and how to turn a manifest path into the path that they are about."""

    spec: GitIgnoreSpec
    dropped: int
    prefix: str = ""


def ignored(layers: list[Rules], path: str, is_folder: bool) -> bool:
    """The last layer that has a view decides."""
    for spec, dropped, prefix in reversed(layers):
        verdict = spec.check_file(f"{prefix}{path[dropped:]}{'/' if is_folder else ''}").include
        if verdict is not None:
            return verdict
    return False


def exclusions(patterns: list[str], top: str) -> Rules:
    """For what is inside the folder `top`. People write a path from within it, or beginning with its name."""
    lines = [pattern.strip().replace(os.sep, "/").removeprefix("./") for pattern in patterns]
    lines += [line[len(top) :] for line in lines if line.startswith(f"{top}/") and line != f"{top}/"]
    try:
        return Rules(GitIgnoreSpec.from_lines(lines), len(top) + 1 if top else 0)
    except ValueError as error:
        raise InvalidInput(f"An exclude pattern is not valid: {error}. Write it as in a .gitignore file.") from None


def read_gitignore(place: Place) -> GitIgnoreSpec:
    """Like git, this passes over a file that it cannot read and a line that makes no sense."""
    spec = GitIgnoreSpec.from_lines([])
    with contextlib.suppress(OSError), open(open_to_read(place), encoding="utf-8-sig", errors="replace") as file:
        patterns: list[Any] = []
        for line in file.read(limits.MIB).splitlines():
            with contextlib.suppress(ValueError):
                patterns += GitIgnoreSpec.from_lines([line]).patterns
        spec = GitIgnoreSpec(patterns)
    return spec


def inherited_gitignores(folder: str) -> list[Rules]:
    """The rules that reach `folder` from higher up in its repository, outermost first."""
    path = Path(folder)
    repository = next((each for each in [path, *path.parents] if os.path.lexists(each / ".git")), None)
    if repository is None:
        return []
    files = [(repository, repository / ".git/info/exclude")]
    files += [(each, each / ".gitignore") for each in reversed(path.parents) if each.is_relative_to(repository)]
    return [
        Rules(
            read_gitignore((None, str(file))),
            len(path.name) + 1,
            "".join(f"{p}/" for p in path.relative_to(base).parts),
        )
        for base, file in files
    ]
