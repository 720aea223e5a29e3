"""ufw, as on Ubuntu."""

import re
import shlex
from pathlib import Path

from agentbridge.system.firewall.openings import Finding, Opening, listed
from agentbridge.system.tools import ask

# Anyone may read this, whereas `ufw status` is for root.
SETTINGS = Path("/etc/ufw/ufw.conf")


def inspect(openings: list[Opening], settings: Path = SETTINGS) -> Finding | None:
    """None unless ufw is on."""
    try:
        if not re.search(rb"""(?im)^ENABLED=["']?yes""", settings.read_bytes()):
            return None
    except OSError:
        return None
    commands = list(dict.fromkeys(map(_command, openings)))
    explanation = f"These let in {listed(openings)}. To undo one, put `delete` before `allow`."
    status = ask("ufw", "status", "verbose")
    if status is None:
        return Finding(False, "ufw is on, and only root can read its rules.", commands, explanation)
    if "Status: inactive" in status:
        return None
    if missing := [opening for opening in openings if not _allows(status, opening)]:
        return Finding(False, f"ufw is on, and shows no rule that lets in {listed(missing)}.", commands, explanation)
    return Finding(True, f"ufw allows {listed(openings)}.", commands, explanation)


def _command(opening: Opening) -> str:
    origin = ["on", opening.interface.name] if opening.over_vpn else ["from", opening.subnet]
    target = ["to", "any", "port", str(opening.port), "proto", opening.protocol]
    return shlex.join(["sudo", "ufw", "allow", "in", *origin, *target, "comment", "agent-bridge"])


def _allows(status: str, opening: Opening) -> bool:
    """The first rule that covers the whole opening decides, and otherwise the default."""
    ports = rf"(?:(\d[\d,:]*)(?:/{opening.protocol})?|Anywhere)(?: on {re.escape(opening.interface.name)})?"
    source = "Anywhere" if opening.over_vpn else f"(?:Anywhere|{re.escape(opening.subnet)})"
    rules = re.findall(rf"(?m)^{ports} +(\w+) IN +{source} *(?:#.*)?$", status)
    verdict = next((verdict for among, verdict in rules if not among or opening.is_among(among)), None)
    return verdict in ("ALLOW", "LIMIT") if verdict else "allow (incoming)" in status
