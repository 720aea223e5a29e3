"""Whether the host firewall lets other PCs in, and the commands that would make it. All of this blocks.

Each firewall has a module whose `inspect` changes nothing.
"""

import ipaddress
import sys
from typing import Any, NamedTuple

from agentbridge.errors import BridgeError
from agentbridge.system.firewall import firewalld, macos, nftables, ufw, windows
from agentbridge.system.firewall.openings import Finding, Opening, openings_for
from agentbridge.system.interfaces import interface_with, interfaces

_OFFLINE = "This PC is on no local network. Join one, or name the interface of a VPN."


class ListenerSettings(NamedTuple):
    bind: str
    port: int
    discovery: bool


def review(port: int | None, discovery: bool, interface: str | None = None) -> dict[str, Any]:
    """`{plan: {platform, commands, explanation}, status: {state, detail}}`, where state is allowed or unknown.

    `port` is None on a PC that only dials. The plan covers every local network, or else just `interface`.
    """
    openings = openings_for(port, discovery, interfaces(), interface)
    if openings:
        finding = _inspect(openings)
    elif port and not interface:
        finding = Finding(allowed=False, detail=_OFFLINE)
    else:
        finding = Finding(allowed=True, detail="Nothing needs to come in.")
    return {
        "plan": {"platform": sys.platform, "commands": finding.commands, "explanation": finding.explanation},
        "status": {"state": "allowed" if finding.allowed else "unknown", "detail": finding.detail},
    }


def apply(port: int | None, discovery: bool, interface: str | None = None) -> dict[str, Any]:
    """Carry out the plan behind a UAC prompt, and review again. The caller must have had the person confirm it."""
    if sys.platform != "win32":
        raise BridgeError("Firewall rules are added for you only on Windows. Read the commands and run them yourself.")
    openings = openings_for(port, discovery, interfaces(), interface)
    if openings:
        windows.add_rules(openings)
    return review(port, discovery, interface)


def for_listener(
    settings: ListenerSettings, port: int | None, interface: str | None = None, *, change: bool = False
) -> dict[str, Any]:
    """`review`, or with `change` `apply`, for a broker with these settings that listens on `port`, if on any.

    The state is never allowed where no PC could get in, whatever the rules.
    """
    bind = ipaddress.ip_address(settings.bind)
    to_open = None if bind.is_loopback else port or settings.port
    result = (apply if change else review)(to_open, settings.discovery, interface or interface_with(settings.bind))
    if bind.is_loopback:
        obstacle = f"This PC listens only on {bind}, so no other PC can dial it, whatever the firewall allows."
    elif port is None:
        obstacle = "This PC is not listening, so no other PC can dial it, whatever the firewall allows."
    elif bind.version == 6 and not bind.is_unspecified:
        obstacle = "This PC listens on an IPv6 address, and only the rules for IPv4 are checked."
    else:
        return result
    rules = f" {result['status']['detail']}" if to_open or settings.discovery else ""
    return {**result, "status": {"state": "unknown", "detail": obstacle + rules}}


def _inspect(openings: list[Opening]) -> Finding:
    if sys.platform == "win32":
        return windows.inspect(openings)
    if sys.platform == "darwin":
        return macos.inspect()
    # The first two write nftables rules of their own, and would undo ours.
    return ufw.inspect(openings) or firewalld.inspect(openings) or nftables.inspect(openings)
