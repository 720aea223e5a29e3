"""Looking back at mail, read or not."""

import contextlib
import functools
from collections.abc import Callable
from sqlite3 import Connection

from twisted.internet.defer import DeferredLock

from agentbridge.database import Database
from agentbridge.errors import BridgeError
from agentbridge.mail.mailboxes import Mailboxes, as_message
from agentbridge.mail.receipts import Receipts
from agentbridge.mail.sql import history, index
from agentbridge.mail.tables import HERE, Letter
from agentbridge.peers.sessions import CONSOLE, Session
from agentbridge.runtime import Runtime, spawn
from agentbridge.wire.schema import Document

_MARKED_AT_ONCE = 1000
# More messages than this between two ticks are a burst.
_CALM_ARRIVALS = 200


class MailHistory:
    def __init__(self, database: Database, mailboxes: Mailboxes, receipts: Receipts, runtime: Runtime) -> None:
        self._database = database
        self._mailboxes = mailboxes
        self._receipts = receipts
        self._runtime = runtime
        # One step of indexing at a time, however many wait for it, so that mail gets its turn in between.
        self._indexing = DeferredLock()
        # The newest seq at the last tick.
        self._seen = 0

    def tick(self) -> None:
        if not self._indexing.locked:
            spawn(self._keep_up())

    async def find(self, lookup: history.Lookup, *, ask_for_receipts: bool = False) -> Document:
        look = functools.partial(history.find, lookup=lookup)
        if lookup.needs_index:
            letters, more = await self._once_indexed(look, may_be_slow=bool(lookup.words))
        else:
            letters, more = await self._database.run(look)
        if ask_for_receipts:
            letters = await self._receipts.glance(letters)
        return {"messages": [self._as_message(letter) for letter in letters], "more": more}

    async def conversations(self, before: int | None, limit: int, transfers: bool, only_unread: bool) -> Document:
        shelf = index.TRANSFERS if transfers else index.MAIL
        return await self._once_indexed(lambda db: history.conversations(db, shelf, before, limit, only_unread))

    async def mark_all_read(self, caller: Session, conversation: str | None, through: int | None) -> int:
        ids = await self._database.run(history.unread_ids, caller.name, conversation, through)
        for start in range(0, len(ids), _MARKED_AT_ONCE):
            await self._mailboxes.mark_read(caller, None, ids[start : start + _MARKED_AT_ONCE])
        return len(ids)

    def _as_message(self, letter: Letter) -> Document:
        message = as_message(letter, self._runtime.now()) | self._receipts.fate(letter)
        if letter.destination != HERE:
            return message | {"host": letter.host}
        return message | {"unread": letter.recipient == CONSOLE and letter.state == "stored"}

    async def _once_indexed[T](self, look: Callable[[Connection], T], *, may_be_slow: bool = False) -> T:
        try:
            if not may_be_slow:
                return await self._catch_up(look)
            await self._catch_up(index.newest)
        except BridgeError:
            # On a full disk, the last step can still be taken in memory.
            if found := await self._database.rehearse(functools.partial(_step, look=look)):
                return found[0]
            raise
        return await self._database.read_aside(look)

    async def _catch_up[T](self, look: Callable[[Connection], T]) -> T:
        async with self._indexing:
            while not (found := await self._database.run(_step, look)):
                pass
        return found[0]

    async def _keep_up(self) -> None:
        """Indexing gives way to a burst of mail, and catches up in the lull or when somebody looks."""
        limit = self._seen + _CALM_ARRIVALS
        # Whoever looks next is told what is wrong.
        with contextlib.suppress(BridgeError):
            async with self._indexing:
                self._seen = await self._database.run(index.newest)
                while await self._database.run(lambda db: index.newest(db) <= limit and index.extend(db)):
                    pass


def _step[T](db: Connection, look: Callable[[Connection], T]) -> list[T]:
    """`look` shares a job with the last step of indexing, so it sees all the mail that there is."""
    return [] if index.extend(db) else [look(db)]
