"""Checks on the coding agents' side."""

from agentbridge.agents.install import node_plugin_traces, registrations
from agentbridge.cli.checks.result import Check, failed, passed
from agentbridge.home import Home


def check_agents(home: Home) -> list[Check]:
    """Nobody needs all of the clients, so one that is absent is no fault."""
    return [Check(each.name, each.complete or not each.found, each.detail) for each in registrations(home)]


def check_node_plugin(home: Home) -> Check:
    if traces := node_plugin_traces(home):
        return failed("node plugin", *traces, "It has the same tools, home and ports, so keep only one of the two.")
    return passed("node plugin", "No sign of it.")
