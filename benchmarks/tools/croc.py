"""croc, through a relay on loopback."""

import os
import time
import uuid

from benchmarks.bench import Bench
from benchmarks.inputs import Source
from benchmarks.processes import LOOPBACK, Failed, Process, finish, unused_port
from benchmarks.tools.tool import Delivery, Tool

# One for control and four for data, as croc has by default.
_RELAY_PORTS = 5
_RECEIVER_CAME_FIRST = "room (secure channel) not ready"
_RETRIES = 5


class Croc(Tool):
    name = "croc"
    method = (
        "``croc --no-compress send``, with ``--zip`` for a tree, through a running local relay; "
        "the receiver starts as soon as the code is shown"
    )
    commands = ("croc",)
    version_command = ("croc", "--version")

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        ports = [unused_port() for _ in range(_RELAY_PORTS)]
        self._relay = f"{LOOPBACK}:{ports[0]}"
        relay = bench.start("croc", "relay", "--host", LOOPBACK, "--ports", ",".join(map(str, ports)))
        for port in ports:
            relay.await_port(port)

    def send(self, source: Source) -> Delivery:
        """The sender shows its code just before it reaches the relay, so a receiver can be too quick for it."""
        for _ in range(_RETRIES):
            try:
                return self._attempt(source)
            except Failed as error:
                if _RECEIVER_CAME_FIRST not in str(error):
                    raise
        return self._attempt(source)

    def _attempt(self, source: Source) -> Delivery:
        workplace, destination, code = self._bench.folder(), self._bench.folder(), uuid.uuid4().hex
        environment = {**os.environ, "CROC_SECRET": code}
        croc = ["croc", "--yes", "--no-compress", "--ignore-stdin", "--disable-clipboard", "--relay", self._relay]
        send = [*croc, "send", "--no-local", *(["--zip"] if source.path.is_dir() else []), source.path]
        # Given an address, the receiver does not search the network for the sender.
        receive = [*croc, "--ip", self._relay]
        began = time.perf_counter()
        with Process(*send, cwd=workplace, env=environment) as sender:
            sender.await_ready(lambda: code in sender.output, "croc's code", interval=0.003)
            with Process(*receive, cwd=destination, env=environment) as receiver:
                finish(sender, receiver)
                return Delivery(time.perf_counter() - began, destination / source.path.name)
