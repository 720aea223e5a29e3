"""Showing and changing how this PC meets others."""

import ipaddress
import os
import re
import sys
import time
from typing import Any

import click

from agentbridge.cli import formats
from agentbridge.cli.common import Invocation, standard
from agentbridge.client import Document
from agentbridge.errors import BridgeError, NotRunning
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
    """Show this PC's address, pairings, unused codes and discovered PCs."""
    facts = cli.call("network")
    cli.report(facts, *_this_pc(facts), *_paired(facts), *_invitations(facts), *_refused(facts), *_discovered(facts))


@click.command()
@click.option("--enable/--disable", "enabled", default=None, help="Turn networking on or off.")
@click.option("--name", metavar="NAME", help="What other PCs call this one. Fixed while it is paired.")
@click.option("--bind", metavar="IP", help="The address to listen on; 0.0.0.0 for every interface.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", help="The TCP port to listen on; 0 picks any.")
@click.option("--discovery/--no-discovery", default=None, help="Announce this PC on the LAN, and list others.")
@click.option(
    "--follow-moves/--no-follow-moves",
    default=None,
    help="Dial a paired PC where discovery hears it, once it has proved its key there.",
)
@click.option("--wake/--no-wake", default=None, help="Let mail wake idle agent sessions.")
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
    "--private-folder",
    "private_folders",
    multiple=True,
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Hide the sessions under this folder from other PCs. May be repeated; replaces the saved list.",
)
@click.option("--no-private-folders", is_flag=True, help="Hide no session from other PCs.")
@click.option(
    "--max-transfer-bytes",
    callback=_parse_size,
    metavar="SIZE",
    help="The largest transfer to send or accept, such as 20GiB.",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask before a change that cuts off paired PCs.")
@standard
def configure(cli: Invocation, wake: bool | None, yes: bool, **options: Any) -> None:
    """Save settings and put them into effect.

    Settings that you leave out stay as they are. With no options, this loads config.json again after you have
    edited it. With no broker running, it only saves.
    """
    changes = _changes(**options)
    saving = bool(changes) or wake is not None
    done = f"{'Saved' if saving else 'Read'} {cli.home.config}."
    if not saving and not cli.home.config.exists():
        done = f"There is no {cli.home.config}, so the defaults apply."
    try:
        client = cli.connect()
    except NotRunning:
        cli.report(_save_without_broker(cli.home, changes, wake), f"{done} Next, run `agent-bridge start`.")
        return
    with client:
        if warning := client.call("review_settings", changes=changes).get("warning"):
            cli.warn(f"Warning: {warning}")
            if not yes and sys.stdin.isatty() and not cli.confirm("Go ahead?"):
                raise BridgeError("Nothing was changed.")
        facts = client.call("configure", changes=changes, wake=wake)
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


def _changes(
    *,
    fetch_roots: tuple[str, ...],
    no_fetch: bool,
    private_folders: tuple[str, ...],
    no_private_folders: bool,
    follow_moves: bool | None,
    max_transfer_bytes: int | None,
    **same_names: object,
) -> Document:
    changes = {
        **same_names,
        "followMoves": follow_moves,
        "maxTransferBytes": max_transfer_bytes,
        "fetchRoots": _folders(fetch_roots, "--fetch-root", no_fetch, "--no-fetch"),
        "privateFolders": _folders(private_folders, "--private-folder", no_private_folders, "--no-private-folders"),
    }
    return {key: value for key, value in changes.items() if value is not None}


def _folders(typed: tuple[str, ...], option: str, clear: bool, clear_option: str) -> list[str] | None:
    if typed and clear:
        raise click.UsageError(f"Give either {option} or {clear_option}.")
    folders = []
    for each in map(os.path.expanduser, typed):
        if not os.path.isdir(each):
            raise click.BadParameter(f"{each!r} is not a folder.", param_hint=option)
        # The person will go on calling it what their shell does, which may be through a link.
        real, as_typed = os.path.realpath(each), os.path.abspath(os.path.join(os.environ.get("PWD", ""), each))
        folders += [real, as_typed] if os.path.realpath(as_typed) == real else [real]
    return folders if typed or clear else None


def _save_without_broker(home: Home, changes: Document, wake: bool | None) -> Document:
    from agentbridge import config
    from agentbridge.network.keyfile import KeyStore
    from agentbridge.system.interfaces import lan_addresses
    from agentbridge.wire.schema import unstructure

    pairings = KeyStore.open(home).pairings
    saved = config.save_network(home.config, changes, keep_name=bool(pairings), wake=wake)
    return {
        "enabled": False,
        "config": unstructure(saved.network),
        "wake": unstructure(saved.wake),
        "discovered": [],
        "invitations": [],
        "refused": [],
        "paired": [
            {"id": pc.id, "name": pc.name, "fingerprint": pc.fingerprint, "connected": False} for pc in pairings
        ],
        "addresses": lan_addresses(),
    }


def _this_pc(facts: Document) -> list[str]:
    settings = facts["config"]
    problem = [f"Problem: {facts['error']}"] if facts.get("error") else []
    preferences = {
        "Fetch roots": ", ".join(settings["fetchRoots"]) or "none",
        "Private": ", ".join(settings["privateFolders"]) or "no folder",
        "Size limit": formats.size(settings["maxTransferBytes"]),
        "Waking": "on" if facts["wake"]["enabled"] else "off",
    }
    if "identity" not in facts:
        advice = problem or ["To turn it on, run `agent-bridge connect` or `agent-bridge configure --enable`."]
        return ["Networking is off.", *_labelled(preferences), *advice]
    details, notice = {}, []
    if facts["enabled"]:
        details["Listening on"] = formats.address(settings["bind"], facts["port"])
        if (reachable := ", ".join(reachable_addresses(facts))) != details["Listening on"]:
            details["Reachable at"] = reachable
        only_dials = facts["paired"] and all("address" in pc or pc.get("unlinked") for pc in facts["paired"])
        notice = [] if only_dials else loopback_notice(facts)
    details["Fingerprint"] = facts["identity"]["fingerprint"]
    details["Discovery"] = "on" if settings["discovery"] else "off"
    if settings["followMoves"]:
        details["Follow moves"] = "on" if settings["discovery"] else "on, but idle until `configure --discovery`"
    return [f"This PC is {facts['identity']['name']}.", *_labelled(details | preferences), *notice, *problem]


def _labelled(details: dict[str, str]) -> list[str]:
    return [f"  {label:<14}{value}" for label, value in details.items() if value]


def _paired(facts: Document) -> list[str]:
    if not facts["paired"]:
        return ["", "No PC is paired. Run `agent-bridge pair` to invite one."] if facts["enabled"] else []
    rows = [(pc["name"], _link_state(pc), _dialled_at(pc), pc["id"]) for pc in facts["paired"]]
    heading, *lines = formats.table(("PAIRED", "LINK", "ADDRESS", "ID"), rows)
    shown = ["", heading]
    for pc, line in zip(facts["paired"], lines, strict=True):
        shown.append(line)
        if pc.get("duplicate"):
            shown.append(f"  {DUPLICATE}")
        elif pc.get("unlinked"):
            shown.append(f"  {pc['lastError']}")
        elif pc.get("lastError") and not pc["connected"]:
            shown.append(f"  Last error: {one_line(pc['lastError'])}")
        if pc.get("remedy"):
            shown.append(f"  {pc['remedy']}")
    return shown


def _dialled_at(pc: Document) -> str:
    return "-" if pc.get("unlinked") else pc.get("address") or "(dials this PC)"


def _link_state(pc: Document) -> str:
    if pc.get("unlinked"):
        return "unlinked"
    if pc["connected"]:
        return "connected"
    return f"down, last connected {formats.ago(pc['lastConnectedAt'])}" if pc.get("lastConnectedAt") else "down"


def _invitations(facts: Document) -> list[str]:
    if not facts["invitations"]:
        return []
    rows = [
        (each["id"], formats.ago(each["createdAt"]), formats.duration(each["expiresAt"] - time.time() * 1000))
        for each in facts["invitations"]
    ]
    return ["", *formats.table(("UNUSED CODE", "MADE", "LEFT"), rows), "To end them, run `agent-bridge pair --revoke`."]


def _refused(facts: Document) -> list[str]:
    lines = [f"  {each['host']}, {formats.ago(each['at'])}: {each['reason']}" for each in facts["refused"]]
    return ["", "Turned away in the last hour:", *lines] if lines else []


def _discovered(facts: Document) -> list[str]:
    if not facts["discovered"]:
        return []
    rows = [
        (pc["name"], formats.address(pc["host"], pc["port"]), formats.ago(pc["seenAt"])) for pc in facts["discovered"]
    ]
    return ["", *formats.table(("DISCOVERED (UNVERIFIED)", "ADDRESS", "SEEN"), rows)]
