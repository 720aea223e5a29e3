"""Looking back at mail: what became of it, who talked about what, and freeing the space of old bodies."""

import sqlite3
from sqlite3 import Connection

from twisted.internet.defer import Deferred, DeferredLock, gatherResults

from agentbridge.database import Database
from agentbridge.errors import BridgeError, NoAnswer, NotFound, Refusal
from agentbridge.mail.mailboxes import as_message
from agentbridge.mail.tables import COLUMNS, HERE, Letter
from agentbridge.network.switchboard import Switchboard
from agentbridge.peers.addressing import Directory
from agentbridge.peers.sessions import CONSOLE, Session
from agentbridge.runtime import Runtime
from agentbridge.wire.records import RECIPIENT_RECEIPTS
from agentbridge.wire.schema import Document

_RECENT = "seq > (SELECT max(seq) FROM messages) - 5000 AND NOT quiet AND body IS NOT NULL"
_CONVERSATIONS_SHOWN = 200
_MESSAGES_SHOWN = 200
_RECEIPTS_AT_ONCE = 8
_CLEANED_AT_ONCE = 5000
_OLD = "NOT waiting AND sent_at < ? AND body IS NOT NULL AND seq > ? AND seq <= ?"
# Both stand in for `body`, which need not be read whole.
_WITH_PREVIEW = COLUMNS.replace("body", "substr(body, 1, 140)")
_WITHOUT_BODY = COLUMNS.replace("body", "''")


class MailHistory:
    def __init__(self, database: Database, directory: Directory, switchboard: Switchboard, runtime: Runtime) -> None:
        self._database = database
        self._directory = directory
        self._switchboard = switchboard
        self._runtime = runtime
        self._asking = DeferredLock()

    async def sent(self, caller: Session, id: str | None, limit: int) -> list[Document]:
        sender = None if caller.name == CONSOLE else caller.name
        letters = await self._database.run(_sent, sender, id and id.strip().lower(), limit)
        if id and not letters:
            raise NotFound("No sent message has that id. `agent-bridge sent` lists the newest.")
        return [
            {"id": letter.id, "to": letter.recipient_address, "from": letter.sender_name, **self._fate(letter)}
            | {"createdAt": letter.created_at, "conversationId": letter.conversation}
            for letter in await self._with_receipts(letters)
        ]

    async def conversations(self) -> list[Document]:
        found: dict[str, Document] = {}
        for letter in await self._database.run(_recent):
            newest = {"id": letter.conversation, "preview": letter.body, "updatedAt": letter.sent_at}
            summary = found.setdefault(letter.conversation, {**newest, "participants": [], "messages": 0})
            summary["messages"] += 1
            summary["participants"] = sorted(
                {*summary["participants"], letter.sender_address, letter.recipient_address}
            )
        return list(found.values())[:_CONVERSATIONS_SHOWN]

    async def conversation(self, id: str) -> list[Document]:
        letters = await self._with_receipts(await self._database.run(_conversation, id))
        now = self._runtime.now()
        return [
            as_message(letter, now) | self._fate(letter) | ({"host": letter.host} if letter.destination else {})
            for letter in letters
        ]

    async def clean(self, before: float, apply: bool) -> Document:
        """In steps, so that new mail does not wait for all of it."""
        count = size = 0
        last = await self._database.run(lambda db: db.execute("SELECT max(seq) FROM messages").fetchone()[0] or 0)
        for start in range(0, last, _CLEANED_AT_ONCE):
            found, held = await self._database.run(_clean, [before, start, start + _CLEANED_AT_ONCE], apply)
            count, size = count + found, size + held
        if apply:
            await self._database.run(_shrink)
        return {"count": count, "bytes": size}

    def _fate(self, letter: Letter) -> Document:
        if letter.state == "stored" and self._directory.is_online(letter.destination, letter.recipient):
            return {"state": "delivered"}
        return {"state": letter.state, **({"error": letter.error} if letter.error else {})}

    async def _with_receipts(self, letters: list[Letter]) -> list[Letter]:
        """Receipts are asked for when someone looks, so an idle link carries none."""
        silent: set[str] = set()

        async def refresh(letter: Letter) -> Letter:
            link = self._switchboard.links.get(letter.destination)
            if letter.state not in ("stored", "delivered", "unconfirmed") or not link or not link.hello.receipts:
                return letter
            if letter.destination in silent:
                return letter
            whose = {"recipient": letter.recipient} if link.speaks(RECIPIENT_RECEIPTS) else {}
            try:
                receipt = await link.request({"type": "receipt", "id": letter.id, "sender": letter.sender_id, **whose})
            except Refusal as refusal:
                if isinstance(refusal, NoAnswer):
                    silent.add(letter.destination)
                return letter
            if receipt.read_at is not None:
                return letter._replace(state="read", error=None, read_at=int(receipt.read_at))
            return letter._replace(state="stored", error=None) if letter.state == "unconfirmed" else letter

        refreshed: list[Letter] = []
        async with self._asking:
            for start in range(0, len(letters), _RECEIPTS_AT_ONCE):
                some = letters[start : start + _RECEIPTS_AT_ONCE]
                refreshed += await gatherResults([Deferred.fromCoroutine(refresh(each)) for each in some])
            if news := [new for old, new in zip(letters, refreshed, strict=True) if new is not old]:
                await self._database.run(_note_receipts, news)
        return refreshed


def _sent(db: Connection, sender: str | None, id: str | None, limit: int) -> list[Letter]:
    which = "WHERE id = :id AND" if id else "INDEXED BY sent WHERE"
    rows = db.execute(
        f"""SELECT {_WITHOUT_BODY} FROM messages {which} origin = '{HERE}'
        AND (:sender IS NULL OR sender_name = :sender) ORDER BY seq DESC LIMIT :limit""",
        {"id": id, "sender": sender, "limit": limit},
    )
    return [Letter._make(row) for row in rows][::-1]


def _recent(db: Connection) -> list[Letter]:
    rows = db.execute(f"SELECT {_WITH_PREVIEW} FROM messages WHERE {_RECENT} ORDER BY seq DESC")
    return [Letter._make(row) for row in rows]


def _conversation(db: Connection, id: str) -> list[Letter]:
    query = f"SELECT {COLUMNS} FROM messages WHERE conversation = ? AND {_RECENT} ORDER BY seq DESC LIMIT ?"
    return [Letter._make(row) for row in db.execute(query, [id, _MESSAGES_SHOWN])][::-1]


def _note_receipts(db: Connection, letters: list[Letter]) -> None:
    db.executemany(
        "UPDATE messages SET state = ?, read_at = ?, error = NULL WHERE seq = ? AND state != 'read'",
        [(letter.state, letter.read_at, letter.seq) for letter in letters],
    )


def _clean(db: Connection, bounds: list[float], apply: bool) -> tuple[int, int]:
    count, size = db.execute(f"SELECT count(*), total(size) FROM messages WHERE {_OLD}", bounds).fetchone()
    if apply:
        db.execute(f"UPDATE messages SET body = NULL WHERE {_OLD}", bounds)
    return count, int(size)


def _shrink(db: Connection) -> None:
    # Neither can run inside a transaction.
    db.commit()
    try:
        db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        # The jobs before this one are committed, so its failure must not become theirs.
        raise BridgeError(
            f"The old mail is gone and new mail takes its space, but the database did not shrink: {error}. "
            "Free some disk space and clean again."
        ) from None
