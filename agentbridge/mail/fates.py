"""What has become of a message for one recipient, and how its sender is told."""

from typing import NamedTuple

# From the least advanced.
STATES = ("failed", "expired", "cancelled", "unconfirmed", "queued", "stored", "delivered", "read")

WONT_WAKE = {
    "approval": "is waiting for its person's approval, and reads nothing until then",
    "off": "will not be woken, because waking is turned off on its PC",
    "hops": "will not be woken, because this thread is too long. A new message that is not a reply would wake it",
    "budget": "will not be woken, because it has used up its wakes for this hour",
    "no-path": "cannot be woken, so it sees this only when it next looks at its mail",
}


class Fate(NamedTuple):
    state: str
    # Why it failed, or why it is held in the queue.
    error: str | None = None
    # As the recipient's PC spells it, once that has answered.
    recipient: str | None = None
    # Nobody has had that name.
    unknown: bool = False
    # A key of `WONT_WAKE`, unless a newer broker has chosen it.
    wont_wake: str | None = None
