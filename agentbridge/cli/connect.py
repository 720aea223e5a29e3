"""The `connect` command. Its steps are in `guided`."""

import click

from agentbridge.cli.common import Invocation, standard
from agentbridge.errors import BridgeError


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Save the settings without asking. Never changes the firewall.")
@standard
def connect(cli: Invocation, yes: bool) -> None:
    """Set this PC up and pair it with another, step by step.

    Run it on both PCs: one shows a code, and you type that on the other. It starts the broker if need be.
    """
    from agentbridge.cli.guided.flow import guide

    try:
        guide(cli, yes=yes)
    except click.Abort:
        raise BridgeError("\nStopped before pairing. Run `agent-bridge connect` to try again.") from None
