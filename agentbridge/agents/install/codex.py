"""Codex: `codex mcp` for the server, hooks.json for hooks, config.toml for approvals."""

import re
import shlex
import subprocess
import sys

from agentbridge.agents.install import hooks
from agentbridge.agents.install.plan import MAIL_TOOLS, SERVER, AgentClient, Step, is_node_plugin, settings_folder
from agentbridge.agents.install.settings import Document, SettingsFile, TomlFile, prune
from agentbridge.home import Home

_ENTRY = ("mcp_servers", SERVER)
_TRUST = ("hooks", "state")
# The server learns which thread it serves from its first tool call, so this hook makes one.
_IDENTIFY = {
    "type": "mcp_tool",
    "server": SERVER,
    "tool": "identify",
    "timeout": hooks.TIMEOUT_SECONDS,
}


class Codex(AgentClient):
    name = "codex"
    title = "Codex"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        folder = settings_folder("CODEX_HOME", ".codex")
        self._config = TomlFile(folder / "config.toml")
        self._hooks = SettingsFile(folder / "hooks.json")

    def registered_command(self) -> list[object] | None:
        entry = self._config.get(dict, *_ENTRY)
        return [entry.get("command"), *self._config.get(list, *_ENTRY, "args")] if entry else None

    def install_steps(self) -> list[Step]:
        steps = []
        if self.needs_server() or "CODEX_HOME" not in self._config.get(list, *_ENTRY, "env_vars"):
            command = shlex.join(self.server_command)
            steps.append(Step(f"Register the MCP server with `codex mcp add`: {command}", self._add_server))
        quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        wanted = hooks.command_hooks(quote(self.hook_command), "UserPromptSubmit", "PostToolUse", "Stop")
        wanted["UserPromptSubmit"].insert(0, _IDENTIFY)
        steps += hooks.add_hooks(self._hooks, wanted)
        if not all("approval_mode" in self._config.get(dict, *_ENTRY, "tools", tool) for tool in MAIL_TOOLS):
            description = f"Pre-approve the mail tools in {self._config.path}"
            steps.append(Step(description, lambda: self._config.edit(self._approve), approval=True))
        return steps

    def uninstall_steps(self) -> list[Step]:
        steps = []
        if any(key in self._config.get(dict, *_TRUST) for key in self._trust_keys()):
            description = f"Remove the trust in our hooks from {self._config.path}"
            steps.append(Step(description, lambda: self._config.edit(self._forget_trust)))
        steps += hooks.remove_hooks(self._hooks)
        if self.is_registered():
            steps.append(Step(f"Remove the MCP server from {self._config.path}", self._remove_server))
        return steps

    def steps_left_to_user(self) -> list[str]:
        if all("trusted_hash" in self._config.get(dict, *_TRUST, key) for key in self._trust_keys()):
            return []
        return [
            "Codex runs new hooks only once you trust them: start `codex` and accept agent-bridge's hooks when it asks."
        ]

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

    def _add_server(self) -> None:
        old = self._config.get(dict, *_ENTRY)
        self._config.path.parent.mkdir(parents=True, exist_ok=True)
        self.run("mcp", "add", SERVER, "--", *self.server_command)

        def complete(document: Document) -> None:
            # `codex mcp add` replaces the whole entry, along with whatever the user had added to it.
            entry = self._config.within(document, dict, *_ENTRY)
            entry.update({key: value for key, value in old.items() if key not in entry})
            # `codex queue` has to look where the session does.
            passed_on = self._config.within(entry, list, "env_vars")
            if "CODEX_HOME" not in passed_on:
                passed_on.append("CODEX_HOME")

        self._config.edit(complete)

    def _remove_server(self) -> None:
        if self.executable:
            self.run("mcp", "remove", SERVER)
        else:
            self._config.edit(lambda document: document["mcp_servers"].pop(SERVER))

    def _approve(self, document: Document) -> None:
        for tool in MAIL_TOOLS:
            self._config.within(document, dict, *_ENTRY, "tools", tool).setdefault("approval_mode", "approve")

    def _forget_trust(self, document: Document) -> None:
        trusted = self._config.within(document, dict, *_TRUST)
        for key in self._trust_keys():
            trusted.pop(key, None)
        prune(document, *_TRUST)
