"""What `claude mcp`, `codex mcp` and `opencode mcp` do to their files. tests/real_agents runs the real ones."""

import json
import sys
from pathlib import Path


def claude(verb, *arguments):
    path = Path.home() / ".claude.json"
    state = json.loads(path.read_text()) if path.exists() else {}
    servers = state.setdefault("mcpServers", {})
    name = arguments[2]
    if verb == "remove":
        del servers[name]
    elif name in servers:
        sys.exit(f"MCP server {name} already exists in user config")
    else:
        servers[name] = json.load(sys.stdin)
    path.write_text(json.dumps(state))


def codex(verb, name, *command):
    import tomlkit

    path = Path.home() / ".codex/config.toml"
    config = tomlkit.parse(path.read_text() if path.exists() else "")
    servers = config.setdefault("mcp_servers", tomlkit.table(is_super_table=True))
    servers.pop(name, None)
    if verb == "add":
        servers[name] = {"command": command[1], "args": command[2:]}
    path.write_text(tomlkit.dumps(config))


def opencode(verb, name, *command):
    path = Path.home() / ".config/opencode/opencode.jsonc"
    path.parent.mkdir(parents=True, exist_ok=True)
    text = path.read_text() if path.exists() else "{\n}\n"
    entry = json.dumps({name: {"type": "local", "command": command[1:]}})
    path.write_text(text.replace("{", f'{{\n  "mcp": {entry},', 1))


if __name__ == "__main__":
    client, _, *rest = sys.argv[1:]
    {"claude": claude, "codex": codex, "opencode": opencode}[client](*rest)
