"""SQLite off the reactor. Whatever has queued up is one transaction, and nobody hears of it before the commit."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from twisted.internet.defer import Deferred, fail
from twisted.python.failure import Failure

from agentbridge.errors import BridgeError
from agentbridge.runtime import Runtime

P = ParamSpec("P")
T = TypeVar("T")

# Keeps a commit from being put off for as long as jobs keep coming.
_JOBS_IN_A_COMMIT = 256
# `N-name.sql` takes the database from format N - 1 to N, in one transaction. One that is released never changes.
_MIGRATIONS = {int(path.name.partition("-")[0]): path for path in Path(__file__).with_name("migrations").glob("*.sql")}


class _Job(NamedTuple):
    work: Callable[[sqlite3.Connection], object]
    done: Deferred[Any]


class Database:
    def __init__(self, path: Path, runtime: Runtime) -> None:
        self.problem: str | None = None
        self._path = path
        self._runtime = runtime
        # Its own thread, since going through the pool would take longer than most commits. None tells it to end.
        self._thread: threading.Thread | None = None
        self._queued: SimpleQueue[_Job | None] = SimpleQueue()

    async def open(self) -> None:
        try:
            connection = await self._runtime.in_thread(self._connect)
        except BridgeError as error:
            self.problem = str(error)
        except (sqlite3.Error, OSError) as error:
            self.problem = self._explain(error)
        else:
            self._thread = threading.Thread(target=self._serve, args=[connection], name="sqlite", daemon=True)
            self._thread.start()

    async def close(self) -> None:
        thread, self._thread = self._thread, None
        if thread is not None:
            self._queued.put(None)
            await self._runtime.in_thread(thread.join)

    def run(self, work: Callable[Concatenate[sqlite3.Connection, P], T], *args: P.args, **kw: P.kwargs) -> Deferred[T]:
        """Jobs run and finish in the order given. One may raise `BridgeError`, but only before it writes."""
        if self._thread is None or self.problem:
            return fail(BridgeError(self.problem or "The broker is stopping."))
        done: Deferred[T] = Deferred()
        self._queued.put(_Job(lambda connection: work(connection, *args, **kw), done))
        return done

    def _serve(self, connection: sqlite3.Connection) -> None:
        with contextlib.closing(connection):
            while job := self._queued.get():
                jobs = [job]
                self._runtime.reactor.callFromThread(_report, jobs, self._transact(connection, jobs))

    def _transact(self, connection: sqlite3.Connection, jobs: list[_Job]) -> list[object]:
        """`jobs` grows by those that are queued before the commit."""
        if self.problem:
            return [BridgeError(self.problem)]
        outcomes: list[object] = []
        try:
            with connection:
                for job in jobs:
                    try:
                        outcomes.append(job.work(connection))
                    except BridgeError as error:
                        # Its traceback would make a cycle that keeps every message of the batch in memory.
                        outcomes.append(error.with_traceback(None))
                    if len(jobs) < _JOBS_IN_A_COMMIT and not self._queued.empty():
                        if following := self._queued.get():
                            jobs.append(following)
                        else:
                            self._queued.put(None)
        except sqlite3.Error as error:
            if _is_damage(error):
                # Writing on would spread it, and would acknowledge mail that may never be read back.
                self.problem = self._explain(error)
            return [BridgeError(self._explain(error)) for _ in jobs]
        except Exception as error:
            return [error] * len(jobs)
        return outcomes

    def _connect(self) -> sqlite3.Connection:
        # SQLite would create it readable by all, and gives its other files the same mode.
        os.close(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600))
        connection = sqlite3.connect(self._path, check_same_thread=False)
        try:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > max(_MIGRATIONS):
                raise BridgeError(f"{self._path} was written by a newer agent-bridge. Upgrade this one.")
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            for number in range(version + 1, max(_MIGRATIONS) + 1):
                script = _MIGRATIONS[number].read_text(encoding="utf-8")
                connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
        except BaseException:
            connection.close()
            raise
        return connection

    def _explain(self, error: Exception) -> str:
        if _is_damage(error):
            return (
                f"{self._path} is damaged, so mail is not working. Stop the broker, then restore the file "
                "from a backup, or move it away to start with no mail."
            )
        return f"Cannot use {self._path}: {error}. Check the disk's free space and the file's permissions."


def _report(jobs: list[_Job], outcomes: list[object]) -> None:
    for job, outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, Exception):
            job.done.errback(Failure(outcome))
        else:
            job.done.callback(outcome)


def _is_damage(error: Exception) -> bool:
    # Text that does not decode is noticed by Python and not by SQLite, so it has no error name.
    named = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
    return named or str(error).startswith("Could not decode")
