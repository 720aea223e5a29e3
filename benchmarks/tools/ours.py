"""Real broker processes, and the installed `agent-bridge` command."""

import json
import re
import sysconfig
from pathlib import Path
from typing import Any

import psutil

from agentbridge.client import Client
from agentbridge.errors import NotRunning
from agentbridge.home import Home
from benchmarks.bench import Bench
from benchmarks.inputs import Source
from benchmarks.links import DIRECT, Link
from benchmarks.processes import LOOPBACK, PATIENCE_SECONDS, finish, timed, unused_port, wait_until
from benchmarks.results import Target
from benchmarks.tools.tool import Delivery, Tool

COMMAND = str(Path(sysconfig.get_path("scripts"), "agent-bridge"))


class Broker:
    def __init__(self, bench: Bench, name: str, **network: object) -> None:
        self.name = name
        self.home = Home(bench.folder())
        self.port = unused_port()
        self._bench = bench
        network = {"enabled": True, "name": name, "bind": LOOPBACK, "port": self.port, **network}
        self.home.config.write_text(json.dumps({"network": network, "dashboardPort": 0}))
        self.start()

    def start(self) -> None:
        self._process = self._bench.start(*self.command("run"))
        self.pid: int = self._process.await_ready(self._status, f"the broker {self.name}", interval=0.005)["pid"]

    def stop(self) -> None:
        self.call("stop")
        finish(self._process)

    def command(self, *arguments: object) -> list[object]:
        return [COMMAND, *arguments, "--home", self.home.path]

    def run(self, *arguments: object) -> tuple[float, dict[str, Any]]:
        """The seconds that a command takes, and its JSON."""
        seconds, output = timed(*self.command(*arguments, "--json"))
        return seconds, json.loads(output)

    def call(self, operation: str, **arguments: object) -> dict[str, Any]:
        with Client(self.home, timeout=PATIENCE_SECONDS) as client:
            return client.call(operation, **arguments)

    def client(self, name: str | None = None) -> Client:
        """A connection that lasts as long as the row, as `console` unless it is given a name."""
        client = self._bench.enter_context(Client(self.home, timeout=2 * PATIENCE_SECONDS))
        if name:
            client.join(name, cwd=self._bench.folder())
        return client

    def await_peer(self, name: str) -> None:
        wait_until(lambda: any(peer["name"] == name for peer in self.call("peers")["peers"]), f"{name} to be online")

    def callers(self) -> set[int]:
        """The ports from which other brokers are connected to it."""
        connections = psutil.Process(self.pid).net_connections("tcp4")
        return {each.raddr.port for each in connections if each.raddr and each.laddr.port == self.port}

    def memory_mib(self, field: str) -> float:
        """`VmRSS` is what is resident now, and `VmHWM` the most that ever was."""
        return int(re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1024

    def _status(self) -> dict[str, Any] | None:
        try:
            return self.call("status")
        except NotRunning:
            return None


class Ours(Tool):
    """Two linked brokers."""

    name = "ours"
    method = "``agent-bridge send-files``, unless the work says otherwise, between two running, linked brokers"
    commands = (COMMAND,)
    version_command = (COMMAND, "--version")

    def __init__(self, bench: Bench, link: Link = DIRECT, **network: object) -> None:
        self._bench = bench
        self.sender = Broker(bench, "sender", **network)
        self.receiver = Broker(bench, "receiver", **network)
        port = link.route(bench, self.receiver.port)
        self.sender.call("link", address=f"{LOOPBACK}:{port}", code=self.receiver.call("pair")["code"])
        self.sender.await_peer("receiver/console")

    def send(self, source: Source) -> Delivery:
        seconds, sent = self.sender.run("send-files", "receiver/console", source.path)
        return Delivery(seconds, self.receiver.home.inbox / sent["id"] / source.path.name)

    def record_peak_memory(self, target: Target | None = None) -> None:
        for broker in (self.sender, self.receiver):
            self._bench.figure(f"peak resident memory, {broker.name}", broker.memory_mib("VmHWM"), "MiB", target)
