"""Showing and changing how this PC meets others."""

import ipaddress
import os
import re

import click

from agentbridge.cli import formats
from agentbridge.cli.common import Invocation, standard
from agentbridge.client import Document
from agentbridge.errors import NotRunning
from agentbridge.home import Home
from agentbridge.text import one_line

DUPLICATE = (
    "Two running PCs have one identity, so a home was probably copied. On the copy, run `agent-bridge stop`, delete "
    "network/keys.json from its home, and run `agent-bridge connect` to pair it under another name."
)


def _parse_size(_context: click.Context, _option: click.Parameter, typed: str | None) -> int | None:
    if typed is None:
        return None
    match = re.fullmatch(r"(\d{1,16}) *(?:([kmgt])(i?))?b?", typed.strip().lower())
    if not match:
        raise click.BadParameter("must be a whole number of bytes, or one with a unit, such as 500MB or 20GiB.")
    digits, prefix, binary = match.groups()
    unit: int = (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    return int(digits) * unit


@click.command()
@standard
def network(cli: Invocation) -> None:
    """Show this PC's address, pairings and discovered PCs."""
    facts = cli.call("network")
    cli.report(facts, *_this_pc(facts), *_paired(facts), *_discovered(facts))


@click.command()
@click.option("--enable/--disable", "enabled", default=None, help="Turn networking on or off.")
@click.option("--name", metavar="NAME", help="What other PCs call this one. Fixed while it is paired.")
@click.option("--bind", metavar="IP", help="The address to listen on; 0.0.0.0 for every interface.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", help="The TCP port to listen on; 0 picks any.")
@click.option("--discovery/--no-discovery", default=None, help="Announce this PC on the LAN, and list others.")
@click.option(
    "--fetch-root",
    "fetch_roots",
    multiple=True,
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Let paired PCs fetch from this folder. May be repeated; replaces the saved list.",
)
@click.option("--no-fetch", is_flag=True, help="Let paired PCs fetch nothing.")
@click.option(
    "--max-transfer-bytes",
    callback=_parse_size,
    metavar="SIZE",
    help="The largest transfer to send or accept, such as 20GiB.",
)
@standard
def configure(
    cli: Invocation, fetch_roots: tuple[str, ...], no_fetch: bool, max_transfer_bytes: int | None, **settings: object
) -> None:
    """Save network settings and put them into effect.

    Settings that you leave out stay as they are. With no options, this loads config.json again after you have
    edited it. With no broker running, it only saves.
    """
    if fetch_roots and no_fetch:
        raise click.UsageError("Give either --fetch-root or --no-fetch.")
    if fetch_roots or no_fetch:
        settings["fetchRoots"] = [_real_folder(root) for root in fetch_roots]
    settings["maxTransferBytes"] = max_transfer_bytes
    changes = {key: value for key, value in settings.items() if value is not None}
    done = f"{'Saved' if changes else 'Read'} {cli.home.config}."
    if not changes and not cli.home.config.exists():
        done = f"There is no {cli.home.config}, so the defaults apply."
    try:
        client = cli.connect()
    except NotRunning:
        cli.report(_save_without_broker(cli.home, changes), f"{done} Next, run `agent-bridge start`.")
        return
    with client:
        facts = client.call("configure", changes=changes)
    cli.report(facts, done, *_this_pc(facts))


def reachable_addresses(facts: Document) -> list[str]:
    """What another PC could dial, given the answer to `network`."""
    bind = facts["config"]["bind"]
    hosts = facts["addresses"] if ipaddress.ip_address(bind).is_unspecified else [bind]
    return [formats.address(host, facts["port"]) for host in hosts]


def loopback_notice(facts: Document) -> list[str]:
    if not ipaddress.ip_address(facts["config"]["bind"]).is_loopback:
        return []
    return ["Other PCs cannot dial this address. To let them, run `agent-bridge configure --bind 0.0.0.0`."]


def _real_folder(typed: str) -> str:
    # A fetch follows no links, so a root that is reached through one would serve nothing.
    folder = os.path.realpath(os.path.expanduser(typed))
    if not typed or not os.path.isdir(folder):
        raise click.BadParameter(f"{typed!r} is not a folder.", param_hint="--fetch-root")
    return folder


def _save_without_broker(home: Home, changes: Document) -> Document:
    from agentbridge import config
    from agentbridge.network.keyfile import KeyStore
    from agentbridge.system.interfaces import lan_addresses
    from agentbridge.wire.schema import unstructure

    pairings = KeyStore.open(home).pairings
    saved = config.save_network(home.config, changes, keep_name=bool(pairings))
    return {
        "enabled": False,
        "config": unstructure(saved.network),
        "discovered": [],
        "paired": [
            {"id": pc.id, "name": pc.name, "fingerprint": pc.fingerprint, "connected": False} for pc in pairings
        ],
        "addresses": lan_addresses(),
    }


def _this_pc(facts: Document) -> list[str]:
    problem = [f"Problem: {facts['error']}"] if facts.get("error") else []
    if not facts["enabled"]:
        advice = problem or ["To turn it on, run `agent-bridge connect` or `agent-bridge configure --enable`."]
        return ["Networking is off.", *advice]
    settings = facts["config"]
    details = {
        "Listening on": formats.address(settings["bind"], facts["port"]),
        "Reachable at": ", ".join(reachable_addresses(facts)),
        "Fingerprint": facts["identity"]["fingerprint"],
        "Discovery": "on" if settings["discovery"] else "off",
        "Fetch roots": ", ".join(settings["fetchRoots"]),
    }
    if details["Reachable at"] == details["Listening on"]:
        del details["Reachable at"]
    lines = [f"  {label:<14}{value}" for label, value in details.items() if value]
    only_dials = facts["paired"] and all("address" in pc for pc in facts["paired"])
    notice = [] if only_dials else loopback_notice(facts)
    return [f"This PC is {facts['identity']['name']}.", *lines, *notice, *problem]


def _paired(facts: Document) -> list[str]:
    if not facts["paired"]:
        return ["", "No PC is paired. Run `agent-bridge pair` to invite one."] if facts["enabled"] else []
    rows = [(pc["name"], _link_state(pc), pc.get("address") or "(dials this PC)", pc["id"]) for pc in facts["paired"]]
    heading, *lines = formats.table(("PAIRED", "LINK", "ADDRESS", "ID"), rows)
    shown = ["", heading]
    for pc, line in zip(facts["paired"], lines, strict=True):
        shown.append(line)
        if pc.get("duplicate"):
            shown.append(f"  {DUPLICATE}")
        elif pc.get("lastError") and not pc["connected"]:
            shown.append(f"  Last error: {one_line(pc['lastError'])}")
    return shown


def _link_state(pc: Document) -> str:
    if pc["connected"]:
        return "connected"
    return f"down, last connected {formats.ago(pc['lastConnectedAt'])}" if pc.get("lastConnectedAt") else "down"


def _discovered(facts: Document) -> list[str]:
    if not facts["discovered"]:
        return []
    rows = [
        (pc["name"], formats.address(pc["host"], pc["port"]), formats.ago(pc["seenAt"])) for pc in facts["discovered"]
    ]
    return ["", *formats.table(("DISCOVERED (UNVERIFIED)", "ADDRESS", "SEEN"), rows)]
