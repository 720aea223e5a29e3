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
from agentbridge.errors import BridgeError, InvalidInput, NotRunning

# Clients cut a call at 60 s.
_CALL_SECONDS = 50
_WAIT_SECONDS = _CALL_SECONDS - 2
_RECEIPT_POLL_SECONDS = 0.25
_ERROR_CHARACTERS = 1500
# One more than `inbox` ever shows, to know whether that was all.
_FETCHED = 101


class ToolCall:
    def __init__(self, session: Session, handover: Handover, request_id: object) -> None:
        self._session = session
        self._handover = handover
        self._request_id = request_id
        self._room = framing.page_bytes(session.agent)
        self._deadline = asyncio.get_running_loop().time() + _CALL_SECONDS
        self._emptied_inbox = False

    async def run(self, name: str, arguments: Document) -> tuple[str, bool]:
        """The result's text, and whether it is an error."""
        try:
            async with asyncio.timeout_at(self._deadline):
                await self._handover.catch_up()
                outcome, failed = await self._perform(catalog.parse(name, arguments)), False
        except TimeoutError:
            return "The broker has not answered, but may yet do this. Ask the user to run `agent-bridge doctor`.", True
        except BridgeError as error:
            # It may quote another PC's refusal.
            outcome, failed = framing.inert(" ".join(str(error)[:_ERROR_CHARACTERS].split())), True
        unread, warning = await self._unread(), self._session.version_warning
        if isinstance(outcome, str):
            reminder = unread and f"You have {unread_messages(unread)}: call `inbox`."
            return "\n\n".join(text for text in (outcome, reminder, warning) if text), failed
        extras = {name: value for name, value in {"unreadMessages": unread, "warning": warning}.items() if value}
        return wording.within(outcome | extras, self._room), failed

    async def _perform(self, call: catalog.Call) -> str | Document:
        ask = self._session.call
        match call:
            case catalog.Peers():
                return wording.peers((await ask("peers"))["peers"], self._session.name, call.offset, self._room)
            case catalog.Send():
                thread = {"reply_to": call.reply_to, "conversation": call.conversation_id}
                result = await ask("send", to=call.to, body=call.message, wake=call.wake, **thread)
                if result["state"] in wording.UNDELIVERABLE:
                    raise BridgeError(wording.sent(result))
                return wording.sent(result)
            case catalog.Inbox():
                return await self._inbox(call)
            case catalog.WaitForMessage(read_receipt_of=None):
                return await self._wait_for_message(call)
            case catalog.WaitForMessage():
                return await self._wait_for_receipt(call)
            case catalog.NetworkStatus():
                return await ask("network")
            case catalog.SendFiles():
                paths = [os.path.expanduser(path) for path in call.paths]
                return await ask(
                    "send_files", paths=paths, cwd=self._session.folder, **call.model_dump(exclude={"paths"})
                )
            case catalog.FetchFiles():
                return await ask("fetch_files", source=call.source, paths=call.paths)
            case catalog.CancelTransfer():
                return await ask("cancel", id=call.id)
        raise AssertionError(call)

    async def _inbox(self, call: catalog.Inbox) -> str:
        if call.offset is not None and call.id is None:
            raise InvalidInput("`offset` needs the `id` of the message.")
        messages: list[Document] = []
        quiet = after = 0
        while len(messages) <= call.limit and (
            page := await self._page(after, _FETCHED, id=call.id, mailbox=call.mailbox)
        ):
            after = page[-1]["seq"]
            wanted = [message for message in page if call.include_quiet or call.id or not message["quiet"]]
            quiet += len(page) - len(wanted)
            messages += wanted
        messages = [message for message in messages if not self._handover.is_claimed(message)]
        if not messages:
            return wording.empty_inbox(call.id, quiet)
        offset = self._handover.offset if call.offset is None else lambda _: call.offset or 0
        parts = framing.paginate(messages[: call.limit], offset, self._room)
        text = self._show(parts, call.mailbox, peeking=not call.mark_read)
        return f"{text}\n\nThat mailbox holds more." if call.mailbox and len(messages) > len(parts) else text

    async def _wait_for_message(self, call: catalog.WaitForMessage) -> str:
        filters = {"sender": call.sender, "reply_to": call.reply_to, "conversation": call.conversation_id}
        deadline = time.monotonic() + min(call.timeout_sec, _WAIT_SECONDS)
        after = 0
        while True:
            # The session rejoins a broker that has crashed, and the wait goes on.
            with contextlib.suppress(NotRunning):
                # Asking for two shows whether there is any other mail, which usually saves asking.
                page = await self._page(after, 2, wait=max(deadline - time.monotonic(), 0), **filters)
                for message in page:
                    if (call.conversation_id or not message["quiet"]) and not self._handover.is_claimed(message):
                        parts = framing.paginate([message], self._handover.offset, self._room)
                        self._emptied_inbox = len(page) == 1 and parts[0].is_last and not any(filters.values())
                        return self._show(parts, None, peeking=False)
                    after = message["seq"]
                if not page and time.monotonic() >= deadline:
                    return "No such message has come yet." if any(filters.values()) else "No message has come yet."

    async def _wait_for_receipt(self, call: catalog.WaitForMessage) -> str:
        if call.sender or call.reply_to or call.conversation_id:
            raise InvalidInput("`read_receipt_of` does not go with `from`, `reply_to` or `conversation_id`.")
        deadline = time.monotonic() + min(call.timeout_sec, _WAIT_SECONDS)
        while True:
            copies = (await self._session.call("sent", id=call.read_receipt_of))["messages"]
            waiting = [copy for copy in copies if copy["state"] not in ("read", *wording.UNDELIVERABLE)]
            if not waiting or time.monotonic() >= deadline:
                return wording.state((waiting or copies)[0])
            await asyncio.sleep(_RECEIPT_POLL_SECONDS)

    async def _page(self, after: int, limit: int, **query: object) -> list[Document]:
        return list((await self._session.call("inbox", after=after, limit=limit, **query))["messages"])

    def _show(self, parts: list[Part], mailbox: str | None, *, peeking: bool) -> str:
        if not peeking:
            self._handover.hold(self._request_id, parts, mailbox)
        text = framing.frame(parts)
        return text if parts[-1].is_last else f"{text}\n\n{wording.continuation(parts[-1], mailbox, peeking=peeking)}"

    async def _unread(self) -> int:
        if self._emptied_inbox or not self._session.is_online:
            return 0
        try:
            async with asyncio.timeout_at(self._deadline):
                unread: int = (await self._session.call("unread"))["unread"]
            return max(unread - self._handover.count_under_way(), 0)
        except (BridgeError, TimeoutError):
            # The call itself has had its effect, and must not look as if it failed.
            return 0
