"""The records that list what may be fetched from a PC. They ride on `file-stream`."""

from typing import Annotated, Literal

import attrs

from agentbridge.wire.files import WirePath
from agentbridge.wire.records import Sender
from agentbridge.wire.schema import Items, Name, Text, Whole

FEATURE = OP = "list"
PAGE_ENTRIES = 2000
# An entry may have a longer path than a fetch takes.
PATH_UNITS = 4096

_Path = Annotated[str, Text(1, PATH_UNITS)]
# Only files and directories can be fetched.
EntryKind = Literal["file", "directory", "link", "other"]


@attrs.frozen
class ListRequest:
    from_: Sender
    source: Name
    # A file, a folder or a glob. Without it, the fetch roots.
    path: WirePath | None = None
    # The `next` of the page before.
    after: _Path | None = None
    limit: Annotated[int, Whole(1, PAGE_ENTRIES)] = PAGE_ENTRIES


@attrs.frozen
class ListEntry:
    # Absolute.
    path: _Path
    kind: EntryKind
    size: int
    modified_at: int


@attrs.frozen
class ListPage:
    entries: Annotated[list[ListEntry], Items(0, PAGE_ENTRIES)]
    next: _Path | None = None
