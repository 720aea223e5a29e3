"""How each pairing has been doing, for status and the log."""

import contextlib

import attrs
import orjson
from twisted.internet.defer import DeferredLock
from twisted.logger import Logger, LogLevel

from agentbridge.errors import InvalidInput
from agentbridge.home import Home
from agentbridge.runtime import Runtime, spawn
from agentbridge.system.files import replace_file
from agentbridge.wire.records import Identity
from agentbridge.wire.schema import Document, structure

# A duplicate that is still there dials far more often than this.
_DUPLICATE_SECONDS = 30
_CONNECTED = "Connected."
_LINES_PER_OUTAGE = 8

log = Logger()


@attrs.define
class _Health:
    last_connected_at: int | None = None
    last_error: str | None = None
    duplicate_until: float = 0
    verified: Document | None = None
    # What has been logged since the link was last steady, oldest first.
    logged: list[str] = attrs.Factory(list)


class HealthBook:
    def __init__(self, home: Home, runtime: Runtime) -> None:
        # Only the times outlive the broker. They are a convenience, so trouble with their file is passed over.
        self._path = home.network / "agentbridge.connected.json"
        self._runtime = runtime
        self._entries: dict[str, _Health] = {}
        self._saving = DeferredLock()

    async def load(self) -> None:
        with contextlib.suppress(OSError, ValueError, InvalidInput):
            saved = structure(orjson.loads(await self._runtime.in_thread(self._path.read_bytes)), Document)
            for id, time in saved.items():
                health = self._entries.setdefault(id, _Health())
                health.last_connected_at = health.last_connected_at or structure(time, int)

    async def flush(self) -> None:
        async with self._saving:
            pass

    def connected(self, pc: Identity) -> None:
        self._log_once(pc, _CONNECTED)
        self._of(pc).last_error = None
        self._note_time(pc)

    def still_connected(self, pc: Identity) -> None:
        """Call this at each tick. Only a link that lasts until one ends an outage."""
        logged = self._of(pc).logged
        if logged and logged[-1] != _CONNECTED:
            log.info("{pc}: {news}", pc=pc.name, news=_CONNECTED)
        logged.clear()

    def disconnected(self, pc: Identity, problem: str) -> None:
        self.failed(pc, problem)
        self._note_time(pc)

    def failed(self, pc: Identity, problem: str) -> None:
        self._log_once(pc, problem)
        self._of(pc).last_error = problem

    def duplicated(self, pc: Identity, problem: str) -> None:
        health, now = self._of(pc), self._runtime.clock.seconds()
        if health.duplicate_until <= now:
            log.warn("{pc}: {news}", pc=pc.name, news=problem)
        health.last_error, health.duplicate_until = problem, now + _DUPLICATE_SECONDS

    def verified(self, pc: Identity, round_trip_ms: float) -> None:
        self._of(pc).verified = {"lastVerifiedAt": self._runtime.now(), "roundTripMs": round_trip_ms}

    def forget(self, pc: Identity) -> None:
        self._entries.pop(pc.id, None)
        self._save_soon()

    def describe(self, pc: Identity, connected: bool) -> Document:
        health, now = self._of(pc), self._runtime.now()
        duplicate = health.duplicate_until > self._runtime.clock.seconds()
        facts = {
            "health": health.verified,
            "lastConnectedAt": now if connected else health.last_connected_at,
            "lastError": health.last_error if duplicate or not connected else None,
            "duplicate": duplicate,
        }
        return {"connected": connected, **{key: value for key, value in facts.items() if value}}

    def _of(self, pc: Identity) -> _Health:
        return self._entries.setdefault(pc.id, _Health())

    def _log_once(self, pc: Identity, news: str) -> None:
        """A PC that stays away, or is let in and dropped at every dial, does not fill the log."""
        logged = self._of(pc).logged
        if news not in logged and len(logged) < _LINES_PER_OUTAGE:
            logged.append(news)
            log.emit(LogLevel.info if news == _CONNECTED else LogLevel.warn, "{pc}: {news}", pc=pc.name, news=news)

    def _note_time(self, pc: Identity) -> None:
        self._of(pc).last_connected_at = self._runtime.now()
        self._save_soon()

    def _save_soon(self) -> None:
        if not self._saving.waiting:
            spawn(self._save())

    async def _save(self) -> None:
        async with self._saving:
            times = {id: each.last_connected_at for id, each in self._entries.items() if each.last_connected_at}
            with contextlib.suppress(OSError):
                await self._runtime.in_thread(replace_file, self._path, orjson.dumps(times))
