"""The two commands that most people want next. Each is offered, and `--yes` answers for neither."""

import contextlib

import click

from agentbridge.agents.install import registrations
from agentbridge.cli import agents, login
from agentbridge.cli.common import Invocation
from agentbridge.system.login import login_item


def offer_extras(cli: Invocation) -> None:
    # The pairing is made, so leaving at one of these questions is no failure.
    with contextlib.suppress(click.Abort):
        _offer_install(cli)
        if not login_item(cli.home).is_installed():
            _offer(cli, "Start the broker whenever you log in (agent-bridge service install)?", login.install)


def _offer_install(cli: Invocation) -> None:
    found = [client for client in registrations(cli.home) if client.found]
    if not found:
        cli.say("", "Once Claude Code, Codex or opencode is on PATH, `agent-bridge install` gives it the tools.")
    elif lacking := ", ".join(client.name for client in found if not client.complete):
        _offer(cli, f"Give the tools to {lacking} (agent-bridge install)?", agents.install)


def _offer(cli: Invocation, question: str, command: click.Command) -> None:
    cli.say("")
    if cli.confirm(question, default=True):
        # A command that fails has said why by the time it exits.
        with contextlib.suppress(SystemExit):
            click.get_current_context().invoke(command)
