"""What each tool does."""

import asyncio

from agentbridge.agents import catalog
from agentbridge.agents.connection import BrokerConnection
from agentbridge.agents.handover import Handover
from agentbridge.agents.notice import unread_messages
from agentbridge.agents.tools import envelopes, quoting, wording
from agentbridge.agents.tools.files import Failed, FileTools
from agentbridge.agents.tools.glossary import for_tools
from agentbridge.agents.tools.mail import MailTools
from agentbridge.agents.tools.parsing import parse
from agentbridge.client import Document
from agentbridge.errors import BridgeError

# Clients cut a call at 60 s.
_CALL_SECONDS = 50
_WAIT_SECONDS = _CALL_SECONDS - 2
_ERROR_CHARACTERS = 1500
_TOO_SLOW = "This has not finished in time, but may yet take effect. Ask the user to run `agent-bridge doctor`."


class ToolCall:
    def __init__(
        self, broker: BrokerConnection, handover: Handover, request_id: object, *, subagent: bool = False
    ) -> None:
        """A `subagent` shares its parent's session, so it takes none of that session's mail."""
        began = asyncio.get_running_loop().time()
        self._broker = broker
        self._handover = handover
        self._subagent = subagent
        self._room = envelopes.page_bytes(broker.agent)
        self._deadline = began + _CALL_SECONDS
        self._mail = MailTools(broker, handover, request_id, subagent=subagent)
        self._files = FileTools(broker, began + _WAIT_SECONDS, self._mail.claim_outcome)

    async def run(self, name: str, arguments: Document) -> tuple[str, bool]:
        """The result's text, and whether it is an error."""
        try:
            async with asyncio.timeout_at(self._deadline):
                await self._handover.catch_up()
                outcome, failed = await self._perform(parse(name, arguments)), False
        except Failed as failure:
            outcome, failed = failure.result, True
        except TimeoutError:
            return _TOO_SLOW, True
        except BridgeError as error:
            # It may quote another PC's refusal.
            outcome, failed = quoting.one_line(for_tools(str(error)[:_ERROR_CHARACTERS])), True
        unread, warning = await self._unread(), self._broker.version_warning
        if isinstance(outcome, str):
            reminder = unread and f"You have {unread_messages(unread)}: call `inbox`."
            return "\n\n".join(text for text in (outcome, reminder, warning) if text), failed
        extras = {name: value for name, value in {"unreadMessages": unread, "warning": warning}.items() if value}
        return quoting.as_json_within(outcome | extras, self._room), failed

    async def _perform(self, given: catalog.Arguments) -> str | Document:
        ask = self._broker.call
        match given:
            case catalog.Peers():
                return wording.peers((await ask("peers"))["peers"], self._broker.name, given.offset, self._room)
            case catalog.Send():
                thread = {"reply_to": given.reply_to, "conversation": given.conversation_id}
                result = await ask("send", to=given.to, body=given.message, wake=given.wake, **thread)
                if result["state"] in wording.UNDELIVERABLE:
                    raise BridgeError(wording.sent(result))
                return wording.sent(result)
            case catalog.Inbox():
                return await self._mail.inbox(given)
            case catalog.WaitForMessage():
                return await self._mail.wait_for_message(given, min(given.timeout_sec, _WAIT_SECONDS))
            case catalog.History():
                return await self._mail.history(given)
            case catalog.NetworkStatus():
                return await ask("network")
            case catalog.SendFiles():
                return await self._files.send_files(given)
            case catalog.FetchFiles():
                return await self._files.fetch_files(given)
            case catalog.ListFiles():
                return await self._files.list_files(given)
            case catalog.SendProject():
                return await self._files.send_project(given)
            case catalog.ApplyProject():
                return await self._files.apply_project(given)
            case catalog.CancelTransfer():
                return await ask("cancel", id=given.id)
        raise AssertionError(given)

    async def _unread(self) -> int:
        if self._subagent or self._mail.emptied_inbox or not self._broker.is_online:
            return 0
        try:
            async with asyncio.timeout_at(self._deadline):
                unread: int = (await self._broker.call("unread"))["unread"]
            return max(unread - self._handover.count_under_way(), 0)
        except BridgeError, TimeoutError:
            # The call itself has had its effect, and must not look as if it failed.
            return 0
