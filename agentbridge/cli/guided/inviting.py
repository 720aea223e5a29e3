"""The side that shows a code and waits."""

import ipaddress
import math
import sys
import time

import click

from agentbridge.cli import formats
from agentbridge.cli.common import Invocation
from agentbridge.cli.guided.firewall import review_firewall
from agentbridge.cli.network import loopback_notice, reachable_addresses
from agentbridge.client import Client, Document
from agentbridge.errors import BridgeError
from agentbridge.system.interfaces import interface_with

_POLL_SECONDS = 0.25


def invite(cli: Invocation, client: Client, facts: Document) -> Document:
    """The PC that used the code."""
    settings = facts["config"]
    if not ipaddress.ip_address(settings["bind"]).is_loopback:
        review_firewall(cli, facts["port"], settings["discovery"], interface_with(settings["bind"]))
    known = {pc["id"] for pc in facts["paired"]}
    while True:
        invitation = client.call("pair")
        _show(cli, invitation, facts)
        try:
            if newcomer := _await_newcomer(client, known, invitation["expiresAt"]):
                return newcomer
        except KeyboardInterrupt:
            left = formats.duration(invitation["expiresAt"] - time.time() * 1000)
            advice = "`agent-bridge network` shows whether it was used."
            raise BridgeError(f"Stopped waiting. The code still works for {left}; {advice}") from None
        if not cli.confirm("The code ran out. Make another?", default=True):
            raise BridgeError("No PC used the code. If one tried, `agent-bridge doctor` may show what stopped it.")


def _show(cli: Invocation, invitation: Document, facts: Document) -> None:
    addresses = " or ".join(reachable_addresses(facts)) or f"port {facts['port']}"
    cli.say(
        "",
        "On the other PC, run `agent-bridge connect`, choose 2, and give it:",
        "",
        f"  Code     {invitation['shortCode']}",
        f"  This PC  {facts['config']['name']} at {addresses}",
        *loopback_notice(facts),
        "",
        "Whoever has the code can pair, once. A PC with the Node broker needs its long form:",
        invitation["code"],
        "",
    )


def _await_newcomer(client: Client, known: set[str], expires_at: float) -> Document | None:
    """The first connected PC that is not among `known`, or None once the code has run out."""
    shown = None
    try:
        while True:
            seconds = math.ceil(expires_at / 1000 - time.time())
            for pc in client.call("network")["paired"]:
                if pc["id"] not in known and pc["connected"]:
                    return dict(pc)
            if seconds <= 0:
                return None
            # A terminal counts down in place; a log gets one line.
            if shown is None or (seconds != shown and sys.stderr.isatty()):
                click.echo(f"\rWaiting for the other PC, {seconds // 60:2}:{seconds % 60:02} left ", nl=False, err=True)
                shown = seconds
            time.sleep(_POLL_SECONDS)
    finally:
        click.echo(err=True)
