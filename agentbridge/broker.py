"""A broker: its parts joined up, and the operations that concern all of them."""

import os
from collections.abc import Callable

from twisted.logger import Logger

from agentbridge import __version__
from agentbridge.database import Database
from agentbridge.errors import BridgeError, NotFound
from agentbridge.home import Home
from agentbridge.mail.service import MailService
from agentbridge.network.service import NetworkService
from agentbridge.operations import operation, operations_of
from agentbridge.operations.files import FileOperations
from agentbridge.operations.history import HistoryOperations
from agentbridge.operations.mail import MailOperations
from agentbridge.operations.pairings import PairingOperations
from agentbridge.operations.sessions import SessionOperations
from agentbridge.runtime import Runtime
from agentbridge.settings import Settings
from agentbridge.transfer.service import Transfers
from agentbridge.wire.schema import Document

log = Logger()


class Broker:
    def __init__(self, home: Home, runtime: Runtime, on_stop: Callable[[], object]) -> None:
        self.home = home
        self.runtime = runtime
        self.settings = Settings(home.config, runtime)
        # Set by the service once the dashboard listens, or has failed to.
        self.dashboard_url: str | None = None
        self.dashboard_problem: str | None = None
        self._on_stop = on_stop
        self._database = Database(home.database, runtime)
        self._network = NetworkService(home, runtime)
        self._mail = MailService(self._database, self._network, runtime, self.settings)
        self._transfers = Transfers(home, self._network, self._mail, runtime)
        self.console = self._mail.presence.console
        self.pairings = PairingOperations(self._network, self._mail.directory, self.settings, runtime)
        self.sessions = SessionOperations(self._mail)
        self.mail = MailOperations(self._mail)
        self.history = HistoryOperations(self._mail.history)
        self.files = FileOperations(self._transfers)
        self.operations = operations_of(self, self.pairings, self.sessions, self.mail, self.history, self.files)

    async def start(self) -> None:
        """A part that fails to start is reported by `status`, and stops only what depends on it."""
        await self.settings.load()
        await self._database.open()
        await self._transfers.load()
        await self._network.apply(self.settings.config.network)
        self._mail.start()
        self._transfers.start()
        for problem in self._problems():
            log.error("{problem}", problem=problem)

    async def close(self) -> None:
        self._mail.stop()
        await self._network.close()
        await self._transfers.close()
        await self._database.close()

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

    @operation
    async def cancel(self, id: str) -> Document:
        """Cancel a transfer, or withdraw a message that has not left yet."""
        id = id.strip().lower()
        try:
            return await self.files.cancel_transfer(id)
        except NotFound:
            return {"id": id, "cancelled": await self._mail.outbox.withdraw(id)}

    @operation
    async def clean(self, older_than_days: float = 30, inbox: bool = False, apply: bool = False) -> Document:
        """`{messages, transfers, inbox}`, each `{count, bytes}`: what is old enough to go, or with `apply` has gone."""
        before = self.runtime.now() - older_than_days * 24 * 3600 * 1000
        files = await self._transfers.clean(before, inbox, apply)
        return {"messages": await self._mail.history.clean(before, apply), **files}

    def _problems(self) -> list[str]:
        problems = [self.settings.problem, self._database.problem, self._network.problem, self.dashboard_problem]
        return [problem for problem in [*problems, *self._transfers.history.problems] if problem]
