"""Claude Code: `claude mcp` for the server, settings.json for hooks and approvals."""

import json
import shlex

from agentbridge.agents.install.hooks import add_hooks, command_hooks, remove_hooks
from agentbridge.agents.install.plan import MAIL_TOOLS, SERVER, AgentClient, Step, is_node_plugin, settings_folder
from agentbridge.agents.install.settings import Document, SettingsFile, prune
from agentbridge.home import Home

_EVENTS = ("UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "Stop")
_APPROVALS = [f"mcp__{SERVER}__{tool}" for tool in MAIL_TOOLS]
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

    def install_steps(self) -> list[Step]:
        steps = []
        if self.needs_server():
            command = shlex.join(self.server_command)
            steps.append(Step(f"Register the MCP server with `claude mcp add-json`: {command}", self._add_server))
        # On Windows too, Claude Code runs hooks with bash.
        steps += add_hooks(self._settings, command_hooks(shlex.join(self.hook_command), *_EVENTS))
        if not all(rule in self._settings.get(list, *_ALLOWED) for rule in _APPROVALS):
            description = f"Pre-approve the mail tools in {self._settings.path}"
            steps.append(Step(description, lambda: self._settings.edit(self._approve), approval=True))
        return steps

    def uninstall_steps(self) -> list[Step]:
        steps = remove_hooks(self._settings)
        if any(rule in _APPROVALS for rule in self._settings.get(list, *_ALLOWED)):
            description = f"Remove the mail tools' approval from {self._settings.path}"
            steps.append(Step(description, lambda: self._settings.edit(_withdraw_approval)))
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

    def _approve(self, document: Document) -> None:
        allowed = self._settings.within(document, list, *_ALLOWED)
        allowed += [rule for rule in _APPROVALS if rule not in allowed]


def _withdraw_approval(document: Document) -> None:
    permissions = document["permissions"]
    permissions["allow"] = [rule for rule in permissions["allow"] if rule not in _APPROVALS]
    prune(document, *_ALLOWED)
