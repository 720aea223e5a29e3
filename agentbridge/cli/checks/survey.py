"""Which checks apply, in the order that their findings are best mended."""

import sys
from collections.abc import Iterator

from agentbridge import config
from agentbridge.cli.checks import agents, broker, listener, others, storage
from agentbridge.cli.checks.result import Check, failed
from agentbridge.client import Client, Document
from agentbridge.errors import BridgeError, NotRunning, ShutOut
from agentbridge.home import Home

# Longer than an echo may take, so that a silent PC is not mistaken for a silent broker.
_PATIENCE_SECONDS = 10


def survey(home: Home) -> Iterator[Check]:
    if shut_out := storage.check_access(home):
        yield shut_out
        return
    status = facts = None
    pairings = []
    try:
        with Client(home, timeout=_PATIENCE_SECONDS) as client:
            status, facts = client.call("status"), client.call("network")
            if facts["enabled"]:
                pairings = others.check_pairings(client, facts)
    except ShutOut as error:
        # Every other finding would describe the sandbox, and not the PC.
        yield failed("broker", str(error))
        return
    except NotRunning:
        pass
    yield broker.check_broker(home, status)
    yield storage.check_permissions(home)
    yield storage.check_keys(home)
    yield from _settings_and_listener(home, facts)
    if facts and facts["enabled"]:
        yield others.check_discovery(facts)
        if sys.platform == "darwin":
            yield others.check_local_network_permission(facts)
    yield from pairings
    if facts and facts.get("refused"):
        yield others.check_refusals(facts)
    yield storage.check_hard_links(home)
    yield storage.check_free_space(home)
    yield from agents.check_agents(home)
    yield agents.check_node_plugin(home)
    if left_behind := storage.check_node_transfers(home):
        yield left_behind


def _settings_and_listener(home: Home, facts: Document | None) -> Iterator[Check]:
    try:
        settings = config.load(home.config).network
    except BridgeError as error:
        yield failed("config", str(error))
        return
    yield broker.check_config(home, settings, facts)
    if not settings.enabled:
        yield failed("networking", "It is off. Run `agent-bridge connect`, or `agent-bridge configure --enable`.")
        return
    yield listener.check_bind(settings, facts["paired"] if facts else [])
    yield listener.check_port(settings, facts)
    yield listener.check_firewall(settings, facts)
