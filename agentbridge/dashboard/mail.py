"""The endpoints for mail. They act as `console`, and only `console`'s own mail can be marked read."""

import contextlib
from typing import Annotated

import attrs
from twisted.web.server import Request

from agentbridge import limits
from agentbridge.broker import Broker
from agentbridge.dashboard.bodies import check_id, read, read_query
from agentbridge.dashboard.replies import endpoint, router
from agentbridge.errors import BridgeError
from agentbridge.operations import Count
from agentbridge.wire.schema import Document, Items, Text, Token, Uuid


@attrs.frozen
class Draft:
    to: Annotated[str, Text(1, 4096)]
    body: Annotated[str, Text(1, limits.BODY_CHARACTERS)]
    reply_to: Token | None = None
    conversation_id: Token | None = None
    id: Uuid | None = None


@attrs.frozen
class Listing:
    before: Count | None = None
    limit: Count = 50
    transfers: bool = False
    unread: bool = False


@attrs.frozen
class Thread:
    # Agents choose conversation ids, and one such as `..` cannot be part of a path.
    id: Token
    before: Count | None = None
    after: int | None = None
    limit: Count = 100


@attrs.frozen
class Search:
    text: Annotated[str, Text(1, 1000)]
    before: Count | None = None
    limit: Count = 50


@attrs.frozen
class Seen:
    ids: Annotated[list[Uuid], Items(1, limits.INBOX_PAGE)]


@attrs.frozen
class AllSeen:
    conversation_id: Token | None = None
    through: Count | None = None


class MailApi:
    app = router()

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    @endpoint(app, "GET", "/api/mail/conversations")
    async def conversations(self, request: Request) -> Document:
        asked = read_query(request, Listing)
        page = await self._broker.history.conversations(asked.before, asked.limit, asked.transfers, asked.unread)
        return {**page, "conversations": await self._with_transfers(page["conversations"])}

    @endpoint(app, "GET", "/api/mail/conversation")
    async def conversation(self, request: Request) -> Document:
        asked = read_query(request, Thread)
        page = await self._broker.history.conversation(asked.id, asked.before, asked.after, asked.limit)
        messages = await self._with_transfers(page["messages"])
        if asked.after is not None:
            earlier, later = bool(messages) and await self._has_any(asked.id, before=asked.after + 1), page["more"]
        elif asked.before is not None:
            earlier, later = page["more"], bool(messages) and await self._has_any(asked.id, after=asked.before - 1)
        else:
            earlier, later = page["more"], False
        return {"messages": messages, "earlier": earlier, "later": later}

    @endpoint(app, "GET", "/api/mail/search")
    async def search(self, request: Request) -> Document:
        asked = read_query(request, Search)
        page = await self._broker.history.history(
            self._broker.console, search=asked.text, before=asked.before, limit=asked.limit
        )
        return {**page, "messages": await self._with_transfers(page["messages"])}

    @endpoint(app, "GET", "/api/mail/unread")
    async def unread(self, request: Request) -> Document:
        return await self._broker.mail.unread(self._broker.console)

    @endpoint(app, "POST", "/api/mail/send")
    async def send(self, request: Request) -> Document:
        draft = read(request, Draft)
        return await self._broker.mail.send(
            self._broker.console, draft.to, draft.body, draft.reply_to, draft.conversation_id, id=draft.id
        )

    @endpoint(app, "POST", "/api/mail/read")
    async def mark_read(self, request: Request) -> Document:
        return await self._broker.mail.mark_read(self._broker.console, read(request, Seen).ids)

    @endpoint(app, "POST", "/api/mail/read-all")
    async def mark_all_read(self, request: Request) -> Document:
        asked = read(request, AllSeen)
        return await self._broker.history.mark_all_read(self._broker.console, asked.conversation_id, asked.through)

    @endpoint(app, "POST", "/api/mail/<id>/cancel", missing=404)
    async def withdraw(self, request: Request, id: str) -> Document:
        return await self._broker.cancel(check_id(id))

    async def _has_any(self, id: str, *, before: int | None = None, after: int | None = None) -> bool:
        page = await self._broker.history.conversation(id, before, after, limit=1)
        return bool(page["messages"])

    async def _with_transfers(self, entries: list[Document]) -> list[Document]:
        """Give each notice of a transfer that transfer's progress, unless it has been cleaned away."""
        for entry in entries:
            if entry.get("notice", {}).get("kind") == "transfer":
                with contextlib.suppress(BridgeError):
                    entry["transfer"] = await self._broker.files.transfer(entry["notice"]["transferId"])
        return entries
