"""What each tool does."""

import asyncio
import contextlib
import os
import time

from agentbridge.agents import catalog, framing, wording
from agentbridge.agents.handover import Handover, Part
from agentbridge.agents.notice import unread_messages
from agentbridge.agents.session import Session
from agentbridge.client import Document
from agentbridge.errors import BridgeError, InvalidInput, NotFound, NotRunning

_RECEIPT_POLL_SECONDS = 0.25
_ERROR_CHARACTERS = 1500
_FETCHED = 101


class Tools:
    def __init__(self, session: Session, handover: Handover, agent: str) -> None:
        self._session = session
        self._handover = handover
        self._room = framing.page_bytes(agent)

    async def run(self, name: str, arguments: Document, request_id: object) -> tuple[str, bool]:
        """The result's text, and whether it is an error."""
        await self._handover.catch_up()
        try:
            outcome, failed = await self._perform(catalog.parse(name, arguments), request_id), False
        except BridgeError as error:
            # It may quote another PC's refusal.
            outcome, failed = framing.inert(" ".join(str(error)[:_ERROR_CHARACTERS].split())), True
        unread, warning = await self._unread(), self._session.version_warning
        if isinstance(outcome, str):
            reminder = unread and f"You have {unread_messages(unread)}: call `inbox`."
            return "\n\n".join(text for text in (outcome, reminder, warning) if text), failed
        extras = {name: value for name, value in {"unreadMessages": unread, "warning": warning}.items() if value}
        return wording.within(outcome | extras, self._room), failed

    async def _perform(self, call: catalog.Call, request_id: object) -> str | Document:
        ask = self._session.call
        match call:
            case catalog.Peers():
                return wording.peers((await ask("peers"))["peers"], self._session.name, call.offset, self._room)
            case catalog.Send():
                thread = {"reply_to": call.reply_to, "conversation": call.conversation_id}
                return _unless_failed(await ask("send", to=call.to, body=call.message, wake=call.wake, **thread))
            case catalog.Inbox():
                return await self._inbox(call, request_id)
            case catalog.WaitForMessage(read_receipt_of=None):
                return await self._wait_for_message(call, request_id)
            case catalog.WaitForMessage():
                return await self._wait_for_receipt(call)
            case catalog.NetworkStatus():
                return await ask("network")
            case catalog.SendFiles():
                paths = [os.path.expanduser(path) for path in call.paths]
                options = call.model_dump(exclude={"paths"})
                return await ask("send_files", paths=paths, cwd=os.path.realpath("."), **options)
            case catalog.FetchFiles():
                return await ask("fetch_files", source=call.source, paths=call.paths)
            case catalog.CancelTransfer():
                return await ask("cancel", id=call.id)
        raise AssertionError(call)

    async def _inbox(self, call: catalog.Inbox, request_id: object) -> str:
        if call.offset is not None and call.id is None:
            raise InvalidInput("`offset` needs the `id` of the message.")
        messages: list[Document] = []
        quiet = after = 0
        query = {"id": call.id, "mailbox": call.mailbox, "limit": _FETCHED}
        while len(messages) <= call.limit and (page := await self._page(after, **query)):
            after = page[-1]["seq"]
            page = [message for message in page if not self._handover.is_under_way(message)]
            wanted = [message for message in page if call.include_quiet or call.id or not message["quiet"]]
            quiet += len(page) - len(wanted)
            messages += wanted
        if not messages:
            hidden = f" {quiet} quiet ones, such as progress reports, show with include_quiet=true." if quiet else ""
            return (
                f"No unread message has the id {framing.quoted(call.id)}."
                if call.id
                else f"No unread messages.{hidden}"
            )
        # Another call may have taken some while we asked for the next page.
        messages = [message for message in messages if not self._handover.is_under_way(message)]
        offset = self._handover.offset if call.offset is None else lambda _: call.offset or 0
        parts = framing.paginate(messages[: call.limit], offset, self._room)
        text = self._show(parts, request_id if call.mark_read else None, call.mailbox)
        more = call.mailbox and len(messages) > len(parts)
        return f"{text}\n\nThat mailbox holds more." if more else text

    async def _page(self, after: int, **query: object) -> list[Document]:
        return list((await self._session.call("inbox", after=after, **query))["messages"])

    async def _wait_for_message(self, call: catalog.WaitForMessage, request_id: object) -> str:
        filters = {"sender": call.sender, "reply_to": call.reply_to, "conversation": call.conversation_id}
        deadline = time.monotonic() + min(call.timeout_sec, catalog.WAIT_SECONDS)
        after = 0
        while True:
            # The session rejoins a broker that has crashed, and the wait goes on.
            with contextlib.suppress(NotRunning):
                for message in await self._page(after, wait=max(deadline - time.monotonic(), 0), limit=1, **filters):
                    if (call.conversation_id or not message["quiet"]) and not self._handover.is_under_way(message):
                        parts = framing.paginate([message], self._handover.offset, self._room)
                        return self._show(parts, request_id, None)
                    after = message["seq"]
            if time.monotonic() >= deadline:
                return "No such message has come yet." if any(filters.values()) else "No message has come yet."

    async def _wait_for_receipt(self, call: catalog.WaitForMessage) -> str:
        if call.sender or call.reply_to or call.conversation_id:
            raise InvalidInput("`read_receipt_of` does not go with `from`, `reply_to` or `conversation_id`.")
        deadline = time.monotonic() + min(call.timeout_sec, catalog.WAIT_SECONDS)
        while True:
            copies = (await self._session.call("sent", id=call.read_receipt_of))["messages"]
            if not copies:
                raise NotFound("You have sent no message with that id. Use the id that `send` returned.")
            waiting = [copy for copy in copies if copy["state"] not in ("read", *wording.UNDELIVERABLE)]
            if not waiting or time.monotonic() >= deadline:
                return wording.state((waiting or copies)[0])
            await asyncio.sleep(_RECEIPT_POLL_SECONDS)

    def _show(self, parts: list[Part], request_id: object, mailbox: str | None) -> str:
        """Without a request to answer, the mail stays unread."""
        if request_id is not None:
            self._handover.hold(request_id, parts, mailbox)
        if not parts:
            return "No unread messages."
        text = framing.frame(parts)
        if parts[-1].is_last:
            return text
        return f"{text}\n\n{wording.continuation(parts[-1], mailbox, peeking=request_id is None)}"

    async def _unread(self) -> int:
        if not self._session.is_online:
            return 0
        try:
            return max(int((await self._session.call("unread"))["unread"]) - self._handover.count_under_way(), 0)
        except BridgeError:
            # The call itself has had its effect, and must not look as if it failed.
            return 0


def _unless_failed(result: Document) -> str:
    if result["state"] in wording.UNDELIVERABLE:
        raise BridgeError(wording.sent(result))
    return wording.sent(result)
