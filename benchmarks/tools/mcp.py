"""An `agent-bridge mcp` process, as an agent uses it."""

import itertools
import json
import select
import subprocess
import time
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench
from benchmarks.processes import PATIENCE_SECONDS, Failed
from benchmarks.tools.ours import Broker


class McpServer:
    """Bare JSON-RPC over the server's pipes, so that no client library is in the timings."""

    def __init__(self, bench: Bench, broker: Broker, name: str, folder: Path | None = None) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._process = bench.start(*broker.command("mcp", "--name", name), cwd=folder or bench.folder(), **pipes)
        self._numbers = itertools.count(1)
        self._unparsed = b""
        greeting = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        }
        self._result(self._request("initialize", greeting))
        self._write(method="notifications/initialized")
        self.run("peers")

    def call(self, tool: str, **arguments: object) -> int:
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    def text(self, number: int) -> str:
        """Wait for what the call with that number shows."""
        return self._result(number)["content"][0]["text"]

    def run(self, tool: str, **arguments: object) -> tuple[float, str]:
        """The seconds that a call takes, and what it shows."""
        began = time.perf_counter()
        text = self.text(self.call(tool, **arguments))
        return time.perf_counter() - began, text

    def _result(self, number: int) -> dict[str, Any]:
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
