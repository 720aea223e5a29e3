"""Storing and reading mail."""

from collections.abc import Iterable
from sqlite3 import Connection

import attrs

from agentbridge import limits
from agentbridge.errors import NotFound, Refusal
from agentbridge.mail.tables import BROKER, COLUMNS, HERE, Letter
from agentbridge.wire import refusals

_INSERT = f"INSERT INTO messages ({COLUMNS}, size) VALUES ({', '.join('?' * len(Letter._fields))}, ?)"
_UNREAD = "messages INDEXED BY unread WHERE waiting AND destination = '' AND recipient = :recipient"
_MATCHING = f"""
    SELECT {COLUMNS} FROM {_UNREAD} AND seq > :after
    AND (:id IS NULL OR id = :id COLLATE NOCASE)
    AND (:reply_to IS NULL OR reply_to = :reply_to COLLATE NOCASE)
    AND (:conversation IS NULL OR conversation = :conversation)
    AND (:sender IS NULL OR :sender COLLATE NOCASE IN (sender_name, sender_agent, host || '/' || sender_name))
    AND NOT (quiet AND :loud) ORDER BY seq LIMIT :limit
"""


@attrs.frozen
class Query:
    limit: int = limits.INBOX_PAGE
    after: int = 0
    id: str | None = None
    sender: str | None = None
    reply_to: str | None = None
    conversation: str | None = None


def is_quiet(conversation: str) -> bool:
    """Such mail is stored and shown, but interrupts nobody."""
    note = conversation.startswith("siblings-") and conversation.endswith(":note")
    return note or conversation.endswith(":ack") or conversation.startswith("files-progress-")


def post(db: Connection, copies: list[Letter]) -> list[Letter]:
    """Store a message written here, once for each recipient. A reply takes up its parent's thread."""
    first = copies[0]
    if first.reply_to:
        parent = db.execute(
            "SELECT id, conversation, hop FROM messages WHERE id IN (?1, lower(?1)) LIMIT 1", [first.reply_to]
        ).fetchone()
        if parent is None:
            raise NotFound("No message here has the id to reply to. Copy the whole id from the message.")
        thread = {"conversation": first.conversation or parent[1], "hop": min(parent[2] + 1, limits.HOPS)}
        copies = [copy._replace(reply_to=parent[0], **thread) for copy in copies]
    obstacles = [_lack_of_room(db, copy) for copy in copies]
    fitting = [copy for copy, obstacle in zip(copies, obstacles, strict=True) if not obstacle]
    if not fitting:
        raise Refusal(obstacles[0])
    return [_insert(db, copy) for copy in fitting]


def receive(db: Connection, letter: Letter) -> Letter | None:
    """Store a message from another PC, or return None if it is here already."""
    row = db.execute(
        f"SELECT {COLUMNS} FROM messages WHERE id = ? AND destination = '' AND recipient = ?",
        [letter.id, letter.recipient],
    ).fetchone()
    if row is None:
        if obstacle := _lack_of_room(db, letter):
            raise Refusal(obstacle)
        return _insert(db, letter)
    known = Letter._make(row)
    compared = ("origin", "sender_name", "sender_agent", "conversation", "reply_to", "hop")
    if any(getattr(known, name) != getattr(letter, name) for name in compared) or known.body not in (None, letter.body):
        raise Refusal(refusals.ID_USED)
    return None


def notify(db: Connection, notice: Letter, supersedes: str | None = None) -> Letter | None:
    """Store a notice from the broker, once, in place of any unread ones in the conversation `supersedes`."""
    if supersedes:
        stale = db.execute(
            f"SELECT seq FROM {_UNREAD} AND quiet AND origin = :origin AND conversation = :conversation",
            {"recipient": notice.recipient, "origin": BROKER, "conversation": supersedes},
        ).fetchall()
        db.executemany("UPDATE messages SET waiting = 0 WHERE seq = ?", stale)
        db.executemany("DELETE FROM messages WHERE seq = ?", stale)
    return None if knows(db, notice.id) else _insert(db, notice)


def knows(db: Connection, id: str) -> bool:
    return db.execute("SELECT 1 FROM messages WHERE id = ?", [id]).fetchone() is not None


def unread(db: Connection, recipient: str, query: Query, *, needs_loud: bool) -> list[Letter]:
    """A page of unread mail. With `needs_loud`, nothing unless some that matches is not quiet."""
    values = {**attrs.asdict(query), "recipient": recipient, "loud": False}
    if needs_loud and not db.execute(_MATCHING, {**values, "loud": True, "limit": 1}).fetchone():
        return []
    page, room = [], limits.INBOX_PAGE_CHARACTERS
    for row in db.execute(_MATCHING, {**values, "limit": min(query.limit, limits.INBOX_PAGE)}):
        page.append(Letter._make(row))
        room -= len(page[-1].body)
        if room <= 0:
            break
    return page


def count_unread(db: Connection, recipient: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {_UNREAD} AND NOT quiet", {"recipient": recipient}).fetchone()[0])


def oldest_unread(db: Connection, recipient: str) -> int:
    """The seq of the oldest unread message that is not quiet, or 0."""
    query = f"SELECT seq FROM {_UNREAD} AND NOT quiet ORDER BY seq LIMIT 1"
    row = db.execute(query, {"recipient": recipient}).fetchone()
    return row[0] if row else 0


def mark_read(db: Connection, recipient: str, ids: Iterable[str], now: int) -> None:
    db.executemany(
        """UPDATE messages NOT INDEXED SET waiting = 0, state = 'read', read_at = ?
        WHERE waiting AND seq = (SELECT seq FROM messages WHERE id = ? AND destination = '' AND recipient = ?)""",
        [(now, id, recipient) for id in ids],
    )


def read_time(db: Connection, origin: str, id: str, sender_id: str, recipient: str | None) -> int | None:
    rows = db.execute(
        "SELECT recipient, read_at FROM messages WHERE id = ? AND destination = '' AND origin = ? AND sender_id = ?",
        [id, origin, sender_id],
    )
    for name, read_at in rows:
        if recipient in (None, name):
            return None if read_at is None else int(read_at)
    raise Refusal(refusals.NOT_THE_SENDER)


def _insert(db: Connection, letter: Letter) -> Letter:
    if is_quiet(letter.conversation):
        letter = letter._replace(quiet=True)
    db.execute(_INSERT, [*letter, len(letter.body.encode())])
    return letter


def _lack_of_room(db: Connection, letter: Letter) -> str | None:
    """The row without a recipient is the total for that PC."""
    rows = db.execute(
        """SELECT recipient, count, size FROM backlog
        WHERE origin = ? AND destination = ? AND recipient IN (?, '') ORDER BY recipient DESC""",
        [letter.origin, letter.destination, letter.recipient],
    )
    for recipient, count, size in rows:
        if recipient and (count >= limits.WAITING_PER_RECIPIENT or size >= limits.WAITING_BYTES_PER_RECIPIENT):
            return _full(letter, f"for {letter.recipient_address}")
        if not recipient and (count >= limits.WAITING_PER_PC or size >= limits.WAITING_BYTES_PER_PC):
            return _full(letter, f"{'for' if letter.destination else 'from'} {letter.host or 'this PC'} in all")
    return None


def _full(letter: Letter, whose: str) -> str:
    if letter.destination == HERE:
        return f"Too much unread mail is waiting {whose}. Send again once some has been read."
    return f"Too much mail is queued {whose}. Send again once {letter.host} is connected."
