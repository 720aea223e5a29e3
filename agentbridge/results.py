"""What the client's methods return. Times are milliseconds since the epoch.

Loading this would add a fiftieth to a short command's time, so those import it lazily.
"""

from typing import Literal, NotRequired, TypedDict

Status = Literal["queued", "preparing", "running", "paused", "completed", "cancelled", "failed"]


class Sender(TypedDict):
    id: str
    # As an address: with its PC in front, if that is another.
    name: str
    agent: str


class Peer(Sender):
    cwd: str
    wakeAvailable: bool
    host: NotRequired[str]
    activity: NotRequired[Literal["busy", "idle", "approval"]]
    jobParent: NotRequired[str]


class RecipientState(TypedDict):
    to: str
    state: str
    error: NotRequired[str]
    wontWake: NotRequired[str]
    # Nobody has had that name, and this one is the most like it.
    unknown: NotRequired[bool]
    nearest: NotRequired[str]


class Receipt(TypedDict):
    id: str
    conversationId: str
    # The least advanced of `states`.
    state: str
    recipients: list[str]
    states: list[RecipientState]
    # The same in words, unless all is well.
    note: NotRequired[str]


_Parties = TypedDict("_Parties", {"from": str, "to": str})
_Correspondents = TypedDict("_Correspondents", {"from": Sender, "to": str})


class SentMessage(_Parties):
    id: str
    conversationId: str
    createdAt: int
    state: str
    error: NotRequired[str]


class Notice(TypedDict):
    kind: str
    transferId: NotRequired[str]


class Message(_Correspondents):
    id: str
    recipient: str
    conversationId: str
    replyTo: str | None
    hop: int
    body: str
    createdAt: int
    readAt: int | None
    # Its place in this PC's mail, for `after` and `before`.
    seq: int
    quiet: bool
    lateMs: NotRequired[int]
    # If the broker wrote it.
    notice: NotRequired[Notice]
    # What the notice is about, for a reader that has looked it up.
    transfer: NotRequired[Progress]


class PastMessage(Message):
    state: str
    error: NotRequired[str]
    # The first for mail to another PC, the second for mail to this one.
    host: NotRequired[str]
    unread: NotRequired[bool]


class Project(TypedDict):
    name: str
    summary: str
    changed: list[str]


class Progress(_Parties):
    id: str
    direction: Literal["send", "receive"]
    peer: str
    status: Status
    bytes: int
    totalBytes: int
    files: int
    totalFiles: int
    percent: int
    # The first few top-level names, and how many there are.
    names: list[str]
    nameCount: int
    createdAt: int
    updatedAt: int
    inbox: NotRequired[str]
    error: NotRequired[str]
    waitingFor: NotRequired[str]
    paths: NotRequired[list[str]]
    message: NotRequired[str]
    skipped: NotRequired[list[str]]
    project: NotRequired[Project]


class Started(TypedDict):
    """A transfer with another PC."""

    id: str
    status: Status
    paths: NotRequired[list[str]]
    waitingFor: NotRequired[str]
    note: NotRequired[str]


class Copied(_Parties):
    """A transfer within this PC, which is done at once."""

    id: str
    inbox: str
    files: int
    bytes: int
    names: list[str]
    nameCount: int
    paths: list[str]
    skipped: NotRequired[list[str]]


class _Packed(TypedDict):
    summary: str
    leftOut: list[str]
    notes: list[str]


class StartedProject(Started, _Packed):
    pass


class CopiedProject(Copied, _Packed):
    pass


class Applied(TypedDict):
    folder: str
    # The files that changed, or that would have if `written` is false.
    changed: list[str]
    conflicts: list[str]
    written: bool
    # What the sender did not send, each with the reason.
    leftOut: list[str]
    # Those of `changed` that agents, editors and shells act on without being asked.
    runByTools: list[str]
    # Sentences: what happened, and what to do next.
    notes: list[str]


class Entry(TypedDict):
    path: str
    kind: Literal["file", "directory", "link", "other"]
    size: int
    modifiedAt: int


class Page(TypedDict):
    entries: list[Entry]
    # To pass as `after` for the rest.
    next: NotRequired[str]
