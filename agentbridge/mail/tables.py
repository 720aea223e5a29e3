"""What the mail database holds."""

import functools
from typing import Literal, NamedTuple

from agentbridge.wire.records import Sender
from agentbridge.wire.schema import Document

# An origin or a destination is another PC's instance id, or one of these.
HERE = ""
BROKER = "broker"

NoticeKind = Literal["transfer", "transfer-progress", "undelivered", "left-mail", "withdrawn", "unclaimed"]

# The same object for each letter of a burst, which is quicker both to get and to look up.
_sender = functools.lru_cache(256)(Sender)


class Letter(NamedTuple):
    """A row of `messages`."""

    id: str
    origin: str
    destination: str
    host: str | None
    sender_id: str
    sender_name: str
    sender_agent: str
    address: str
    recipient: str
    conversation: str
    reply_to: str | None
    hop: int
    created_at: float
    sent_at: float
    wake: bool
    body: str
    quiet: bool = False
    state: str = "stored"
    error: str | None = None
    read_at: int | None = None
    notice: NoticeKind | None = None
    transfer: str | None = None
    arrived_at: float = 0
    seq: int | None = None

    @property
    def sender(self) -> Sender:
        return _sender(self.sender_id, self.sender_name, self.sender_agent)

    def on_the_wire(self) -> Document:
        return {
            "id": self.id,
            "from": {"id": self.sender_id, "name": self.sender_name, "agent": self.sender_agent},
            "to": self.address,
            "recipient": self.recipient,
            "conversationId": self.conversation,
            "replyTo": self.reply_to,
            "hop": self.hop,
            "body": self.body,
            "createdAt": self.created_at,
            "readAt": self.read_at,
        }

    @property
    def from_afar(self) -> bool:
        return self.origin not in (HERE, BROKER)

    @property
    def sender_address(self) -> str:
        return f"{self.host}/{self.sender_name}" if self.from_afar else self.sender_name

    @property
    def recipient_address(self) -> str:
        return f"{self.host}/{self.recipient}" if self.destination else self.recipient


COLUMNS = ", ".join(Letter._fields)
