"""Telling a session of mail that waits for another of its folder, which is not there to read it."""

import uuid
from sqlite3 import Connection

from agentbridge.database import Database
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.notices import notice
from agentbridge.mail.sql import store
from agentbridge.mail.tables import Letter
from agentbridge.peers.known import Holder, KnownNames
from agentbridge.peers.sessions import Presence, Session
from agentbridge.runtime import Runtime, spawn

# How long sessions get to come back by themselves: after the broker has started, and after one has left.
RETURN_SECONDS = 15
_RESTART_SECONDS = 1


class Orphans:
    def __init__(
        self, database: Database, presence: Presence, known: KnownNames, mailboxes: Mailboxes, runtime: Runtime
    ) -> None:
        self._database = database
        self._presence = presence
        self._known = known
        self._mailboxes = mailboxes
        self._runtime = runtime
        self._all_back_at = runtime.clock.seconds() + RETURN_SECONDS
        # When to look at each folder's mail.
        self._due: dict[str, float] = {}
        mailboxes.on_arrival.append(self._arrived)

    def joined(self, session: Session, *, is_new: bool) -> None:
        """A session that comes back after a restart asks for its name, and its neighbours may be just behind it."""
        if is_new or self._runtime.clock.seconds() >= self._all_back_at:
            self._look_at(session.cwd)
        else:
            self._due[session.cwd] = self._all_back_at

    def left(self, session: Session) -> None:
        self._due[session.cwd] = max(self._due.get(session.cwd, 0), self._runtime.clock.seconds() + _RESTART_SECONDS)

    def tick(self) -> None:
        for folder in [folder for folder, due in self._due.items() if due <= self._runtime.clock.seconds()]:
            del self._due[folder]
            self._look_at(folder)

    def _arrived(self, name: str) -> None:
        holder = None if name in self._presence.sessions else self._known.find("", name)
        if holder and not holder.is_job and holder.folder not in self._due:
            self._consider(holder)

    def _look_at(self, folder: str) -> None:
        for holder in self._known.in_folder(folder):
            self._consider(holder)

    def _consider(self, holder: Holder) -> None:
        if holder.folder and holder.name not in self._presence.sessions and (heir := self._heir(holder)):
            spawn(self._tell(heir, holder.name))

    def _heir(self, holder: Holder) -> Session | None:
        """Of the same kind if there is one. A script stands in for no agent."""
        neighbours = [each for each in self._presence.sessions.values() if each.cwd == holder.folder]
        able = [each for each in neighbours if not each.job_of and (each.agent != "other" or holder.agent == "other")]
        return min(able, key=lambda each: each.agent != holder.agent, default=None)

    async def _tell(self, heir: Session, name: str) -> None:
        self._mailboxes.announce(await self._database.run(_notify, heir.name, name, self._runtime.now()))


def _notify(db: Connection, heir: str, name: str, now: int) -> Letter | None:
    oldest = store.left_unread(db, name)
    # The same id for as long as that mail stays unread, so each heir is told once.
    id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{heir} {name} {oldest}"))
    if not oldest or store.knows(db, id):
        return None
    body = (
        f"{name}, another session in this folder, left with {store.count_unread(db, name)} unread. "
        f'To read that mail, use inbox with mailbox "{name}".'
    )
    return store.notify(db, notice("left-mail", id, heir, id, body, now))
