"""Sending and reading messages."""

from agentbridge import limits
from agentbridge.mail.service import MailService
from agentbridge.mail.sql.store import Query
from agentbridge.operations import Count, operation
from agentbridge.peers.sessions import Session
from agentbridge.wire.schema import Document, Uuid


class MailOperations:
    def __init__(self, mail: MailService) -> None:
        self._mail = mail

    @operation
    async def send(
        self,
        caller: Session,
        to: str,
        body: str,
        reply_to: str | None = None,
        conversation: str | None = None,
        wake: bool = True,
        id: Uuid | None = None,
    ) -> Document:
        """A caller that chooses the `id` may repeat the call, and nothing is sent twice."""
        return await self._mail.sending.send(caller, to, body, reply_to, conversation, wake, id)

    @operation
    async def sent(self, caller: Session, id: str | None = None, limit: Count = 50) -> Document:
        """The caller's newest mail, oldest first. `console` sees what every session here has sent."""
        return {"messages": await self._mail.receipts.sent(caller, id, limit)}

    @operation
    async def inbox(
        self,
        caller: Session,
        wait: float = 0,
        limit: Count = limits.INBOX_PAGE,
        after: int = 0,
        id: str | None = None,
        sender: str | None = None,
        reply_to: str | None = None,
        conversation: str | None = None,
        mailbox: str | None = None,
    ) -> Document:
        """One page of unread mail, oldest first, which stays unread until `mark_read`.

        Quiet mail does not end a wait unless its conversation is asked for. `mailbox` names a session of the caller's
        folder that has left.
        """
        query = Query(limit=limit, after=after, id=id, sender=sender, reply_to=reply_to, conversation=conversation)
        return {"messages": await self._mail.mailboxes.read(caller, mailbox, query, wait)}

    @operation
    async def mark_read(self, caller: Session, ids: list[str], mailbox: str | None = None) -> Document:
        await self._mail.mailboxes.mark_read(caller, mailbox, ids)
        return {}

    @operation
    async def unread(self, caller: Session) -> Document:
        """`{unread}`: how much mail waits for the caller, quiet mail aside."""
        return {"unread": await self._mail.mailboxes.count(caller)}
