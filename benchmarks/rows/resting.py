"""What a broker costs when little is asked of it."""

import contextlib
import json
import sqlite3
import time
import uuid

import psutil

from agentbridge.client import Client
from benchmarks.bench import Bench
from benchmarks.processes import Failed, timed
from benchmarks.race import settle, warm_up
from benchmarks.results import THE_SAME, Target
from benchmarks.tools import OURS
from benchmarks.tools.ours import Broker, Ours

_READ_MESSAGES = 1_000_000
_COMMANDS_PER_ROUND = 10
_CALLS_PER_ROUND = 300
_IDLE_SECONDS = 20
_UNREAD = "The build is green."


def inbox(bench: Bench) -> None:
    """Asking for one unread message with 1,000,000 read ones stored, against with none."""
    count = bench.inputs.scaled(_READ_MESSAGES)
    brokers = {"no read messages": Broker(bench, "empty"), f"{count:,} read messages": Broker(bench, "full")}
    empty, full = brokers.values()
    _fill_with_read_mail(bench, full, count)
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


def _processor_seconds(broker: Broker) -> float:
    times = psutil.Process(broker.pid).cpu_times()
    return times.user + times.system


def _time_command(broker: Broker) -> float:
    seconds, output = timed(*broker.command("inbox", "--peek", "--json"))
    _require_the_unread(json.loads(output)["messages"])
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


def _fill_with_read_mail(bench: Bench, broker: Broker, count: int) -> None:
    """Copy a message that really was sent and read, under new ids, while the broker is stopped."""
    broker.client("historian").send("console", "Some old news. " * 10)
    console = broker.client()
    console.mark_read(console.inbox())
    broker.stop()
    chance = bench.inputs.chance("ids")
    with contextlib.closing(sqlite3.connect(broker.home.database)) as database, database:
        database.create_function("new_id", 0, lambda: str(uuid.UUID(int=chance.getrandbits(128), version=4)))
        database.execute("PRAGMA cache_size = -500000")
        columns = [name for (name,) in database.execute("SELECT name FROM pragma_table_info('messages') WHERE NOT pk")]
        # The triggers keep their totals right only for mail that arrives waiting.
        changes = {"id": "new_id()", "conversation": "new_id()", "waiting": "1"}
        database.execute(
            f"""WITH RECURSIVE copies(n) AS (SELECT 2 WHERE ?1 > 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?1)
            INSERT INTO messages ({", ".join(columns)})
            SELECT {", ".join(changes.get(name, name) for name in columns)} FROM messages, copies""",
            [count],
        )
        database.execute("UPDATE messages SET waiting = 0 WHERE waiting")
    broker.start()
