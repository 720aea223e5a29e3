"""Choosing this PC's name, address and discovery, which are saved together or not at all."""

import contextlib
import ipaddress

from agentbridge.cli import formats
from agentbridge.cli.common import Invocation
from agentbridge.cli.guided.questions import ask, numbered, show_menu
from agentbridge.client import Client, Document
from agentbridge.config import NetworkSettings
from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.system.interfaces import Interface, interfaces
from agentbridge.system.ports import is_port_taken, listen_error
from agentbridge.wire.schema import structure, unstructure

EVERY_INTERFACE = "0.0.0.0"


def settle(cli: Invocation, client: Client, *, inviting: bool, yes: bool) -> Document:
    """Ask, save, and return the network status once networking is up. A PC that only dials keeps its address."""
    facts = client.call("network")
    current = facts["config"]
    present = [interface for interface in interfaces() if interface.kind != "virtual"]
    paired = any(not pc.get("unlinked") for pc in facts["paired"])
    name = current["name"] if paired else _ask_name(cli, current["name"])
    bind = _ask_bind(cli, current["bind"], present) if inviting else current["bind"]
    discovery = current["discovery"]
    if not discovery and _can_discover(present, bind if inviting else EVERY_INTERFACE):
        offer = "Announce this PC's name on the local network" if inviting else "Look for PCs on the local network"
        discovery = cli.confirm(f"{offer}?", default=True)
    wanted = {"enabled": True, "name": name, "bind": bind, "port": current["port"], "discovery": discovery}
    if discovery and not inviting and not current["followMoves"]:
        offer = "If the other PC's address changes, find it again there (it must still prove its key)?"
        wanted["followMoves"] = cli.confirm(offer, default=True)
    if "identity" in facts and (facts["enabled"] or not inviting) and wanted.items() <= current.items():
        return facts
    cli.say("", f"Settings for {cli.home.config}:", *_summary(wanted))
    if warning := client.call("review_settings", changes=wanted).get("warning"):
        cli.warn("", f"Warning: {warning}")
    if not yes and not cli.confirm("Save them?", default=not warning):
        raise BridgeError("Nothing was saved. Run `agent-bridge connect` to start again.")
    return _save(cli, client, wanted)


def _ask_name(cli: Invocation, current: str) -> str:
    cli.say("")
    return ask(cli, "Name of this PC, unlike the other's", lambda typed: _checked("name", typed), current)


def _ask_bind(cli: Invocation, current: str, present: list[Interface]) -> str:
    labels = {EVERY_INTERFACE: "every network that this PC joins, even if its address changes"}
    for interface in present:
        notes = [interface.name, interface.kind == "vpn" and "a VPN", _is_public(interface) and "OPEN TO THE INTERNET"]
        labels[interface.address] = ", ".join(note for note in notes if note)
    if any(map(_is_public, present)):
        labels[EVERY_INTERFACE] = "every network that this PC joins, WHICH INCLUDES THE INTERNET"
    show_menu(cli, "Where should this PC listen?", (f"{address:<16} {label}" for address, label in labels.items()))
    choices = numbered(labels)
    by_name = {interface.name.lower(): interface.address for interface in reversed(present)}

    def understand(typed: str) -> str:
        address = choices.get(typed) or by_name.get(typed.lower()) or typed
        with contextlib.suppress(InvalidInput):
            address = _checked("bind", address)
            # Saving another PC's address would take networking down.
            if address in labels or not listen_error(address, 0):
                return address
        raise InvalidInput("Type a number from the list, or one of this PC's IP addresses.")

    return ask(cli, "Number or address", understand, suggested_bind(current, present))


def suggested_bind(current: str, present: list[Interface]) -> str | None:
    """What was chosen before if it still applies. Otherwise never an address that the internet can reach."""
    if current in (EVERY_INTERFACE, "::", *(interface.address for interface in present)):
        return current
    if not any(map(_is_public, present)):
        return EVERY_INTERFACE
    return next((interface.address for interface in present if not _is_public(interface)), None)


def _is_public(interface: Interface) -> bool:
    return interface.kind == "lan" and interface.ip.ip.is_global


def _can_discover(present: list[Interface], bind: str) -> bool:
    everywhere = ipaddress.ip_address(bind).is_unspecified
    return any(each.kind == "lan" and (everywhere or each.address == bind) for each in present)


def _summary(settings: Document) -> list[str]:
    reach = " (this PC only; it dials out)" if ipaddress.ip_address(settings["bind"]).is_loopback else ""
    following = ", and it follows a paired PC that moves" if settings.get("followMoves") else ""
    return [
        f"  Name       {settings['name']}",
        f"  Listen on  {formats.address(settings['bind'], settings['port'])}{reach}",
        f"  Discovery  {'on' if settings['discovery'] else 'off'}{following}",
    ]


def _save(cli: Invocation, client: Client, changes: Document) -> Document:
    while True:
        try:
            return client.call("configure", changes=changes)
        except BridgeError as error:
            # A port that is taken is the one failure that another answer can mend.
            if client.call("network")["enabled"] or not is_port_taken(changes["bind"], changes["port"]):
                raise
            cli.warn(str(error))
        changes = {**changes, "port": ask(cli, "Another TCP port", _port)}


def _port(typed: str) -> int:
    if not (typed.isdecimal() and len(typed) <= 5 and 0 < int(typed) < 65536):
        raise InvalidInput("Type a number from 1 to 65535.")
    return int(typed)


def _checked(key: str, typed: str) -> str:
    try:
        return str(unstructure(structure({key: typed}, NetworkSettings))[key])
    except InvalidInput as error:
        raise InvalidInput(f"The {error}.") from None
