"""Freeing the space of old mail, in steps short enough for new mail to wait behind, and small enough for a full disk.

A message loses its body and keeps its row, so that a repeat of it, a reply to it and a receipt for it still work.
"""

import contextlib
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from sqlite3 import Connection

from agentbridge import database_file
from agentbridge.database_file import pragma
from agentbridge.errors import BridgeError
from agentbridge.limits import KIB, MIB
from agentbridge.mail.sql import index

_STEP_MESSAGES = 256
_STEP_BYTES = MIB
_COUNTED_AT_ONCE = 10_000
_STEP_PAGES = 256
# SQLite gives up a page only when rows leave it, not when they shrink, and only once it is mostly empty.
_WORTH_PACKING_BYTES = 512
# The most that is rewritten in one go while a broker has mail to handle.
_QUICK_REWRITE_BYTES = 8 * MIB
_ROOM_TO_READ = 256 * KIB
_OLD = "NOT waiting AND body IS NOT NULL AND max(sent_at, arrived_at, coalesce(read_at, 0)) < :before"
_UNREAD = "waiting AND destination = '' AND recipient = :mailbox COLLATE NOCASE"
_DISCARDED = "waiting = 0, state = 'cancelled', error = 'it was discarded unread'"
_WITHIN = "seq > :start AND seq <= :end"


class Cleaning:
    """Of finished mail from before `before`, or else of all that is unread in `mailbox`.

    Call `step` until it returns False. It makes its own transactions.
    """

    def __init__(self, path: Path, before: float, mailbox: str | None, *, apply: bool, in_broker: bool) -> None:
        self._path = path
        self._chosen = f"messages NOT INDEXED WHERE {_UNREAD if mailbox else _OLD} AND {_WITHIN}"
        self._values = {"before": before, "mailbox": mailbox}
        self._apply = apply
        self._in_broker = in_broker
        self._steps: Iterator[None] | None = None
        self._reached = self._count = self._bytes = self._unused = 0
        # How much less than a whole step is tried, after the disk had no room for one.
        self._divisor = 1

    def step(self, db: Connection) -> bool:
        self._steps = self._steps or (self._clean(db) if self._apply else self._measure(db))
        if next(self._steps, False) is None:
            return True
        self._unused = pragma(db, "freelist_count") * pragma(db, "page_size")
        return False

    def result(self, error: str | None = None) -> dict[str, int | str]:
        """`unusedBytes` are inside the file, for new mail. An `error` comes as a result, since files may still go."""
        unused = {"unusedBytes": self._unused} if self._unused > _QUICK_REWRITE_BYTES else {}
        return {"count": self._count, "bytes": self._bytes, **unused, **({"error": error} if error else {})}

    def _measure(self, db: Connection) -> Iterator[None]:
        query = f"SELECT count(*), total(size) FROM {self._chosen}"
        for start in range(0, _last_seq(db), _COUNTED_AT_ONCE):
            count, size = db.execute(
                query, {**self._values, "start": start, "end": start + _COUNTED_AT_ONCE}
            ).fetchone()
            self._count, self._bytes = self._count + count, self._bytes + int(size)
            yield

    def _clean(self, db: Connection) -> Iterator[None]:
        database_file.release_reserve(self._path)
        db.execute("PRAGMA secure_delete = ON")
        # What is in the log may make the main file grow, which it could not once the log had taken all the room.
        _empty_log(db)
        last = _last_seq(db)
        while self._reached < last:
            self._as_room_allows(db, self._empty_some)
            yield from self._give_back(db)
        while self._as_room_allows(db, index.purge):
            yield
        yield from self._give_back(db)
        self._rewrite(db)
        _empty_log(db)

    def _as_room_allows(self, db: Connection, work: Callable[[Connection], object]) -> object:
        log_is_empty = False
        while True:
            try:
                with db:
                    return work(db)
            except sqlite3.Error as error:
                if database_file.code_of(error) != "SQLITE_FULL" or self._divisor >= _STEP_MESSAGES:
                    raise
                if log_is_empty:
                    self._divisor *= 2
                _empty_log(db)
                log_is_empty = True

    def _empty_some(self, db: Connection) -> None:
        end, room = self._reached + _COUNTED_AT_ONCE, _STEP_BYTES // self._divisor
        query = f"SELECT seq, size FROM {self._chosen} ORDER BY seq"
        sizes = {}
        for seq, size in db.execute(query, {**self._values, "start": self._reached, "end": end}):
            sizes[seq] = size
            room -= size
            if room <= 0 or len(sizes) >= _STEP_MESSAGES // self._divisor:
                end = seq
                break
        index.forget(db, list(sizes))
        listed = f"seq IN ({', '.join(map(str, sizes))})"
        db.execute(f"UPDATE messages SET {_DISCARDED} WHERE {listed} AND waiting")
        db.execute(f"UPDATE messages SET body = NULL WHERE {listed}")
        packed = ", ".join(str(seq) for seq, size in sizes.items() if size >= _WORTH_PACKING_BYTES)
        if rows := db.execute(f"SELECT * FROM messages WHERE seq IN ({packed})").fetchall():
            db.execute(f"DELETE FROM messages WHERE seq IN ({packed})")
            db.executemany(f"INSERT INTO messages VALUES ({', '.join('?' * len(rows[0]))})", rows)
        db.commit()
        self._reached, self._count, self._bytes = end, self._count + len(sizes), self._bytes + sum(sizes.values())

    def _give_back(self, db: Connection) -> Iterator[None]:
        yield
        while pragma(db, "auto_vacuum") and pragma(db, "freelist_count"):
            self._as_room_allows(db, self._shorten_file)
            yield

    def _shorten_file(self, db: Connection) -> None:
        db.executescript(f"PRAGMA incremental_vacuum({_STEP_PAGES // self._divisor})")

    def _rewrite(self, db: Connection) -> None:
        """A file from format 1 can shrink in no other way. Until it has, new mail takes the space inside it."""
        live = (pragma(db, "page_count") - pragma(db, "freelist_count")) * pragma(db, "page_size")
        is_quick = live <= _QUICK_REWRITE_BYTES
        is_needed = not pragma(db, "auto_vacuum") and not self._in_broker
        # It writes a log of that size, and a temporary copy unless memory holds that.
        room = (1.25 if is_quick else 2.5) * live
        if (is_quick or is_needed) and shutil.disk_usage(self._path.parent).free > room:
            try:
                _empty_log(db)
                db.execute(f"PRAGMA temp_store = {'MEMORY' if is_quick else 'DEFAULT'}")
                db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            except sqlite3.Error as error:
                if database_file.code_of(error) != "SQLITE_FULL":
                    raise


def without_broker(path: Path, before: float, mailbox: str | None, *, apply: bool) -> dict[str, int | str]:
    """The caller holds the home's lock."""
    cleaning = Cleaning(path, before, mailbox, apply=apply, in_broker=False)
    if not path.exists():
        return cleaning.result()
    try:
        # Even reading needs a little room, for the log's index.
        database_file.release_reserve(path, _ROOM_TO_READ)
        with contextlib.closing(database_file.connect(path)) as db:
            while cleaning.step(db):
                pass
    except sqlite3.Error as error:
        return cleaning.result(database_file.explain(path, error))
    except BridgeError as error:
        return cleaning.result(str(error))
    return cleaning.result()


def _empty_log(db: Connection) -> None:
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()


def _last_seq(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(max(seq), 0) FROM messages").fetchone()[0])
