"""firewalld, as on Fedora, RHEL and openSUSE."""

import shlex

from agentbridge.system.firewall.openings import Finding, Opening, listed
from agentbridge.system.tools import ask


def inspect(openings: list[Opening]) -> Finding | None:
    """None unless firewalld is running."""
    default_zone = ask("firewall-cmd", "--get-default-zone")
    if default_zone is None:
        return None
    commands, missing = [], []
    for opening in openings:
        zone = (ask("firewall-cmd", f"--get-zone-of-interface={opening.interface.name}") or default_zone).strip()
        add = ["sudo", "firewall-cmd", "--permanent", f"--zone={zone}", f"--add-rich-rule={_rule(opening)}"]
        commands.append(shlex.join(add))
        if not _allows(zone, opening):
            missing.append(opening)
    commands = [*dict.fromkeys(commands), "sudo firewall-cmd --reload"]
    explanation = f"These let in {listed(openings)}. To undo one, use --remove-rich-rule."
    if any(opening.over_vpn for opening in openings):
        explanation += " A rule cannot name an interface, so it names the VPN's zone and this PC's address there."
    if missing:
        return Finding(False, f"firewalld is running, and shows no rule for {listed(missing)}.", commands, explanation)
    return Finding(True, f"firewalld allows {listed(openings)}.", commands, explanation)


def _rule(opening: Opening) -> str:
    # A VPN address often has a subnet of one, which says nothing about where its peers are.
    if opening.over_vpn:
        scope = f'destination address="{opening.interface.address}"'
    else:
        scope = f'source address="{opening.subnet}"'
    return f'rule family="ipv4" {scope} port port="{opening.port}" protocol="{opening.protocol}" accept'


def _allows(zone: str, opening: Opening) -> bool:
    queries = [f"--query-rich-rule={_rule(opening)}", f"--query-port={opening.port}/{opening.protocol}"]
    return zone == "trusted" or any(ask("firewall-cmd", f"--zone={zone}", query) for query in queries)
