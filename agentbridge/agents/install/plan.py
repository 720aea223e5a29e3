"""What installing for any client consists of."""

import abc
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

import attrs

from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.text import one_line

SERVER = "agent-bridge"
HOOK_MODULE = "agentbridge.agents.hook"
MAIL_TOOLS = ("peers", "inbox", "wait_for_message", "history", "network_status", "list_files", "send")
PROJECT_TOOLS = ("send_project", "apply_project")

_COMMAND_SECONDS = 120


@attrs.frozen
class Step:
    description: str
    apply: Callable[[], object]
    # Pre-approves something, which the user is asked about separately.
    approval: bool = False


class Unsupported(BridgeError):
    """A version of a client that is not known to ask before it runs our tools."""


class AgentClient(abc.ABC):
    """One agent's CLI. Planning only reads, and raises `BridgeError` for a file that it cannot parse."""

    name: ClassVar[str]
    title: ClassVar[str]

    def __init__(self, home: Home) -> None:
        self.inbox = home.inbox
        self.executable = shutil.which(self.name)
        # Without -P, a folder named agentbridge in the agent's project would run in our place.
        python = [_interpreter(), "-P", "-m"]
        # The home is spelt out because clients differ in what environment they pass on.
        self.server_command = [*python, "agentbridge", "mcp", "--agent", self.name, "--home", str(home.path)]
        self.hook_command = [*python, HOOK_MODULE, self.name, str(home.path)]

    @abc.abstractmethod
    def registered_command(self) -> list[object] | None:
        """The command of the MCP server that has our name, whoever registered it."""

    @abc.abstractmethod
    def install_steps(self, approved: Sequence[str] = MAIL_TOOLS) -> list[Step]:
        """What is still to be done. Tools that were approved before stay so."""

    @abc.abstractmethod
    def uninstall_steps(self) -> list[Step]: ...

    @abc.abstractmethod
    def node_plugin_traces(self) -> list[str]: ...

    def steps_left_to_user(self) -> list[str]:
        return []

    def is_registered(self) -> bool:
        return is_our_server(self.registered_command() or [])

    def needs_server(self) -> bool:
        command = self.registered_command()
        if command is not None and not self.is_registered():
            raise BridgeError(
                f"{self.title} already has another MCP server named {SERVER}. Remove or rename it, then try again."
            )
        return command != self.server_command

    def run(self, *arguments: str, stdin: str = "") -> str:
        """No path may be among the `arguments`: on Windows the client is a .cmd file, and cmd.exe splits at `&`."""
        shown = f"`{self.name} {' '.join(arguments[:2])}`"
        try:
            done = subprocess.run(
                [self.executable or self.name, *arguments],
                input=stdin.encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                # Away from any project's own settings.
                cwd=Path.home(),
                timeout=_COMMAND_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise BridgeError(f"{shown} took over {_COMMAND_SECONDS} s. Check that {self.title} runs.") from None
        said = done.stdout.decode(errors="replace").strip()
        if done.returncode:
            raise BridgeError(f"{shown} failed: {one_line(said[-500:])}\nUpdate {self.title}, then try again.")
        return said


def describe_approval(tools: Sequence[str], *, inbox: bool) -> str:
    projects = any(tool in PROJECT_TOOLS for tool in tools)
    return f"Pre-approve the mail {'and project ' * projects}tools{' and reading the inbox' * inbox}"


def settings_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


def is_our_server(command: list[object]) -> bool:
    words = list(map(str, command))
    return "mcp" in words and ("agentbridge" in words or Path(words[0]).stem == SERVER)


def is_node_plugin(name: object) -> bool:
    return re.search(r"(^|/)agent-bridge($|[@./])", str(name)) is not None


def _interpreter() -> str:
    """A virtual environment has several names for it, and we must pick the same one however we were started."""
    if sys.prefix == sys.base_prefix:
        return sys.executable
    return str(Path(sys.executable).with_name("python.exe" if sys.platform == "win32" else "python"))
