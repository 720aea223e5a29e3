"""Starting a turn in an idle session, by each client's own path. The broker decides when."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping

from agentbridge.errors import BridgeError

_PUSH_SECONDS = 20


class WakePath:
    """That of a client that has none."""

    def __init__(self) -> None:
        # What this session's hooks call it, so that the broker can match them to it.
        self.session_id: str | None = None

    def identify(self, session_id: str) -> None:
        """Take note of the id that the client gave with a tool call."""

    async def opened(self) -> bool:
        """Return True as soon as a push can work, or False if it never will."""
        return False

    async def push(self, text: str) -> None:
        raise BridgeError("this client cannot be woken")


class ClaudeInbox(WakePath):
    """The socket on which a Claude Code session takes messages from its own child processes."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.session_id = environment.get("CLAUDE_CODE_SESSION_ID")
        self._address = environment.get("CLAUDE_CODE_MESSAGING_SOCKET", "")
        self._token = environment.get("CLAUDE_CODE_MESSAGING_TOKEN", "")

    async def opened(self) -> bool:
        return bool(self._address)

    async def push(self, text: str) -> None:
        greeting = _line({"type": "auth", "token": self._token})
        message = _line({"type": "user", "message": {"role": "user", "content": text}})
        await asyncio.to_thread(self._post, greeting + message)

    def _post(self, lines: bytes) -> None:
        if sys.platform == "win32":
            with open(self._address, "r+b", buffering=0) as pipe:
                pipe.write(lines)
        else:
            with socket.socket(socket.AF_UNIX) as inbox:
                inbox.settimeout(_PUSH_SECONDS)
                inbox.connect(self._address)
                inbox.sendall(lines)


class CodexQueue(WakePath):
    """`codex queue`, which needs the thread's id. Codex gives that with each tool call, and not before."""

    def __init__(self) -> None:
        super().__init__()
        self._identified = asyncio.Event()

    def identify(self, session_id: str) -> None:
        self.session_id = session_id
        self._identified.set()

    async def opened(self) -> bool:
        await self._identified.wait()
        return shutil.which("codex") is not None

    async def push(self, text: str) -> None:
        command = [shutil.which("codex") or "codex", "queue", f"--thread={self.session_id}", f"--message={text}"]
        process = await asyncio.create_subprocess_exec(*command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        try:
            if await asyncio.wait_for(process.wait(), _PUSH_SECONDS):
                raise BridgeError("`codex queue` failed")
        finally:
            if process.returncode is None:
                process.kill()


class OpencodePlugin(WakePath):
    """Our plugin's loopback port, which it names in the environment that it has opencode give us."""

    def __init__(self, description: str) -> None:
        plugin = json.loads(description)
        self.session_id = plugin["instance"]
        self._port = plugin["port"]
        self._token = plugin["token"]

    async def opened(self) -> bool:
        return await self._ask({})

    async def push(self, text: str) -> None:
        if not await asyncio.wait_for(self._ask({"text": text}), _PUSH_SECONDS):
            raise BridgeError("the opencode plugin did not answer")

    async def _ask(self, request: dict[str, str]) -> bool:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        try:
            writer.write(_line({**request, "token": self._token}))
            return await reader.readline() == b"ok\n"
        finally:
            writer.close()


def wake_path(agent: str) -> WakePath:
    """Chosen by kind, since an agent that another one launched has that one's variables too."""
    if agent == "claude":
        return ClaudeInbox(os.environ)
    if agent == "codex":
        return CodexQueue()
    if agent == "opencode" and "AGENT_BRIDGE_PLUGIN" in os.environ:
        return OpencodePlugin(os.environ["AGENT_BRIDGE_PLUGIN"])
    return WakePath()


def _line(document: object) -> bytes:
    return json.dumps(document).encode() + b"\n"
