"""Looking back at mail, read or not."""

import contextlib
import json
import time

import click

from agentbridge import limits
from agentbridge.cli.common import Invocation, standard
from agentbridge.cli.completion import peer_names
from agentbridge.cli.letters import letter
from agentbridge.client import Client, Document
from agentbridge.errors import NotRunning
from agentbridge.mail.copies import fold
from agentbridge.results import PastMessage

_FOLLOW_SECONDS = 0.2


@click.command()
@click.option("--conversation", metavar="ID", help="Only this conversation.")
@click.option("--peer", metavar="NAME", shell_complete=peer_names, help="Only mail from or to this peer or PC.")
@click.option("--search", metavar="TEXT", help='Only mail with all these words, "phrases" and prefixes*.')
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="How many to show.")
@click.option("--before", type=click.IntRange(1), metavar="SEQ", help="Show older mail, as the last page says.")
@click.option("--follow", "-f", is_flag=True, help="Go on showing mail as it comes, until Ctrl+C.")
@standard
def history(cli: Invocation, limit: int, before: int | None, follow: bool, **filters: str | None) -> None:
    """Show the latest mail of everyone on this PC, read or not.

    Nothing is marked read. With --follow and --json, each line is a document with the next messages.
    """
    if follow and before:
        raise click.UsageError("--before shows older mail and --follow newer. Give one of them.")
    with cli.connect() as client:
        messages, more = _latest(client, limit, before, filters)
        if follow:
            with contextlib.suppress(KeyboardInterrupt):
                _follow(cli, _show(cli, client, messages) or 0, filters)
            return
        letters = "" if cli.as_json else _letters(client, messages)
    older = [f"For older mail, add --before {messages[0]['seq']}.\n"] if more else []
    nothing = "No mail matches." if before or any(filters.values()) else "There is no mail yet."
    if filters["search"]:
        nothing += " Words match whole, unless they end in *."
    cli.report({"messages": messages, "more": more}, *older, letters or nothing)


def _latest(client: Client, limit: int, before: int | None, filters: Document) -> tuple[list[PastMessage], bool]:
    pages, more = [], True
    while limit and more:
        page = client.call("history", limit=min(limit, limits.INBOX_PAGE), before=before, **filters)
        pages.append(page["messages"])
        limit, more = limit - len(pages[-1]), page["more"]
        before = pages[-1][0]["seq"] if more else None
    return [message for page in reversed(pages) for message in page], more


def _follow(cli: Invocation, after: int, filters: Document) -> None:
    while True:
        with contextlib.suppress(NotRunning), cli.connect() as client:
            try:
                while True:
                    page = client.call("history", after=after, limit=limits.INBOX_PAGE, **filters)
                    after = _show(cli, client, page["messages"]) or after
                    time.sleep(0 if page["more"] else _FOLLOW_SECONDS)
            except NotRunning:
                cli.warn("The broker has stopped. This goes on when it is back.")
        time.sleep(_FOLLOW_SECONDS)


def _show(cli: Invocation, client: Client, messages: list[PastMessage]) -> int | None:
    """Return the seq of the last one."""
    if not messages:
        return None
    # There is no end at which to report one document, so JSON goes out as lines of text.
    Invocation(cli.home, as_json=False).say(
        json.dumps({"messages": messages}) if cli.as_json else f"{_letters(client, messages)}\n"
    )
    return messages[-1]["seq"]


def _letters(client: Client, messages: list[PastMessage]) -> str:
    return "\n\n".join(letter(client, each, f"From {each['from']['name']} to {each['to']}") for each in fold(messages))
