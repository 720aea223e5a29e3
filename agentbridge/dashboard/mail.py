"""The endpoints for mail. They act as `console`, and only `console`'s own mail can be marked read."""

from typing import Annotated

import attrs
from twisted.web.server import Request

from agentbridge import limits
from agentbridge.broker import Broker
from agentbridge.dashboard.bodies import check, check_id, read
from agentbridge.dashboard.replies import endpoint, router
from agentbridge.wire.schema import Document, Items, Text, Token, Uuid


@attrs.frozen
class Draft:
    to: Annotated[str, Text(1, 4096)]
    body: Annotated[str, Text(1, limits.BODY_CHARACTERS)]
    reply_to: Token | None = None
    conversation_id: Token | None = None


@attrs.frozen
class Conversation:
    id: Token


@attrs.frozen
class Seen:
    ids: Annotated[list[Uuid], Items(1, limits.INBOX_PAGE)]


class MailApi:
    app = router()

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    @endpoint(app, "GET", "/api/mail/conversations")
    async def conversations(self, request: Request) -> Document:
        pages = [await self._broker.history.conversations(transfers=transfers) for transfers in (False, True)]
        return {"conversations": [each for page in pages for each in page["conversations"]]}

    @endpoint(app, "GET", "/api/mail/conversation", missing=404)
    async def conversation(self, request: Request) -> Document:
        # Agents choose conversation ids, and one such as `..` cannot be part of a path.
        id = (request.args or {}).get(b"id", [b""])[0].decode(errors="replace")
        return await self._broker.history.conversation(check({"id": id}, Conversation).id)

    @endpoint(app, "GET", "/api/mail/unread")
    async def unread(self, request: Request) -> Document:
        return await self._broker.mail.unread(self._broker.console)

    @endpoint(app, "POST", "/api/mail/send")
    async def send(self, request: Request) -> Document:
        draft = read(request, Draft)
        return await self._broker.mail.send(
            self._broker.console, draft.to, draft.body, draft.reply_to, draft.conversation_id
        )

    @endpoint(app, "POST", "/api/mail/read")
    async def mark_read(self, request: Request) -> Document:
        return await self._broker.mail.mark_read(self._broker.console, read(request, Seen).ids)

    @endpoint(app, "POST", "/api/mail/<id>/cancel", missing=404)
    async def withdraw(self, request: Request, id: str) -> Document:
        return await self._broker.cancel(check_id(id))
