"""What can be asked of a broker. Front ends call this and nothing below it.

Each method marked `@operation` is offered on the local socket under its own name. It returns a JSON document or
raises `BridgeError`. A `caller` is the session that asks: a connection's own once it has joined, else `console`.
"""

import os
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from twisted.internet.defer import DeferredLock
from twisted.logger import Logger

from agentbridge import __version__, config, limits
from agentbridge.errors import BridgeError, InvalidInput, NotFound
from agentbridge.home import Home
from agentbridge.mail.database import Database
from agentbridge.mail.office import PostOffice
from agentbridge.mail.presence import Session
from agentbridge.mail.store import Query
from agentbridge.network.node import Node
from agentbridge.runtime import Runtime
from agentbridge.system.interfaces import lan_addresses
from agentbridge.transfer.manager import Transfers
from agentbridge.transfer.selection import Selection
from agentbridge.wire.records import Activity, Agent
from agentbridge.wire.schema import Document, Items, Label, Text, Whole

F = TypeVar("F", bound=Callable[..., Any])
Paths = Annotated[list[Annotated[str, Text(0, 4096, verbatim=True)]], Items(0, limits.STREAM_ENTRIES)]
Count = Annotated[int, Whole(1)]

OPERATIONS: dict[str, Callable[..., Any]] = {}

log = Logger()


def operation(method: F) -> F:
    OPERATIONS[method.__name__] = method
    return method


class Broker:
    def __init__(self, home: Home, runtime: Runtime, on_stop: Callable[[], object]) -> None:
        self.home = home
        self.runtime = runtime
        self.config = config.Config()
        # Set by the service once the dashboard listens, or has failed to.
        self.dashboard_url: str | None = None
        self.dashboard_problem: str | None = None
        self._on_stop = on_stop
        self._config_problem: str | None = None
        self._configuring = DeferredLock()
        self._database = Database(home.database, runtime)
        self._node = Node(home, runtime)
        self._office = PostOffice(self._database, self._node, runtime, lambda: self.config)
        self._transfers = Transfers(home, self._node, self._office, runtime)
        self.console = self._office.presence.console

    async def start(self) -> None:
        """A part that fails to start is reported by `status`, and stops only what depends on it."""
        try:
            self.config = await self.runtime.in_thread(config.load, self.home.config)
            if self.config.network.enabled:
                self.config = await self._save({})
        except BridgeError as error:
            # We cannot tell whether the file turns waking off, so assume that it does.
            self.config = config.Config(wake=config.WakeSettings(enabled=False))
            self._config_problem = str(error)
        await self._database.open()
        await self._transfers.load()
        await self._node.apply(self.config.network)
        self._office.start()
        self._transfers.start()
        for problem in self._problems():
            log.error("{problem}", problem=problem)

    async def close(self) -> None:
        self._office.stop()
        await self._node.close()
        await self._transfers.close()
        await self._database.close()

    # The service.

    @operation
    async def status(self) -> Document:
        """`problems` has a sentence for each part that is not working."""
        facts = {"running": True, "pid": os.getpid(), "version": __version__, "home": str(self.home.path)}
        return {**facts, "problems": self._problems()}

    @operation
    async def stop(self) -> Document:
        await self.runtime.in_thread(self.home.stopped.touch)
        self._on_stop()
        return {**await self.status(), "running": False}

    @operation
    async def dashboard(self) -> Document:
        if self.dashboard_url is None:
            raise BridgeError(self.dashboard_problem or "The dashboard is still starting. Try again.")
        return {"url": self.dashboard_url}

    # Pairings.

    @operation
    async def network(self) -> Document:
        """`{enabled, config, identity?, port?, error?, discovered, paired, addresses}`; `enabled` means listening.

        A paired PC is `{id, name, fingerprint, connected, address?, health?, lastConnectedAt?, lastError?,
        duplicate?}`, with an `address` on the side that dials.
        """
        addresses = await self.runtime.in_thread(lan_addresses)
        status = {**self._node.status(), "addresses": addresses}
        return {**status, "error": self._config_problem} if self._config_problem else status

    @operation
    async def configure(self, changes: Document) -> Document:
        """Save these keys of the network section and reload the file. If networking then fails, they stay saved."""
        async with self._configuring:
            self.config = await self._save(changes)
            self._config_problem = None
            self._office.waker.settings_changed()
            await self._node.apply(self.config.network)
        if self.config.network.enabled and self._node.problem:
            raise BridgeError(f"The settings are saved, but networking did not start. {self._node.problem}")
        return await self.network()

    @operation
    async def pair(self) -> Document:
        """`{code, shortCode, expiresAt}`: the only answer that ever holds a secret of the link."""
        return await self._node.invite()

    @operation
    async def link(self, address: str, code: str) -> Document:
        return await self._node.link(address, code)

    @operation
    async def relink(self, pc: str, address: str) -> Document:
        return await self._node.relink(pc, address)

    @operation
    async def unlink(self, pc: str) -> Document:
        await self._node.unlink(pc)
        return {"removed": True}

    @operation
    async def verify(self, pc: str) -> Document:
        link, round_trip_ms = await self._node.verify(pc)
        return {"peers": self._office.directory.peers_on(link), "roundTripMs": round_trip_ms}

    # Sessions.

    async def join(
        self,
        cwd: Annotated[str, Text(1, 4096)],
        pid: int,
        name: str | None = None,
        agent: Agent = "other",
        job_of: Label | None = None,
        agent_pid: int | None = None,
        session_id: Label | None = None,
    ) -> Session:
        """Bring a session online until `leave`. If `name` is in use, the session gets a numbered one."""
        return await self._office.join(
            name, agent=agent, cwd=cwd, pid=pid, job_of=job_of, agent_pid=agent_pid, session_id=session_id
        )

    def leave(self, session: Session) -> None:
        self._office.leave(session)

    @operation
    async def peers(self) -> Document:
        """Each is `{name, id, agent, cwd, wakeAvailable, host?, activity?, jobParent?}`."""
        return {"peers": self._office.directory.peers()}

    @operation
    async def describe(
        self,
        caller: Session,
        session_id: Label | None = None,
        wake_available: bool | None = None,
        activity: Activity | None = None,
    ) -> Document:
        """Record what a session has learnt about itself since it joined."""
        self._office.waker.describe(caller, session_id, wake_available, activity)
        return {}

    @operation
    async def await_wake(self, caller: Session, wait: float) -> Document:
        """`{unread}` as soon as the session is due to be woken, or `{unread: 0}` after `wait` seconds."""
        return {"unread": await self._office.waker.await_wake(caller, wait)}

    @operation
    async def hook(
        self, agent: Agent, activity: Activity, agent_pid: int | None = None, session_id: Label | None = None
    ) -> Document:
        """For a hook, which is not the session itself: `{unread}`, which is 0 unless some of that mail is news."""
        return {"unread": await self._office.waker.hook(agent, activity, agent_pid, session_id)}

    # Mail.

    @operation
    async def send(
        self,
        caller: Session,
        to: str,
        body: str,
        reply_to: str | None = None,
        conversation: str | None = None,
        wake: bool = True,
    ) -> Document:
        """`{id, conversationId, state, recipients, note?}`. The note says why it is not delivered yet."""
        return await self._office.send(caller, to, body, reply_to, conversation, wake)

    @operation
    async def sent(self, caller: Session, id: str | None = None, limit: Count = 50) -> Document:
        """`{id, to, state, createdAt, conversationId, error?}` for the caller's newest mail, oldest first.

        `console` sees what every session here has sent.
        """
        return {"messages": await self._office.archive.sent(caller, id, limit)}

    @operation
    async def inbox(
        self,
        caller: Session,
        wait: float = 0,
        limit: Count = limits.INBOX_PAGE,
        after: int = 0,
        id: str | None = None,
        sender: str | None = None,
        reply_to: str | None = None,
        conversation: str | None = None,
        mailbox: str | None = None,
    ) -> Document:
        """`{messages}`: one page of unread mail, oldest first, which stays unread until `mark_read`.

        Besides the wire's fields, a message has `seq` (for `after`), `quiet`, and `lateMs` if it came late. Quiet
        mail does not end a wait unless its conversation is asked for. `mailbox` names a session of the caller's
        folder that has left.
        """
        query = Query(limit=limit, after=after, id=id, sender=sender, reply_to=reply_to, conversation=conversation)
        return {"messages": await self._office.mailboxes.read(caller, mailbox, query, wait)}

    @operation
    async def mark_read(self, caller: Session, ids: list[str], mailbox: str | None = None) -> Document:
        await self._office.mailboxes.mark_read(caller, mailbox, ids)
        return {}

    @operation
    async def unread(self, caller: Session) -> Document:
        """`{unread}`: how much mail waits for the caller, quiet mail aside."""
        return {"unread": await self._office.mailboxes.count(caller)}

    @operation
    async def conversations(self) -> Document:
        """`{conversations: [{id, participants, messages, preview, updatedAt}]}` of recent mail, newest first."""
        return {"conversations": await self._office.archive.conversations()}

    @operation
    async def conversation(self, id: str) -> Document:
        """`{messages}`, oldest first, each with its `state`, any `error`, and `host` if it left for another PC."""
        return {"messages": await self._office.archive.conversation(id)}

    # Files.

    @operation
    async def send_files(
        self,
        caller: Session,
        to: str,
        paths: Paths,
        cwd: Annotated[str, Text(1, 4096, verbatim=True)],
        exclude: list[str] | None = None,
        gitignore: bool = False,
        skip_unsafe: bool = False,
    ) -> Document:
        """What `skip_unsafe` left out is listed as `skipped: [text]`, here or in the transfer's progress."""
        selection = Selection.of(_named(paths), cwd, exclude or [], gitignore, skip_unsafe)
        return await self._transfers.send(caller, to, selection)

    @operation
    async def fetch_files(self, caller: Session, source: str, paths: Paths) -> Document:
        return await self._transfers.fetch(caller, source, _named(paths))

    @operation
    async def transfers(self) -> Document:
        return {"transfers": self._transfers.history.recent()}

    @operation
    async def transfer(self, id: str, wait: float = 0) -> Document:
        """One transfer's progress, as soon as it has ended or `wait` seconds have passed."""
        return await self._transfers.progress(id, wait)

    async def cancel_transfer(self, id: str) -> Document:
        return {"id": id, "cancelled": await self._transfers.cancel(id)}

    @operation
    async def cancel(self, id: str) -> Document:
        """Cancel a transfer, or withdraw a message that has not left yet."""
        id = id.strip().lower()
        try:
            return await self.cancel_transfer(id)
        except NotFound:
            return {"id": id, "cancelled": await self._office.outbox.withdraw(id)}

    @operation
    async def clean(self, older_than_days: float = 30, inbox: bool = False, apply: bool = False) -> Document:
        """`{messages, transfers, inbox}`, each `{count, bytes}`: what is old enough to go, or with `apply` has gone."""
        before = self.runtime.now() - older_than_days * 24 * 3600 * 1000
        files = await self._transfers.clean(before, inbox, apply)
        return {"messages": await self._office.archive.clean(before, apply), **files}

    async def _save(self, changes: Document) -> config.Config:
        keyring = self._node.keyring
        # Going back to the pinned name undoes a rename by hand.
        keep = bool(keyring.pairings) and changes.get("name", "") != keyring.pinned_name
        return await self.runtime.in_thread(lambda: config.save_network(self.home.config, changes, keep_name=keep))

    def _problems(self) -> list[str]:
        problems = [self._config_problem, self._database.problem, self._node.problem, self.dashboard_problem]
        return [problem for problem in [*problems, *self._transfers.history.problems] if problem]


def _named(paths: list[str]) -> list[str]:
    if not paths or "" in paths:
        raise InvalidInput("A path is empty or missing. Name a file or a folder; . is the current one.")
    return paths
