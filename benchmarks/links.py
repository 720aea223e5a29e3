"""What lies between the two PCs."""

import sys

import attrs
import psutil

from benchmarks import shaper
from benchmarks.bench import Bench
from benchmarks.processes import unused_port

# Of IP, and of TCP with timestamps.
_HEADER_BYTES = 52


@attrs.frozen
class Link:
    """Without a rate, it is bare loopback."""

    bits_per_second: float = 0
    round_trip_seconds: float = 0

    def __str__(self) -> str:
        if not self.bits_per_second:
            return "loopback"
        return f"{self.bits_per_second / 1e6:,g} Mbit/s and {self.round_trip_seconds * 1000:g} ms"

    @property
    def bytes_per_second(self) -> float:
        return self.bits_per_second / 8

    def share(self, size: int, seconds: float) -> float:
        """The percentage of the link's rate that `size` bytes in that time come to."""
        return 100 * size / seconds / self.bytes_per_second

    def route(self, bench: Bench, port: int) -> int:
        """A port that leads to `port` over a link like this."""
        if not self.bits_per_second:
            return port
        entrance = unused_port()
        shape = (self.bytes_per_second, self.round_trip_seconds)
        proxy = bench.start(sys.executable, "-m", shaper.__name__, entrance, port, *shape)
        # A trial connection would be passed on to whatever listens at `port`.
        proxy.await_ready(lambda: shaper.READY in proxy.output, "the link")
        return entrance

    def carried(self) -> float:
        """A running count of TCP's payload, both ways, for a row whose tools all use a link like this."""
        counters = psutil.net_io_counters(pernic=True)["lo"]
        crossings = 2 if self.bits_per_second else 1
        return (counters.bytes_sent - _HEADER_BYTES * counters.packets_sent) / crossings


DIRECT = Link()
SLOW = Link(100e6, 0.030)
GIGABIT = Link(1e9, 0.001)
