"""The parts of mail, joined up: sessions come and go here, and its chores are done from here."""

import contextlib
from collections.abc import Awaitable, Callable

from twisted.internet.defer import DeferredLock
from twisted.internet.task import LoopingCall

from agentbridge import limits
from agentbridge.database import Database
from agentbridge.errors import BridgeError
from agentbridge.mail import naming, oversight
from agentbridge.mail.arrivals import Arrivals
from agentbridge.mail.handovers import Handovers
from agentbridge.mail.history import MailHistory
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.orphans import Orphans
from agentbridge.mail.outbox import Outbox
from agentbridge.mail.receipts import Receipts
from agentbridge.mail.sending import Sending
from agentbridge.mail.sql import names
from agentbridge.mail.unclaimed import Unclaimed
from agentbridge.mail.wake import Waker
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Directory
from agentbridge.peers.advertising import Roster
from agentbridge.peers.known import Holder, KnownNames
from agentbridge.peers.sessions import Presence, Session
from agentbridge.runtime import Runtime, Turns, spawn
from agentbridge.settings import Settings
from agentbridge.wire.ids import new_id
from agentbridge.wire.schema import Document


class MailService:
    def __init__(self, database: Database, network: NetworkService, runtime: Runtime, settings: Settings) -> None:
        self._known = known = KnownNames()
        self.presence = presence = Presence(runtime.now())
        self.directory = directory = Directory(presence, known, network)
        self.roster = Roster(presence, network.switchboard)
        self.mailboxes = mailboxes = Mailboxes(database, presence, known, runtime)
        self.outbox = Outbox(database, network, directory, self.roster, mailboxes, runtime, settings)
        self.receipts = Receipts(database, directory, network.switchboard, self.outbox, runtime)
        self.history = MailHistory(database, mailboxes, self.receipts, runtime)
        self.waker = Waker(database, self.presence, self.mailboxes, runtime, settings)
        self.sending = Sending(database, network, directory, mailboxes, self.outbox, self.waker.why_not, runtime)
        self._arrivals = Arrivals(database, network.switchboard, known, directory, mailboxes, self.waker, runtime)
        self._orphans = Orphans(database, presence, known, mailboxes, runtime)
        self._handovers = Handovers(database, presence, directory, mailboxes)
        self._unclaimed = Unclaimed(database, network, directory, mailboxes, self.receipts, runtime)
        self._database = database
        self._network = network
        self._runtime = runtime
        self._settings = settings
        self._joining = DeferredLock()
        self._chores = Turns()
        self._timer: LoopingCall | None = None
        known.on_change.append(lambda pc, holder: spawn(self._remember(pc, holder)))
        settings.on_change.append(self._apply_settings)

    async def start(self) -> None:
        """Before the first link."""
        self._apply_settings()
        await self._look_after_database()
        self._timer = self._runtime.every(limits.TICK_SECONDS, self._tick)

    def stop(self) -> None:
        if self._timer:
            self._timer.stop()
            self._timer = None

    async def join(
        self,
        name: str | None,
        *,
        agent: str,
        cwd: str,
        pid: int,
        job_of: str | None,
        agent_pid: int | None,
        session_id: str | None,
    ) -> Session:
        id = new_id()
        if job_of:
            id, name = f"job:{id}", name or f"{agent}-job-{id[:8]}"
        async with self._joining:
            online = set(self.presence.sessions)
            if len(online) >= limits.SNAPSHOT_PEERS:
                raise BridgeError(f"{len(online)} peers are online here, which is the most. Close a session first.")
            by_default = name is None
            name = await self._default_name(agent, cwd, online) if name is None else naming.chosen_name(name, online)
            session = Session(id, name, agent, cwd, pid, self._runtime.now(), agent_pid, session_id, job_of)
            self._handovers.begin(session)
            self.presence.add(session)
            self._orphans.joined(session, is_new=by_default)
            return session

    def leave(self, session: Session) -> None:
        self.presence.remove(session)
        self._orphans.left(session)

    async def status(self) -> tuple[Document, list[str]]:
        """What waits, and what is wrong with that. A database that is locked would keep the answer waiting."""
        facts: Document = {"outOfWakes": self.waker.exhausted()}
        if not self._database.fault:
            pcs = {pairing.id: pairing.name for pairing in self._network.keyring.pairings}
            with contextlib.suppress(BridgeError):
                waiting, problems = await self._database.run(oversight.what_waits, set(self.presence.sessions), pcs)
                return facts | waiting, problems
        return facts, []

    def _apply_settings(self) -> None:
        hidden = [each for each in self.presence.sessions.values() if self.presence.is_private(each.cwd)]
        self.presence.keep_private(self._settings.config.network.private_folders)
        for session in hidden:
            self._handovers.begin(session)

    def _tick(self) -> None:
        self.outbox.tick()
        self._orphans.tick()
        self._handovers.tick()
        self.history.tick()
        for link in self._network.switchboard.links.values():
            self.directory.learn_from(link)
        for chore in (self._look_after_database, self.outbox.expire, self._unclaimed.tell):
            if not self._chores.taken(chore):
                spawn(self._do(chore))

    async def _do(self, chore: Callable[[], Awaitable[None]]) -> None:
        # `status` tells what is wrong with the database, and the next tick tries again.
        with contextlib.suppress(BridgeError):
            async with self._chores.take(chore):
                await chore()

    async def _look_after_database(self) -> None:
        await self._database.look_after()
        if not self._known.recalled:
            with contextlib.suppress(BridgeError):
                self._known.recall(await self._database.run(names.holders))

    async def _remember(self, pc: str, holder: Holder) -> None:
        with contextlib.suppress(BridgeError):
            await self._database.run(names.note, pc, holder)

    async def _default_name(self, agent: str, cwd: str, online: set[str]) -> str:
        try:
            return await self._database.run(naming.default_name, agent, cwd, online)
        except BridgeError:
            # Files can still be sent, and the session learns what is wrong when it tries mail.
            return naming.unrecorded_name(agent, cwd, online)
