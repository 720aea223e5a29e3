"""What someone asked to have sent."""

import os
from typing import Annotated, Self

import attrs

from agentbridge.errors import InvalidInput, Refusal
from agentbridge.wire import refusals
from agentbridge.wire.schema import Text


@attrs.frozen
class Selection:
    # Absolute, but not normalised: `link/..` is not where it seems to be.
    paths: list[Annotated[str, Text(verbatim=True)]]
    exclude: list[str] = attrs.Factory(list)
    gitignore: bool = False
    skip_unsafe: bool = False
    # Where exclude patterns that are paths start.
    cwd: Annotated[str, Text(verbatim=True)] = ""

    @classmethod
    def of(cls, paths: list[str], cwd: str, exclude: list[str], gitignore: bool, skip_unsafe: bool) -> Self:
        if not os.path.isabs(cwd) or any("\0" in path for path in [cwd, *paths]):
            raise InvalidInput("A path holds a NUL character, or the folder to start from is not absolute.")
        return cls([os.path.join(cwd, path) for path in paths], exclude, gitignore, skip_unsafe, cwd)

    @classmethod
    def fetched(cls, paths: list[str], cwd: str) -> Self:
        """For another PC's request. Its paths are normalised, so that `require_within` sees what will be opened."""
        return cls([os.path.normpath(os.path.join(cwd, path)) for path in paths])

    def require_within(self, roots: list[str]) -> None:
        """By text alone, so that the answer says nothing of what exists. Links are refused when paths are opened."""
        allowed = tuple(os.path.join(os.path.normcase(root), "") for root in roots)
        for path in self.paths:
            if "\0" in path or not os.path.join(os.path.normcase(path), "").startswith(allowed):
                raise Refusal(refusals.FETCH_FORBIDDEN)
