"""Ways to get one message to someone who is waiting for it on the other PC. `deliver` returns the seconds taken."""

import time
from typing import Any

from benchmarks.bench import Bench
from benchmarks.processes import PATIENCE_SECONDS, Failed
from benchmarks.tools.mcp import McpServer
from benchmarks.tools.ours import Ours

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
        self._writer = McpServer(bench, ours.sender, "writer")
        self._reader = McpServer(bench, ours.receiver, "reader")
        self._address = f"{ours.receiver.name}/reader"
        ours.sender.await_peer(self._address)

    def deliver(self, text: str) -> float:
        waiting = self._reader.call("wait_for_message")
        time.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        sending = self._writer.call("send", to=self._address, message=text)
        shown = self._reader.text(waiting)
        seconds = time.perf_counter() - began
        self._writer.text(sending)
        if text not in shown:
            raise Failed(f"wait_for_message showed {shown!r} instead of {text!r}")
        return seconds


def require_delivered(receipt: dict[str, Any]) -> None:
    if receipt["state"] not in ("delivered", "read"):
        raise Failed(f"a message was not delivered: {receipt}")
