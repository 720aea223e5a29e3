"""What `claude mcp` does to its file. tests/real_agents runs the real one."""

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


if __name__ == "__main__":
    claude(*sys.argv[2:])
