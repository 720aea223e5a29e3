"""Checks on whether other PCs can dial this one."""

import errno
import ipaddress

from agentbridge.cli import formats
from agentbridge.cli.checks.result import Check, failed, passed
from agentbridge.client import Document
from agentbridge.config import NetworkSettings
from agentbridge.system import firewall
from agentbridge.system.interfaces import interface_with
from agentbridge.system.ports import is_port_taken, listen_error, port_holder
from agentbridge.text import one_line

_LISTEN_EVERYWHERE = "`agent-bridge configure --bind 0.0.0.0`"


def check_bind(settings: NetworkSettings, paired: list[Document]) -> Check:
    error = listen_error(settings.bind, 0)
    if error and error.errno == errno.EADDRNOTAVAIL:
        advice = f"Bring that network up, or run {_LISTEN_EVERYWHERE}."
        return failed("bind", f"This PC does not have the address {settings.bind}.", advice)
    if not ipaddress.ip_address(settings.bind).is_loopback:
        return passed("bind", f"{settings.bind} is open to other PCs.")
    if paired and all(pc["connected"] for pc in _callers(paired)):
        return passed("bind", f"Only this PC can dial {settings.bind}, and no pairing needs more.")
    advice = f"If they should, run {_LISTEN_EVERYWHERE}. A PC that does the dialling needs no change."
    return failed("bind", f"Other PCs cannot dial {settings.bind}.", advice)


def check_port(settings: NetworkSettings, facts: Document | None) -> Check:
    another = "`agent-bridge configure --port PORT`"
    if facts and facts["enabled"]:
        if not facts["config"]["port"] and _callers(facts["paired"]):
            advice = f"Run `agent-bridge configure --port {facts['port']}`."
            return failed("port", "Port 0 picks a new port at each start, and paired PCs dial the old one.", advice)
        return passed("port", f"Listening on {formats.address(facts['config']['bind'], facts['port'])}.")
    if is_port_taken(settings.bind, settings.port):
        holder = one_line(port_holder(settings.port) or "another program or the system")
        return failed("port", f"TCP port {settings.port} is held by {holder}.", f"Stop that, or run {another}.")
    if facts:
        advice = "Mend the other findings, then run `agent-bridge configure`."
        return failed("port", f"The broker is not listening on TCP port {settings.port}.", advice)
    return passed("port", f"Nothing else holds TCP port {settings.port}.")


def check_firewall(settings: NetworkSettings, facts: Document | None) -> Check:
    facts = facts or {"paired": [], "discovered": []}
    dials_only = ipaddress.ip_address(settings.bind).is_loopback
    port = None if dials_only else facts.get("port") or settings.port
    # What has got through needs no rule, whatever can or cannot be read of the rules.
    callers = _callers(facts["paired"])
    if port and callers and all(pc["connected"] for pc in callers):
        return passed("firewall", "Every PC that dials this one gets through.")
    review = firewall.review(port, settings.discovery, interface_with(settings.bind))
    plan, status = review["plan"], review["status"]
    if status["state"] == "allowed" or not plan["commands"]:
        return passed("firewall", status["detail"])
    if dials_only and (facts["paired"] or facts["discovered"]):
        return passed("firewall", "This PC dials out, which needs no rule.")
    commands = "".join(f"\n  {command}" for command in plan["commands"])
    return failed("firewall", status["detail"], f"Read these, then run them:{commands}\n{plan['explanation']}")


def _callers(paired: list[Document]) -> list[Document]:
    """The paired PCs that dial this one."""
    return [pc for pc in paired if not pc.get("address") and not pc.get("unlinked")]
