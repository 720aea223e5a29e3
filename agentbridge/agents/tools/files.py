"""The tools that move files. Each answers with JSON."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable

from agentbridge.agents import catalog
from agentbridge.agents.connection import BrokerConnection
from agentbridge.agents.tools import envelopes, quoting
from agentbridge.agents.tools.glossary import for_tools
from agentbridge.client import FINAL_STATUSES, Document
from agentbridge.errors import BridgeError

# About what one entry of a listing takes.
_ENTRY_BYTES = 150
# The caller wrote these, or has no use for them.
_UNSAID = ("message", "project", "direction", "peer", "createdAt", "updatedAt")


class Failed(Exception):
    """A failure that has a whole result to give."""

    def __init__(self, result: Document) -> None:
        self.result = result


class FileTools:
    """For one call, which must stop waiting at `deadline` by the loop's clock."""

    def __init__(self, broker: BrokerConnection, deadline: float, on_outcome: Callable[[str], Awaitable[None]]) -> None:
        self._broker = broker
        self._deadline = deadline
        self._on_outcome = on_outcome

    async def send_files(self, given: catalog.SendFiles) -> Document:
        client = await self._broker.client()
        started = await asyncio.to_thread(client.send_files, **given.model_dump(exclude={"wait_sec"}))
        return await self._outcome(dict(started), given.wait_sec)

    async def fetch_files(self, given: catalog.FetchFiles) -> Document:
        options = given.model_dump(exclude={"wait_sec"})
        return await self._outcome(await self._broker.call("fetch_files", **options), given.wait_sec)

    async def list_files(self, given: catalog.ListFiles) -> Document:
        """A page that is too long is asked for again, since cutting it would lose what lies before `next`."""
        room = envelopes.page_bytes(self._broker.agent)
        limit = room // _ENTRY_BYTES
        while True:
            page = await self._broker.call("list_files", limit=limit, **given.model_dump())
            if len(quoting.as_json(page)) <= room - _ENTRY_BYTES or limit == 1:
                return page
            limit = max(min(limit, len(page["entries"])) // 2, 1)

    async def send_project(self, given: catalog.SendProject) -> Document:
        client = await self._broker.client()
        started = await asyncio.to_thread(client.send_project, **given.model_dump(exclude={"wait_sec"}))
        # What was taken is the folder, and not the pack that carries it.
        folder = os.path.realpath(os.path.expanduser(given.path))
        return await self._outcome(dict(started), given.wait_sec, paths=[folder])

    async def apply_project(self, given: catalog.ApplyProject) -> Document:
        client = await self._broker.client()
        result = dict(await asyncio.to_thread(client.apply_project, **given.model_dump()))
        if result["conflicts"] and not (result["written"] or given.dry_run):
            raise Failed(_reworded(result))
        return _reworded(result)

    async def _outcome(self, started: Document, seconds: float, **facts: object) -> Document:
        id, transfer = started["id"], {}
        # It has begun, so whatever happens to the broker now, the caller must get its id and not start it again.
        with contextlib.suppress(BridgeError):
            transfer = await self._broker.call("transfer", id=id)
            if seconds and transfer["status"] not in FINAL_STATUSES and await self._is_connected(transfer["peer"]):
                left = self._deadline - asyncio.get_running_loop().time()
                transfer = await self._broker.call("transfer", id=id, wait=max(min(seconds, left), 0))
            if transfer["status"] in FINAL_STATUSES and seconds:
                await self._on_outcome(id)
        if transfer:
            started.pop("waitingFor", None)
        outcome = {key: value for key, value in (started | transfer | facts).items() if key not in _UNSAID}
        if outcome.get("status", "completed") not in FINAL_STATUSES:
            outcome["next"] = "It goes on by itself, and you get a message when it ends. Do not start it again."
        if outcome.get("status") == "failed":
            raise Failed(_reworded(outcome))
        return _reworded(outcome)

    async def _is_connected(self, peer: str) -> bool:
        host, slash, _ = peer.partition("/")
        paired = (await self._broker.call("network"))["paired"]
        return not slash or any(pc["name"] == host and pc["connected"] for pc in paired)


def _reworded(result: Document) -> Document:
    sentences = {key: for_tools(result[key]) for key in ("error", "waitingFor", "note") if result.get(key)}
    lists = {key: list(map(for_tools, result[key])) for key in ("notes", "skipped", "leftOut") if result.get(key)}
    return result | sentences | lists
