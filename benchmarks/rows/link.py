"""Sending files over a link that is slower than the PCs."""

import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.bench import Bench
from benchmarks.inputs import GIB, MIB, Source
from benchmarks.links import GIGABIT, SLOW, Link
from benchmarks.processes import LOOPBACK, PATIENCE_SECONDS, Failed, unused_port
from benchmarks.race import race_tools, start_rivals
from benchmarks.results import Target
from benchmarks.tools import OURS
from benchmarks.tools.ours import Ours
from benchmarks.tools.tool import Tool

FILE_BYTES = 128 * MIB

_PROBE_SECONDS = 2
_PINGS = 11


def slow_link(bench: Bench) -> None:
    """A file and three trees at 100 Mbit/s with a 30 ms round trip."""
    _measure(bench, SLOW)
    tools = [Ours(bench, SLOW), *start_rivals(bench, ["rsync-z"], link=SLOW)]
    for source in (bench.inputs.big_file(FILE_BYTES), bench.inputs.small_files()):
        _fill(bench, SLOW, tools, source, Target("at least", 90))
    for source, ratio in ((bench.inputs.source_tree(), 1.5), (bench.inputs.library(), 1.2)):
        medians = race_tools(bench, tools, source, bench.rounds)
        bench.compare(source.label, medians[OURS], medians, ["rsync-z"], Target("at least", ratio))


def gigabit(bench: Bench) -> None:
    """A file of 1 GiB and a source tree at 1 Gbit/s with a 1 ms round trip."""
    _measure(bench, GIGABIT)
    rsyncs, tree = ["rsync", "rsync-z"], bench.inputs.source_tree()
    tools = [Ours(bench, GIGABIT), *start_rivals(bench, rsyncs, link=GIGABIT)]
    uncompressed = [tool for tool in tools if tool.name != "rsync-z"]
    _fill(bench, GIGABIT, uncompressed, bench.inputs.big_file(GIB), Target("at least", 95))
    medians = race_tools(bench, tools, tree, bench.rounds)
    bench.compare(tree.label, medians[OURS], medians, rsyncs, Target("at least", 1.5))


def _fill(bench: Bench, link: Link, tools: list[Tool], incompressible: Source, target: Target) -> None:
    seconds = race_tools(bench, tools, incompressible, bench.long_rounds)[OURS]
    bench.figure(f"share of the link, {incompressible.label}", link.share(incompressible.bytes, seconds), "%", target)


def _measure(bench: Bench, link: Link) -> None:
    """What bare TCP gets from the proxy, which is the most that any tool can."""
    port = unused_port()
    entrance = link.route(bench, port)
    with (
        socket.create_server((LOOPBACK, port)) as listener,
        socket.create_connection((LOOPBACK, entrance), PATIENCE_SECONDS) as near,
        listener.accept()[0] as far,
    ):
        far.settimeout(PATIENCE_SECONDS)
        round_trip = statistics.median(_carry(near, far, 1) + _carry(far, near, 1) for _ in range(_PINGS))
        size = max(MIB, bench.inputs.scaled(int(_PROBE_SECONDS * link.bytes_per_second)))
        seconds = _carry(near, far, size) - round_trip / 2
    bench.figure("the link itself: rate of bare TCP", size * 8 / seconds / 1e6, "Mbit/s")
    bench.figure("the link itself: round trip", round_trip * 1000, "ms")


def _carry(source: socket.socket, sink: socket.socket, size: int) -> float:
    buffer = bytearray(MIB)
    with ThreadPoolExecutor(1) as pool:
        began = time.perf_counter()
        pool.submit(source.sendall, bytes(size))
        while size:
            if not (received := sink.recv_into(buffer)):
                raise Failed("the link closed")
            size -= received
        return time.perf_counter() - began
