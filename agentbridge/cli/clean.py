"""Freeing disk space, after showing what would go."""

import contextlib
import shutil
import time

import click

from agentbridge.cli import formats
from agentbridge.cli.common import Failure, Invocation, standard
from agentbridge.client import Client, Document
from agentbridge.errors import NotRunning
from agentbridge.limits import MIB

_NOUNS = {
    "messages": "finished message",
    "transfers": "ended transfer",
    "inbox": "inbox folder",
    "projects": "stored project",
}
_SHRINKING = "To shrink the file, stop the broker and clean again, with a few times the rest of it free on the disk."


@click.command()
@click.option(
    "--older-than", type=click.FloatRange(0), default=30, show_default=True, metavar="DAYS", help="Keep what is newer."
)
@click.option("--inbox", is_flag=True, help="Delete received files too.")
@click.option("--mailbox", metavar="NAME", help="Delete only the unread mail, of any age, of a name that has left.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@standard
def clean(cli: Invocation, older_than: float, inbox: bool, mailbox: str | None, dry_run: bool, yes: bool) -> None:
    """Delete old mail, what is left of ended transfers, and stored projects that are no longer used.

    Unread and queued mail and unfinished transfers stay, and so do received files unless you give --inbox. This works
    on a full disk, and whether or not a broker runs.
    """
    if mailbox is not None and (inbox or not (mailbox := mailbox.strip())):
        raise click.UsageError("--mailbox takes a name, and does not go with --inbox.")
    nouns = {"messages": "unread message"} if mailbox else _NOUNS
    which = f"waiting for {mailbox}" if mailbox else f"older than {older_than:g} {'day' if older_than == 1 else 'days'}"
    due = _clean(cli, older_than, inbox, mailbox, apply=False)
    items = [
        f"  {formats.count(due[kind]['count'], noun)}, {formats.size(due[kind]['bytes'])}"
        for kind, noun in nouns.items()
        if due[kind]["count"]
    ]
    if unused := due["messages"].get("unusedBytes"):
        items.append(f"  unused space in the database, {formats.size(unused)}")
    if not items:
        _report(cli, due, False, f"No mail is {which}." if mailbox else f"Nothing {which} can go.")
        return
    cli.say(f"These are {which}:", *items)
    if dry_run or not (yes or cli.confirm("Delete them?")):
        _report(cli, due, False, "Nothing was deleted.")
        return
    gone = _clean(cli, older_than, inbox, mailbox, apply=True)
    left = gone["messages"].get("unusedBytes", 0)
    size = sum(gone[kind]["bytes"] for kind in nouns) + max(0, (unused or 0) - left)
    advice = [f"{formats.size(left)} stays inside the database, for new mail. {_SHRINKING}"] if left else []
    _report(cli, gone, True, f"Deleted {formats.size(size)}.", *advice)


def _report(cli: Invocation, amounts: Document, deleted: bool, *lines: str) -> None:
    if error := amounts["messages"].get("error"):
        cli.say(*lines if deleted else ())
        advice = " It needs about 1 MiB free to work in." if shutil.disk_usage(cli.home.path).free < MIB else ""
        raise Failure(f"Mail could not be cleaned. {error}{advice}", {**amounts, "deleted": deleted})
    cli.report({**amounts, "deleted": deleted}, *lines)


def _clean(cli: Invocation, days: float, inbox: bool, mailbox: str | None, *, apply: bool) -> Document:
    from agentbridge.mail.sql import cleaning as mail
    from agentbridge.projects import cleaning as projects

    before = (time.time() - days * 24 * 3600) * 1000
    with contextlib.ExitStack() as held:
        client = _broker_or_its_lock(cli, held)
        # First, since newer sends of a project may rest on old folders of the inbox.
        stores = {} if mailbox else {"projects": projects.clean(cli.home, before, apply, inbox)}
        if client:
            return client.call("clean", older_than_days=days, inbox=inbox, apply=apply, mailbox=mailbox) | stores
        from agentbridge.transfer import cleaning as transfers

        # Files go before mail, since deleting them takes no room.
        files = {} if mailbox else transfers.clean(cli.home, before, inbox, apply)
        return {"messages": mail.without_broker(cli.home.database, before, mailbox, apply=apply), **files, **stores}


def _broker_or_its_lock(cli: Invocation, held: contextlib.ExitStack) -> Client | None:
    """With no broker, the lock keeps one from starting meanwhile."""
    from filelock import FileLock, Timeout

    try:
        return held.enter_context(cli.connect())
    except NotRunning:
        if cli.home.path.is_dir():
            with contextlib.suppress(Timeout):
                held.enter_context(FileLock(cli.home.lock, mode=0o600, blocking=False))
                return None
        raise
