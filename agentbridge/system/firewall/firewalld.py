"""firewalld, as on Fedora, RHEL and openSUSE."""

import re
import shlex

from agentbridge.errors import BridgeError
from agentbridge.system.firewall.openings import Finding, Opening, listed
from agentbridge.system.tools import ask, run


def inspect(openings: list[Opening]) -> Finding | None:
    """None unless firewalld is running."""
    try:
        default_zone = run("firewall-cmd", "--get-default-zone")
    except BridgeError as error:
        # Only a firewalld that runs can refuse to answer.
        if "Authorization failed" not in str(error):
            return None
        default_zone = ""
    zones = {
        name: (ask("firewall-cmd", f"--get-zone-of-interface={name}") or default_zone).strip()
        for name in {opening.interface.name for opening in openings}
    }
    listings = {zone: zone and ask("firewall-cmd", f"--zone={zone}", "--list-all") for zone in set(zones.values())}
    adding = (_command(zones[opening.interface.name], opening) for opening in openings)
    commands = [*dict.fromkeys(adding), "sudo firewall-cmd --reload"]
    explanation = f"These let in {listed(openings)}. To undo one, use --remove-rich-rule."
    if any(opening.over_vpn for opening in openings):
        explanation += " A rule cannot name an interface, so it names the VPN's zone and this PC's address there."
    if not all(zones.values()):
        explanation += " They assume the default zone, which `sudo firewall-cmd --get-active-zones` will confirm."
    if not all(listings.values()):
        return Finding(
            False, "firewalld is running, and will not show its rules to this account.", commands, explanation
        )
    rules = {opening: listings[zones[opening.interface.name]] or "" for opening in openings}
    if blocked := [opening for opening in openings if _may_block(rules[opening], opening)]:
        return Finding(False, f"firewalld has a rich rule that may block {listed(blocked)}.", commands, explanation)
    if missing := [opening for opening in openings if not _allows(rules[opening], opening)]:
        return Finding(False, f"firewalld is running, and shows no rule for {listed(missing)}.", commands, explanation)
    return Finding(True, f"firewalld allows {listed(openings)}.", commands, explanation)


def _command(zone: str, opening: Opening) -> str:
    where = [f"--zone={zone}"] if zone else []
    return shlex.join(["sudo", "firewall-cmd", "--permanent", *where, f"--add-rich-rule={_rule(opening)}"])


def _rule(opening: Opening) -> str:
    # A VPN address often has a subnet of one, which says nothing about where its peers are.
    if opening.over_vpn:
        scope = f'destination address="{opening.interface.address}"'
    else:
        scope = f'source address="{opening.subnet}"'
    return f'rule family="ipv4" {scope} port port="{opening.port}" protocol="{opening.protocol}" accept'


def _allows(listing: str, opening: Opening) -> bool:
    ports = " ".join(re.findall(r"(?m)^ +ports:(.*)$", listing))
    is_open = any(map(opening.is_among, re.findall(rf"([\d-]+)/{opening.protocol}", ports)))
    return is_open or "target: ACCEPT" in listing or _rule(opening) in listing


def _may_block(listing: str, opening: Opening) -> bool:
    """A rule that refuses outranks one that accepts."""
    for rule in re.findall(r"(?m)^\s*(rule .*\b(?:reject|drop)\b.*)$", listing):
        if port := re.search(r' port port="([\d-]+)" protocol="(\w+)"', rule):
            if port[2] == opening.protocol and opening.is_among(port[1]):
                return True
        elif not re.search(r'family="ipv6"| service name=| icmp-', rule):
            return True
    return False
