"""Mail that the broker itself writes."""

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
    return Letter(id, *route, recipient, recipient, *thread, now, now, True, body, notice=kind, transfer=transfer)
