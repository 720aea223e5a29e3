"""Those whom this PC has turned away lately, for status and the log. A Node broker is never told why."""

from twisted.logger import Logger

from agentbridge.runtime import Runtime
from agentbridge.wire.schema import Document

_MOST = 16
_KEPT_SECONDS = 3600

log = Logger()


class Refused:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Oldest first, by reason, each with when it is forgotten. A reason names the PC if it proved a key, and never
        # its host, so strangers cannot fill the list or the log however often they dial.
        self._entries: dict[str, tuple[Document, float]] = {}

    def note(self, reason: str, host: str, name: str | None = None) -> None:
        self._forget_stale()
        if self._entries.pop(reason, None) is None:
            log.warn("Refused {host}: {reason}", host=host, reason=reason)
        entry = {"at": self._runtime.now(), "host": host, "reason": reason, **({"name": name} if name else {})}
        self._entries[reason] = entry, self._runtime.clock.seconds() + _KEPT_SECONDS
        if len(self._entries) > _MOST:
            del self._entries[next(iter(self._entries))]

    def resolved(self, host: str, name: str) -> None:
        """That PC has now been let in."""
        for reason, (entry, _) in list(self._entries.items()):
            if entry["host"] == host and entry.get("name", name) == name:
                del self._entries[reason]

    def recent(self) -> list[Document]:
        """`{at, host, reason, name?}`, newest first."""
        self._forget_stale()
        return [entry for entry, _ in reversed(self._entries.values())]

    def _forget_stale(self) -> None:
        now = self._runtime.clock.seconds()
        self._entries = {reason: each for reason, each in self._entries.items() if each[1] > now}
