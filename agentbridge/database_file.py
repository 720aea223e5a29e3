"""The database's files: opening and upgrading them, keeping room to clean in, and seeing them replaced. All blocks."""

import contextlib
import os
import shutil
import sqlite3
import sys
from pathlib import Path

from agentbridge.errors import BridgeError
from agentbridge.limits import KIB, MIB
from agentbridge.system.files import open_descriptor, open_private

# `N-name.sql` takes the database from format N - 1 to N. It must run on SQLite 3.34, which RHEL 9 has.
MIGRATIONS = sorted(
    Path(__file__).with_name("migrations").glob("*.sql"), key=lambda path: int(path.name.partition("-")[0])
)

_LEAST_RESERVE = 512 * KIB
# More than the write-ahead log holds, all of which may have to fit into the main file before anything can be freed.
_MOST_RESERVE = 8 * MIB


class Replaced(BridgeError):
    """The files that are open are no longer the home's."""


def connect(path: Path) -> sqlite3.Connection:
    """Open it in the newest format. An upgrade is one transaction, so one that fails leaves the old format whole."""
    # SQLite would create it readable by all, and gives its other files the same mode.
    with contextlib.suppress(FileExistsError):
        os.close(open_descriptor(path, os.O_CREAT | os.O_EXCL | os.O_RDWR))
    with contextlib.ExitStack() as always, contextlib.ExitStack() as on_failure:
        always.callback(upgrade_mark(path).unlink, missing_ok=True)
        db = on_failure.enter_context(contextlib.closing(sqlite3.connect(path)))
        version = pragma(db, "user_version")
        if version > len(MIGRATIONS):
            raise BridgeError(f"{path} was written by a newer agent-bridge. Upgrade this one.")
        if version == 0:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        if version == 1 and sqlite3.sqlite_version_info < (3, 35):
            _mend_trigger(db)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        if script := ";".join(each.read_text(encoding="utf-8") for each in MIGRATIONS[version:]):
            if version:
                with contextlib.suppress(OSError):
                    upgrade_mark(path).touch(0o600)
            db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {len(MIGRATIONS)}; COMMIT")
        on_failure.pop_all()
    return db


def upgrade_mark(path: Path) -> Path:
    """Exists during an upgrade, which reads all the mail, so that whoever waits for the broker waits on."""
    return path.with_suffix(".upgrading")


def _mend_trigger(db: sqlite3.Connection) -> None:
    """Format 1 has a trigger that SQLite before 3.35 takes for damage, so no migration could reach it."""
    mended = "ON CONFLICT (origin, destination, recipient) DO"
    with db:
        db.execute("PRAGMA writable_schema = ON")
        db.execute("UPDATE sqlite_master SET sql = replace(sql, 'ON CONFLICT DO', ?) WHERE name = 'waits'", [mended])
        # Makes SQLite read the schema again.
        db.execute(f"PRAGMA schema_version = {pragma(db, 'schema_version') + 1}")
    db.execute("PRAGMA writable_schema = OFF")


def pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def code_of(error: Exception) -> str:
    return str(getattr(error, "sqlite_errorname", ""))


def is_damage(error: Exception) -> bool:
    # Text that does not decode is noticed by Python and not by SQLite, so it has no error name.
    return code_of(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or str(error).startswith("Could not decode")


def explain(path: Path, error: Exception) -> str:
    if is_damage(error):
        return (
            f"{path} is damaged, so mail is not working. Stop the broker, then restore the file "
            "from a backup, or move it away to start with no mail."
        )
    if code_of(error).startswith("SQLITE_BUSY"):
        advice = "Close the program that has it open."
    elif code_of(error) == "SQLITE_ERROR":
        advice = f"This is a bug in agent-bridge, or SQLite {sqlite3.sqlite_version} lacks what it needs."
    else:
        advice = "Check the disk's free space and the file's permissions."
    return f"Cannot use {path}: {error}. {advice}"


def size_of(path: Path) -> int:
    """With its write-ahead log."""
    return sum(each.stat().st_size for each in (path, _log_of(path)) if each.exists())


def keep_reserve(path: Path) -> None:
    """SQLite must write before it can delete. This sets aside what `clean` then needs on a full disk."""
    reserve = _reserve_of(path)
    with contextlib.suppress(OSError):
        wanted = min(max(_LEAST_RESERVE, 1 << size_of(path).bit_length()), _MOST_RESERVE)
        lacking = wanted - (reserve.stat().st_size if reserve.exists() else 0)
        if lacking > 0 and shutil.disk_usage(path.parent).free > 2 * wanted:
            with open(reserve, "ab", opener=open_private) as file:
                # Zeros would take no room on a file system that compresses.
                file.write(os.urandom(lacking))


def release_reserve(path: Path, wanted: int = _MOST_RESERVE) -> None:
    """Give up as much of it as makes `wanted` bytes free. The rest is kept from whatever is filling the disk."""
    if (lacking := wanted - shutil.disk_usage(path.parent).free) > 0:
        with contextlib.suppress(FileNotFoundError):
            os.truncate(_reserve_of(path), max(0, _reserve_of(path).stat().st_size - lacking))


class Watch:
    """Notices a home that is deleted or restored under an open database, which SQLite itself writes on into."""

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self._path = path
        self._log_path = _log_of(path)
        self._db = db
        self._data_version = pragma(db, "data_version")
        self._main, self._log = path.stat(), self._log_path.stat()
        self._last_seq = self._read_last_seq()

    @property
    def size(self) -> int:
        """Of both files, when they were last looked at."""
        return self._main.st_size + self._log.st_size

    def before_use(self) -> None:
        main, _ = self._same_files()
        data_version = pragma(self._db, "data_version")
        if data_version != self._data_version:
            # Another program has written through SQLite, which is safe. Only a restore takes messages back.
            if self._read_last_seq() < self._last_seq:
                raise self._replaced()
            self._data_version, self._main = data_version, main
        elif not _is_untouched(main, self._main):
            raise self._replaced()

    def after_writing(self) -> None:
        (self._main, self._log), self._last_seq = self._same_files(), self._read_last_seq()

    def let_go(self) -> None:
        """Leave no log of ours beside a restored file, which it would be played into."""
        with contextlib.suppress(OSError, sqlite3.Error):
            if not _is_untouched(self._log_path.stat(), self._log):
                return
            main = self._path.stat() if self._path.exists() else None
            if main is None or not os.path.samestat(main, self._main):
                # Into the file that is open, wherever that now is.
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            elif main.st_size < self._main.st_size or main.st_mtime_ns < self._main.st_mtime_ns:
                os.truncate(self._log_path, 0)

    def _same_files(self) -> tuple[os.stat_result, os.stat_result]:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            main, log = self._path.stat(), self._log_path.stat()
            if os.path.samestat(main, self._main) and os.path.samestat(log, self._log):
                return main, log
        raise self._replaced()

    def _read_last_seq(self) -> float:
        return float(self._db.execute("SELECT total(seq) FROM sqlite_sequence").fetchone()[0])

    def _replaced(self) -> Replaced:
        return Replaced(
            f"{self._path} was deleted or replaced while its broker ran, so that broker is stopping. "
            "Run `agent-bridge start`."
        )


def _is_untouched(now: os.stat_result, then: os.stat_result) -> bool:
    # Windows may record the time of our own write later, and lets nobody copy over an open file.
    same_time = now.st_mtime_ns == then.st_mtime_ns or sys.platform == "win32"
    return os.path.samestat(now, then) and now.st_size == then.st_size and same_time


def _log_of(path: Path) -> Path:
    """SQLite keeps it beside the real file, should `path` be a link."""
    return Path(f"{path.resolve()}-wal")


def _reserve_of(path: Path) -> Path:
    return path.with_suffix(".reserve")
