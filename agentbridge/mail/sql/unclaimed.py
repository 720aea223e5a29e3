"""Sent mail that waits for a name which nobody has had."""

from sqlite3 import Connection

from agentbridge.mail.tables import COLUMNS, Letter

_PATIENCE_MS = 3600 * 1000
_AT_ONCE = 16


def expect(db: Connection, letter: Letter, now: float) -> None:
    db.execute("INSERT OR IGNORE INTO unclaimed VALUES (?, ?)", [letter.seq, now + _PATIENCE_MS])


def overdue(db: Connection, away: list[str], now: int) -> list[Letter]:
    """One message for each sender and name."""
    rows = db.execute(
        f"""SELECT {COLUMNS} FROM messages WHERE seq IN (
            SELECT min(seq) FROM unclaimed CROSS JOIN messages USING (seq)
            WHERE due <= ? AND destination NOT IN ({", ".join("?" * len(away))})
            GROUP BY destination, recipient, sender_name, state LIMIT {_AT_ONCE}
        )""",
        [now, *away],
    )
    return [Letter._make(row) for row in rows]


def take(db: Connection, letter: Letter) -> int:
    """Stop watching all that its sender has sent to that name, and return how much that is."""
    return db.execute(
        """DELETE FROM unclaimed WHERE seq IN (SELECT seq FROM unclaimed CROSS JOIN messages USING (seq)
        WHERE destination = ? AND recipient = ? AND sender_name = ? AND state = ?)""",
        [letter.destination, letter.recipient, letter.sender_name, letter.state],
    ).rowcount
