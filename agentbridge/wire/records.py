"""The records of a link, but for those that carry files."""

import functools
from typing import Annotated, Any, Literal

import attrs

from agentbridge import limits
from agentbridge.wire.schema import Hex64, Items, Label, Name, OrNull, Text, Token, Uuid, Whole

STREAM = "file-stream-v1"
STREAM_WINDOW = "file-stream-window-v1"
RECIPIENT_RECEIPTS = "recipient-receipts-v1"
ADMISSION = "agentbridge-admission-v1"
MAIL = "agentbridge-mail-v1"
BULK = "agentbridge-bulk-v1"
# The feature of saying `agentbridge-unlinked`, as the last record of a link.
UNLINK = "unlink"
# A feature: mail that is held in order through a passing refusal, fuller results, and `withdraw`.
HOLD = "hold"

# The kinds of agent that every broker knows, and so the only ones that we advertise.
Agent = Literal["claude", "codex", "opencode", "other"]
Activity = Literal["busy", "idle"]
Capabilities = Annotated[list[Token], Items(0, 8)]


@attrs.frozen
class Identity:
    id: Uuid
    name: Name
    fingerprint: Hex64

    @property
    def identity(self) -> Identity:
        """These three fields alone, for comparing the records that extend them."""
        return Identity(self.id, self.name, self.fingerprint)


@attrs.frozen
class Sender:
    id: Token
    name: Name
    # Newer brokers know more kinds of agent than we do.
    agent: Token


@attrs.frozen
class Peer:
    id: Token
    name: Name
    agent: Token
    cwd: Label
    pid: int
    agent_pid: OrNull[int]
    session_id: OrNull[Label]
    started_at: float
    auto_wake: bool
    activity: OrNull[Activity] = None
    wake_available: bool | None = None
    job_agent: Token | None = None
    job_parent: Label | None = None
    project_address: Label | None = None
    project_main: bool | None = None
    project_group: Label | None = None
    subagent: bool | None = None
    unavailable: bool | None = None
    wake_max_hops: int | None = None
    # With the HOLD feature.
    awaits_approval: bool | None = None

    @property
    def can_be_woken(self) -> bool:
        return self.auto_wake if self.wake_available is None else self.wake_available

    @functools.cached_property
    def sender(self) -> Sender:
        return Sender(self.id, self.name, self.job_agent or self.agent)


def _unique(_record: object, _field: Any, peers: list[Peer]) -> None:
    if not len({peer.id for peer in peers}) == len({peer.name for peer in peers}) == len(peers):
        raise ValueError("must not list a peer twice")


Peers = Annotated[list[Peer], Items(0, limits.SNAPSHOT_PEERS)]


@attrs.frozen
class Snapshot:
    peers: Peers = attrs.field(validator=_unique)


@attrs.frozen
class Hello(Identity):
    v: Literal[1]
    peers: Peers = attrs.field(validator=_unique)
    echo: bool = False
    receipts: bool = False
    capabilities: Capabilities = attrs.Factory(list)
    additional_capabilities: Capabilities = attrs.Factory(list)


@attrs.frozen
class Admission:
    """The acceptor's answer to a hello, between two of our brokers. With neither field, the link is up."""

    key: Hex64 | None = attrs.field(default=None, repr=False)
    refusal: Token | None = None


@attrs.frozen
class Message:
    id: Uuid
    from_: Sender
    to: Annotated[str, Text(1, 4096)]
    recipient: Name
    conversation_id: Token
    reply_to: OrNull[Token]
    hop: Annotated[int, Whole(0, limits.HOPS)]
    body: Annotated[str, Text(1, limits.BODY_CHARACTERS)]
    created_at: float
    read_at: Literal[None]


@attrs.frozen
class Request:
    rid: Uuid


@attrs.frozen
class Send(Request):
    message: Message
    # Both come with the MAIL capability. The wait is by the sender's clock, so ours need not agree with it.
    wake: bool = True
    waited_ms: float | None = None
    # With the HOLD feature: the id of a message for the same recipient that must be stored first.
    after: Uuid | None = None


@attrs.frozen
class Receipt(Request):
    id: Uuid
    sender: Token
    recipient: Name | None = None


@attrs.frozen
class Delivery:
    id: Uuid
    inbox: Annotated[str, Text(0, 1024)]
    files: Annotated[int, Whole(0, limits.BUNDLE_ENTRIES)]
    bytes: Annotated[int, Whole(0, limits.BUNDLE_BYTES)]


@attrs.frozen
class Result:
    rid: Uuid
    error: Label | None = None
    delivered: bool | None = None
    read_at: OrNull[float] = None
    transfer: Delivery | None = None
    held: Annotated[list[Token], Items(0, 256)] | None = None
    # The name that a message was stored for.
    recipient: Label | None = None
    # With the HOLD feature.
    unknown: bool = False
    wont_wake: Token | None = None
    withdrawn: bool = False
