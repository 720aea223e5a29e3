"""An agent's place at the broker, kept for as long as the agent's client runs."""

import asyncio
import contextlib
import logging
import os

from agentbridge import __version__
from agentbridge.agents.notice import notice
from agentbridge.agents.waking import WakePath, wake_path
from agentbridge.client import Client, Document, Pending
from agentbridge.errors import BridgeError, NotRunning
from agentbridge.home import Home
from agentbridge.launch import connect_or_start

_FIRST_PAUSE_SECONDS = 0.1
_STOPPED_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 30
_WAKE_POLL_SECONDS = 3600
_GREETING_SECONDS = 4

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
        self.folder = os.path.realpath(".")
        self.wake_path = WakePath()
        self.version_warning: str | None = None
        self._home = home
        self._job_of = job_of
        self._client: Client | None = None
        self._problem = ""
        self._wanted = asyncio.Event()
        self._attempted = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def is_online(self) -> bool:
        return self._client is not None

    async def start(self, agent: str) -> None:
        """Join, and join again whenever the broker comes back."""
        if self._task:
            return
        self.agent, self.wake_path = agent, wake_path(agent)
        self._task = asyncio.create_task(self._stay())
        # Clients give up on a server that is slow to greet them.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._attempted.wait(), _GREETING_SECONDS)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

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

    async def identify(self, session_id: str) -> None:
        if session_id != self.wake_path.session_id:
            self.wake_path.identify(session_id)
            await self.call("describe", session_id=self.wake_path.session_id)

    async def _stay(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        # A new session is a reason to start a broker that was stopped. An old one is not.
        stopped = False
        while True:
            try:
                with await asyncio.to_thread(Client if stopped else connect_or_start, self._home) as client:
                    await self._join(client)
                    pause = _FIRST_PAUSE_SECONDS
                    await self._attend(client)
            except BridgeError as error:
                self._problem = _STOPPED if stopped and isinstance(error, NotRunning) else str(error)
                self._end_attempt()
                if not stopped:
                    log.warning("%s", error)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _STOPPED_PAUSE_SECONDS if stopped else pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            stopped = self._home.stopped.exists()

    async def _join(self, client: Client) -> None:
        self.version_warning = _version_warning(client.broker_version)
        details = {"job_of": self._job_of, "agent_pid": os.getppid(), "session_id": self.wake_path.session_id}
        peer = await asyncio.to_thread(lambda: client.join(self.name, agent=self.agent, cwd=self.folder, **details))
        # Mail goes by name, so after a restart we ask for the one that we had.
        self.name = peer["name"]
        self._client = client
        self._end_attempt()

    async def _attend(self, client: Client) -> None:
        """Pass on the broker's wakes until it goes away."""
        offer = asyncio.create_task(self._offer_waking(client))
        try:
            while True:
                if unread := (await answer(client.submit("await_wake", wait=_WAKE_POLL_SECONDS)))["unread"]:
                    await self._wake(unread)
        except NotRunning:
            log.warning("The broker has gone away.")
        finally:
            offer.cancel()
            self._forget(client)

    async def _offer_waking(self, client: Client) -> None:
        with contextlib.suppress(OSError, NotRunning):
            if await self.wake_path.opened():
                await answer(client.submit("describe", wake_available=True))

    async def _wake(self, unread: int) -> None:
        try:
            await self.wake_path.push(notice(unread))
        except (OSError, BridgeError) as error:
            # The broker asks again when nobody answers.
            log.warning("Cannot wake the session: %s", error)

    def _forget(self, client: Client) -> None:
        if self._client is client:
            self._client = None

    def _end_attempt(self) -> None:
        self._wanted.clear()
        self._attempted.set()
        self._attempted = asyncio.Event()


_STOPPED = "The user stopped the broker with `agent-bridge stop`. It is back once they run `agent-bridge start`."


def _version_warning(broker_version: str) -> str | None:
    if broker_version == __version__:
        return None
    return (
        f"The broker is version {broker_version} and this session's server is {__version__}. Tell the user to run "
        "`agent-bridge stop` and then `agent-bridge start`, and to restart this session if they still differ."
    )
