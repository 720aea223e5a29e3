"""Mail that the broker itself writes."""

import uuid

from agentbridge.mail.tables import BROKER, HERE, Letter, NoticeKind
from agentbridge.peers.sessions import NOTIFIER
from agentbridge.wire.records import Identity, Sender


def notice(
    kind: NoticeKind,
    id: str,
    recipient: str,
    conversation: str,
    body: str,
    now: int,
    sender: Sender = NOTIFIER,
    pc: Identity | None = None,
    transfer: str | None = None,
) -> Letter:
    """A notice of received files bears the name of whoever sent them, so that a reply goes there."""
    route = (pc.id if pc else BROKER, HERE, pc.name if pc else None, sender.id, sender.name, sender.agent)
    thread = (conversation, None, 0)
    letter = Letter(id, *route, recipient, recipient, *thread, now, now, True, body)
    return letter._replace(notice=kind, transfer=transfer, arrived_at=now)


def about(letter: Letter, kind: NoticeKind, body: str, now: int) -> Letter:
    """A notice for the sender of `letter`, as a reply to it."""
    told = notice(kind, str(uuid.uuid4()), letter.sender_name, letter.conversation, body, now)
    return told._replace(reply_to=letter.id, hop=letter.hop)
