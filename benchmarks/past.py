"""Giving a broker a long past, by copying what really happened once while the broker is stopped."""

import contextlib
import random
import sqlite3
import uuid

from agentbridge.client import Client
from benchmarks.bench import Bench
from benchmarks.processes import TRANSFER_SECONDS
from benchmarks.tools.ours import Broker, Ours


def fill_with_read_mail(bench: Bench, broker: Broker, reader: Client, name: str, bodies: list[str]) -> None:
    """`reader` is the session called `name`. The bodies must be of one size."""
    broker.client("historian").send(name, bodies[0])
    reader.mark_read(reader.inbox())
    broker.stop()
    chance = bench.inputs.chance("ids")
    with contextlib.closing(sqlite3.connect(broker.home.database)) as database, database:
        database.create_function("new_id", 0, lambda: _new_id(chance))
        database.create_function("nth_body", 1, lambda number: bodies[number - 1])
        database.execute("PRAGMA cache_size = -500000")
        columns = [name for (name,) in database.execute("SELECT name FROM pragma_table_info('messages') WHERE NOT pk")]
        changes = {"id": "new_id()", "conversation": "new_id()", "body": "nth_body(n)"}
        database.execute(
            f"""WITH RECURSIVE copies(n) AS (SELECT 2 WHERE ?1 > 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?1)
            INSERT INTO messages ({", ".join(columns)})
            SELECT {", ".join(changes.get(name, name) for name in columns)} FROM messages, copies""",
            [len(bodies)],
        )
    broker.start()
    # The copies are indexed in the background, and this waits for that.
    with Client(broker.home, timeout=TRANSFER_SECONDS) as console:
        console.history()


def fill_with_transfers(bench: Bench, ours: Ours, count: int) -> list[str]:
    """Returns the ids of the transfers that the receiver then has."""
    broker, chance = ours.receiver, bench.inputs.chance("ids")
    real = ours.send(bench.inputs.small_file()).copy.parent.name
    broker.stop()
    state = (broker.home.transfers / f"{real}.json").read_text()
    copies = [_new_id(chance) for _ in range(count - 1)]
    for id in copies:
        (broker.home.transfers / f"{id}.json").write_text(state.replace(real, id))
    # It reads each of them this once, as it would have noted each when it ended.
    broker.start()
    return [real, *copies]


def _new_id(chance: random.Random) -> str:
    return str(uuid.UUID(int=chance.getrandbits(128), version=4))
