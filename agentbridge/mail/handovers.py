"""Giving a session the mail and the history that go with its name."""

from sqlite3 import Connection

from agentbridge.database import Database
from agentbridge.errors import BridgeError
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.sql import backlog, history
from agentbridge.peers.addressing import Directory
from agentbridge.peers.sessions import Presence, Session
from agentbridge.runtime import spawn


class Handovers:
    def __init__(self, database: Database, presence: Presence, directory: Directory, mailboxes: Mailboxes) -> None:
        self._database = database
        self._presence = presence
        self._directory = directory
        self._mailboxes = mailboxes
        # Those that the database could not take, by name, each with whether the name came from another folder.
        self._owed: dict[str, tuple[Session, bool]] = {}

    def begin(self, session: Session) -> None:
        """Before it comes online, and again if its folder may have ceased to be private."""
        before = self._directory.holder(session.name, from_afar=False)
        _, had_moved = self._owed.pop(session.name, (None, False))
        spawn(self._hand_over(session, had_moved or before is None or before.folder != session.cwd))

    def tick(self) -> None:
        for name in list(self._owed):
            spawn(self._hand_over(*self._owed.pop(name)))

    async def _hand_over(self, session: Session, has_moved: bool) -> None:
        is_private = self._presence.is_private(session.cwd)
        try:
            has_gained = await self._database.run(_hand_over, session.name, session.cwd, is_private, has_moved)
        except BridgeError:
            self._owed[session.name] = session, has_moved
        else:
            # Results come in the order of the jobs, so any that failed meanwhile is out of date.
            self._owed.pop(session.name, None)
            if has_gained:
                self._mailboxes.announce_for(session.name)


def _hand_over(db: Connection, name: str, folder: str, is_private: bool, has_moved: bool) -> bool:
    """Return whether the mailbox has gained mail."""
    gained = backlog.gather(db, name, is_private=is_private)
    if is_private and has_moved:
        backlog.withhold(db, name)
    history.settle(db, name, folder)
    return bool(gained)
