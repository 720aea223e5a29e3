"""What someone asked to have sent."""

import itertools
import os
from collections.abc import Iterable
from pathlib import PurePath
from typing import Annotated, Self

import attrs

from agentbridge.config import NetworkSettings
from agentbridge.errors import InvalidInput, Refusal
from agentbridge.system.cwd import ADVICE, DELETED
from agentbridge.transfer.sources import excludes
from agentbridge.wire import refusals
from agentbridge.wire.schema import Text

_Verbatim = Annotated[str, Text(verbatim=True)]


@attrs.frozen
class Selection:
    # Absolute. A `..` after a name is kept, since `link/..` is not where it seems to be.
    paths: list[_Verbatim]
    exclude: list[str] = attrs.Factory(list)
    gitignore: bool = False
    skip_unsafe: bool = False
    # The caller's folder. Exclude patterns that are paths start there, and no link inside it is followed.
    cwd: _Verbatim = ""
    # For `gitignore`: the caller's, as `system.git.settings` gives them.
    git_settings: list[_Verbatim] = attrs.Factory(list)
    # Only for another PC's request: the settings of those names when it came.
    fetch_roots: list[str] = attrs.Factory(list)
    private_folders: list[str] = attrs.Factory(list)

    @classmethod
    def of(
        cls,
        paths: list[str],
        cwd: str,
        exclude: list[str],
        gitignore: bool,
        skip_unsafe: bool,
        git_settings: Iterable[str] = (),
    ) -> Self:
        git_settings = list(git_settings)
        if not os.path.isabs(cwd) or any("\0" in path for path in [cwd, *paths, *git_settings]):
            raise InvalidInput("A path holds a NUL character, or the folder to start from is not absolute.")
        if cwd == DELETED and not all(map(os.path.isabs, paths)):
            raise InvalidInput(ADVICE)
        excludes.require_valid(exclude)
        return cls([_absolute(path, cwd) for path in paths], exclude, gitignore, skip_unsafe, cwd, git_settings)

    @classmethod
    def fetched(
        cls,
        paths: list[str],
        cwd: str,
        settings: NetworkSettings,
        exclude: Iterable[str] = (),
        skip_unsafe: bool = False,
    ) -> Self:
        """For another PC's request. Its paths are normalised, so that `require_within` sees what will be opened."""
        return cls(
            [os.path.normpath(os.path.join(cwd, path)) for path in paths],
            exclude=list(exclude),
            skip_unsafe=skip_unsafe,
            cwd=cwd,
            fetch_roots=settings.fetch_roots,
            private_folders=settings.private_folders,
        )

    def require_within(self, roots: list[str]) -> None:
        """By text alone, so that the answer says nothing of what exists. Links are refused when paths are opened."""
        if any("\0" in path or root_of(path, roots) is None for path in self.paths):
            raise Refusal(refusals.FETCH_FORBIDDEN)

    def require_allowed(self, settings: NetworkSettings) -> None:
        """For a request that was taken under earlier settings."""
        self.require_within(settings.fetch_roots)
        for folder in set(settings.private_folders).difference(self.private_folders):
            if root_of(folder, self.paths) or any(root_of(path, [folder]) for path in self.paths):
                raise Refusal(refusals.FETCH_FORBIDDEN)


def root_of(path: str, roots: list[str]) -> str | None:
    """The innermost of `roots` that is or holds `path`, by text alone."""
    path = os.path.join(os.path.normcase(path), "")
    holders = (root for root in roots if path.startswith(os.path.join(os.path.normcase(root), "")))
    return max(holders, key=len, default=None)


def _absolute(path: str, cwd: str) -> str:
    # Windows itself takes `..` by text.
    by_text = os.name == "nt" or os.pardir not in itertools.dropwhile(
        (os.curdir, os.pardir).__contains__, path.split("/")
    )
    return os.path.normpath(os.path.join(cwd, path)) if by_text else str(PurePath(cwd, path))
