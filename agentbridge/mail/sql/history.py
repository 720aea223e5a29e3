"""Looking mail up, read or not. Each public function is a job for `Database.run`."""

from sqlite3 import Connection

import attrs

from agentbridge import limits
from agentbridge.mail.sql import index
from agentbridge.mail.tables import COLUMNS, HERE, Letter
from agentbridge.peers.sessions import CONSOLE
from agentbridge.wire.schema import Document

_PREVIEW_CHARACTERS = 140
_WITHOUT_BODY = COLUMNS.replace("body", "''")
_FOLDER_OF = "(SELECT folder FROM tenancies WHERE name = {} AND since <= seq ORDER BY since DESC LIMIT 1)"
_OF_FOLDER = f"""(
    (origin = '' AND :folder = {_FOLDER_OF.format("sender_name")})
    OR (destination = '' AND state != 'cancelled' AND :folder = coalesce(passed_to, {_FOLDER_OF.format("recipient")}))
)"""
_UNREAD = "messages INDEXED BY unread WHERE waiting AND destination = '' AND recipient = :recipient"


@attrs.frozen
class Lookup:
    limit: int
    # Both are seqs. A page starts next to `after` if that is given, and otherwise ends next to `before`.
    before: int | None = None
    after: int | None = None
    # None for everybody's mail.
    folder: str | None = None
    # One message, whatever the filters below say.
    id: str | None = None
    conversation: str | None = None
    peer: str | None = None
    # As `words.expression` gives it.
    words: str | None = None

    @property
    def needs_index(self) -> bool:
        return not self.id and bool(self.folder is not None or self.conversation or self.peer or self.words)


def settle(db: Connection, name: str, folder: str) -> None:
    """From now on, the mail of `name` is that of `folder`. The first to have a name gets all that came before."""
    last = db.execute("SELECT folder FROM tenancies WHERE name = ? ORDER BY since DESC LIMIT 1", [name]).fetchone()
    if last is None:
        db.execute("INSERT INTO tenancies VALUES (?, 0, ?)", [name, folder])
    elif last[0] != folder:
        values = {"recipient": name, "folder": folder}
        db.execute("REPLACE INTO tenancies SELECT :recipient, coalesce(max(seq), 0) + 1, :folder FROM messages", values)
        db.execute(f"UPDATE messages SET passed_to = :folder WHERE seq IN (SELECT seq FROM {_UNREAD})", values)


def find(db: Connection, lookup: Lookup) -> tuple[list[Letter], bool]:
    """A page, oldest first, and whether there is more beyond it."""
    clauses = _clauses(db, lookup) if lookup.needs_index else []
    if clauses is None:
        return [], False
    if lookup.id:
        source, key = "messages WHERE id IN (:id, lower(:id)) AND", "+seq"
    elif clauses:
        source, key = "search CROSS JOIN messages ON seq = search.rowid WHERE search MATCH :match AND", "search.rowid"
    else:
        source, key = "messages WHERE notice IS NOT 'transfer-progress' AND", "seq"
    backwards = lookup.after is None
    rows = db.execute(
        f"""SELECT {COLUMNS} FROM {source} body IS NOT NULL AND {key} > :after AND {key} < :before
        AND (:folder IS NULL OR {_OF_FOLDER}) ORDER BY {key} {"DESC" if backwards else "ASC"}""",
        {
            "id": lookup.id,
            "match": " AND ".join(clauses),
            "folder": lookup.folder,
            "after": lookup.after or 0,
            "before": lookup.before or limits.SAFE_INTEGER,
        },
    )
    page: list[Letter] = []
    room = limits.INBOX_PAGE_CHARACTERS
    while (row := rows.fetchone()) and room > 0 and len(page) < min(lookup.limit, limits.INBOX_PAGE):
        page.append(Letter._make(row))
        room -= len(page[-1].body)
    return page[::-1] if backwards else page, row is not None


def conversations(db: Connection, shelf: int, before: int | None, limit: int, only_unread: bool) -> Document:
    """A page of one shelf, newest first, with counts of what `console` has yet to read."""
    limit = min(limit, limits.INBOX_PAGE)
    waiting = f"SELECT conversation FROM {_UNREAD} AND NOT quiet"
    values = {"recipient": CONSOLE, "shelf": shelf, "before": before or limits.SAFE_INTEGER, "limit": limit + 1}
    # The + makes SQLite start from the unread mail, and not from the whole shelf.
    which = f"id IN ({waiting}) AND +shelf" if only_unread else "shelf"
    rows = db.execute(
        f"""SELECT number, page.id, seq, messages, substr(body, 1, {_PREVIEW_CHARACTERS}), sent_at, notice, transfer
        FROM (SELECT * FROM conversations WHERE {which} = :shelf AND newest < :before ORDER BY newest DESC LIMIT :limit)
        AS page CROSS JOIN messages ON seq = newest ORDER BY seq DESC""",
        values,
    ).fetchall()
    shown = ", ".join(str(row[0]) for row in rows)
    # The conversations that are not on this page are counted together.
    counts = db.execute(
        f"""SELECT shelf, CASE WHEN number IN ({shown}) THEN number END AS listed, count(*)
        FROM ({waiting}) CROSS JOIN conversations ON id = conversation GROUP BY shelf, listed""",
        values,
    ).fetchall()
    unread = {number: count for _, number, count in counts}
    participants = db.execute(f"SELECT * FROM participants WHERE conversation IN ({shown})").fetchall()
    page = {
        number: {"id": id, "seq": seq, "messages": messages, "preview": preview, "updatedAt": sent_at}
        | {"participants": [], "unread": unread.get(number, 0)}
        | ({"notice": {"kind": notice, **({"transferId": transfer} if transfer else {})}} if notice else {})
        for number, id, seq, messages, preview, sent_at, notice, transfer in rows
    }
    for number, address in participants:
        page[number]["participants"].append(address)
    totals = {
        name: sum(count for counted, _, count in counts if counted == wanted)
        for name, wanted in (("mail", index.MAIL), ("transfers", index.TRANSFERS))
    }
    return {"conversations": list(page.values())[:limit], "more": len(page) > limit, "unread": totals}


def unread_ids(db: Connection, recipient: str, conversation: str | None, through: int | None) -> list[str]:
    rows = db.execute(
        f"SELECT id FROM {_UNREAD} AND seq <= :through AND (:conversation IS NULL OR conversation = :conversation)",
        {"recipient": recipient, "conversation": conversation, "through": through or limits.SAFE_INTEGER},
    )
    return [id for (id,) in rows]


def sent(db: Connection, sender: str | None, id: str | None, limit: int) -> list[Letter]:
    which = "WHERE id = :id AND" if id else "INDEXED BY sent WHERE"
    rows = db.execute(
        f"""SELECT {_WITHOUT_BODY} FROM messages {which} origin = '{HERE}'
        AND (:sender IS NULL OR sender_name = :sender) ORDER BY seq DESC LIMIT :limit""",
        {"id": id, "sender": sender, "limit": limit},
    )
    return [Letter._make(row) for row in rows][::-1]


def note_receipts(db: Connection, letters: list[Letter]) -> None:
    db.executemany(
        "UPDATE messages SET state = ?, read_at = ?, error = NULL WHERE seq = ? AND state != 'read'",
        [(letter.state, letter.read_at, letter.seq) for letter in letters],
    )


def _clauses(db: Connection, lookup: Lookup) -> list[str] | None:
    """What the index is asked for, or None if nothing can match."""
    clauses = [f"words: ({lookup.words})"] if lookup.words else []
    if lookup.conversation:
        query = "SELECT number FROM conversations WHERE id IN (?1, lower(?1)) ORDER BY id = ?1 DESC"
        if not (known := db.execute(query, [lookup.conversation]).fetchone()):
            return None
        clauses.append(_any_tag(known[0]))
    if lookup.peer:
        host, slash, name = lookup.peer.partition("/")
        if not slash:
            clauses.append(_any_tag(host, f"/{host}", f"{host}/"))
        else:
            clauses += [_any_tag(f"{host}/"), *([] if name in ("", "*") else [_any_tag(f"/{name}")])]
    if lookup.folder is not None:
        # This only narrows the search: `_OF_FOLDER` decides.
        names = db.execute("SELECT DISTINCT name FROM tenancies WHERE folder = ?", [lookup.folder]).fetchall()
        if not names:
            return None
        clauses.append(_any_tag(*(name for (name,) in names)))
    return clauses


def _any_tag(*parties: str | int) -> str:
    return f"tags: ({' OR '.join(map(index.tag, parties))})"
