"""Which folder each default name belongs to."""

from sqlite3 import Connection


def record(db: Connection, name: str, agent: str, folder: str) -> None:
    db.execute("INSERT INTO names VALUES (?, ?, ?)", [name, agent, folder])


def names_of(db: Connection, agent: str, folder: str) -> list[str]:
    rows = db.execute("SELECT name FROM names WHERE agent = ? AND folder = ? ORDER BY rowid", [agent, folder])
    return [name for (name,) in rows]


def folder_of(db: Connection, name: str) -> str | None:
    row = db.execute("SELECT folder FROM names WHERE name = ?", [name]).fetchone()
    return row[0] if row else None
