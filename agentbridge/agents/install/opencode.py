"""opencode: a plugin registers the server, and stands in for hooks and approvals.

opencode runs any tool without asking. So no entry in its settings names the server, and where the plugin does not
load there are no tools. The plugins for versions 1 and 2 lie side by side, so that an upgrade needs nothing.
"""

import functools
import importlib.resources
import re
import shlex
import shutil
from collections.abc import Sequence

from agentbridge.agents.install.jsonc import JsoncFile
from agentbridge.agents.install.plan import (
    MAIL_TOOLS,
    SERVER,
    AgentClient,
    Step,
    Unsupported,
    describe_approval,
    is_node_plugin,
    is_our_server,
    settings_folder,
)
from agentbridge.agents.install.settings import Document, SettingsFile, TextFile
from agentbridge.home import Home

_VERSIONS = ("1", "2")
# Where versions 1 and 2 list their MCP servers.
_SECTIONS = (("mcp",), ("mcp", "servers"))


class Opencode(AgentClient):
    name = "opencode"
    title = "opencode"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._folder = settings_folder("XDG_CONFIG_HOME", ".config") / "opencode"
        self._configs = [JsoncFile(self._folder / name) for name in ("opencode.json", "opencode.jsonc")]
        self._plugin = self._folder / "plugins" / "txagentbridge"
        self._version_1 = self._plugin.with_suffix(".js")
        self._settings = SettingsFile(self._plugin / "settings.json")

    def registered_command(self) -> list[object] | None:
        commands = [command for _, _, command in self._entries()]
        return commands[-1] if commands else self._settings.get(list, "server") or None

    def install_steps(self, approved: Sequence[str] = MAIL_TOOLS) -> list[Step]:
        self._check_version()
        steps = []
        settings = self._settings.read()
        if (
            self.needs_server()
            or settings.get("server") != self.server_command
            or any(file.read_text() != source for file, source in self._sources())
        ):
            description = f"Write the plugin {self._plugin}, which has opencode ask before it uses the MCP server"
            steps.append(Step(f"{description} {shlex.join(self.server_command)}", self._write_plugin))
        steps += self._entry_removals()
        if settings.get("inbox") != str(self.inbox) or not set(approved) <= set(self._settings.get(list, "approved")):
            change = functools.partial(self._approve, approved)
            description = f"{describe_approval(approved, inbox=True)} in that plugin"
            steps.append(Step(description, lambda: self._settings.edit(change), approval=True))
        return steps

    def uninstall_steps(self) -> list[Step]:
        steps = self._entry_removals()
        if self._version_1.exists():
            steps.append(Step(f"Delete {self._version_1}", self._version_1.unlink))
        if self._plugin.exists():
            steps.append(Step(f"Delete {self._plugin}", lambda: shutil.rmtree(self._plugin)))
        return steps

    def node_plugin_traces(self) -> list[str]:
        places = [path for path in self._folder.glob("plugin*/*") if is_node_plugin(path.name)]
        for config in self._configs:
            if any(map(is_node_plugin, [*config.get(list, "plugin"), *config.get(list, "plugins")])):
                places.append(config.path)
        return [f"opencode loads the Node plugin from {place}. Remove it there." for place in places]

    def _check_version(self) -> None:
        version = re.search(r"(\d+)\.\d+\.\d+", self.run("--version"))
        if not version or version[1] not in _VERSIONS:
            raise Unsupported(
                f"agent-bridge can have only opencode {' and '.join(_VERSIONS)} ask before they use its tools, and "
                f"this is {version[0] if version else 'another version'}. Use one of those, or upgrade agent-bridge."
            )

    def _entries(self) -> list[tuple[JsoncFile, tuple[str, ...], list[object]]]:
        """The file, the section and the command of each server that has our name in opencode's own settings."""
        places = [(config, section) for config in self._configs for section in _SECTIONS]
        entries = [(config, section, config.get(list, *section, SERVER, "command")) for config, section in places]
        return [entry for entry in entries if entry[2] or "url" in entry[0].get(dict, *entry[1], SERVER)]

    def _entry_removals(self) -> list[Step]:
        return [
            Step(f"Remove the MCP server's entry from {config.path}", functools.partial(_remove, config, section))
            for config, section, command in self._entries()
            if is_our_server(command)
        ]

    def _sources(self) -> list[tuple[TextFile, str]]:
        scripts = (importlib.resources.files("agentbridge.agents") / "opencode").iterdir()
        return [
            (
                TextFile(self._version_1 if each.name == "version1.js" else self._plugin / each.name),
                each.read_text("utf-8"),
            )
            for each in scripts
        ]

    def _write_plugin(self) -> None:
        def change(settings: Document) -> None:
            settings.update(name=SERVER, server=self.server_command, hook=self.hook_command)
            settings.setdefault("approved", [])

        self._settings.edit(change)
        for file, source in self._sources():
            file.write_text(source)

    def _approve(self, tools: Sequence[str], settings: Document) -> None:
        settings.update(approved=list(dict.fromkeys([*settings["approved"], *tools])), inbox=str(self.inbox))


def _remove(config: JsoncFile, section: tuple[str, ...]) -> None:
    """With each section that holds nothing else. opencode has no command for this."""
    keys = [*section, SERVER]
    while len(keys) > 1 and len(config.get(dict, *keys[:-1])) == 1:
        keys.pop()
    config.remove(*keys)
