"""Checks on finding and reaching other PCs. `facts` is the answer to `network`."""

from agentbridge.cli import formats
from agentbridge.cli.checks.result import Check, failed, passed
from agentbridge.cli.network import DUPLICATE
from agentbridge.client import Client, Document, Pending
from agentbridge.errors import BridgeError
from agentbridge.text import one_line


def check_pairings(client: Client, facts: Document) -> list[Check]:
    if not facts["paired"]:
        return [failed("pairings", "No PC is paired. Run `agent-bridge connect` on this PC and another.")]
    # Asked together, so that silent PCs cost one timeout between them.
    echoes = {pc["id"]: client.submit("verify", pc=pc["id"]) for pc in facts["paired"] if pc["connected"]}
    return [check_pairing(pc, facts, echoes.get(pc["id"])) for pc in facts["paired"]]


def check_pairing(pc: Document, facts: Document, echo: Pending | None) -> Check:
    name = f"pairing {pc['name']}"
    if pc.get("duplicate"):
        return failed(name, DUPLICATE)
    if pc.get("unlinked"):
        return failed(name, one_line(pc["lastError"]))
    if echo:
        try:
            return passed(name, f"Connected, and answers in {echo.result()['roundTripMs']:g} ms.")
        except BridgeError as error:
            return failed(name, one_line(str(error)), f"Run `agent-bridge doctor` on {pc['name']}.")
    since = f"Last connected {formats.ago(pc['lastConnectedAt'])}." if pc.get("lastConnectedAt") else "Not connected."
    cause = one_line(pc.get("lastError", f"Check that {pc['name']} is awake")).rstrip(".")
    return failed(name, since, f"{cause}.", _way_back(pc, facts))


def _way_back(pc: Document, facts: Document) -> str:
    name = pc["name"]
    if not pc.get("address"):
        relink = f"`agent-bridge relink {facts['config']['name']} ADDRESS`"
        return f"{name} dials this PC: run `agent-bridge doctor` there, and {relink} if this PC has moved."
    if pc.get("remedy"):
        return one_line(pc["remedy"])
    return f"If it is no longer at {one_line(pc['address'])}, run `agent-bridge relink {name} ADDRESS`."


def check_refusals(facts: Document) -> Check:
    """Anyone on the network can be refused, so this is news and no fault."""
    lines = [f"{each['host']}, {formats.ago(each['at'])}: {each['reason']}" for each in facts["refused"]]
    return passed("refused", "\n".join(map(one_line, lines)))


def check_discovery(facts: Document) -> Check:
    report = facts.get("discoveryDiagnostics")
    if not report:
        return passed("discovery", "Off. Pairing by address works without it.")
    problems = [report["error"]] if "error" in report else []
    problems += [f"On {one_line(each['name'])}: {each['error']}" for each in report["interfaces"] if "error" in each]
    if problems:
        advice = "Look for a firewall, VPN or program in the way, or run `agent-bridge configure --no-discovery`."
        return failed("discovery", *problems, advice)
    if not report["interfaces"]:
        advice = "Join one, or run `agent-bridge configure --no-discovery`."
        return failed("discovery", "This PC is on no local network.", advice)
    announcing = ", ".join(each["address"] for each in report["interfaces"] if each["announcing"])
    voice = f"Announcing from {announcing}" if announcing else "Only listening"
    return passed("discovery", f"{voice}; {formats.count(len(facts['discovered']), 'other PC')} heard.")


def check_local_network_permission(facts: Document) -> Check:
    """macOS gives no way to ask. What it denies fails as if there were no route."""
    interfaces = facts.get("discoveryDiagnostics", {}).get("interfaces", [])
    errors = [each.get("error") for each in interfaces]
    errors += [pc.get("lastError") for pc in facts["paired"] if not pc["connected"]]
    if not any("no route to host" in error.lower() for error in errors if error):
        return passed("local network", "Nothing suggests that macOS denies access.")
    return failed(
        "local network",
        "macOS may be keeping the broker off the local network.",
        "In System Settings, under Privacy & Security > Local Network, allow Python and your terminal.",
        "Then run `agent-bridge restart`.",
    )
