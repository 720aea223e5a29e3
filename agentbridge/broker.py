"""A broker: its parts joined up, and the operations that concern all of them."""

import os
from collections.abc import Callable

from twisted.logger import Logger

from agentbridge import __version__
from agentbridge.database import Database
from agentbridge.errors import BridgeError, NotFound
from agentbridge.home import Home
from agentbridge.mail.service import MailService
from agentbridge.mail.sql.cleaning import Cleaning
from agentbridge.network.service import NetworkService
from agentbridge.operations import operation, operations_of
from agentbridge.operations.files import FileOperations
from agentbridge.operations.history import HistoryOperations
from agentbridge.operations.mail import MailOperations
from agentbridge.operations.pairings import PairingOperations
from agentbridge.operations.projects import ProjectOperations
from agentbridge.operations.sessions import SessionOperations
from agentbridge.peers.sessions import Session
from agentbridge.runtime import Runtime
from agentbridge.settings import Settings
from agentbridge.transfer.service import Transfers
from agentbridge.wire.schema import Document, Label

log = Logger()


class Broker:
    def __init__(self, home: Home, runtime: Runtime, on_stop: Callable[[], object]) -> None:
        self.home = home
        self.runtime = runtime
        self.settings = Settings(home.config, runtime)
        # Set by the service once the dashboard listens, or has failed to.
        self.dashboard_url: str | None = None
        self.dashboard_problem: str | None = None
        # The home was deleted or restored while this broker ran, so nothing in it is this broker's to touch.
        self.home_is_lost = False
        self._on_stop = on_stop
        self._database = Database(home.database, runtime, self._lose_home)
        self._network = NetworkService(home, runtime)
        self._mail = MailService(self._database, self._network, runtime, self.settings)
        self.transfer_service = Transfers(home, self._network, self._mail, runtime)
        self.console = self._mail.presence.console
        self.pairings = PairingOperations(self._network, self._mail.directory, self.settings, runtime)
        self.sessions = SessionOperations(self._mail)
        self.mail = MailOperations(self._mail)
        self.history = HistoryOperations(self._mail.history)
        self.files = FileOperations(self.transfer_service)
        self.projects = ProjectOperations(home, self._mail.directory, self._network.switchboard, runtime)
        subjects = (self.pairings, self.sessions, self.mail, self.history, self.files, self.projects)
        self.operations = operations_of(self, *subjects)

    async def start(self) -> None:
        """A part that fails to start is reported by `status`, and stops only what depends on it."""
        await self.settings.load()
        await self._database.open()
        await self._mail.start()
        await self.transfer_service.load()
        await self._network.apply(self.settings.config.network)
        self.transfer_service.start()
        for problem in self._problems():
            log.error("{problem}", problem=problem)

    async def close(self) -> None:
        self._mail.stop()
        await self._network.close()
        await self.transfer_service.close()
        await self._database.close()

    @operation
    async def status(self) -> Document:
        """`problems` has a sentence for each part that is not working. The rest is there only if there is any:

        `unread`, of `console`'s mail; `linksDown: [{name, detail?}]`; `queued: [{pc, count}]`; `outOfWakes: [name]`;
        and `leftMail: [{name, count, bytes}]`, which is unread mail for names that are not online.
        """
        news, full = await self._mail.status()
        news["linksDown"] = [
            {"name": pc["name"], **({"detail": detail} if (detail := pc.get("remedy") or pc.get("lastError")) else {})}
            for pc in self._network.status()["paired"]
            if not pc["connected"]
        ]
        news = {key: value for key, value in news.items() if value}
        return {"running": True, **self._identify(), "problems": [*self._problems(), *full], **news}

    @operation
    async def stop(self) -> Document:
        await self.runtime.in_thread(self.home.stopped.touch)
        self._on_stop()
        return {"running": False, **self._identify(), "problems": self._problems()}

    @operation
    async def dashboard(self) -> Document:
        if self.dashboard_url is None:
            raise BridgeError(self.dashboard_problem or "The dashboard is still starting. Try again.")
        return {"url": self.dashboard_url}

    @operation
    async def cancel(self, id: str, caller: Session | None = None) -> Document:
        """Cancel a transfer, or withdraw a message that nobody can have seen. `tooLate` lists any who may have."""
        id = id.strip().lower()
        try:
            return await self.files.cancel_transfer(id)
        except NotFound:
            return await self._mail.sending.withdraw(caller or self.console, id)

    @operation
    async def clean(
        self, older_than_days: float = 30, inbox: bool = False, apply: bool = False, mailbox: Label | None = None
    ) -> Document:
        """`{messages, transfers, inbox}`, each `{count, bytes}`: what is old enough to go, or with `apply` has gone.

        With `mailbox` it is only `{messages}`: all that is unread for that name, which must not be online.
        """
        before = self.runtime.now() - older_than_days * 24 * 3600 * 1000
        if mailbox and (session := self._mail.presence.find(mailbox)):
            raise BridgeError(f"{session.name} is online, so its mail stays. Close that session first.")
        # Files go first, since deleting them takes no room.
        files = {} if mailbox else await self.transfer_service.clean(before, inbox, apply)
        cleaning = Cleaning(self.home.database, before, mailbox, apply=apply, in_broker=True)
        try:
            while await self._database.run_alone(cleaning.step):
                pass
        except BridgeError as error:
            return {"messages": cleaning.result(str(error)), **files}
        return {"messages": cleaning.result(), **files}

    def _identify(self) -> Document:
        return {"pid": os.getpid(), "version": __version__, "home": str(self.home.path)}

    def _lose_home(self) -> None:
        log.error("{problem}", problem=self._database.problem)
        self.home_is_lost = True
        self.transfer_service.lose_home()
        self._on_stop()

    def _problems(self) -> list[str]:
        database = self._database.problem or self._database.fault
        problems = [self.settings.problem, database, self._network.problem, self.dashboard_problem]
        return [problem for problem in [*problems, *self.transfer_service.problems] if problem]
