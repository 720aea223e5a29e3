"""Codex: hooks.json for hooks, and config.toml for the rest."""

import functools
import re
import shlex
import sys
from collections.abc import Callable, Sequence

import tomlkit

from agentbridge.agents.install import hooks
from agentbridge.agents.install.plan import (
    MAIL_TOOLS,
    SERVER,
    AgentClient,
    Step,
    describe_approval,
    is_node_plugin,
    settings_folder,
)
from agentbridge.agents.install.settings import Document, SettingsFile, TomlFile, prune
from agentbridge.home import Home
from agentbridge.system.tools import powershell_text

_ENTRY = ("mcp_servers", SERVER)
_TRUST = ("hooks", "state")
# Codex gives a server few variables. `codex queue` must find the session, and git the user's ignore rules.
_PASSED_ON = ("CODEX_HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
# Codex's background server keeps a closed conversation for this long, and mail would wake it unseen.
_LINGER = "thread_unload_delay_secs"
_LINGER_MARK = "agent-bridge: a closed conversation must not take mail"


class Codex(AgentClient):
    name = "codex"
    title = "Codex"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        folder = settings_folder("CODEX_HOME", ".codex")
        self._config = TomlFile(folder / "config.toml")
        self._hooks = SettingsFile(folder / "hooks.json")
        self._needs_restart = False

    def registered_command(self) -> list[object] | None:
        entry = self._config.get(dict, *_ENTRY)
        return [entry.get("command"), *self._config.get(list, *_ENTRY, "args")] if entry else None

    def install_steps(self, approved: Sequence[str] = MAIL_TOOLS) -> list[Step]:
        def edit(action: str, change: Callable[[Document], None], *, approval: bool = False) -> Step:
            return Step(f"{action} in {self._config.path}", lambda: self._config.edit(change), approval)

        steps = []
        if self.needs_server() or any(name not in self._config.get(list, *_ENTRY, "env_vars") for name in _PASSED_ON):
            steps.append(edit(f"Register the MCP server {shlex.join(self.server_command)}", self._add_server))
        if _LINGER not in self._config.read():
            steps.append(edit(f"End conversations as soon as they are closed ({_LINGER} = 0)", self._stop_lingering))
        steps += hooks.add_hooks(self._hooks, self._wanted_hooks())
        if not all("approval_mode" in self._config.get(dict, *_ENTRY, "tools", tool) for tool in approved):
            # Codex's sandbox lets it read the inbox as it is.
            action = describe_approval(approved, inbox=False)
            steps.append(edit(action, functools.partial(self._approve, approved), approval=True))
        return steps

    def uninstall_steps(self) -> list[Step]:
        steps = []
        if any(key in self._config.get(dict, *_TRUST) for key in self._trust_keys()):
            description = f"Remove the trust in our hooks from {self._config.path}"
            steps.append(Step(description, lambda: self._config.edit(self._forget_trust)))
        steps += hooks.remove_hooks(self._hooks)
        if self.is_registered():
            steps.append(
                Step(f"Remove the MCP server from {self._config.path}", lambda: self._config.edit(_remove_server))
            )
        if _LINGER_MARK in self._config.read_text():
            description = f"Remove {_LINGER} from {self._config.path}"
            steps.append(Step(description, lambda: self._config.edit(lambda document: document.pop(_LINGER, None))))
        return steps

    def steps_left_to_user(self) -> list[str]:
        steps = []
        if self._needs_restart:
            steps.append("Codex's background server has its old settings: run `codex app-server daemon restart`.")
        if not all("trusted_hash" in self._config.get(dict, *_TRUST, key) for key in self._trust_keys()):
            steps.append(
                "Codex runs new hooks only once you trust them: start `codex` and accept agent-bridge's hooks when it "
                "asks."
            )
        return steps

    def node_plugin_traces(self) -> list[str]:
        return [
            f"Codex has the Node plugin {name}. Remove it with `codex plugin remove`."
            for name in self._config.get(dict, "plugins")
            if is_node_plugin(name) and self._config.get(dict, "plugins", name).get("enabled", True)
        ]

    def _trust_keys(self) -> list[str]:
        """Codex files its trust in a hook under the hook's place."""
        return [
            f"{self._hooks.path}:{re.sub(r'(?<=.)(?=[A-Z])', '_', event).lower()}:{group}:{index}"
            for event, group, index in hooks.our_places(self._hooks, self._hooks.read())
        ]

    def _wanted_hooks(self) -> hooks.Groups:
        run = {"type": "command", "command": shell_command(self.hook_command, sys.platform)}
        # The server learns which thread it serves only from a tool call. It may be too slow to start for the first.
        identify = hooks.identify(session="session_id")
        return {
            **{event: hooks.group(identify, run) for event in ("UserPromptSubmit", "Stop")},
            **{event: hooks.group(run) for event in ("PostToolUse", "PermissionRequest")},
            # Codex warns of a longer limit for this one.
            "Interrupt": hooks.group({**run, "timeout": 3}),
        }

    def _add_server(self, document: Document) -> None:
        """Not by `codex mcp add`, which drops whatever the user has added to the entry."""
        entry = self._config.within(document, dict, *_ENTRY)
        entry["command"], *entry["args"] = self.server_command
        passed_on = self._config.within(entry, list, "env_vars")
        passed_on.extend([name for name in _PASSED_ON if name not in passed_on])

    def _stop_lingering(self, document: Document) -> None:
        document[_LINGER] = tomlkit.integer(0).comment(_LINGER_MARK)
        self._needs_restart = self._config.path.with_name("app-server-control").exists()

    def _approve(self, tools: Sequence[str], document: Document) -> None:
        for tool in tools:
            self._config.within(document, dict, *_ENTRY, "tools", tool).setdefault("approval_mode", "approve")

    def _forget_trust(self, document: Document) -> None:
        trusted = self._config.within(document, dict, *_TRUST)
        for key in self._trust_keys():
            trusted.pop(key, None)
        prune(document, *_TRUST)


def shell_command(words: list[str], platform: str) -> str:
    """Codex gives a hook to the user's shell, which on Windows is PowerShell."""
    return " ".join(["&", *map(powershell_text, words)]) if platform == "win32" else shlex.join(words)


def _remove_server(document: Document) -> None:
    del document["mcp_servers"][SERVER]
    prune(document, "mcp_servers")
