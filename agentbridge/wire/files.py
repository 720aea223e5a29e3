"""The records that carry files: the one-record bundle, file-stream-v1, and the bulk dialect's additions to it."""

from typing import Annotated, Any, Literal

import attrs
import pybase64

from agentbridge import limits
from agentbridge.results import Status
from agentbridge.wire.manifest import FOLDER
from agentbridge.wire.records import Request, Sender
from agentbridge.wire.schema import Document, Hex64, Items, Label, Name, Text, Uuid, Whole

Kind = Literal["file", "directory"]
# A lone surrogate is kept, so that it fails the transfer instead of naming another file.
WirePath = Annotated[str, Text(1, limits.PATH_UNITS, verbatim=True)]
Index = Annotated[int, Whole(0, limits.STREAM_ENTRIES - 1)]

PAGE_ENTRIES = 4096
FRAME_PIECES = 1024
NOTE_CHARACTERS = 32_000

# The feature that brings covers, times, files for a peer that has left, and leaving things out of a fetch.
QUEUE = "queue"
# Frames and pages of the manifest may be compressed.
ZSTD = "zstd"
# A frame may come in slices, and may follow a first offer that is not yet answered.
EAGER = "eager"


def decode_base64(text: str) -> bytes | None:
    """None unless `text` is canonical."""
    try:
        data = pybase64.b64decode(text, validate=True)
    except ValueError:
        return None
    # Only the last group can have a second spelling.
    last_group = pybase64.b64encode_as_string(data[max(0, len(text) // 4 * 3 - 3) :])
    return data if not len(text) % 4 and last_group == text[-4:] else None


@attrs.frozen
class BundleEntry:
    kind: Kind = attrs.field()
    path: WirePath
    data: Annotated[str, Text(0, 1_398_104)] | None = None
    sha256: Hex64 | None = None

    @kind.validator
    def _has_content(self, _field: Any, kind: str) -> None:
        if kind == "file" and None in (self.data, self.sha256):
            raise ValueError("must have data and sha256")


@attrs.frozen
class Bundle:
    id: Uuid
    to: Name
    from_: Sender
    entries: Annotated[list[BundleEntry], Items(1, limits.BUNDLE_ENTRIES)]


@attrs.frozen
class Files(Request):
    transfer: Bundle


@attrs.frozen
class Envelope:
    kind: Literal["request", "response", "heartbeat"]
    id: Uuid
    rid: Uuid
    op: str | None = None


@attrs.frozen
class Answer:
    offsets: Annotated[list[int], Items(0, limits.STREAM_ENTRIES)] | None = None
    status: Status | None = None
    # In the bulk dialect: the entries that `offsets` are for.
    entries: Annotated[list[int], Items(0, limits.STREAM_ENTRIES)] | None = None
    # Also in the bulk dialect: how long the receiver spent on a frame.
    held_ms: float | None = None
    # And when the frame came, by a clock of the receiver's that never steps.
    arrived_ms: float | None = None


@attrs.frozen
class Response:
    data: Document = attrs.Factory(dict)
    error: Annotated[str, Text(0, limits.STREAM_ERROR_UNITS)] = ""


@attrs.frozen
class Entry:
    path: WirePath
    kind: Kind
    size: int


@attrs.frozen
class Offer:
    from_: Sender
    to: Name
    entries: Annotated[list[Entry], Items(1, limits.STREAM_ENTRIES)]


@attrs.frozen
class Chunk:
    index: Index
    offset: int
    data: Annotated[str, Text(0, 349_528, verbatim=True)]
    sha256: Hex64


@attrs.frozen
class FinishFile:
    index: Index
    sha256: Hex64


@attrs.frozen
class NoFields:
    pass


@attrs.frozen
class Abort:
    error: Annotated[str, Text(1, limits.STREAM_ERROR_UNITS)]


@attrs.frozen
class Fetch:
    from_: Sender
    source: Name
    paths: Annotated[list[WirePath], Items(1, limits.STREAM_ENTRIES)]
    # Both come with QUEUE.
    exclude: Annotated[list[Label], Items(0, limits.STREAM_ENTRIES)] | None = None
    skip_unsafe: bool | None = None


@attrs.frozen
class Project:
    name: Annotated[str, Text(1, 255)]
    summary: Annotated[str, Text(0, 2000)]
    changed: Annotated[list[Annotated[str, Text(0, 256)]], Items(0, 200)] = attrs.Factory(list)


@attrs.frozen
class Cover:
    """What goes with the files. It is bounded so that it fits in a record beside a page of the manifest."""

    message: Annotated[str, Text(1, NOTE_CHARACTERS)] | None = None
    # What was left out.
    skipped: Annotated[list[Annotated[str, Text(0, 512)]], Items(0, 256)] | None = None
    project: Project | None = None


@attrs.frozen
class ManifestPage:
    from_: Sender
    to: Name
    # The index of the page's first entry.
    start: int
    last: bool
    paths: Annotated[list[WirePath], Items(1, PAGE_ENTRIES)]
    sizes: Annotated[list[Annotated[int, Whole(FOLDER)]], Items(1, PAGE_ENTRIES)] = attrs.field()
    # Both come with QUEUE, the cover on the last page.
    times: Annotated[list[int], Items(1, PAGE_ENTRIES)] | None = None
    cover: Cover | None = None

    @sizes.validator
    def _one_for_each_path(self, _field: Any, sizes: list[int]) -> None:
        if not len(self.paths) == len(sizes) == len(self.times or sizes):
            raise ValueError("must have a size, and any time, for each path")


@attrs.frozen
class Data:
    pieces: Annotated[int, Whole(1, FRAME_PIECES)]
    compressed: bool | None = None
    # How much of its attachment came ahead of it in slices.
    after: int | None = None


@attrs.frozen
class Slice:
    after: int
