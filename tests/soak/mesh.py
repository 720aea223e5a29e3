"""Sixteen brokers, each paired with all the others, and one of them with as many sessions as a snapshot holds."""

import itertools
import statistics
import time

import psutil

from agentbridge import limits
from agentbridge.errors import BridgeError
from tests.soak.scene import Scene, report, require_no_traceback, vitals
from tests.support.processes import BrokerProcess, eventually

PCS = 16
IDLE_SECONDS = 20
PATIENCE_SECONDS = 180


def run():
    with Scene() as scene:
        pcs = [BrokerProcess(scene, f"pc{number}").start() for number in range(PCS)]
        consoles = {pc: pc.client() for pc in pcs}
        busy = pcs[PCS // 2]
        report("pairing", _pair(pcs, consoles))
        sessions = {}
        report("a full snapshot", _fill(busy, sessions, consoles))
        report("mail", _mail(busy, sessions, consoles))
        report("idle", _idle(busy, pcs))
        report("a crash of the full broker", _crash(busy, consoles))
        for pc in pcs:
            require_no_traceback(pc)


def _pair(pcs, consoles):
    started = time.monotonic()
    for dialler, acceptor in itertools.combinations(pcs, 2):
        dialler.link_to(acceptor)
    _await_peers(consoles, PCS)
    return {"links": PCS * (PCS - 1) // 2, "seconds": _since(started)}


def _fill(busy, sessions, consoles):
    started = time.monotonic()
    for number in range(limits.SNAPSHOT_PEERS - 1):
        sessions[f"agent-{number}"] = busy.client(f"agent-{number}")
    _await_peers(consoles, PCS + len(sessions))
    try:
        busy.client("one-too-many")
    except BridgeError:
        return {"peers seen by each": PCS + len(sessions), "seconds": _since(started)}
    raise AssertionError("a session joined a full broker")


def _mail(busy, sessions, consoles):
    """Each console writes to every other, and to every session of the full broker."""
    readers = {f"{pc.name}/console": console for pc, console in consoles.items()}
    readers |= {f"{busy.name}/{name}": session for name, session in sessions.items()}
    started = time.monotonic()
    pending = [
        console.submit("send", to=to, body=f"{pc.name} to {to}") for pc, console in consoles.items() for to in readers
    ]
    for sending in pending:
        sending.result()
    for to, reader in readers.items():
        eventually(lambda reader=reader: len(reader.inbox()) >= PCS, PATIENCE_SECONDS)
        assert sorted(each["body"] for each in reader.inbox()) == sorted(f"{pc.name} to {to}" for pc in consoles)
    return {"messages, each stored once": len(pending), "seconds": _since(started)}


def _idle(busy, pcs):
    def processor_seconds():
        return [sum(psutil.Process(pc.process.pid).cpu_times()[:2]) for pc in pcs]

    before = processor_seconds()
    time.sleep(IDLE_SECONDS)
    shares = [100 * (now - then) / IDLE_SECONDS for then, now in zip(before, processor_seconds(), strict=True)]
    for pc in pcs:
        assert [each["connected"] for each in pc.call("network")["paired"]] == [True] * (PCS - 1)
    return {
        "% of a core, at most": round(max(shares), 2),
        "MiB, median": statistics.median(vitals(pc)["MiB"] for pc in pcs),
        "the full broker": vitals(busy),
    }


def _crash(busy, consoles):
    busy.kill()
    started = time.monotonic()
    consoles[busy] = busy.start().client()
    _await_peers(consoles, PCS)
    return {"seconds until every link is back": _since(started)}


def _await_peers(consoles, count):
    for console in consoles.values():
        eventually(lambda console=console: len(console.peers()) == count, PATIENCE_SECONDS)


def _since(started):
    return round(time.monotonic() - started, 1)
