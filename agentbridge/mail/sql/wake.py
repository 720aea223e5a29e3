"""Finding the mail that a session should be told of. Each function is a job for `Database.run`."""

from sqlite3 import Connection
from typing import NamedTuple

from agentbridge.peers.sessions import CONSOLE, WAKE_HOPS

_LOUD = "messages INDEXED BY unread WHERE waiting AND destination = '' AND recipient = :recipient AND NOT quiet"


class Waking(NamedTuple):
    """A message that may wake its recipient."""

    seq: int
    from_console: bool


def newest_unread(db: Connection, recipient: str) -> int:
    """The seq of the newest unread message that is not quiet, or 0."""
    row = db.execute(f"SELECT seq FROM {_LOUD} ORDER BY seq DESC LIMIT 1", {"recipient": recipient}).fetchone()
    return row[0] if row else 0


def newest_waking(db: Connection, recipient: str, since: float, *, console: bool, others: bool) -> Waking | None:
    """Of the unread mail that arrived after `since`, from a console and from other senders as chosen."""
    row = db.execute(
        f"""SELECT seq, sender_name = :name FROM {_LOUD} AND wake AND hop < :hops AND arrived_at >= :since
        AND CASE sender_name WHEN :name THEN :console ELSE :others END ORDER BY seq DESC LIMIT 1""",
        {
            "recipient": recipient,
            "since": since,
            "hops": WAKE_HOPS,
            "name": CONSOLE,
            "console": console,
            "others": others,
        },
    ).fetchone()
    return Waking(row[0], bool(row[1])) if row else None
