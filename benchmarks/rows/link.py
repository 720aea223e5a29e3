"""Sending files over a slow, long link."""

import functools
import socket
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import shaper
from benchmarks.bench import Bench
from benchmarks.inputs import MIB
from benchmarks.processes import LOOPBACK, PATIENCE_SECONDS, Failed, unused_port
from benchmarks.race import race_tools, start_rivals
from benchmarks.results import Target
from benchmarks.tools import OURS
from benchmarks.tools.ours import Ours

FILE_BYTES = 128 * MIB

_PROBE_BYTES = 32 * MIB
_PINGS = 11


def slow_link(bench: Bench) -> None:
    """A file and both trees at 100 Mbit/s with a 30 ms round trip."""
    _measure_the_link(bench)
    route = functools.partial(shaped, bench)
    tools = [Ours(bench, route), *start_rivals(bench, ["rsync"], route=route, compress=True)]
    for source in (bench.inputs.big_file(FILE_BYTES), bench.inputs.library(), bench.inputs.small_files()):
        seconds = race_tools(bench, tools, source, bench.long_rounds)[OURS]
        share = 100 * source.bytes / seconds / shaper.BYTES_PER_SECOND
        bench.figure(f"share of the link, {source.label}", share, "%", Target("at least", 90))


def shaped(bench: Bench, port: int) -> int:
    """A port that leads to `port` over the slow link."""
    entrance = unused_port()
    proxy = bench.start(sys.executable, "-m", shaper.__name__, entrance, port)
    # A trial connection would be passed on to whatever listens at `port`.
    proxy.await_ready(lambda: shaper.READY in proxy.output, "the slow link")
    return entrance


def _measure_the_link(bench: Bench) -> None:
    """What bare TCP gets from the proxy, which is the most that any tool can."""
    port = unused_port()
    entrance = shaped(bench, port)
    with (
        socket.create_server((LOOPBACK, port)) as listener,
        socket.create_connection((LOOPBACK, entrance), PATIENCE_SECONDS) as near,
        listener.accept()[0] as far,
    ):
        far.settimeout(PATIENCE_SECONDS)
        round_trip = statistics.median(_carry(near, far, 1) + _carry(far, near, 1) for _ in range(_PINGS))
        size = max(MIB, bench.inputs.scaled(_PROBE_BYTES))
        seconds = _carry(near, far, size) - round_trip / 2
    bench.figure("the link itself: rate of bare TCP", size * 8 / seconds / 1e6, "Mbit/s")
    bench.figure("the link itself: round trip", round_trip * 1000, "ms")


def _carry(source: socket.socket, sink: socket.socket, size: int) -> float:
    with ThreadPoolExecutor(1) as pool:
        began = time.perf_counter()
        pool.submit(source.sendall, bytes(size))
        while size:
            if not (data := sink.recv(MIB)):
                raise Failed("the slow link closed")
            size -= len(data)
        return time.perf_counter() - began
