"""What differs between clients while a session runs: how it is woken, and how its subagents are told from it."""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Mapping
from typing import Literal

from agentbridge.client import Document
from agentbridge.errors import BridgeError

# A closed session takes no mail. An open one does, but a push cannot start a turn in it.
Reach = Literal["closed", "open", "wakeable"]

_PUSH_SECONDS = 20
_SUBAGENT_CALLS = 1000


class Adapter:
    """That of a client that cannot be woken."""

    # Whether each subagent gets a server of its own, which learns of that only from its first call.
    may_be_subagent = False

    def __init__(self) -> None:
        # What this session's hooks call it, so that the broker can match them to it.
        self.session_id: str | None = None
        # That of the session that this whole server is a subagent of.
        self.parent_id: str | None = None

    def identify(self, arguments: Document, meta: Mapping[str, object]) -> None:
        """Take note of what a hook says with its call of the unlisted tool `identify`."""

    async def is_from_subagent(self, arguments: Document, meta: Mapping[str, object]) -> bool:
        """Take note of a tool call, and take out of its `arguments` what is not for the tool."""
        return False

    async def watch(self, report: Callable[[Reach], None]) -> None:
        """Report each change of the session's reach, which begins as open."""

    async def push(self, text: str) -> None:
        raise BridgeError("this client cannot be woken")


class ClaudeAdapter(Adapter):
    """Wakes through the socket on which a Claude Code session takes messages from its own child processes."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        super().__init__()
        self.session_id = environment.get("CLAUDE_CODE_SESSION_ID")
        self._address = environment.get("CLAUDE_CODE_MESSAGING_SOCKET", "")
        self._token = environment.get("CLAUDE_CODE_MESSAGING_TOKEN", "")
        self._pushes = itertools.count(1)
        self._subagent_calls: deque[object] = deque(maxlen=_SUBAGENT_CALLS)

    def identify(self, arguments: Document, meta: Mapping[str, object]) -> None:
        if arguments.get("subagent"):
            self._subagent_calls.append(arguments.get("call"))

    async def is_from_subagent(self, arguments: Document, meta: Mapping[str, object]) -> bool:
        return meta.get("claudecode/toolUseId", "") in self._subagent_calls

    async def watch(self, report: Callable[[Reach], None]) -> None:
        if self._address:
            report("wakeable")

    async def push(self, text: str) -> None:
        greeting = _line({"type": "auth", "token": self._token})
        # Claude Code drops a message whose text it has had lately.
        content = f"{text} (Notice {next(self._pushes)})"
        message = _line({"type": "user", "message": {"role": "user", "content": content}})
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


class CodexAdapter(Adapter):
    """Wakes with `codex queue`, which needs the thread's id. Codex gives that with each tool call, and not before."""

    may_be_subagent = True

    def __init__(self) -> None:
        super().__init__()
        self._identified = asyncio.Event()

    def identify(self, arguments: Document, meta: Mapping[str, object]) -> None:
        # A subagent is a thread within its parent's session.
        thread, session = meta.get("threadId"), arguments.get("session")
        if isinstance(thread, str):
            self.session_id = thread
            if isinstance(session, str) and session not in ("", thread):
                self.parent_id = session
            self._identified.set()

    async def is_from_subagent(self, arguments: Document, meta: Mapping[str, object]) -> bool:
        match meta.get("x-codex-turn-metadata"):
            case {"parent_thread_id": str(), "session_id": session}:
                self.identify({"session": session}, meta)
            case _:
                self.identify({}, meta)
        return self.parent_id is not None

    async def watch(self, report: Callable[[Reach], None]) -> None:
        await self._identified.wait()
        if shutil.which("codex") and not self.parent_id:
            report("wakeable")

    async def push(self, text: str) -> None:
        command = [shutil.which("codex") or "codex", "queue", f"--thread={self.session_id}", f"--message={text}"]
        process = await asyncio.create_subprocess_exec(*command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        try:
            if await asyncio.wait_for(process.wait(), _PUSH_SECONDS):
                raise BridgeError("`codex queue` failed")
        finally:
            if process.returncode is None:
                process.kill()


class OpencodeAdapter(Adapter):
    """Asks our plugin, on the loopback port that it names in the environment that it has opencode give us."""

    def __init__(self, description: str) -> None:
        super().__init__()
        plugin = json.loads(description)
        self.session_id = plugin["instance"]
        self._port = plugin["port"]
        self._token = plugin["token"]

    async def is_from_subagent(self, arguments: Document, meta: Mapping[str, object]) -> bool:
        # Version 2 names the conversation, and version 1 lets the plugin add an argument.
        marked = bool(arguments.pop("_subagent", False))
        with contextlib.suppress(OSError):
            if conversation := meta.get("ai.opencode/sessionID"):
                return await self._ask({"subagent": conversation})
        return marked

    async def watch(self, report: Callable[[Reach], None]) -> None:
        with contextlib.suppress(OSError):
            reader, writer = await self._send({})
            with contextlib.closing(writer):
                async for line in reader:
                    report("closed" if line == b"closed\n" else "open" if line == b"open\n" else "wakeable")

    async def push(self, text: str) -> None:
        if not await self._ask({"text": text}):
            raise BridgeError("the opencode plugin has no conversation to wake")

    async def _ask(self, request: Document) -> bool:
        async with asyncio.timeout(_PUSH_SECONDS):
            reader, writer = await self._send(request)
            with contextlib.closing(writer):
                return await reader.readline() == b"ok\n"

    async def _send(self, request: Document) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        writer.write(_line({**request, "token": self._token}))
        return reader, writer


def adapter_for(agent: str) -> Adapter:
    """Chosen by kind, since an agent that another one launched has that one's variables too."""
    if agent == "claude":
        return ClaudeAdapter(os.environ)
    if agent == "codex":
        return CodexAdapter()
    if agent == "opencode" and "AGENT_BRIDGE_PLUGIN" in os.environ:
        return OpencodeAdapter(os.environ["AGENT_BRIDGE_PLUGIN"])
    return Adapter()


def _line(document: object) -> bytes:
    return json.dumps(document).encode() + b"\n"
