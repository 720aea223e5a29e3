"""An agent's place at the broker, kept for as long as its session is open."""

import asyncio
import contextlib
import logging
import os
import sys

import psutil

from agentbridge import __version__
from agentbridge.agents.adapters import Adapter, Reach, adapter_for
from agentbridge.agents.notice import notice
from agentbridge.client import Client, Document, Pending
from agentbridge.errors import BridgeError, NotRunning
from agentbridge.home import Home
from agentbridge.launch import connect_or_start
from agentbridge.system.cwd import real_folder

_FIRST_PAUSE_SECONDS = 0.1
_STOPPED_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 30
_WAKE_POLL_SECONDS = 3600
_GREETING_SECONDS = 4
_IDENTITY_SECONDS = 3

log = logging.getLogger(__name__)


async def answer(pending: Pending) -> Document:
    try:
        return await asyncio.get_running_loop().run_in_executor(None, pending.result)
    except asyncio.CancelledError:
        with contextlib.suppress(NotRunning):
            pending.abandon()
        raise


class BrokerConnection:
    def __init__(self, home: Home, name: str | None, job_of: str | None) -> None:
        self.name = name
        self.agent = "other"
        self.folder = real_folder(".")
        self.adapter = Adapter()
        self.version_warning: str | None = None
        self._home = home
        self._job_of = job_of
        self._client: Client | None = None
        self._problem = ""
        self._reach: Reach = "open"
        # The session's id and its parent's, as the broker has them.
        self._told: tuple[str | None, str | None] = (None, None)
        self._changed = asyncio.Event()
        self._wanted = asyncio.Event()
        self._attempted = asyncio.Event()
        self._may_greet = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def is_online(self) -> bool:
        return self._client is not None

    async def start(self, agent: str) -> None:
        """Join, and join again whenever the broker comes back."""
        if self._tasks:
            return
        self.agent, self.adapter = agent, adapter_for(agent)
        self._tasks = [asyncio.create_task(work) for work in (self.adapter.watch(self._set_reach), self._stay())]
        # Clients give up on a server that is slow to greet them.
        await _wait(self._may_greet, _GREETING_SECONDS)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def client(self) -> Client:
        """The connection. If there is none, try for one now, and raise why that failed."""
        if self._client is None:
            self._wanted.set()
            await self._attempted.wait()
        if self._client is None:
            raise BridgeError(self._problem)
        return self._client

    async def call(self, operation: str, /, **arguments: object) -> Document:
        client = await self.client()
        try:
            return await answer(client.submit(operation, **arguments))
        except NotRunning:
            self._forget(client)
            raise NotRunning("The broker went away during this call, which may or may not have taken effect.") from None

    async def catch_up(self) -> None:
        """Return once the broker knows what the adapter has learnt from a call."""
        told = (self.adapter.session_id, self.adapter.parent_id)
        if told == self._told:
            return
        if self.adapter.parent_id != self._told[1]:
            self._client = None
            self._changed.set()
        with contextlib.suppress(BridgeError):
            await self.call("describe", session_id=self.adapter.session_id)
            self._told = told

    def _set_reach(self, reach: Reach) -> None:
        self._reach = reach
        self._changed.set()

    async def _stay(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        # A new session is a reason to start a broker that was stopped. An old one is not.
        stopped = False
        while True:
            try:
                with await asyncio.to_thread(Client if stopped else connect_or_start, self._home) as client:
                    await self._await_identity(client)
                    await self._join(client)
                    pause = _FIRST_PAUSE_SECONDS
                    await self._attend(client)
            except BridgeError as error:
                self._problem = _STOPPED if stopped and isinstance(error, NotRunning) else str(error)
                self._end_attempt()
                if not stopped:
                    log.warning("%s", error)
            await _wait(self._wanted, _STOPPED_PAUSE_SECONDS if stopped else pause)
            while self._reach == "closed":
                await self._changed.wait()
                self._changed.clear()
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            stopped = self._home.stopped.exists()

    async def _await_identity(self, client: Client) -> None:
        """Beside another session of our kind we may be its subagent, or about to replace it. So take no name yet."""
        if not self.adapter.may_be_subagent or self.adapter.session_id or self.name or self._job_of:
            return
        peers = await asyncio.to_thread(client.peers)
        if any((peer["agent"], peer["cwd"], peer.get("host")) == (self.agent, self.folder, None) for peer in peers):
            self._may_greet.set()
            await _wait(self._wanted, _IDENTITY_SECONDS)

    async def _join(self, client: Client) -> None:
        self.version_warning = _version_warning(client.broker_version)
        self._told = session_id, parent_id = self.adapter.session_id, self.adapter.parent_id
        details = {"job_of": self._job_of, "agent_pid": agent_pid(), "session_id": session_id, "parent_id": parent_id}
        peer = await asyncio.to_thread(lambda: client.join(self.name, agent=self.agent, cwd=self.folder, **details))
        # Mail goes by name, so after a restart we ask for the one that we had.
        self.name = peer["name"]
        if parent_id == self.adapter.parent_id:
            self._client = client
            self._end_attempt()

    async def _attend(self, client: Client) -> None:
        """Until the broker goes away, or this connection no longer fits the session."""
        waking = asyncio.create_task(self._pass_on_wakes(client))
        waking.add_done_callback(lambda _: self._changed.set())
        try:
            while self._client is client and self._reach != "closed" and not waking.done():
                self._changed.clear()
                await answer(client.submit("describe", wake_available=self._reach == "wakeable"))
                await self._changed.wait()
        except NotRunning:
            pass
        finally:
            waking.cancel()
            self._forget(client)

    async def _pass_on_wakes(self, client: Client) -> None:
        try:
            while True:
                if unread := (await answer(client.submit("await_wake", wait=_WAKE_POLL_SECONDS)))["unread"]:
                    await self._wake(unread)
        except BridgeError as error:
            log.warning("%s", error)

    async def _wake(self, unread: int) -> None:
        try:
            await self.adapter.push(notice(unread))
        except (OSError, BridgeError) as error:
            # The broker asks again when nobody answers.
            log.warning("Cannot wake the session: %s", error)

    def _forget(self, client: Client) -> None:
        if self._client is client:
            self._client = None

    def _end_attempt(self) -> None:
        self._may_greet.set()
        self._wanted.clear()
        self._attempted.set()
        self._attempted = asyncio.Event()


def agent_pid() -> int:
    """The client's process. A Windows venv's python.exe is a launcher, which runs the real one with its arguments."""
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(os.getppid())
        if parent.cmdline()[1:] == sys.orig_argv[1:]:
            return int(parent.ppid())
    return os.getppid()


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


_STOPPED = "The user stopped the broker with `agent-bridge stop`. It is back once they run `agent-bridge start`."


def _version_warning(broker_version: str) -> str | None:
    if broker_version == __version__:
        return None
    return (
        f"The broker is version {broker_version} and this session's server is {__version__}. Tell the user to run "
        "`agent-bridge restart`, and to restart this session if they still differ."
    )
