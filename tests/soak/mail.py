"""Numbered mail each way between two real processes, while the link is cut and stalled and both are killed."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from agentbridge.client import Client
from agentbridge.errors import BridgeError, NotRunning
from tests.soak.scene import Scene, report, require_no_traceback
from tests.support.processes import BrokerProcess, eventually
from tests.support.proxy import DOWN, UP, Proxy

PATIENCE_SECONDS = 180
# The second outlasts the wait for a result, and the third the wait for any sign of life.
STALL_SECONDS = (0.2, 7, 20)
_SENT_AT_ONCE = 25


class Stream:
    """The mail from one broker to the other. Both of its clients join again whenever their broker comes back."""

    def __init__(self, source, sink):
        self.source, self.sink = source, sink
        self.allowed = self.accepted = 0
        # Bodies by their place in the sink's store, so a message stored twice is here twice.
        self.received = {}
        self.shown_again = 0
        self.stopping = threading.Event()
        self._marked_read = set()

    def write(self):
        self._stay_joined(self.source, "writer", self._write)

    def read(self):
        self._stay_joined(self.sink, "reader", self._read)

    def _stay_joined(self, broker, name, work):
        while not self.stopping.wait(0.02):
            with contextlib.suppress(NotRunning), Client(broker.home) as client:
                client.join(name, cwd=broker.home / name)
                work(client)

    def _write(self, client):
        # A send that a kill cut short may have been stored or not, and `sent` tells which.
        newest = client.call("sent", limit=1)["messages"]
        stored = int(newest[0]["conversationId"]) + 1 if newest else 0
        assert stored >= self.accepted, f"{self.accepted} messages were accepted, and {stored} stored"
        self.accepted = stored
        while not self.stopping.wait(0.002):
            numbers = range(self.accepted, min(self.allowed, self.accepted + _SENT_AT_ONCE))
            to = f"{self.sink.name}/reader"
            for pending in [client.submit("send", to=to, body=_body(n), conversation=str(n)) for n in numbers]:
                pending.result()
                self.accepted += 1

    def _read(self, client):
        while not self.stopping.is_set():
            page = client.inbox(wait=0.2)
            for message in page:
                assert message["seq"] not in self._marked_read, "mail that was marked read came again"
                self.shown_again += message["seq"] in self.received
                assert self.received.setdefault(message["seq"], message["body"]) == message["body"], "mail changed"
            client.mark_read(page)
            self._marked_read.update(message["seq"] for message in page)

    def settled(self):
        """Once the newest has its answer, no repeat is still on its way."""
        return self.source.call("sent", limit=1)["messages"][0]["state"] == "read"

    def check(self, messages):
        assert list(self.received.values()) == [_body(n) for n in range(messages)], "not exactly once and in order"
        for broker, name in [(self.sink, "reader"), (self.source, "writer")]:
            client = broker.client()
            eventually(lambda client=client, name=name: all(peer["name"] != name for peer in client.peers()))
            client.join(name)
            assert client.inbox() == [], f"{name} has a repeat or a notice of failure"


def run(messages=10_000, kills=20, cuts=20, stalls=STALL_SECONDS * 2, seed=1):
    report("exactly once and in order", exchange(messages, kills, cuts, stalls, seed))


def exchange(messages, kills, cuts, stalls, seed, redial_at_once=False):
    """Return what happened, having checked that each message arrived exactly once and in order."""
    chance = random.Random(seed)
    faults = [("kill", n % 2) for n in range(kills)] + [("cut", None)] * cuts + [("stall", each) for each in stalls]
    chance.shuffle(faults)
    with Scene() as case:
        pool = case.enter_context(ThreadPoolExecutor(4))
        desk, laptop = brokers = list(
            pool.map(BrokerProcess.start, [BrokerProcess(case, n) for n in ("desk", "laptop")])
        )
        proxy = Proxy(case, desk.port)
        laptop.link_to(desk, proxy.address)
        streams = [Stream(desk, laptop), Stream(laptop, desk)]
        for stream in streams:
            case.addCleanup(stream.stopping.set)
        clients = [pool.submit(work) for stream in streams for work in (stream.write, stream.read)]

        def await_mail(count, of=all):
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not of(len(stream.received) >= count for stream in streams):
                assert time.monotonic() < deadline, f"stuck at {[len(stream.received) for stream in streams]}"
                for client in filter(lambda client: client.done(), clients):
                    client.result()
                time.sleep(0.001)

        released = midway = 0
        for number, (fault, detail) in enumerate(faults, 1):
            before, released = released, messages * number // len(faults)
            if fault == "cut":
                proxy.cut_after(chance.randrange(1, 200 * (released - before)), chance.choice([UP, DOWN]))
            connection = proxy.connections[-1]
            for stream in streams:
                stream.allowed = released
            if fault == "cut":
                eventually(lambda connection=connection: connection.ended, PATIENCE_SECONDS)
            else:
                await_mail(chance.randint(before + 1, (before + released) // 2), of=any)
            midway += any(len(stream.received) < released for stream in streams)
            if fault == "kill":
                brokers[detail].kill()
                brokers[detail].start()
            elif fault == "stall":
                proxy.stall(*chance.choice([[UP], [DOWN], [UP, DOWN]]))
                time.sleep(detail)
                proxy.resume()
            if redial_at_once:
                with contextlib.suppress(BridgeError):
                    laptop.call("relink", pc="desk", address=proxy.address)
            await_mail(released)
            eventually(lambda: all(stream.settled() for stream in streams), PATIENCE_SECONDS)

        for stream in streams:
            stream.stopping.set()
        for client in clients:
            client.result()
        for stream in streams:
            stream.check(messages)
            require_no_traceback(stream.source)
        return {
            "messages each way": messages,
            "kills": kills,
            "cuts": cuts,
            "stalls": len(stalls),
            "of these with mail under way": midway,
            "connections": len(proxy.connections),
            "shown again after a kill": sum(stream.shown_again for stream in streams),
        }


def _body(number):
    """Now and then one that spans many TLS records."""
    return f"{number} " + "é" * (40_000 if number % 97 == 0 else number % 200)
