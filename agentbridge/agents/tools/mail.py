"""The tools that show mail."""

import asyncio
import contextlib
import time
from typing import cast

from agentbridge.agents import catalog
from agentbridge.agents.connection import BrokerConnection
from agentbridge.agents.handover import Handover, Part
from agentbridge.agents.tools import envelopes, wording
from agentbridge.errors import InvalidInput, NotFound, NotRunning
from agentbridge.mail.copies import fold
from agentbridge.results import Message, Progress

_RECEIPT_POLL_SECONDS = 0.25
_MOST_MESSAGES = 100


class MailTools:
    """For one call."""

    def __init__(self, broker: BrokerConnection, handover: Handover, request_id: object, *, subagent: bool) -> None:
        self.emptied_inbox = False
        self._broker = broker
        self._handover = handover
        self._request_id = request_id
        self._subagent = subagent
        self._room = envelopes.page_bytes(broker.agent)

    async def inbox(self, given: catalog.Inbox) -> str:
        offset = _offset(given.id, given.offset)
        limit = min(given.limit, _MOST_MESSAGES)
        messages: list[Message] = []
        quiet = after = 0
        while len(messages) <= limit and (
            page := await self._page(after, _MOST_MESSAGES + 1, id=given.id, mailbox=given.mailbox)
        ):
            after = page[-1]["seq"]
            wanted = [message for message in page if given.include_quiet or given.id or not message["quiet"]]
            quiet += len(page) - len(wanted)
            messages += wanted
        messages = [message for message in messages if not self._handover.is_claimed(message)]
        if not messages:
            return wording.empty_inbox(given.id, quiet)
        start = self._handover.offset if offset is None else lambda _: offset
        parts = envelopes.paginate(messages[:limit], start, self._room)
        text = self._show(parts, given.mailbox, peeking=not given.mark_read)
        return f"{text}\n\nThat mailbox holds more." if given.mailbox and len(messages) > len(parts) else text

    async def wait_for_message(self, given: catalog.WaitForMessage, seconds: float) -> str:
        filters = {"sender": given.sender, "reply_to": given.reply_to, "conversation": given.conversation_id}
        deadline = time.monotonic() + seconds
        if given.read_receipt_of:
            if any(filters.values()):
                raise InvalidInput("`read_receipt_of` does not go with `from`, `reply_to` or `conversation_id`.")
            return await self._wait_for_receipt(given.read_receipt_of, deadline)
        after = 0
        while True:
            # The session rejoins a broker that has crashed, and the wait goes on.
            with contextlib.suppress(NotRunning):
                # Asking for two shows whether there is any other mail, which usually saves asking.
                page = await self._page(after, 2, wait=max(deadline - time.monotonic(), 0), **filters)
                for message in page:
                    if (given.conversation_id or not message["quiet"]) and not self._handover.is_claimed(message):
                        parts = envelopes.paginate([message], self._handover.offset, self._room)
                        self.emptied_inbox = len(page) == 1 and parts[0].is_last and not any(filters.values())
                        return self._show(parts, None, peeking=False)
                    after = message["seq"]
                if not page and time.monotonic() >= deadline:
                    return "No such message has come yet." if any(filters.values()) else "No message has come yet."

    async def history(self, given: catalog.History) -> str:
        offset = _offset(given.id, given.offset) or 0
        filters = {"conversation": given.conversation_id, "peer": given.peer, "search": given.search, "id": given.id}
        page = await self._broker.call(
            "history", before=given.before, limit=min(given.limit, _MOST_MESSAGES), **filters
        )
        if not page["messages"]:
            return wording.empty_history(given.search, filtered=any(filters.values()) or bool(given.before))
        newest_first = fold(page["messages"])[::-1]
        parts = envelopes.paginate(newest_first, lambda _: offset, self._room, past=True)[::-1]
        has_older = not given.id and (page["more"] or len(parts) < len(newest_first))
        return "\n\n".join([envelopes.enclose(parts, past=True), *wording.rest_of_history(parts, has_older)])

    async def claim_outcome(self, transfer_id: str) -> None:
        """For a result that gives a transfer's outcome, whose notice would only wake the session to say it again."""
        notices = [each for each in await self._page(0, _MOST_MESSAGES, conversation=transfer_id) if "notice" in each]
        fresh = [notice for notice in notices if not self._handover.is_claimed(notice)]
        if fresh:
            self._handover.hold(self._request_id, [Part(notice, 0, 0, is_last=True) for notice in fresh], None)

    async def _wait_for_receipt(self, id: str, deadline: float) -> str:
        while True:
            copies = (await self._broker.call("sent", id=id))["messages"]
            waiting = [copy for copy in copies if copy["state"] not in ("read", *wording.UNDELIVERABLE)]
            if not waiting or time.monotonic() >= deadline:
                return wording.fates(copies)
            await asyncio.sleep(_RECEIPT_POLL_SECONDS)

    async def _page(self, after: int, limit: int, **query: object) -> list[Message]:
        """The notice of a transfer comes with the `transfer` itself, unless that has been cleaned away."""
        page: list[Message] = (await self._broker.call("inbox", after=after, limit=limit, **query))["messages"]
        for message in page:
            if message.get("notice", {}).get("kind") == "transfer":
                with contextlib.suppress(NotFound):
                    transfer = await self._broker.call("transfer", id=message["notice"]["transferId"])
                    message["transfer"] = cast(Progress, transfer)
        return page

    def _show(self, parts: list[Part], mailbox: str | None, *, peeking: bool) -> str:
        if not (peeking or self._subagent):
            self._handover.hold(self._request_id, parts, mailbox)
        remarks = [
            not parts[-1].is_last and wording.continuation(parts[-1], mailbox, peeking=peeking),
            self._subagent and "You are a subagent, so this mail stays unread for the main agent.",
        ]
        return "\n\n".join([envelopes.enclose(parts), *(remark for remark in remarks if remark)])


def _offset(id: str | None, offset: int | None) -> int | None:
    if offset and not id:
        raise InvalidInput("`offset` is a place in one long message, so it needs that message's `id`.")
    return offset if id else None
