"""Ways to get one message to someone who is waiting for it on the other PC. `deliver` returns the seconds taken."""

import itertools
import json
import select
import subprocess
import time
from typing import Any

from benchmarks.bench import Bench
from benchmarks.processes import PATIENCE_SECONDS, Failed
from benchmarks.tools.ours import Broker, Ours

# Long enough for a wait to have reached the broker, and for the previous message's work to be over.
PAUSE_SECONDS = 0.02


class Clients:
    """A Python client on each PC."""

    def __init__(self, ours: Ours) -> None:
        self.writer, self.reader = ours.sender.client("writer"), ours.receiver.client("reader")
        self.address = f"{ours.receiver.name}/reader"
        ours.sender.await_peer(self.address)

    def deliver(self, text: str) -> float:
        waiting = self.reader.submit("inbox", wait=PATIENCE_SECONDS)
        time.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        sending = self.writer.submit("send", to=self.address, body=text)
        messages = waiting.result()["messages"]
        seconds = time.perf_counter() - began
        require_delivered(sending.result())
        if (bodies := [message["body"] for message in messages]) != [text]:
            raise Failed(f"{bodies} arrived instead of {text!r}")
        self.reader.mark_read(messages)
        return seconds


class McpSessions:
    """An `agent-bridge mcp` process on each PC."""

    def __init__(self, bench: Bench, ours: Ours) -> None:
        self._writer = _McpServer(bench, ours.sender, "writer")
        self._reader = _McpServer(bench, ours.receiver, "reader")
        self._address = f"{ours.receiver.name}/reader"
        ours.sender.await_peer(self._address)

    def deliver(self, text: str) -> float:
        waiting = self._reader.call("wait_for_message")
        time.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        sending = self._writer.call("send", to=self._address, message=text)
        shown = self._reader.result(waiting)["content"][0]["text"]
        seconds = time.perf_counter() - began
        self._writer.result(sending)
        if text not in shown:
            raise Failed(f"wait_for_message showed {shown!r} instead of {text!r}")
        return seconds


def require_delivered(receipt: dict[str, Any]) -> None:
    if receipt["state"] not in ("delivered", "read"):
        raise Failed(f"a message was not delivered: {receipt}")


class _McpServer:
    """Bare JSON-RPC over the server's pipes, so that no client library is in the timings."""

    def __init__(self, bench: Bench, broker: Broker, name: str) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._process = bench.start(*broker.command("mcp", "--name", name), cwd=bench.folder(), **pipes)
        self._numbers = itertools.count(1)
        self._unparsed = b""
        greeting = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        }
        self.result(self._request("initialize", greeting))
        self._write(method="notifications/initialized")
        self.result(self.call("peers"))

    def call(self, tool: str, **arguments: object) -> int:
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    def result(self, number: int) -> dict[str, Any]:
        while (answer := self._read()).get("id") != number:
            pass
        if "error" in answer or answer["result"].get("isError"):
            raise Failed(f"the MCP server answered {answer}")
        return answer["result"]

    def _request(self, method: str, parameters: dict[str, object]) -> int:
        number = next(self._numbers)
        self._write(id=number, method=method, params=parameters)
        return number

    def _write(self, **fields: object) -> None:
        self._process.child.stdin.write(json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n")

    def _read(self) -> dict[str, Any]:
        pipe = self._process.child.stdout
        while b"\n" not in self._unparsed:
            if not (select.select([pipe], [], [], PATIENCE_SECONDS)[0] and (data := pipe.read(65536))):
                raise self._process.failure("did not answer")
            self._unparsed += data
        line, _, self._unparsed = self._unparsed.partition(b"\n")
        return json.loads(line)
