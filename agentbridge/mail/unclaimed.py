"""Telling a sender of mail that has waited an hour for a name which nobody has had."""

from sqlite3 import Connection

from agentbridge.database import Database
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.notices import about
from agentbridge.mail.receipts import Receipts
from agentbridge.mail.sql import store, unclaimed
from agentbridge.mail.tables import Letter
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Directory, Target
from agentbridge.runtime import Runtime


class Unclaimed:
    def __init__(
        self,
        database: Database,
        network: NetworkService,
        directory: Directory,
        mailboxes: Mailboxes,
        receipts: Receipts,
        runtime: Runtime,
    ) -> None:
        self._database = database
        self._network = network
        self._directory = directory
        self._mailboxes = mailboxes
        self._receipts = receipts
        self._runtime = runtime

    async def tell(self) -> None:
        """A PC that is away may have had such a session since, so its turn comes when it is back."""
        if not self._network.keyring.loaded:
            return
        away = [pc.id for pc in self._network.keyring.pairings if pc.id not in self._network.switchboard.links]
        overdue = await self._database.run(unclaimed.overdue, away, self._runtime.now())
        for letter in await self._receipts.refreshed(overdue) if overdue else ():
            pc = self._network.keyring.pairing(letter.destination)
            is_over = letter.state != "stored" or (letter.destination and not pc)
            if is_over or self._directory.is_known(letter.destination, letter.recipient):
                await self._database.run(unclaimed.take, letter)
            else:
                why = self._directory.never_seen(Target(pc, letter.recipient))
                self._mailboxes.announce(await self._database.run(_notify, letter, why, self._runtime.now()))


def _notify(db: Connection, letter: Letter, why: str, now: int) -> Letter | None:
    count = unclaimed.take(db, letter)
    later = f", like {count - 1:,} more that you sent there" if count > 1 else ""
    body = f"Your message {letter.id} to {letter.recipient_address} is still unclaimed after an hour{later}. {why}"
    return store.notify(db, about(letter, "unclaimed", body, now)) if count else None
