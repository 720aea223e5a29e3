"""Looking back at messages."""

from agentbridge.mail.history import MailHistory
from agentbridge.operations import operation
from agentbridge.wire.schema import Document


class HistoryOperations:
    def __init__(self, history: MailHistory) -> None:
        self._history = history

    @operation
    async def conversations(self) -> Document:
        """`{conversations: [{id, participants, messages, preview, updatedAt}]}` of recent mail, newest first."""
        return {"conversations": await self._history.conversations()}

    @operation
    async def conversation(self, id: str) -> Document:
        """`{messages}`, oldest first, each with its `state`, any `error`, and `host` if it left for another PC."""
        return {"messages": await self._history.conversation(id)}
