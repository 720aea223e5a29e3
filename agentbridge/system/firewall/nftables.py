"""Plain nftables.

A packet must pass every chain on the input hook, so a table of our own could not overrule a drop elsewhere. The rules
go at the head of each chain that filters, and are known again by their comments.
"""

import json
import re
import shlex
from typing import Any

from agentbridge.errors import BridgeError
from agentbridge.system.firewall.openings import Finding, Opening, listed
from agentbridge.system.tools import ask

Chain = tuple[str, str, str]

# Where the /etc/nftables.conf of Debian and Arch filters.
_USUAL_CHAIN = ("inet", "filter", "input")
_GUESS = "They assume the usual table and chain, which `sudo nft list chains` will confirm."


def inspect(openings: list[Opening]) -> Finding:
    explanation = (
        f"These let in {listed(openings)} until the rules are next loaded. "
        "To keep them, add the same rules to /etc/nftables.conf."
    )
    listing = ask("nft", "--json", "list", "ruleset")
    if listing is None:
        if ask("systemctl", "is-active", "nftables") is None:
            return Finding(False, "ufw, firewalld and the nftables service are off. Other rules cannot be read.")
        detail = "nftables is on, and only root can read its rules."
        return Finding(False, detail, _commands([_USUAL_CHAIN], openings), f"{explanation} {_GUESS}")
    chains = _filtering_chains(json.loads(listing)["nftables"])
    if not chains:
        return Finding(True, "No nftables chain filters incoming traffic.")
    commands = _commands(list(chains), openings)
    if missing := [each for each in openings if any(_comment(each) not in comments for comments in chains.values())]:
        detail = f"nftables filters incoming traffic, and has no agent-bridge rule for {listed(missing)}."
        return Finding(False, detail, commands, explanation)
    return Finding(True, f"nftables allows {listed(openings)}.", commands, explanation)


def _filtering_chains(ruleset: list[dict[str, Any]]) -> dict[Chain, list[str | None]]:
    """The comments on the rules of each IPv4 input chain that might drop something."""
    rules = [item["rule"] for item in ruleset if "rule" in item]
    chains = {}
    for chain in (item["chain"] for item in ruleset if "chain" in item):
        if chain.get("hook") == "input" and chain["type"] == "filter" and chain["family"] in ("ip", "inet"):
            place = (chain["family"], chain["table"], chain["name"])
            own = [rule.get("comment") for rule in rules if (rule["family"], rule["table"], rule["chain"]) == place]
            if own or chain["policy"] == "drop":
                chains[place] = own
    return chains


def _commands(chains: list[Chain], openings: list[Opening]) -> list[str]:
    rules = (f"insert rule {' '.join(chain)} {_rule(opening)}" for chain in chains for opening in openings)
    return [shlex.join(["sudo", "nft", rule]) for rule in dict.fromkeys(rules)]


def _rule(opening: Opening) -> str:
    # nft has no way to escape either character.
    if opening.over_vpn and re.search(r'["*]', opening.interface.name):
        raise BridgeError("An nftables rule cannot name an interface with a quote or a star in its name. Rename it.")
    origin = f'iifname "{opening.interface.name}"' if opening.over_vpn else f"ip saddr {opening.subnet}"
    return f'{origin} {opening.protocol} dport {opening.port} accept comment "{_comment(opening)}"'


def _comment(opening: Opening) -> str:
    return f"agent-bridge {opening}"
