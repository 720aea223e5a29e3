"""opencode: `opencode mcp add` for the server, and a plugin in place of hooks and approvals."""

import functools
import importlib.resources
import json
import shlex
import tempfile

from agentbridge.agents.install.jsonc import JsoncFile
from agentbridge.agents.install.plan import (
    FILE_TOOLS,
    MAIL_TOOLS,
    SERVER,
    AgentClient,
    Step,
    is_node_plugin,
    settings_folder,
)
from agentbridge.agents.install.settings import TextFile
from agentbridge.home import Home


class Opencode(AgentClient):
    name = "opencode"
    title = "opencode"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._folder = settings_folder("XDG_CONFIG_HOME", ".config") / "opencode"
        # opencode merges these, and the last one wins.
        self._configs = [JsoncFile(self._folder / name) for name in ("opencode.json", "opencode.jsonc")]
        self._plugin = TextFile(self._folder / "plugins" / "txagentbridge.js")

    def registered_command(self) -> list[object] | None:
        commands = [config.get(list, "mcp", SERVER, "command") for config in self._configs_with_server()]
        return commands[-1] if commands else None

    def install_steps(self) -> list[Step]:
        steps = []
        if self.needs_server():
            command = shlex.join(self.server_command)
            steps.append(Step(f"Register the MCP server with `opencode mcp add`: {command}", self._add_server))
        installed = self._plugin.read_text()
        asking, approving = self._source(approved=False), self._source(approved=True)
        if installed not in (asking, approving):
            description = f"Write the plugin {self._plugin.path}, which also has opencode ask before it moves files"
            steps.append(Step(description, lambda: self._plugin.write_text(asking)))
        if installed != approving:
            description = "Pre-approve the mail tools in that plugin"
            steps.append(Step(description, lambda: self._plugin.write_text(approving), approval=True))
        return steps

    def uninstall_steps(self) -> list[Step]:
        steps = [Step(f"Delete {self._plugin.path}", self._plugin.path.unlink)] if self._plugin.path.exists() else []
        for config in self._configs_with_server() if self.is_registered() else ():
            steps.append(Step(f"Remove the MCP server from {config.path}", functools.partial(_remove_server, config)))
        return steps

    def node_plugin_traces(self) -> list[str]:
        places = [path for path in self._folder.glob("plugin*/*") if is_node_plugin(path.name)]
        places += [config.path for config in self._configs if any(map(is_node_plugin, config.get(list, "plugin")))]
        return [f"opencode loads the Node plugin from {place}. Remove it there." for place in places]

    def _configs_with_server(self) -> list[JsoncFile]:
        return [config for config in self._configs if config.get(dict, "mcp", SERVER)]

    def _add_server(self) -> None:
        # The command writes to one file, where an old entry in the other would hide the new one.
        for config in self._configs_with_server():
            _remove_server(config)
        # It leaves a lock in its state folder, for which the next start of opencode would wait a minute.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state:
            self.run("mcp", "add", SERVER, "--", *self.server_command, XDG_STATE_HOME=state)

    def _source(self, *, approved: bool) -> str:
        settings = {
            "server": SERVER,
            "hook": self.hook_command,
            "ask": FILE_TOOLS if approved else [*FILE_TOOLS, "send"],
            "allow": MAIL_TOOLS if approved else [],
        }
        template = (importlib.resources.files("agentbridge.agents") / "opencode-plugin.js").read_text("utf-8")
        return template.replace("const SETTINGS = {}", f"const SETTINGS = {json.dumps(settings)}")


def _remove_server(config: JsoncFile) -> None:
    """opencode has no command for this."""
    config.remove(*(["mcp", SERVER] if len(config.get(dict, "mcp")) > 1 else ["mcp"]))
