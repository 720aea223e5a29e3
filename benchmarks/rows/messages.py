"""Messages from one PC to the other."""

import collections
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from agentbridge.client import Pending
from benchmarks.bench import Bench
from benchmarks.couriers import PAUSE_SECONDS, Clients, McpSessions, require_delivered
from benchmarks.inputs import MIB, Source
from benchmarks.links import SLOW, Link
from benchmarks.processes import PATIENCE_SECONDS, Failed
from benchmarks.race import check_and_discard, settle, warm_up
from benchmarks.results import Target
from benchmarks.rows.link import FILE_BYTES
from benchmarks.tools import OURS
from benchmarks.tools.ours import Ours
from benchmarks.tools.ssh import SshMaster

_WARM_UP_MESSAGES = 5
_SINGLE_MESSAGES_PER_ROUND = 60
_BURST_MESSAGES = 10_000
_IN_FLIGHT = 500
_TICK_SECONDS = 0.01
_THIN_TICK_SECONDS = 0.5
_LAST = "That is all."


def message(bench: Bench) -> None:
    """From a client to a waiting client, against a command over an open ssh connection."""
    _against_ssh(bench, "message, client to client", Clients(Ours(bench)).deliver, Target("at least", 3))


def mcp(bench: Bench) -> None:
    """From the send tool to a waiting wait_for_message tool, against the same command."""
    _against_ssh(bench, "message, MCP tool to MCP tool", McpSessions(bench, Ours(bench)).deliver, Target("at least", 1))


def message_rate(bench: Bench) -> None:
    """Messages a second with many in flight, until the other client has them all."""
    clients, texts, count = Clients(Ours(bench)), _texts(bench), bench.inputs.scaled(_BURST_MESSAGES)
    _stream(clients, itertools.islice(texts, _WARM_UP_MESSAGES))
    samples = []
    for _ in range(bench.rounds):
        burst = list(itertools.islice(texts, count))
        settle()
        times = _stream(clients, burst)
        samples.append(times[-1][1] - times[0][0])
    seconds = bench.timing(f"{count:,} messages, {_IN_FLIGHT} in flight", OURS, samples)
    bench.figure("messages", count / seconds, "a second", Target("at least", 3000))


def busy(bench: Bench) -> None:
    """Messages during a full-speed transfer over loopback."""
    _during_transfer(bench, Ours(bench), bench.inputs.big_file(), bench.rounds, Target("under", 25))


def busy_slow_link(bench: Bench) -> None:
    """Messages during a transfer that fills the slow link."""
    ours = Ours(bench, SLOW)
    _during_transfer(bench, ours, bench.inputs.big_file(FILE_BYTES), bench.long_rounds, Target("under", 250))


def thin_link(bench: Bench) -> None:
    """Messages and `verify` during a transfer at 1 Mbit/s, and at 250 kbit/s for longer than any timeout."""
    _on_a_thin_link(bench, Link(1e6, 0.030), 15, Target("under", 1000))
    _on_a_thin_link(bench, Link(250e3, 0.030), 45, None)


def _texts(bench: Bench) -> Iterator[str]:
    chance = bench.inputs.chance("messages")
    while True:
        yield chance.randbytes(100).hex()


def _against_ssh(bench: Bench, work: str, deliver: Callable[[str], float], target: Target) -> None:
    couriers = {OURS: deliver}
    if bench.has(SshMaster.name):
        couriers[SshMaster.name] = SshMaster(bench).deliver
    samples: dict[str, list[float]] = {name: [] for name in couriers}
    count = _WARM_UP_MESSAGES + bench.rounds * bench.inputs.scaled(_SINGLE_MESSAGES_PER_ROUND)
    settle()
    for text in itertools.islice(_texts(bench), count):
        for name, courier in couriers.items():
            samples[name].append(courier(text))
            time.sleep(PAUSE_SECONDS)
    medians = {name: bench.timing(work, name, seconds[_WARM_UP_MESSAGES:]) for name, seconds in samples.items()}
    bench.compare("speed", medians[OURS], medians, [SshMaster.name], target)


def _during_transfer(bench: Bench, ours: Ours, source: Source, rounds: int, target: Target) -> None:
    """The messages go the same way as the file, so they compete with it for the link and for both disks."""
    clients, texts = Clients(ours), _texts(bench)
    warm_up(bench, ours)
    _stream(clients, itertools.islice(texts, _WARM_UP_MESSAGES))
    delays, rates = [], []
    for _ in range(rounds):
        settle(source)
        with ThreadPoolExecutor(1) as pool:
            transfer = pool.submit(ours.send, source)
            delays += [arrived - left for left, arrived in _stream(clients, _each(_TICK_SECONDS, texts, transfer))]
        check_and_discard(source, transfer.result().copy)
        rates.append(source.bytes / MIB / transfer.result().seconds)
    bench.timing(f"message during a {source.label}", OURS, delays)
    p99 = sorted(delays)[math.ceil(0.99 * len(delays)) - 1]
    bench.figure(f"p99 of {len(delays):,} messages", p99 * 1000, "ms", target)
    bench.figure("the transfer's rate meanwhile", statistics.median(rates), "MiB/s")


def _on_a_thin_link(bench: Bench, link: Link, seconds: int, target: Target | None) -> None:
    ours, source = Ours(bench, link), bench.inputs.big_file(int(seconds * link.bytes_per_second))
    clients = Clients(ours)
    settle(source)
    with ThreadPoolExecutor(3) as pool:
        transfer = pool.submit(ours.send, source)
        verifying, watching = pool.submit(_verify_often, ours, transfer), pool.submit(_count_setbacks, ours, transfer)
        times = _stream(clients, _each(_THIN_TICK_SECONDS, _texts(bench), transfer))
    check_and_discard(source, transfer.result().copy)
    delays, round_trips = [arrived - left for left, arrived in times], verifying.result()
    bench.timing(f"message during a {source.label}, {link}", OURS, delays)
    bench.figure(f"slowest of {len(delays)} messages, {link}", max(delays) * 1000, "ms", target)
    bench.figure(f"slowest of {len(round_trips)} answers to verify, {link}", max(round_trips), "ms", target)
    bench.figure(f"pauses and lost links, {link}", watching.result(), "times", Target("at most", 0))
    bench.figure(f"the transfer's share, {link}", link.share(source.bytes, transfer.result().seconds), "%")


def _verify_often(ours: Ours, until: Future) -> list[float]:
    """The round trips, in ms. One that fails is the row's failure."""
    round_trips = []
    while not (round_trips and until.done()):
        wait([until], timeout=2)
        round_trips.append(ours.sender.run("verify", ours.receiver.name)[1]["roundTripMs"])
    return round_trips


def _count_setbacks(ours: Ours, until: Future) -> int:
    """At either end. A link that is lost and made again between two looks still shows, as another connection."""
    consoles = [ours.sender.client(), ours.receiver.client()]
    pauses, was_paused, connections = 0, False, set()
    while not wait([until], timeout=0.1).done:
        paused = any(each["status"] == "paused" for console in consoles for each in console.transfers())
        pauses += paused and not was_paused
        was_paused = paused
        connections |= ours.receiver.callers()
    if not connections:
        raise Failed("the link was never seen during the transfer")
    return pauses + len(connections) - 1


def _each(seconds: float, texts: Iterator[str], until: Future) -> Iterator[str]:
    """By the clock: a sender that waited for each message would send few during a stall, and so hide it."""
    began = time.perf_counter()
    for tick, text in enumerate(texts, 1):
        yield text
        time.sleep(max(0, began + tick * seconds - time.perf_counter()))
        if until.done():
            return


def _stream(clients: Clients, texts: Iterable[str]) -> list[tuple[float, float]]:
    """Send without waiting for each answer. Returns when each message left and when the reader had it."""
    departures: list[tuple[str, float]] = []
    unanswered: collections.deque[Pending] = collections.deque()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_read_all, clients)
        for text in itertools.chain(texts, [_LAST]):
            if len(unanswered) == _IN_FLIGHT:
                require_delivered(unanswered.popleft().result())
            departures.append((text, time.perf_counter()))
            unanswered.append(clients.writer.submit("send", to=clients.address, body=text))
        for pending in unanswered:
            require_delivered(pending.result())
        arrivals = reading.result()
    if [text for text, _ in arrivals] != [text for text, _ in departures]:
        raise Failed(f"{len(departures):,} messages were sent, and did not all arrive once and in order")
    return [(left, arrived) for (_, left), (_, arrived) in zip(departures, arrivals, strict=True)][:-1]


def _read_all(clients: Clients) -> list[tuple[str, float]]:
    """Mail is marked read afterwards, so that the reader is always waiting."""
    arrivals, messages, after = [], [], 0
    while page := clients.reader.inbox(wait=PATIENCE_SECONDS, after=after):
        now = time.perf_counter()
        arrivals += [(message["body"], now) for message in page]
        messages += page
        after = page[-1]["seq"]
        if page[-1]["body"] == _LAST:
            break
    clients.reader.mark_read(messages)
    return arrivals
