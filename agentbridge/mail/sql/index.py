"""What history is looked up in: the full-text index and the list of conversations.

Both trail `messages`, and `extend` brings them up in batches. So storing a message costs no more for them, and a
database that has never had them needs no other way to get them.

Besides its words, a message is indexed under tags for its conversation and for both ends, so one query serves any mix
of filters. Taking it out needs exactly what went in, so a change to the tags needs a migration that starts afresh.
"""

import contextlib
from collections.abc import Iterator, Sequence
from sqlite3 import Connection

from agentbridge.mail import words

# The most that one step takes, since mail waits for it.
_STEP_MESSAGES = 1000
_STEP_BYTES = 256 * 1024
_PURGE_PAGES = 100

MAIL, TRANSFERS, QUIET = range(3)

# A letter to SQLite, but one that no search starts with.
_MARK = "\ue000"
_FROM_AFAR = "origin NOT IN ('', 'broker')"
_SENDER = f"CASE WHEN {_FROM_AFAR} THEN host || '/' ELSE '' END || sender_name"
_RECIPIENT = "CASE WHEN destination != '' THEN host || '/' ELSE '' END || recipient"
# A name on the other PC is tagged `/name`, and that PC `host/`.
_TAGS = f"""
    '{_MARK}c' || number
    || ' {_MARK}' || hex(CASE WHEN {_FROM_AFAR} THEN '/' ELSE '' END || lower(sender_name))
    || ' {_MARK}' || hex(CASE WHEN destination != '' THEN '/' ELSE '' END || lower(recipient))
    || CASE WHEN host IS NULL THEN '' ELSE ' {_MARK}' || hex(lower(host) || '/') END
"""
# A sender's note follows a blank line.
_SHELF = f"""CASE WHEN quiet THEN {QUIET}
    WHEN notice = 'transfer' AND (sender_id = 'agent-bridge' OR NOT instr(body, char(10, 10))) THEN {TRANSFERS}
    ELSE {MAIL} END"""
_KEPT = "body IS NOT NULL AND notice IS NOT 'transfer-progress'"
_NUMBERED = "messages NOT INDEXED CROSS JOIN conversations ON conversations.id = conversation"
_IS_ASCII = "size = length(body)"


def tag(party: str | int) -> str:
    """For a conversation's number, or for `name`, `/name` or `host/`."""
    return f"{_MARK}c{party}" if isinstance(party, int) else _MARK + party.lower().encode().hex()


def newest(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(max(seq), 0) FROM messages").fetchone()[0])


def extend(db: Connection) -> bool:
    """Take in the next messages, and return whether more are left."""
    (reached,) = db.execute("SELECT reached FROM index_state").fetchone()
    (end,) = db.execute(
        f"""SELECT max(seq) FROM (
            SELECT seq, sum(size) OVER (ORDER BY seq) - size AS ahead
            FROM (SELECT seq, size FROM messages WHERE seq > ? ORDER BY seq LIMIT {_STEP_MESSAGES})
        ) WHERE ahead < {_STEP_BYTES}""",
        [reached],
    ).fetchone()
    if end is None:
        return False
    # Whole statements, and not a row at a time: each return to Python has to win its lock back from the reactor.
    batch, bounds = f"seq > ? AND seq <= ? AND {_KEPT}", [reached, end]
    db.execute(
        f"""INSERT INTO conversations (id, shelf, newest, messages)
        SELECT conversation, min({_SHELF}), max(seq), count(*) FROM messages WHERE {batch} GROUP BY conversation
        ON CONFLICT (id) DO UPDATE
        SET shelf = min(shelf, excluded.shelf), newest = excluded.newest, messages = messages + excluded.messages""",
        bounds,
    )
    _add(db, batch, bounds)
    db.execute("UPDATE index_state SET reached = ?", [end])
    return bool(end < newest(db))


def forget(db: Connection, seqs: Sequence[int]) -> None:
    """Take messages out, before their bodies go. Their words stay in the file until `purge` has run."""
    batch = _among(seqs)
    losses = db.execute(f"SELECT number, count(*), messages FROM {_NUMBERED} WHERE {batch} GROUP BY number").fetchall()
    if not losses:
        return
    _write(db, "delete", batch, [])
    ended = ", ".join(str(number) for number, lost, held in losses if lost == held)
    db.execute(f"DELETE FROM conversations WHERE number IN ({ended})")
    db.execute(f"DELETE FROM participants WHERE conversation IN ({ended})")
    db.executemany(
        """UPDATE conversations SET messages = ?,
        newest = (SELECT rowid FROM search WHERE tags MATCH ? ORDER BY rowid DESC LIMIT 1) WHERE number = ?""",
        [(held - lost, tag(number), number) for number, lost, held in losses if lost < held],
    )
    db.execute("UPDATE index_state SET stale = 1")


@contextlib.contextmanager
def readdressing(db: Connection, seqs: Sequence[int]) -> Iterator[None]:
    """Wraps a change to the recipient of these messages."""
    _write(db, "delete", _among(seqs), [])
    yield
    _add(db, _among(seqs), [])


def purge(db: Connection) -> bool:
    """One step of rewriting the index without what it has forgotten. Return whether to call again."""
    # A negative count starts a merge of everything, and a positive one carries on with it.
    begins = db.execute("UPDATE index_state SET stale = 0 WHERE stale").rowcount
    before = db.total_changes
    db.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", [-_PURGE_PAGES if begins else _PURGE_PAGES])
    return db.total_changes - before > 1


def _among(seqs: Sequence[int]) -> str:
    listed = ", ".join(f"{seq:d}" for seq in seqs)
    return f"seq IN ({listed}) AND seq <= (SELECT reached FROM index_state) AND {_KEPT}"


def _add(db: Connection, batch: str, values: list[int]) -> None:
    db.execute(
        f"""INSERT OR IGNORE INTO participants SELECT number, CASE WHEN sends THEN {_SENDER} ELSE {_RECIPIENT} END
        FROM {_NUMBERED} CROSS JOIN (SELECT 0 AS sends UNION ALL SELECT 1) WHERE {batch}""",
        values,
    )
    _write(db, None, batch, values)


def _write(db: Connection, command: str | None, batch: str, values: list[int]) -> None:
    insert, rows = "INSERT INTO search (search, rowid, words, tags)", f"{_TAGS} FROM {_NUMBERED} WHERE {batch}"
    db.execute(f"{insert} SELECT ?, seq, body, {rows} AND {_IS_ASCII} ORDER BY seq", [command, *values])
    others = db.execute(f"SELECT seq, body, {rows} AND NOT {_IS_ASCII} ORDER BY seq", values).fetchall()
    db.executemany(
        f"{insert} VALUES (?, ?, ?, ?)", [(command, seq, words.indexed(body), tags) for seq, body, tags in others]
    )
