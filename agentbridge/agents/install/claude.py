"""Claude Code: `claude mcp` for the server, settings.json for hooks and approvals."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import PurePath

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
from agentbridge.agents.install.settings import Document, SettingsFile, prune
from agentbridge.home import Home

_EVENTS = ("UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "Stop", "StopFailure")
_TOOL_PREFIX = f"mcp__{SERVER}__"
_ALLOWED = ("permissions", "allow")


class ClaudeCode(AgentClient):
    name = "claude"
    title = "Claude Code"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._state = SettingsFile(settings_folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")
        self._settings = SettingsFile(settings_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json")

    def registered_command(self) -> list[object] | None:
        entry = self._state.get(dict, "mcpServers", SERVER)
        return [entry.get("command"), *self._state.get(list, "mcpServers", SERVER, "args")] if entry else None

    def install_steps(self, approved: Sequence[str] = MAIL_TOOLS) -> list[Step]:
        steps = []
        if self.needs_server():
            command = shlex.join(self.server_command)
            steps.append(Step(f"Register the MCP server with `claude mcp add-json`: {command}", self._add_server))
        steps += hooks.add_hooks(self._settings, self._hooks())
        rules = [*(_TOOL_PREFIX + tool for tool in approved), read_rule(self.inbox)]
        if not all(rule in self._settings.get(list, *_ALLOWED) for rule in rules):
            description = f"{describe_approval(approved, inbox=True)} in {self._settings.path}"
            steps.append(Step(description, lambda: self._approve(rules), approval=True))
        return steps

    def uninstall_steps(self) -> list[Step]:
        steps = hooks.remove_hooks(self._settings)
        if any(map(self._is_ours, self._settings.get(list, *_ALLOWED))):
            description = f"Remove our approvals from {self._settings.path}"
            steps.append(Step(description, lambda: self._settings.edit(self._withdraw_approvals)))
        if self.is_registered():
            steps.append(Step(f"Remove the MCP server from {self._state.path}", self._remove_server))
        return steps

    def node_plugin_traces(self) -> list[str]:
        return [
            f"Claude Code has the Node plugin {name}. Remove it with `claude plugin uninstall`."
            for name, enabled in self._settings.get(dict, "enabledPlugins").items()
            if enabled and is_node_plugin(name)
        ]

    def _add_server(self) -> None:
        old = self._state.get(dict, "mcpServers", SERVER)
        if old:
            self._remove_server()
        command, *arguments = self.server_command
        entry = {**old, "type": "stdio", "command": command, "args": arguments}
        self.run("mcp", "add-json", "--scope", "user", SERVER, "-", stdin=json.dumps(entry))

    def _remove_server(self) -> None:
        if self.executable:
            self.run("mcp", "remove", "--scope", "user", SERVER)
        else:
            self._state.edit(lambda document: document["mcpServers"].pop(SERVER))

    def _hooks(self) -> hooks.Groups:
        # With `args` no shell is involved, which on Windows might be bash or PowerShell.
        command, *arguments = self.hook_command
        run = {"type": "command", "command": command, "args": arguments}
        return {
            **{event: hooks.group(run) for event in _EVENTS},
            "Notification": hooks.group(run, matcher="idle_prompt"),
            # Subagents share the session's server.
            "PreToolUse": hooks.group(
                hooks.identify(call="tool_use_id", subagent="agent_id"), matcher=f"{_TOOL_PREFIX}.*"
            ),
        }

    def _approve(self, rules: list[str]) -> None:
        def change(document: Document) -> None:
            allowed = self._settings.within(document, list, *_ALLOWED)
            allowed += [rule for rule in rules if rule not in allowed]

        self._settings.edit(change)

    def _is_ours(self, rule: object) -> bool:
        return str(rule).startswith(_TOOL_PREFIX) or rule == read_rule(self.inbox)

    def _withdraw_approvals(self, document: Document) -> None:
        permissions = document["permissions"]
        permissions["allow"] = [rule for rule in permissions["allow"] if not self._is_ours(rule)]
        prune(document, *_ALLOWED)


def read_rule(folder: PurePath) -> str:
    """A rule is a gitignore pattern. Two slashes make it absolute, and a Windows drive is written as /c."""
    path = re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", folder.as_posix())
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", path)
    return f"Read(/{pattern}/**)"
