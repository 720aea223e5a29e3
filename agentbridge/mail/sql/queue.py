"""The outbox as it is stored."""

import uuid
from collections.abc import Iterable
from sqlite3 import Connection

from agentbridge.errors import NotFound
from agentbridge.mail.notices import notice
from agentbridge.mail.sql import store
from agentbridge.mail.tables import COLUMNS, Letter

_QUEUED = "messages INDEXED BY outbox WHERE waiting AND destination != '' AND destination = ?"
# Enough to keep each turn short, however much has piled up.
_ENDED_AT_ONCE = 500


def claim(db: Connection, pc: str, after: int, most: int, characters: int, since: float) -> list[Letter]:
    """The next mail for `pc`, recorded as attempted before it leaves. Mail from before `since` has had its time."""
    letters = []
    query = f"SELECT {COLUMNS} FROM {_QUEUED} AND seq > ? AND sent_at >= ? ORDER BY seq LIMIT ?"
    for row in db.execute(query, [pc, after, since, most]):
        letters.append(Letter._make(row))
        characters -= len(letters[-1].body)
        if characters <= 0:
            break
    db.executemany("UPDATE messages SET attempted = 1 WHERE seq = ? AND NOT attempted", [[x.seq] for x in letters])
    return letters


def acknowledge(db: Connection, seq: int | None, state: str) -> None:
    db.execute("UPDATE messages SET waiting = 0, state = ?, error = NULL WHERE seq = ?", [state, seq])


def fail(db: Connection, letter: Letter, error: str, now: int) -> list[Letter]:
    """End a message that was refused, and return the notice stored for its sender."""
    return _end(db, [(letter, "failed", error)], now)


def expire(db: Connection, before: float, paired: set[str] | None, now: int) -> list[Letter]:
    """End mail queued before `before`, and mail for PCs that are not among `paired`. Return the notices."""
    endings = []
    for (pc,) in db.execute(
        "SELECT destination FROM backlog WHERE origin = '' AND recipient = '' AND count"
    ).fetchall():
        unlinked = paired is not None and pc not in paired
        query = f"SELECT attempted, {COLUMNS} FROM {_QUEUED} ORDER BY seq LIMIT {_ENDED_AT_ONCE}"
        for attempted, *row in db.execute(query, [pc]):
            letter = Letter._make(row)._replace(body="")
            if not unlinked and letter.sent_at >= before:
                break
            if attempted:
                cause = "was unlinked before it answered" if unlinked else "did not answer in time"
                endings.append((letter, "unconfirmed", f"{letter.host} {cause}"))
            elif unlinked:
                endings.append((letter, "failed", f"{letter.host} was unlinked"))
            else:
                endings.append((letter, "expired", f"{letter.host} did not connect in time"))
    return _end(db, endings, now)


def withdraw(db: Connection, id: str) -> bool:
    rows = db.execute("SELECT seq, state, attempted FROM messages WHERE id = ? AND origin = ''", [id]).fetchall()
    if not rows:
        raise NotFound("No transfer or sent message has that id. See `agent-bridge transfers` and `agent-bridge sent`.")
    seq, state, attempted = rows[0]
    if state == "queued" and not attempted:
        db.execute("UPDATE messages SET waiting = 0, state = 'cancelled' WHERE seq = ?", [seq])
        return True
    return bool(state == "cancelled")


def _end(db: Connection, endings: Iterable[tuple[Letter, str, str]], now: int) -> list[Letter]:
    notices = []
    for letter, state, error in endings:
        db.execute("UPDATE messages SET waiting = 0, state = ?, error = ? WHERE seq = ?", [state, error, letter.seq])
        outcome = "may not have arrived" if state == "unconfirmed" else "was not delivered"
        body = f"Your message {letter.id} to {letter.recipient_address} {outcome} ({state}): {error}"
        told = notice("undelivered", str(uuid.uuid4()), letter.sender_name, letter.conversation, body, now)
        notices.append(told._replace(reply_to=letter.id, hop=letter.hop))
        store.notify(db, notices[-1])
    return notices
