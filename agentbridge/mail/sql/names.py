"""Which folder each default name belongs to, and who has had which name."""

from sqlite3 import Connection

from agentbridge.peers.known import NAMES_REMEMBERED, Holder


def record(db: Connection, name: str, agent: str, folder: str) -> None:
    db.execute("INSERT INTO names VALUES (?, ?, ?)", [name, agent, folder])


def names_of(db: Connection, agent: str, folder: str) -> list[str]:
    rows = db.execute("SELECT name FROM names WHERE agent = ? AND folder = ? ORDER BY rowid", [agent, folder])
    return [name for (name,) in rows]


def folder_of(db: Connection, name: str) -> str | None:
    row = db.execute("SELECT folder FROM names WHERE name = ?", [name]).fetchone()
    return row[0] if row else None


def holders(db: Connection) -> list[tuple[str, Holder]]:
    rows = db.execute("SELECT pc, name, id, agent, folder FROM known ORDER BY rowid")
    return [(pc, Holder(*holder)) for pc, *holder in rows]


def note(db: Connection, pc: str, holder: Holder) -> None:
    db.execute("REPLACE INTO known VALUES (?, ?, ?, ?, ?)", [pc, *holder])
    if db.execute("SELECT count(*) FROM known WHERE pc = ?", [pc]).fetchone()[0] > NAMES_REMEMBERED:
        db.execute("DELETE FROM known WHERE rowid = (SELECT min(rowid) FROM known WHERE pc = ?)", [pc])


def forget(db: Connection, pc: str, name: str) -> None:
    db.execute("DELETE FROM known WHERE pc = ? AND name = ?", [pc, name])
