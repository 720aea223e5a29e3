"""What a transfer holds, and which names every system can store."""

import functools
import re
import unicodedata
from typing import NamedTuple

import attrs

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.wire import refusals
from agentbridge.wire.schema import utf16_length

# In place of a size.
FOLDER = -1

_NAME_BYTES = 255
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\.|$)", re.IGNORECASE)


class Bounds(NamedTuple):
    entries: int
    components: int


BUNDLE_BOUNDS = Bounds(limits.BUNDLE_ENTRIES, limits.STREAM_COMPONENTS)
STREAM_BOUNDS = Bounds(limits.STREAM_ENTRIES, limits.STREAM_COMPONENTS)
BULK_BOUNDS = Bounds(limits.BULK_ENTRIES, limits.BULK_COMPONENTS)


@attrs.frozen
class Manifest:
    """Plain lists, since half a million objects would take several times the memory.

    The totals are worked out once, so ask for them only when the lists are complete.
    """

    paths: list[str] = attrs.Factory(list)
    sizes: list[int] = attrs.Factory(list)
    # When each entry was modified, in microseconds. Empty where times do not travel.
    times: list[int] = attrs.field(factory=list, eq=False)

    @functools.cached_property
    def files(self) -> int:
        return len(self.sizes) - self.sizes.count(FOLDER)

    @functools.cached_property
    def bytes(self) -> int:
        return sum(self.sizes) + self.sizes.count(FOLDER)

    @property
    def components(self) -> int:
        return max(path.count("/") for path in self.paths) + 1

    def check(self, bounds: Bounds) -> None:
        """Refuse what could not be published, whole, on any system."""
        folders = {"", *(path for path, size in zip(self.paths, self.sizes, strict=True) if size == FOLDER)}
        if self.components > bounds.components:
            raise Refusal(refusals.UNSAFE_PATH)
        for path in self.paths:
            parent, _, name = path.rpartition("/")
            if name_fault(name) or path[0] == "/" or utf16_length(path) > limits.PATH_UNITS:
                raise Refusal(refusals.UNSAFE_PATH)
            if parent not in folders:
                raise Refusal(refusals.MISSING_PARENT)
        # Last, since normalising is slow on names that are too long.
        if len(set(map(alias, self.paths))) < len(self.paths):
            raise Refusal(refusals.UNSAFE_PATH)


def name_fault(name: str) -> str | None:
    """What makes `name` unfit to be a component of a path, as the end of a sentence."""
    if not name or name[-1] in ". ":
        return "has a name that ends in a dot or a space"
    if _FORBIDDEN.search(name):
        return "has a character in its name that Windows forbids"
    if _DEVICE.match(name):
        return "has the name of a Windows device"
    try:
        return f"has a name of over {_NAME_BYTES} bytes" if len(name.encode()) > _NAME_BYTES else None
    except UnicodeEncodeError:
        return "has a name that is not valid Unicode"


def weight(path: str) -> int:
    """What a path counts towards a manifest's limit: the most bytes that its characters can take in memory."""
    return len(path) if path.isascii() else 4 * len(path)


def alias(path: str) -> str:
    """Paths with the same alias are one file on macOS or Windows."""
    if path.isascii():
        return path.lower()
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).casefold())
