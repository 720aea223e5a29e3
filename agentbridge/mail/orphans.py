"""Telling a session of mail that waits for another of its folder, which is not there to read it."""

import uuid
from sqlite3 import Connection

from agentbridge.database import Database
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.notices import notice
from agentbridge.mail.sql import names, store
from agentbridge.mail.tables import Letter
from agentbridge.peers.sessions import Presence, Session
from agentbridge.runtime import Runtime, spawn


class Orphans:
    def __init__(self, database: Database, presence: Presence, mailboxes: Mailboxes, runtime: Runtime) -> None:
        self._database = database
        self._presence = presence
        self._mailboxes = mailboxes
        self._runtime = runtime
        # The agent and folder behind each default name, for the folders that have had a session since the start.
        self._owners: dict[str, tuple[str, str]] = {}
        mailboxes.on_arrival.append(self._consider)

    async def adopt(self, session: Session) -> None:
        """For a session with a default name. The last to leave its folder had nobody to tell."""
        for name in await self._database.run(names.names_of, session.agent, session.cwd):
            self._owners[name] = session.agent, session.cwd
            self._consider(name)

    def bequeath(self, session: Session) -> None:
        if not session.job_of and self._heir(session.agent, session.cwd):
            spawn(self._tell(session.name, session.agent, session.cwd))

    def _consider(self, name: str) -> None:
        if name in self._owners and name not in self._presence.sessions:
            agent, folder = self._owners[name]
            # Another kind of agent is told once, at the leaving. It does not stand in for good.
            if (heir := self._heir(agent, folder)) and heir.agent == agent:
                spawn(self._tell(name, agent, folder))

    def _heir(self, agent: str, folder: str) -> Session | None:
        neighbours = [each for each in self._presence.sessions.values() if each.cwd == folder and not each.job_of]
        return min(neighbours, key=lambda each: each.agent != agent, default=None)

    async def _tell(self, name: str, agent: str, folder: str) -> None:
        oldest = await self._database.run(store.oldest_unread, name)
        heir = self._heir(agent, folder)
        if oldest and heir and name not in self._presence.sessions:
            self._mailboxes.left_behind[name] = folder
            # The same id for as long as that mail stays unread, so each heir is told once.
            id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{heir.name} {name} {oldest}"))
            self._mailboxes.announce(await self._database.run(_notify, id, heir.name, name, self._runtime.now()))


def _notify(db: Connection, id: str, heir: str, name: str, now: int) -> Letter | None:
    if store.knows(db, id):
        return None
    body = (
        f"{name}, another session in this folder, left with {store.count_unread(db, name)} unread. "
        f'To read that mail, use inbox with mailbox "{name}".'
    )
    return store.notify(db, notice("left-mail", id, heir, id, body, now))
