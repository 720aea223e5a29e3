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
    while True:
        invitation = client.call("pair")
        _show(cli, invitation, facts)
        try:
            if newcomer := _await_newcomer(cli, client, invitation):
                return newcomer
        except KeyboardInterrupt:
            left = formats.duration(invitation["expiresAt"] - time.time() * 1000)
            advice = "`agent-bridge network` shows whether it was used, and `agent-bridge pair --revoke` ends it."
            raise BridgeError(f"Stopped waiting. The code still works for {left}; {advice}") from None
        if not cli.confirm("The code ran out, or was revoked. Make another?", default=True):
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


def _await_newcomer(cli: Invocation, client: Client, invitation: Document) -> Document | None:
    """The PC that used the code, or None once the broker has ended it."""
    shown = None
    told: set[str] = set()
    began = time.time() * 1000
    try:
        while True:
            facts = client.call("network")
            for pc in facts["paired"]:
                if pc.get("invitation") == invitation["id"]:
                    return dict(pc)
            if all(each["id"] != invitation["id"] for each in facts["invitations"]):
                return None
            for each in facts["refused"]:
                if each["at"] >= began and each["reason"] not in told:
                    told.add(each["reason"])
                    cli.warn("", f"Turned away {each['host']}. {each['reason']}")
            seconds = max(0, math.ceil(invitation["expiresAt"] / 1000 - time.time()))
            # A terminal counts down in place; a log gets one line.
            if shown is None or (seconds != shown and sys.stderr.isatty()):
                click.echo(f"\rWaiting for the other PC, {seconds // 60:2}:{seconds % 60:02} left ", nl=False, err=True)
                shown = seconds
            time.sleep(_POLL_SECONDS)
    finally:
        click.echo(err=True)
