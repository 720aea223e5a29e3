"""What must be let in, whichever firewall does it."""

import re
from typing import Literal

import attrs

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.system.interfaces import Interface
from agentbridge.text import one_line


@attrs.frozen
class Opening:
    """One port, open to the subnet of a LAN interface, or to all that arrives over a VPN."""

    protocol: Literal["tcp", "udp"]
    port: int
    interface: Interface

    @property
    def over_vpn(self) -> bool:
        return self.interface.kind == "vpn"

    @property
    def subnet(self) -> str:
        return str(self.interface.ip.network)

    def is_among(self, ports: str) -> bool:
        """`ports` is a list such as 22,6000:6100, with a colon or a dash in a range."""
        spans = (re.split("[:-]", span) for span in ports.split(","))
        return any(int(span[0]) <= self.port <= int(span[-1]) for span in spans)

    def __str__(self) -> str:
        origin = f"on {self.interface.name}" if self.over_vpn else f"from {self.subnet}"
        return f"{self.protocol.upper()} {self.port} {origin}"


@attrs.frozen
class Finding:
    """`allowed` is true only if nothing was seen in the way. False also covers rules that we cannot read."""

    allowed: bool
    detail: str
    commands: list[str] = attrs.Factory(list)
    explanation: str = "There is nothing to run."


def openings_for(port: int | None, discovery: bool, present: list[Interface], only: str | None) -> list[Opening]:
    chosen = _named(only.strip(), present) if only else [each for each in present if each.kind == "lan"]
    openings = []
    for interface in chosen:
        if port:
            openings.append(Opening("tcp", port, interface))
        # Announcements do not travel over a VPN.
        if discovery and interface.kind != "vpn":
            openings.append(Opening("udp", limits.DISCOVERY_PORT, interface))
    return openings


def listed(openings: list[Opening]) -> str:
    return ", ".join(dict.fromkeys(map(str, openings)))


def _named(name: str, present: list[Interface]) -> list[Interface]:
    if found := [each for each in present if each.name.lower() == name.lower()]:
        return found
    names = ", ".join(dict.fromkeys(each.name for each in present)) or "none"
    raise InvalidInput(one_line(f"No interface called {name} is up. This PC has: {names}."))
