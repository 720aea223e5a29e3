"""magic-wormhole, with its mailbox server on loopback and a direct connection for the data."""

import itertools
import shutil
import time
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.inputs import Source
from benchmarks.processes import LOOPBACK, Failed, Process, finish, output_of, unused_port
from benchmarks.tools.tool import Delivery, Tool


class Wormhole(Tool):
    name = "wormhole"
    method = "``wormhole send`` and ``receive``, started together, with a running local mailbox server and no relay"
    commands = ("wormhole",)
    version_command = ("wormhole", "--version")

    @classmethod
    def absent(cls) -> str | None:
        if command := super().absent():
            return command
        try:
            output_of(_twist(), "wormhole-mailbox", "--help")
        except Failed, OSError:
            return "magic-wormhole-mailbox-server, in wormhole's environment,"
        return None

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._nameplates = itertools.count(1)
        port = unused_port()
        self._wormhole = ["wormhole", "--relay-url", f"ws://{LOOPBACK}:{port}/v1", "--transit-helper", ""]
        # The public server's disk would be no cost to either PC.
        server = ["wormhole-mailbox", "--port", f"tcp:{port}:interface={LOOPBACK}", "--channel-db", ":memory:"]
        bench.start(_twist(), *server).await_port(port)

    def send(self, source: Source) -> Delivery:
        destination, code = self._bench.folder(), f"{next(self._nameplates)}-bench-mark"
        send = [*self._wormhole, "send", "--hide-progress", "--no-qr", "--code", code, source.path.name]
        receive = [*self._wormhole, "receive", "--hide-progress", "--accept-file", code]
        began = time.perf_counter()
        with Process(*send, cwd=source.path.parent) as sender, Process(*receive, cwd=destination) as receiver:
            finish(sender, receiver)
            return Delivery(time.perf_counter() - began, destination / source.path.name)


def _twist() -> Path:
    return Path(shutil.which("wormhole")).resolve().with_name("twist")
