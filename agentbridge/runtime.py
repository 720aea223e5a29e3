"""The reactor, clock and threads that a broker runs on, passed in so that tests can choose them."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable
from typing import Any

import attrs
from twisted.internet.defer import Deferred, DeferredLock
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall
from twisted.internet.threads import deferToThreadPool
from twisted.logger import Logger
from twisted.python.failure import Failure
from twisted.python.threadpool import ThreadPool

from agentbridge.errors import BridgeError

log = Logger()


@attrs.frozen
class Runtime:
    # Sockets, and calls from threads. Every timer goes through `clock` instead.
    reactor: Any
    # For timers and durations. It never steps, may stand still while the PC sleeps, and means nothing after a restart.
    clock: IReactorTime
    threads: ThreadPool
    # Seconds since the epoch, which a person or a time server may set in either direction.
    wall_clock: Callable[[], float] = attrs.Factory(lambda self: self.clock.seconds, takes_self=True)

    @classmethod
    def real(cls, reactor: Any, threads: ThreadPool) -> Runtime:
        """Twisted times its calls by the wall clock, so this puts the whole reactor on a monotonic one."""
        # Starting from the wall clock keeps right any call that is already waiting.
        offset = time.time() - time.monotonic()
        reactor.seconds = lambda: offset + time.monotonic()
        return cls(reactor, reactor, threads, time.time)

    def now(self) -> int:
        """The wall clock in milliseconds, as times are on the wire and on disk."""
        return int(self.wall_clock() * 1000)

    def in_thread[**P, T](self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Deferred[T]:
        return deferToThreadPool(self.reactor, self.threads, work, *args, **kwargs)

    def every(self, seconds: float, tick: Callable[[], object]) -> LoopingCall:
        def guarded() -> None:
            with log.failuresHandled("A timer failed"):
                tick()

        timer = LoopingCall(guarded)
        timer.clock = self.clock
        timer.start(seconds, now=False)
        return timer


def spawn(work: Coroutine[Deferred[Any], Any, object]) -> Deferred[None]:
    """Run `work` with nobody waiting for it, so its failure goes to the log."""

    def report(failure: Failure) -> None:
        if failure.check(BridgeError):
            log.warn("{problem}", problem=failure.getErrorMessage())
        else:
            log.failure("A background task failed", failure)

    return Deferred.fromCoroutine(work).addCallbacks(lambda _: None, report)


def shielded[T](work: Coroutine[Deferred[Any], Any, T]) -> Deferred[T]:
    """The outcome of `work`, which runs to its end even if this is cancelled."""
    outcome: Deferred[T] = Deferred()
    Deferred.fromCoroutine(work).addCallbacks(outcome.callback, outcome.errback)
    return outcome


class Turns:
    """A lock for each key, which exists only while someone holds it."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, DeferredLock] = {}

    def taken(self, key: Hashable) -> bool:
        return key in self._locks

    @contextlib.asynccontextmanager
    async def take(self, key: Hashable) -> AsyncIterator[None]:
        lock = self._locks.setdefault(key, DeferredLock())
        await lock.acquire()
        try:
            yield
        finally:
            if not lock.waiting:
                del self._locks[key]
            lock.release()

    async def all_done(self) -> None:
        while self._locks:
            async with self.take(next(iter(self._locks))):
                pass


class Signal[T]:
    """Lets coroutines wait, for a limited time, for news about a key."""

    def __init__(self, clock: IReactorTime) -> None:
        self._clock = clock
        self._waiting: dict[Hashable, list[Deferred[T | None]]] = {}

    def wait(self, key: Hashable, seconds: float) -> Deferred[T | None]:
        """Fire with the next news, or with None once the time is up or the wait is cancelled."""

        def give_up(waiter: Deferred[T | None]) -> None:
            if waiter in self._waiting.get(key, ()):
                self._waiting[key].remove(waiter)
                if not self._waiting[key]:
                    del self._waiting[key]
            waiter.callback(None)

        def stop_timer(news: T | None) -> T | None:
            if timer.active():
                timer.cancel()
            return news

        waiter: Deferred[T | None] = Deferred(give_up)
        timer = self._clock.callLater(seconds, give_up, waiter)
        self._waiting.setdefault(key, []).append(waiter)
        return waiter.addCallback(stop_timer)

    def fire(self, key: Hashable, news: T) -> None:
        for waiter in self._waiting.pop(key, ()):
            if not waiter.called:
                waiter.callback(news)
