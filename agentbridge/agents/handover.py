"""Marking mail read only once the client has taken the result that shows it."""

import asyncio
import contextlib
import json
from collections import deque
from collections.abc import Callable

import attrs

from agentbridge.agents.connection import BrokerConnection
from agentbridge.agents.stdio import Uptake
from agentbridge.errors import BridgeError
from agentbridge.results import Message

_FIRST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.5
_CLOSING_SECONDS = 2
_REMEMBERED = 1000

# The copies of a broadcast share an id.
_Key = tuple[str, str]


@attrs.frozen
class Part:
    """A stretch of one message's text, as a result shows it."""

    message: Message
    start: int
    end: int
    is_last: bool


@attrs.define
class _Result:
    parts: list[Part]
    mailbox: str | None
    written: bool = False


class Handover:
    def __init__(self, broker: BrokerConnection, uptake: Callable[[], Uptake]) -> None:
        self._broker = broker
        self._uptake = uptake
        # By the id of the request that they answer.
        self._results: dict[object, _Result] = {}
        self._offsets: dict[_Key, int] = {}
        # A parallel call may have fetched these before the broker heard that they were read.
        self._finished: deque[_Key] = deque(maxlen=_REMEMBERED)
        self._marking: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None

    def offset(self, message: Message) -> int:
        """How much of a long message the client has had."""
        return self._offsets.get(_key(message), 0)

    def is_claimed(self, message: Message) -> bool:
        """Whether another call is showing it, or has."""
        held = (_key(part.message) for result in self._results.values() for part in result.parts)
        return _key(message) in held or _key(message) in self._finished

    def count_under_way(self) -> int:
        """How many of the messages that the broker counts as unread are about to be read."""
        own = [part for result in self._results.values() if not result.mailbox for part in result.parts]
        return sum(part.is_last and not part.message["quiet"] for part in own)

    def hold(self, request_id: object, parts: list[Part], mailbox: str | None) -> None:
        self._results[request_id] = _Result(parts, mailbox)

    def release(self, request_id: object) -> None:
        """The request was cancelled. opencode does that even to one whose answer it has read."""
        self._settle()
        self._results.pop(request_id, None)

    def written(self, line: str) -> None:
        response = json.loads(line) if self._results else {}
        if "result" not in response:
            self._results.pop(response.get("id"), None)
        elif result := self._results.get(response["id"]):
            result.written = True
            self._check_after(_FIRST_PAUSE_SECONDS)

    async def catch_up(self) -> None:
        """Return once the broker knows of all that the client has taken."""
        self._settle()
        if self._marking:
            await asyncio.wait(self._marking)

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.catch_up(), _CLOSING_SECONDS)

    def _check_after(self, pause: float) -> None:
        def check() -> None:
            self._settle()
            if any(result.written for result in self._results.values()):
                self._check_after(min(2 * pause, _LONGEST_PAUSE_SECONDS))

        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(pause, check)

    def _settle(self) -> None:
        written = [request_id for request_id, result in self._results.items() if result.written]
        if written and self._uptake() == "taken":
            for request_id in written:
                self._record(self._results.pop(request_id))

    def _record(self, result: _Result) -> None:
        finished = []
        for part in result.parts:
            # A reader that skipped ahead has not had the whole message.
            if part.start > self.offset(part.message):
                continue
            if part.is_last:
                self._offsets.pop(_key(part.message), None)
                finished.append(_key(part.message))
            else:
                self._offsets[_key(part.message)] = part.end
        if finished:
            self._finished += finished
            task = asyncio.create_task(self._mark_read(finished, result.mailbox))
            self._marking.add(task)
            task.add_done_callback(self._marking.discard)

    async def _mark_read(self, keys: list[_Key], mailbox: str | None) -> None:
        try:
            await self._broker.call("mark_read", ids=[id for id, _ in keys], mailbox=mailbox)
        except BridgeError:
            # The mail is shown once more, which is the safe way to be wrong.
            self._finished = deque((key for key in self._finished if key not in keys), maxlen=_REMEMBERED)


def _key(message: Message) -> _Key:
    return message["id"], message["recipient"]
