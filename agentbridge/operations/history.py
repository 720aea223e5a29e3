"""Looking back at messages.

A page of messages is `{messages, more}`, oldest first. It is the newest page, unless it ends just short of the seq
`before` or begins just past the seq `after`, and `more` says whether there is another in that direction. Each message
has its `state` and any `error`, and either the `host` that it left for or whether it is `unread` by `console`.
"""

from typing import Annotated

from agentbridge.mail import words
from agentbridge.mail.history import MailHistory
from agentbridge.mail.sql.history import Lookup
from agentbridge.operations import Count, operation
from agentbridge.peers.sessions import CONSOLE, Session
from agentbridge.wire.schema import Document, Text

Filter = Annotated[str, Text(0, 1000)]


class HistoryOperations:
    def __init__(self, history: MailHistory) -> None:
        self._history = history

    @operation
    async def history(
        self,
        caller: Session,
        conversation: Filter | None = None,
        peer: Filter | None = None,
        search: Filter | None = None,
        id: Filter | None = None,
        before: Count | None = None,
        after: int | None = None,
        limit: Count = 20,
    ) -> Document:
        """A page of the mail of the caller's folder, or for `console` of all mail. Nothing is marked read.

        `peer` is either end: `name` on any PC, `PC/name`, or `PC` for everyone there. `search` has words, "phrases"
        and prefixes*, all of which a message must hold. `id` picks one message.
        """
        lookup = Lookup(
            limit,
            before,
            after,
            folder=None if caller.name == CONSOLE else caller.cwd,
            id=id and id.strip(),
            conversation=conversation and conversation.strip(),
            peer=peer and peer.strip(),
            words=words.expression(search) if search and search.strip() else None,
        )
        return await self._history.find(lookup)

    @operation
    async def conversation(
        self,
        id: Annotated[str, Text(1, 1000)],
        before: Count | None = None,
        after: int | None = None,
        limit: Count = 100,
    ) -> Document:
        """A page of one conversation, for which other PCs are asked what has been read."""
        return await self._history.find(Lookup(limit, before, after, conversation=id), ask_for_receipts=True)

    @operation
    async def conversations(
        self, before: Count | None = None, limit: Count = 50, transfers: bool = False, unread: bool = False
    ) -> Document:
        """`{conversations: [{id, seq, participants, messages, unread, preview, updatedAt, notice?}], more, unread}`.

        The newest come first, and `seq`, `preview` and `notice` are those of the last message. Conversations that
        hold only bare notices of transfers are listed apart, with `transfers`. What is `unread` is so for `console`:
        the totals are `{mail, transfers}`, and the argument leaves out the conversations that have none.
        """
        return await self._history.conversations(before, limit, transfers, unread)

    @operation
    async def mark_all_read(
        self, caller: Session, conversation: Filter | None = None, through: Count | None = None
    ) -> Document:
        """`{marked}`. With the seq `through`, mail that came after the caller last looked stays unread."""
        return {"marked": await self._history.mark_all_read(caller, conversation, through)}
