"""Windows Defender Firewall. A rule's name says all that it allows, so finding the name is finding the rule."""

import json
import re
from typing import Any

import psutil

from agentbridge.errors import BridgeError
from agentbridge.system.firewall.openings import Finding, Opening
from agentbridge.system.tools import ask, powershell, powershell_text, run

_CONSENT_SECONDS = 180

_SURVEY = """
$inbound = Get-NetFirewallRule -PolicyStore ActiveStore -Direction Inbound -Enabled True
$blocks = $inbound | Where-Object Action -eq Block
ConvertTo-Json -Compress @{
    on = [bool](Get-NetFirewallProfile -PolicyStore ActiveStore | Where-Object Enabled -eq True)
    rules = @($inbound | Where-Object Action -eq Allow | ForEach-Object Name)
    blocked = @($blocks | Get-NetFirewallApplicationFilter | ForEach-Object Program)
    public = @(Get-NetConnectionProfile | Where-Object NetworkCategory -eq Public | ForEach-Object InterfaceAlias)
}
"""


def inspect(openings: list[Opening]) -> Finding:
    answer = ask(*powershell(_SURVEY))
    return judge(json.loads(answer) if answer else None, openings, psutil.Process().exe())


def judge(state: dict[str, Any] | None, openings: list[Opening], program: str) -> Finding:
    def finding(allowed: bool, detail: str) -> Finding:
        scope = "over the VPN" if openings[0].over_vpn else "from the local subnet, on private and domain networks"
        explanation = f"These need an administrator's PowerShell. They let other PCs in only {scope}."
        return Finding(allowed, detail, commands(openings), explanation)

    if state is None:
        return finding(False, "The rules of Windows Firewall cannot be read.")
    if not state["on"]:
        return Finding(True, "Windows Firewall is off.")
    problems = []
    if any(_name(opening) not in state["rules"] for opening in openings):
        problems.append("Windows Firewall has no rule for agent-bridge yet.")
    if program.lower() in (str(each).lower() for each in state["blocked"]):
        problems.append(f"A rule blocks {program}, and outranks ours: delete it under Inbound Rules in wf.msc.")
    for name in dict.fromkeys(opening.interface.name for opening in openings if not opening.over_vpn):
        if name in state["public"]:
            problems.append(f"{name} is a public network, where our rules do not apply: make it private in Settings.")
    return finding(not problems, " ".join(problems) or "Windows Firewall has the rules for agent-bridge.")


def commands(openings: list[Opening]) -> list[str]:
    """Each rule is removed first, so that the commands can be run twice."""
    lines = []
    for name, opening in {_name(opening): opening for opening in openings}.items():
        if opening.over_vpn:
            literally = re.sub(r"[][*?`]", r"`\g<0>", opening.interface.name)
            scope = f"-InterfaceAlias {powershell_text(literally)} -Profile Any"
        else:
            scope = "-RemoteAddress LocalSubnet -Profile Private,Domain"
        lines += [
            f"Remove-NetFirewallRule -Name {name} -ErrorAction SilentlyContinue",
            f"New-NetFirewallRule -Name {name} -DisplayName {name} -Group agent-bridge -Direction Inbound "
            f"-Action Allow -Protocol {opening.protocol.upper()} -LocalPort {opening.port} {scope}",
        ]
    return lines


def add_rules(openings: list[Opening]) -> None:
    program, *arguments = powershell("\n".join(commands(openings)))
    elevate = (
        f"$child = Start-Process {powershell_text(program)} -ArgumentList {powershell_text(' '.join(arguments))} "
        "-Verb RunAs -WindowStyle Hidden -Wait -PassThru\n"
        "if ($child.ExitCode) { throw 'Windows refused the rules' }"
    )
    try:
        run(*powershell(elevate), seconds=_CONSENT_SECONDS)
    except BridgeError as error:
        raise BridgeError(f"{error} Accept the Windows prompt, or run the commands as an administrator.") from None


def _name(opening: Opening) -> str:
    scope = re.sub(r"(?a)\W", "_", opening.interface.name) if opening.over_vpn else "LocalSubnet"
    return f"agent-bridge-{opening.protocol.upper()}-{opening.port}-{scope}"
