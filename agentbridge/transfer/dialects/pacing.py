"""How much the bulk dialect puts on a link at once, and how hard it compresses, from what the link has shown."""

import math

from twisted.internet.interfaces import IReactorTime

from agentbridge import limits
from agentbridge.transfer.dialects.outlet import Parcel, Release
from agentbridge.wire.files import Answer

_FIRST_WINDOW = 32 * limits.KIB
_SMALLEST_WINDOW = 8 * limits.KIB
_LARGEST_WINDOW = 24 * limits.MIB
# However late answers come, the window keeps what the link carries in this long, up to a frame of the largest size.
_KEPT_SECONDS = 0.1
_LARGEST_FRAME = limits.MIB
_SMALLEST_SLICE = 4 * limits.KIB
# How much longer than its best an answer may take before the window shrinks. Mail waits that long too.
_LEAST_QUEUEING_SECONDS = 0.005
_MOST_QUEUEING_SECONDS = 0.08
# Answers that stay late with the window at its least may mean that the way has become longer. After this long, a frame
# goes alone to see.
_DOUBT_SECONDS = 1
# What a file costs the receiver in memory, whatever its size.
_FILE_BYTES = 256
# A smaller frame that travels alone takes a time that says nothing of the link's rate.
_TELLING_BYTES = 64 * limits.KIB
# What the link has shown counts half as much after this many more bytes, or seconds of carrying them.
_HALF_LIFE_BYTES = 4 * limits.MIB
_HALF_LIFE_SECONDS = 1
# Up to each rate in bytes a second, a zstd level that compresses several times faster than that. Above, none does.
_LEVELS = ((2e6, 9), (30e6, 3), (150e6, 1))
_FIRST_LEVEL = 3


class TimedWindow:
    """Grows while answers come about as soon as they ever have, and shrinks once data is only queueing.

    That fills a fast link and a long one, without putting seconds of data ahead of mail on a slow one.
    """

    def __init__(self, clock: IReactorTime) -> None:
        self._clock = clock
        self._size = _FIRST_WINDOW
        # What is unanswered: on the wire, and once it is expanded.
        self._open = self._open_expanded = 0
        # The shortest time on the way there. It is by both PCs' clocks, so only differences from it mean anything.
        self._quickest = math.inf
        self._late_since: float | None = None
        self._last_arrival = -math.inf
        self._carried_bytes = self._carrying_seconds = 0.0

    @property
    def rate(self) -> float | None:
        """Bytes a second, once there has been something to go by."""
        return self._carried_bytes / max(self._carrying_seconds, 1e-9) if self._carried_bytes else None

    @property
    def level(self) -> int | None:
        rate = self.rate
        return _FIRST_LEVEL if rate is None else next((level for most, level in _LEVELS if rate <= most), None)

    @property
    def appetite(self) -> int:
        return min(max(self._size // 4, limits.CHUNK_BYTES), _LARGEST_FRAME)

    @property
    def slice_bytes(self) -> int | None:
        """On a slow link a whole chunk would keep mail waiting for seconds."""
        return max(self._size // 4, _SMALLEST_SLICE) if self._size < _LARGEST_FRAME else None

    def admit(self, parcel: Parcel) -> Release | None:
        most_expanded = min(max(4 * self._size, 2 * _LARGEST_FRAME), _LARGEST_WINDOW)
        is_full = self._open >= self._size or self._open_expanded >= most_expanded
        if parcel.attachment and (is_full or (self._open and self._is_in_doubt())):
            return None
        size, expanded = sum(map(len, parcel.attachment)), parcel.bytes + parcel.files * _FILE_BYTES
        sent = self._clock.seconds()
        self._open += size
        self._open_expanded += expanded
        open_then = self._open

        def release(answer: Answer | None) -> None:
            self._open -= size
            self._open_expanded -= expanded
            if answer is not None and answer.held_ms is not None:
                self._learn(size, open_then, sent, answer.held_ms / 1000, answer.arrived_ms)

        return release

    def _is_in_doubt(self) -> bool:
        return self._late_since is not None and self._clock.seconds() - self._late_since > _DOUBT_SECONDS

    def _learn(self, size: int, open_then: int, sent: float, held: float, arrived_ms: float | None) -> None:
        now = self._clock.seconds()
        # The receiver's own time leaves out the way back, where a transfer in the other direction may be queueing.
        arrival = max(sent, now - held) if arrived_ms is None else arrived_ms / 1000
        travelled, cycle = arrival - sent, max(now - sent, 1e-9)
        if open_then == size and self._late_since is not None:
            self._quickest = max(self._quickest, travelled - size / (self.rate or math.inf))
            self._late_since = None
        self._quickest = min(self._quickest, travelled)
        queued, unhindered = min(travelled - self._quickest, cycle), sent + self._quickest
        if unhindered < self._last_arrival or size >= _TELLING_BYTES:
            self._time(size, max(0, arrival - max(unhindered, self._last_arrival)))
        self._last_arrival = max(self._last_arrival, arrival)
        # A long link and a slow disk both need more on its way, and with either, mail is slower anyway.
        round_trip = max(0, cycle - held - queued)
        allowed = min(_LEAST_QUEUEING_SECONDS + 3 * round_trip + held / 2, _MOST_QUEUEING_SECONDS)
        # What would have made this answer just punctual. Going no further keeps late news from causing swings.
        fitting = int(open_then * (cycle - queued + allowed) / cycle)
        if fitting > self._size or (queued < allowed / 4 and 2 * open_then > self._size):
            self._size += size
        elif fitting < open_then:
            self._size = max(fitting, self._size - size // 2)
        kept = int(min(max((self.rate or 0) * _KEPT_SECONDS, _SMALLEST_WINDOW), _LARGEST_FRAME))
        if queued <= allowed:
            self._late_since = None
        elif self._size < kept and self._late_since is None:
            self._late_since = now
        self._size = min(max(self._size, kept), _LARGEST_WINDOW)

    def _time(self, size: int, seconds: float) -> None:
        weight = 0.5 ** (size / _HALF_LIFE_BYTES + seconds / _HALF_LIFE_SECONDS)
        self._carried_bytes = weight * self._carried_bytes + size
        self._carrying_seconds = weight * self._carrying_seconds + seconds
