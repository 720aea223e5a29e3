"""Registering the MCP server and the hooks with Claude Code, Codex and opencode."""

import attrs

from agentbridge.agents.install.claude import ClaudeCode
from agentbridge.agents.install.codex import Codex
from agentbridge.agents.install.opencode import Opencode
from agentbridge.agents.install.plan import AgentClient
from agentbridge.errors import BridgeError
from agentbridge.home import Home


@attrs.frozen
class Registration:
    name: str
    # The client's command is on PATH.
    found: bool
    # The client knows our MCP server.
    registered: bool
    # Nothing is left to do, by `install` or by the user.
    complete: bool
    detail: str


def agent_clients(home: Home) -> list[AgentClient]:
    return [ClaudeCode(home), Codex(home), Opencode(home)]


def registrations(home: Home | None = None) -> list[Registration]:
    """How each client stands. This changes nothing."""
    return [_registration(client) for client in agent_clients(home or Home())]


def node_plugin_traces(home: Home) -> list[str]:
    """A sentence for each sign that the Node plugin, which has the same name and home, is installed."""
    traces = []
    for client in agent_clients(home):
        try:
            traces += client.node_plugin_traces()
        except BridgeError:
            # `registrations` reports a file that cannot be read.
            continue
    key = home.path / "dashboard-key"
    if key.exists():
        traces.append(f"The Node plugin has used {home.path}. If you have removed the plugin, delete {key}.")
    return traces


def _registration(client: AgentClient) -> Registration:
    def stands(detail: str, *, registered: bool, complete: bool = False) -> Registration:
        return Registration(client.name, client.executable is not None, registered, complete, detail)

    install = f"Run `agent-bridge install {client.name}`."
    if client.executable is None:
        return stands(f"{client.title} is not on PATH.", registered=False)
    try:
        steps = client.install_steps()
        if not client.is_registered():
            return stands(f"{client.title} does not have agent-bridge. {install}", registered=False)
        if any(not step.approval for step in steps):
            problem = "lacks a part of agent-bridge, or has it from another Python or for another home"
            return stands(f"{client.title} {problem}. {install}", registered=True)
        if theirs := client.steps_left_to_user():
            return stands(" ".join(theirs), registered=True)
    except BridgeError as error:
        return stands(str(error), registered=False)
    caveat = " The mail tools or the inbox are not pre-approved, so a woken session may wait for you." if steps else ""
    return stands(f"{client.title} has the MCP server and the hooks.{caveat}", registered=True, complete=True)
