"""SQLite off the reactor. Whatever has queued up is one transaction, and nobody hears of it before the commit."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, NamedTuple

from twisted.internet.defer import Deferred, DeferredLock, fail
from twisted.python.failure import Failure

from agentbridge import database_file
from agentbridge.database_file import Replaced, Watch, code_of
from agentbridge.errors import BridgeError
from agentbridge.runtime import Runtime

# Keeps a commit from being put off for as long as jobs keep coming.
_JOBS_IN_A_COMMIT = 256
# How long jobs wait for another program's lock, and how soon that counts as a fault.
LOCK_SECONDS = 5.0
_LOCK_NOTICED_MS = 200
# A write that is small enough may succeed on a disk that takes no mail, so senders get time to try again first.
_TICKS_BEFORE_A_TRIAL = 5


class _Job(NamedTuple):
    work: Callable[[sqlite3.Connection], object]
    done: Deferred[Any]
    alone: bool = False
    commits: bool = True


class Database:
    def __init__(self, path: Path, runtime: Runtime, on_replaced: Callable[[], object]) -> None:
        self.path = path
        # Why it can be used no more, and why it takes no writes just now.
        self.problem: str | None = None
        self.fault: str | None = None
        self._runtime = runtime
        self._on_replaced = on_replaced
        # Its own thread, since going through the pool would take longer than most commits. None tells it to end.
        self._thread: threading.Thread | None = None
        self._queued: SimpleQueue[_Job | None] = SimpleQueue()
        self._reading = DeferredLock()
        # The rest belongs to that thread. A job that was taken for a transaction and could not join it goes next.
        self._put_off: list[_Job | None] = []
        self._opened: tuple[sqlite3.Connection, Watch] | None = None
        self._looks_since_fault = 0
        self._waits_until = 0.0

    async def open(self) -> None:
        """If this fails for a reason that may pass, each job tries again."""
        self._thread = threading.Thread(target=self._serve, name="sqlite", daemon=True)
        self._thread.start()
        await self.look_after()

    async def close(self) -> None:
        thread, self._thread = self._thread, None
        if thread is not None:
            self._queued.put(None)
            await self._runtime.in_thread(thread.join)

    def run[**P, T](
        self, work: Callable[Concatenate[sqlite3.Connection, P], T], *args: P.args, **kw: P.kwargs
    ) -> Deferred[T]:
        """Jobs run and finish in the order given. One may raise `BridgeError`, but only before it writes.

        A job runs again if its transaction fails, so it must change nothing but the database.
        """
        return self._give(_Job(lambda db: work(db, *args, **kw), Deferred()))

    def run_alone[T](self, work: Callable[[sqlite3.Connection], T]) -> Deferred[T]:
        """For work that makes its own transactions. It runs once."""
        return self._give(_Job(work, Deferred(), alone=True))

    def rehearse[T](self, work: Callable[[sqlite3.Connection], T]) -> Deferred[T]:
        """Run `work` and undo it. A few writes that are never committed need no room on the disk."""

        def undone(db: sqlite3.Connection) -> T:
            try:
                return work(db)
            finally:
                db.rollback()

        return self._give(_Job(undone, Deferred(), alone=True, commits=False))

    async def read_aside[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        """For a read that may be slow. It gets a connection of its own, so that no job waits for it."""

        def read() -> T:
            with contextlib.closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as db:
                return work(db)

        try:
            async with self._reading:
                return await self._runtime.in_thread(read)
        except sqlite3.Error:
            # A job finds out what is wrong, and says so.
            return await self.run(work)

    async def look_after(self) -> None:
        """For each tick, so that an idle broker too finds that a fault has passed or that its home has gone."""
        with contextlib.suppress(BridgeError):
            await self.run_alone(self._look_after)

    def _give(self, job: _Job) -> Deferred[Any]:
        if self._thread is None or self.problem:
            return fail(BridgeError(self.problem or "The broker is stopping."))
        self._queued.put(job)
        return job.done

    def _serve(self) -> None:
        while job := self._put_off.pop() if self._put_off else self._queued.get():
            jobs = [job]
            self._runtime.reactor.callFromThread(_report, jobs, self._outcomes(jobs))
        if self._opened:
            self._opened[0].close()

    def _outcomes(self, jobs: list[_Job]) -> list[object]:
        """`jobs` grows by those that are queued before the commit."""
        while not self.problem:
            try:
                return self._transact(*self._open(), jobs)
            except Replaced as error:
                self.problem = str(error)
                if self._opened:
                    self._opened[1].let_go()
                self._runtime.reactor.callFromThread(self._on_replaced)
            except BridgeError as error:
                self.problem = str(error)
            except (sqlite3.Error, OSError) as error:
                text = database_file.explain(self.path, error)
                if database_file.is_damage(error):
                    # Writing on would spread it, and would acknowledge mail that may never be read back.
                    self.problem = text
                    break
                if self.fault is None:
                    self._waits_until = time.monotonic() + LOCK_SECONDS
                self.fault, self._looks_since_fault = text, 0
                is_locked = code_of(error).startswith("SQLITE_BUSY")
                if jobs[0].alone or not is_locked or time.monotonic() > self._waits_until:
                    return [self._if_it_only_reads(job, text) for job in jobs]
            except Exception as error:
                return [error] * len(jobs)
        return [BridgeError(self.problem) for _ in jobs]

    def _open(self) -> tuple[sqlite3.Connection, Watch]:
        if self._opened is None:
            db = database_file.connect(self.path)
            db.execute(f"PRAGMA busy_timeout = {_LOCK_NOTICED_MS}")
            self._opened, self.fault = (db, Watch(self.path, db)), None
        return self._opened

    def _transact(self, db: sqlite3.Connection, watch: Watch, jobs: list[_Job]) -> list[object]:
        watch.before_use()
        outcomes: list[object] = []
        changes, size = db.total_changes, watch.size
        try:
            with db:
                for job in jobs:
                    try:
                        outcomes.append(job.work(db))
                    except BridgeError as error:
                        # Its traceback would make a cycle that keeps every message of the batch in memory.
                        outcomes.append(error.with_traceback(None))
                    if not job.alone:
                        self._add_queued(jobs)
        finally:
            if jobs[0].alone or db.total_changes != changes:
                watch.after_writing()
        if db.total_changes != changes and jobs[0].commits:
            self.fault = None
            # A burst can outgrow the reserve between two ticks.
            if watch.size.bit_length() > size.bit_length():
                database_file.keep_reserve(self.path)
        return outcomes

    def _add_queued(self, jobs: list[_Job]) -> None:
        if len(jobs) < _JOBS_IN_A_COMMIT and not self._put_off and not self._queued.empty():
            following = self._queued.get()
            if following and not following.alone:
                jobs.append(following)
            else:
                self._put_off.append(following)

    def _if_it_only_reads(self, job: _Job, fault: str) -> object:
        """Mail can still be read while none can be stored."""
        if self._opened is None or job.alone:
            return BridgeError(fault)
        db = self._opened[0]
        try:
            db.execute("PRAGMA query_only = ON")
            with db:
                return job.work(db)
        except sqlite3.Error:
            return BridgeError(fault)
        except Exception as error:
            return error
        finally:
            with contextlib.suppress(sqlite3.Error):
                db.execute("PRAGMA query_only = OFF")

    def _look_after(self, db: sqlite3.Connection) -> None:
        self._looks_since_fault += 1
        if self.fault is None:
            database_file.keep_reserve(self.path)
        elif self._looks_since_fault > _TICKS_BEFORE_A_TRIAL:
            db.execute(f"PRAGMA user_version = {database_file.pragma(db, 'user_version')}")
            self.fault = None


def _report(jobs: list[_Job], outcomes: list[object]) -> None:
    for job, outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, Exception):
            job.done.errback(Failure(outcome))
        else:
            job.done.callback(outcome)
