"""Freeing disk space, after showing what would go."""

import click

from agentbridge.cli import formats
from agentbridge.cli.common import Invocation, standard
from agentbridge.client import Document

_KINDS = {"messages": "finished message", "transfers": "ended transfer", "inbox": "inbox folder"}


@click.command()
@click.option(
    "--older-than", type=click.FloatRange(0), default=30, show_default=True, metavar="DAYS", help="Keep what is newer."
)
@click.option("--inbox", is_flag=True, help="Delete received files too.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@standard
def clean(cli: Invocation, older_than: float, inbox: bool, dry_run: bool, yes: bool) -> None:
    """Delete old mail and what is left of ended transfers.

    Unread and queued mail and unfinished transfers always stay. Received files stay unless you give --inbox.
    """
    with cli.connect() as client:
        due = client.call("clean", older_than_days=older_than, inbox=inbox)
        age = f"older than {older_than:g} {'day' if older_than == 1 else 'days'}"
        if not _items(due):
            cli.report({**due, "deleted": False}, f"Nothing {age} can go.")
            return
        cli.say(f"These are {age}:", *_items(due))
        if dry_run or not (yes or cli.confirm("Delete them?")):
            cli.report({**due, "deleted": False}, "Nothing was deleted.")
            return
        gone = client.call("clean", older_than_days=older_than, inbox=inbox, apply=True)
    cli.report({**gone, "deleted": True}, f"Deleted {formats.size(sum(gone[kind]['bytes'] for kind in _KINDS))}.")


def _items(amounts: Document) -> list[str]:
    return [
        f"  {formats.count(amounts[kind]['count'], noun)}, {formats.size(amounts[kind]['bytes'])}"
        for kind, noun in _KINDS.items()
        if amounts[kind]["count"]
    ]
