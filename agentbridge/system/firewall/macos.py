"""The macOS application firewall, which knows programs but neither ports nor networks."""

import re
import shlex

import psutil

from agentbridge.system.firewall.openings import Finding
from agentbridge.system.tools import ask

TOOL = "/usr/libexec/ApplicationFirewall/socketfilterfw"


def inspect(tool: str = TOOL) -> Finding:
    # Not sys.executable: a framework build of Python hands over to a bundle, and the firewall lists the bundle.
    program = re.sub(r"(?<=\.app)/Contents/MacOS/[^/]+$", "", psutil.Process().exe())
    commands = [shlex.join(["sudo", tool, action, program]) for action in ("--add", "--unblockapp")]
    explanation = (
        "These let this Python accept connections. macOS cannot limit that to a port or a network, "
        "so bind agent-bridge to one address if this Mac joins networks that you do not trust."
    )
    state = ask(tool, "--getglobalstate") or ""
    if "State = 0" in state:
        return Finding(True, "The macOS firewall is off.")
    if "State = 2" in state:
        detail = "The macOS firewall blocks all incoming connections."
        return Finding(False, detail, [shlex.join(["sudo", tool, "--setblockall", "off"]), *commands], explanation)
    if re.search(rf": +{re.escape(program)}\s+\( ?Allow incoming", ask(tool, "--listapps") or ""):
        return Finding(True, f"The macOS firewall allows {program}.", commands, explanation)
    return Finding(False, f"The macOS firewall does not list {program} as allowed.", commands, explanation)
