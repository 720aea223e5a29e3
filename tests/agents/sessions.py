"""Real `agent-bridge mcp` processes, under the SDK's client or on bare pipes."""

import contextlib
import itertools
import json
import os
import subprocess

import anyio.from_thread
import mcp
from mcp.client.stdio import stdio_client

from tests.support.processes import COMMAND, scratch_folder


class SdkSession:
    """An agent's session, as the SDK's client has it."""

    def __init__(self, case, home, *options, client="test", environment=None, folder=None, mode="auto"):
        self.folder = folder or scratch_folder(case)
        command, *arguments = [*COMMAND, "mcp", "--home", str(home), *options]
        server = mcp.StdioServerParameters(command=command, args=arguments, env=environment, cwd=self.folder)
        self._stack = contextlib.ExitStack()
        case.addCleanup(self.close)
        self._portal = self._stack.enter_context(anyio.from_thread.start_blocking_portal())
        transport = stdio_client(server, errlog=self._stack.enter_context(open(os.devnull, "w")))  # noqa: SIM115
        identity = mcp.types.Implementation(name=client, version="1")
        self._client = self._stack.enter_context(
            self._portal.wrap_async_context_manager(
                mcp.Client(transport, client_info=identity, mode=mode, validate_tool_results=False)
            )
        )

    def close(self):
        self._stack.close()

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def begin(self, tool, meta=None, **arguments):
        """A future of the call's result."""
        return self._portal.start_task_soon(lambda: self._client.call_tool(tool, arguments, meta=meta))

    def call(self, tool, **arguments):
        return text_of(self.begin(tool, **arguments).result())

    def refusal(self, tool, **arguments):
        return text_of(self.begin(tool, **arguments).result(), is_error=True)


def text_of(result, is_error=False):
    assert result.is_error == is_error, result
    return "".join(part.text for part in result.content)


class BareSession:
    """A client that can stop reading, cancel or die at a chosen moment."""

    def __init__(self, case, home, *options, command=COMMAND, stdout=subprocess.PIPE, reader=None):
        self.process = subprocess.Popen(
            [*command, "mcp", "--home", home, *options],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
        )
        case.addCleanup(self.die)
        self.reader = reader or self.process.stdout
        self._numbers = itertools.count()
        greeting = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}
        self._write({"id": next(self._numbers), "method": "initialize", "params": greeting})
        self._write({"method": "notifications/initialized"})

    def ask(self, tool, **arguments):
        number = next(self._numbers)
        self._write({"id": number, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
        return number

    def answer(self, number):
        while (response := json.loads(self.reader.readline())).get("id") != number:
            pass
        return response["result"]["content"][0]["text"]

    def call(self, tool, **arguments):
        return self.answer(self.ask(tool, **arguments))

    def cancel(self, number):
        self._write({"method": "notifications/cancelled", "params": {"requestId": number}})

    def die(self):
        """Close our ends of the pipes, as the system would, and return the server's exit status."""
        self.reader.close()
        self.process.stdin.close()
        return self.process.wait(30)

    def _write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()
