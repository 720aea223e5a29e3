"""Storing and reading mail."""

from collections.abc import Container, Iterable
from sqlite3 import Connection

import attrs

from agentbridge import limits
from agentbridge.errors import InvalidInput, NotFound, Refusal
from agentbridge.mail import holds
from agentbridge.mail.sql import backlog, unclaimed
from agentbridge.mail.tables import BROKER, COLUMNS, HERE, Letter
from agentbridge.wire import refusals

_INSERT = f"INSERT INTO messages ({COLUMNS}, size) VALUES ({', '.join('?' * len(Letter._fields))}, ?)"
# For each message SQLite would build a table out of `id IN (?, ?)`, which costs more than the lookup.
_STORED_HERE = "SELECT id, recipient, seq FROM messages WHERE id = ? AND destination = ''"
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


def post(db: Connection, copies: list[Letter], unknown: Container[str], may_repeat: bool) -> list[Letter]:
    """Store a message written here, once for each recipient. A copy that has no room comes back as failed.

    A reply takes up its parent's thread. `unknown` are the names on this PC that nobody has had.
    """
    first = copies[0]
    if may_repeat and (earlier := posted(db, first)):
        return earlier
    if first.reply_to:
        parent = db.execute(
            "SELECT id, conversation, hop FROM messages WHERE id IN (?1, lower(?1)) LIMIT 1", [first.reply_to]
        ).fetchone()
        if parent is None:
            raise NotFound("No message here has the id to reply to. Copy the whole id from the message.")
        thread = {"conversation": first.conversation or parent[1], "hop": min(parent[2] + 1, limits.HOPS)}
        copies = [copy._replace(reply_to=parent[0], **thread) for copy in copies]
    outcomes = []
    for copy in copies:
        obstacle = backlog.lack_of_room(db, copy)
        outcomes.append(copy._replace(state="failed", error=obstacle) if obstacle else _insert(db, copy))
        if not (obstacle or copy.destination) and copy.recipient in unknown:
            unclaimed.expect(db, outcomes[-1], copy.sent_at)
    return outcomes


def posted(db: Connection, draft: Letter) -> list[Letter]:
    """The copies of a message that its sender is repeating, if it was stored the first time."""
    rows = db.execute(f"SELECT {COLUMNS} FROM messages WHERE id = ? ORDER BY seq", [draft.id])
    copies = [Letter._make(row) for row in rows]
    wanted = (HERE, draft.sender_name, draft.address)
    if any((x.origin, x.sender_name, x.address) != wanted or x.body not in (None, draft.body) for x in copies):
        raise InvalidInput("Another message has that id. Give each message a new one.")
    return copies


def copies_of(db: Connection, id: str) -> list[Letter]:
    """Of a message that was written here, without their bodies."""
    query = f"SELECT {COLUMNS.replace('body', 'NULL')} FROM messages WHERE id = ? AND origin = '' ORDER BY seq"
    return [Letter._make(row) for row in db.execute(query, [id])]


def receive(db: Connection, letter: Letter, names: list[str], after: str | None) -> Letter | None:
    """Store a message from another PC, or return None if one of the mailboxes `names` has it already.

    `after` is the id of a message that must be there first.
    """
    found = db.execute(f"{_STORED_HERE} UNION ALL {_STORED_HERE}", [letter.id, after]).fetchall()
    if seq := next((seq for id, recipient, seq in found if id == letter.id and recipient in names), None):
        known = Letter._make(db.execute(f"SELECT {COLUMNS} FROM messages WHERE seq = ?", [seq]).fetchone())
        compared = ("origin", "sender_name", "sender_agent", "conversation", "reply_to", "hop")
        if any(getattr(known, x) != getattr(letter, x) for x in compared) or known.body not in (None, letter.body):
            raise Refusal(refusals.ID_USED)
        return None
    if after and not any(id == after and recipient.lower() in map(str.lower, names) for id, recipient, _ in found):
        raise Refusal(holds.BEHIND)
    if obstacle := backlog.lack_of_room(db, letter):
        raise Refusal(obstacle)
    return _insert(db, letter)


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
    values = {**attrs.asdict(query, recurse=False), "recipient": recipient, "loud": False}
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


def left_unread(db: Connection, recipient: str) -> int:
    """The seq of the oldest unread message that another session should hear of, or 0."""
    query = f"SELECT seq FROM {_UNREAD} AND NOT quiet AND notice IS NOT 'left-mail' ORDER BY seq LIMIT 1"
    row = db.execute(query, {"recipient": recipient}).fetchone()
    return row[0] if row else 0


def mark_read(db: Connection, recipient: str, ids: Iterable[str], now: int) -> None:
    db.executemany(
        """UPDATE messages NOT INDEXED SET waiting = 0, state = 'read', read_at = ?
        WHERE waiting AND seq = (SELECT seq FROM messages WHERE id = ? AND destination = '' AND recipient = ?)""",
        [(now, id, recipient) for id in ids],
    )


def read_time(db: Connection, origin: str, id: str, sender_id: str, names: list[str] | None) -> int | None:
    read_at = _from_afar(db, origin, id, sender_id, names)[1]
    return None if read_at is None else int(read_at)


def give_back(db: Connection, origin: str, id: str, sender_id: str, names: list[str]) -> bool:
    """Withdraw a message for its sender on another PC, unless it has been read."""
    seq, read_at = _from_afar(db, origin, id, sender_id, names)
    if read_at is None:
        db.execute("UPDATE messages SET waiting = 0, state = 'cancelled' WHERE seq = ?", [seq])
    return read_at is None


def _from_afar(db: Connection, origin: str, id: str, sender_id: str, names: list[str] | None) -> tuple[int, int | None]:
    rows = db.execute(
        """SELECT recipient, seq, read_at FROM messages
        WHERE id = ? AND destination = '' AND origin = ? AND sender_id = ?""",
        [id, origin, sender_id],
    )
    for name, seq, read_at in rows:
        if names is None or name in names:
            return seq, read_at
    raise Refusal(refusals.NOT_THE_SENDER)


def _insert(db: Connection, letter: Letter) -> Letter:
    if is_quiet(letter.conversation):
        letter = letter._replace(quiet=True)
    return letter._replace(seq=db.execute(_INSERT, [*letter, len(letter.body.encode())]).lastrowid)
