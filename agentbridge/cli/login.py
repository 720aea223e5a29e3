"""The `service` commands."""

import click

from agentbridge.cli.common import Invocation, shared_options, standard
from agentbridge.system.login import login_item

_dry_run = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")


@click.group()
@shared_options
def service() -> None:
    """Start the broker whenever you log in."""


@service.command()
@_dry_run
@standard
def install(cli: Invocation, dry_run: bool) -> None:
    """Add a systemd user unit, launchd agent or Windows logon task."""
    item = login_item(cli.home)
    result = {"service": item.title, "definition": item.definition, "dryRun": dry_run}
    if dry_run:
        cli.report(result, f"This would install {item.title}:", "", item.definition.rstrip())
    else:
        item.install()
        cli.report(result, f"Installed {item.title}.", "The broker starts by itself from your next login.")


@service.command()
@_dry_run
@standard
def uninstall(cli: Invocation, dry_run: bool) -> None:
    """Remove what `service install` added."""
    item = login_item(cli.home)
    installed = item.is_installed()
    result = {"service": item.title, "removed": installed and not dry_run, "dryRun": dry_run}
    if not installed:
        cli.report(result, "The broker is not set to start at login.")
    elif dry_run:
        cli.report(result, f"This would remove {item.title}.")
    else:
        item.uninstall()
        cli.report(result, f"Removed {item.title}.", "A broker that is running goes on until `agent-bridge stop`.")
