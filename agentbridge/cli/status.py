"""Whether the broker runs, and what needs the person."""

import click

from agentbridge import __version__
from agentbridge.cli import formats
from agentbridge.cli.common import Failure, Invocation, standard
from agentbridge.client import Document
from agentbridge.errors import NotRunning
from agentbridge.text import one_line

_NAMED = 8


@click.command()
@standard
def status(cli: Invocation) -> None:
    """Show whether the broker runs, and what needs attention. Exits 1 if none runs."""
    try:
        facts = cli.call("status")
    except NotRunning as error:
        raise Failure(str(error), absent(cli)) from None
    report_running(cli, facts, *map(one_line, _news(facts)))


def report_running(cli: Invocation, facts: Document, *news: str) -> None:
    problems = list(facts["problems"])
    if facts["version"] != __version__:
        problems.append(
            f"The broker is version {facts['version']}, but this command is {__version__}. Run `agent-bridge restart`."
        )
    cli.report(
        {**facts, "problems": problems},
        f"The broker is running for {facts['home']} (version {facts['version']}, pid {facts['pid']}).",
        *(f"Problem: {problem}" for problem in problems),
        *news,
    )


def absent(cli: Invocation) -> Document:
    return {"running": False, "pid": None, "version": None, "home": str(cli.home.path)}


def _news(facts: Document) -> list[str]:
    lines = []
    if unread := facts.get("unread"):
        lines.append(f"console has {formats.count(unread, 'unread message')}. Run `agent-bridge inbox`.")
    lines += [f"{pc['name']} is not connected. {pc.get('detail', '')}".strip() for pc in facts.get("linksDown", [])]
    lines += [
        f"Queued for {each['pc']}: {formats.count(each['count'], 'message')}." for each in facts.get("queued", [])
    ]
    if names := facts.get("outOfWakes"):
        lines.append(f"Out of wakes for this hour (wake.perHour): {', '.join(names)}.")
    if left := facts.get("leftMail"):
        named = ", ".join(f"{each['name']} ({each['count']:,})" for each in left[:_NAMED])
        lines.append(f"Unread mail for names that are not online: {named}{' and more' if left[_NAMED:] else ''}.")
        lines.append("`agent-bridge history --peer NAME` shows it, and `agent-bridge clean --mailbox NAME` deletes it.")
    return lines
