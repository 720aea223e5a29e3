"""What scenes share."""

import contextlib
import sys
import time

from tests.real_agents.clients import Account
from tests.support.processes import eventually

# Far above what a wake takes on a loaded machine, and far below the minute after which a lost one is repeated.
STALL_SECONDS = 15


def installed(case, broker, client, *options):
    account = Account(case, broker)
    client(account).configure()
    account.bridge("install", client.kind, "--yes", *options)
    return account


def begin(account, client, *options):
    """A new session, and its first request to the model that offers our tools."""
    session = client(account)
    session.start(*options)
    session.prompt("Get to work")
    return session, session.turn_with_tools()


def agents(broker):
    """The activity of each agent on that PC, by name."""
    peers = broker.call("peers")["peers"]
    return {peer["name"]: peer.get("activity") for peer in peers if not peer.get("host") and peer["name"] != "console"}


def await_idle(broker, name):
    def is_idle(peer):
        return peer["name"] == name and peer.get("activity") == "idle" and peer["wakeAvailable"]

    eventually(lambda: any(map(is_idle, broker.call("peers")["peers"])))


class Stopwatch:
    """Fails on a stall, and prints the waits after the scene. How short they are depends on the machine."""

    def __init__(self, case):
        self._waits = []
        case.addCleanup(self._report)

    @contextlib.contextmanager
    def timing(self):
        start = time.monotonic()
        yield
        self._waits.append(time.monotonic() - start)
        assert self._waits[-1] < STALL_SECONDS, f"a stall of {self._waits[-1]:.0f} s"

    def _report(self):
        if waits := sorted(self._waits):
            sys.stdout.write(f"{len(waits)} waits: median {waits[len(waits) // 2]:.2f} s, longest {waits[-1]:.2f} s ")
