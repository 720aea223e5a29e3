"""What a broker costs when little is asked of it."""

import statistics
import time

import psutil

from agentbridge.client import Client
from benchmarks.bench import Bench
from benchmarks.past import fill_with_read_mail, fill_with_transfers
from benchmarks.processes import Failed
from benchmarks.race import settle, warm_up
from benchmarks.results import THE_SAME, Target
from benchmarks.tools import OURS
from benchmarks.tools.ours import Broker, Ours

_READ_MESSAGES = 1_000_000
_FINISHED_TRANSFERS = 30_000
_STARTS_PER_ROUND = 2
_COMMANDS_PER_ROUND = 10
_CALLS_PER_ROUND = 300
_IDLE_SECONDS = 20
_UNREAD = "The build is green."


def inbox(bench: Bench) -> None:
    """Asking for one unread message with 1,000,000 read ones stored, against with none."""
    count = bench.inputs.scaled(_READ_MESSAGES)
    brokers = {"no read messages": Broker(bench, "empty"), f"{count:,} read messages": Broker(bench, "full")}
    empty, full = brokers.values()
    fill_with_read_mail(bench, full, full.client(), "console", ["Some old news. " * 10] * count)
    # Both have then just started.
    empty.stop()
    empty.start()
    consoles = {broker: broker.client() for broker in brokers.values()}
    for broker in brokers.values():
        broker.client("writer").send("console", _UNREAD)
    ways = {
        "inbox command": (_time_command, _COMMANDS_PER_ROUND),
        "Client.inbox": (lambda broker: _time_call(consoles[broker]), _CALLS_PER_ROUND),
    }
    settle()
    for way, (measure, repeats) in ways.items():
        turns = [{stock: measure(broker) for stock, broker in brokers.items()} for _ in range(repeats * bench.rounds)]
        without, among = (bench.timing(f"{way}, {stock}", OURS, [turn[stock] for turn in turns]) for stock in brokers)
        bench.figure(f"{way} with {count:,} read against none", without / among, "x", THE_SAME)
    # Without `apply`, this only counts.
    if (known := full.call("clean", older_than_days=0)["messages"]["count"]) < count:
        raise Failed(f"the broker knows of {known:,} read messages, not {count:,}")


def old_transfers(bench: Bench) -> None:
    """A broker's start and memory with 30,000 finished transfers, against with none."""
    count = bench.inputs.scaled(_FINISHED_TRANSFERS)
    none, many = Ours(bench), Ours(bench)
    brokers = {"no finished transfers": none.receiver, f"{count:,} finished transfers": many.receiver}
    ids = fill_with_transfers(bench, many, count)
    for ours in (none, many):
        ours.sender.stop()
    settle()
    turns = []
    for _ in range(_STARTS_PER_ROUND * bench.rounds):
        turns.append({stock: _restart(broker) for stock, broker in brokers.items()})
    without, among = (bench.timing(f"start, {stock}", OURS, [turn[stock][0] for turn in turns]) for stock in brokers)
    bench.figure(f"start with {count:,} against none", without / among, "x", THE_SAME)
    without, among = (statistics.median(turn[stock][1] for turn in turns) for stock in brokers)
    bench.figure(f"resident memory with {count:,}", among, "MiB")
    bench.figure(f"cost in memory with {count:,} against none", among / without, "x", Target("at most", 1.1))
    for id in (ids[0], ids[-1]):
        if (status := many.receiver.call("transfer", id=id)["status"]) != "completed":
            raise Failed(f"a finished transfer is {status}")


def idle(bench: Bench) -> None:
    """Processor time and memory of two linked brokers with nothing to do."""
    ours = Ours(bench)
    warm_up(bench, ours)
    settle()
    brokers = [ours.sender, ours.receiver]
    before = [_processor_seconds(broker) for broker in brokers]
    seconds = bench.inputs.scaled(_IDLE_SECONDS)
    time.sleep(seconds)
    for broker, earlier in zip(brokers, before, strict=True):
        share = 100 * (_processor_seconds(broker) - earlier) / seconds
        bench.figure(f"share of a core over {seconds} s, {broker.name}", share, "%", Target("under", 0.5))
        bench.figure(f"resident memory, {broker.name}", broker.memory_mib("VmRSS"), "MiB", Target("under", 70))
    if not ours.sender.call("network")["paired"][0]["connected"]:
        raise Failed("the link did not stay up")


def _restart(broker: Broker) -> tuple[float, float]:
    """The seconds until it can list its transfers, and its resident MiB then."""
    broker.stop()
    began = time.perf_counter()
    broker.start()
    broker.call("transfers")
    return time.perf_counter() - began, broker.memory_mib("VmRSS")


def _processor_seconds(broker: Broker) -> float:
    times = psutil.Process(broker.pid).cpu_times()
    return times.user + times.system


def _time_command(broker: Broker) -> float:
    seconds, page = broker.run("inbox", "--peek")
    _require_the_unread(page["messages"])
    return seconds


def _time_call(console: Client) -> float:
    began = time.perf_counter()
    messages = console.inbox()
    seconds = time.perf_counter() - began
    _require_the_unread(messages)
    return seconds


def _require_the_unread(messages: list[dict]) -> None:
    if [message["body"] for message in messages] != [_UNREAD]:
        raise Failed(f"the inbox showed {len(messages):,} messages instead of the unread one")
