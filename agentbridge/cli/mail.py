"""Who is online, and mail from and to `console`."""

__lazy_modules__ = ["agentbridge.results"]

import re
import sys

import click

from agentbridge import limits
from agentbridge.cli import formats
from agentbridge.cli.common import Invocation, standard
from agentbridge.cli.completion import peer_names
from agentbridge.cli.letters import letter
from agentbridge.client import Client, Document
from agentbridge.errors import BridgeError
from agentbridge.results import Message
from agentbridge.text import one_line

_MOST_BODY_BYTES = 4 * limits.BODY_CHARACTERS


class _TakesProse(click.Command):
    """Takes an argument such as "- first point" for the text, since no option has a space in its name."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        prose = [argument for argument in args if re.match(r"-[^=\s]*\s", argument)]
        if prose and "--" not in args:
            args = [*(argument for argument in args if argument not in prose), "--", *prose]
        ctx.allow_extra_args = True
        if super().parse_args(ctx, args) and not ctx.resilient_parsing:
            ctx.fail('Put quotes around a TEXT of several words, as in: agent-bridge send laptop/console "All done."')
        return []


@click.command()
@standard
def peers(cli: Invocation) -> None:
    """List who is online, here and on paired PCs."""
    online = cli.call("peers")
    cli.report(online, *peer_table(online["peers"]))


@click.command(cls=_TakesProse)
@click.argument("to", shell_complete=peer_names)
@click.argument("text")
@click.option("--reply-to", metavar="ID", help="The message that this one answers.")
@click.option("--conversation", metavar="ID", help="The conversation to continue or begin.")
@click.option("--no-wake", is_flag=True, help="Do not wake an idle agent for this message.")
@standard
def send(cli: Invocation, to: str, text: str, reply_to: str | None, conversation: str | None, no_wake: bool) -> None:
    """Send a message.

    TO is a name from `agent-bridge peers`, such as laptop/claude-app, or several with commas between them. An agent
    kind such as codex, or * for every agent, means those online on this PC, and laptop/codex or laptop/* those online
    there. Give - as TEXT to send stdin, unchanged.
    """
    body = _read_body() if text == "-" else text
    with cli.connect() as client:
        receipt = client.send(to, body, reply_to=reply_to, conversation=conversation, wake=not no_wake)
    states = [f"{each['to']}: {each['state']}" for each in receipt["states"]]
    route = f" {states[0]}." if len(states) == 1 else "".join(f"\n  {state}" for state in states)
    note = [one_line(receipt["note"])] if receipt.get("note") else []
    cli.report(receipt, f"Message {receipt['id']} to{route}", *note)


@click.command()
@click.argument("id", required=False)
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, metavar="N", help="How many to show.")
@standard
def sent(cli: Invocation, id: str | None, limit: int) -> None:
    """Show what became of sent mail, or of one message."""
    found = cli.call("sent", id=id, limit=limit)
    rows = [
        (message["id"], message["to"], message["state"], formats.ago(message["createdAt"]), message.get("error", ""))
        for message in found["messages"]
    ]
    cli.report(found, *formats.table(("ID", "TO", "STATE", "SENT", "ERROR"), rows) or ["No mail has been sent."])


@click.command()
@click.option("--wait", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Wait this long for mail.")
@click.option("--peek", is_flag=True, help="Leave the mail unread.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Show only the oldest N.")
@standard
def inbox(cli: Invocation, wait: float, peek: bool, limit: int | None) -> None:
    """Show unread mail, oldest first, and mark it read."""
    with cli.connect() as client:
        pages = _unread_pages(client, wait, limit or limits.SAFE_INTEGER)
        messages = [message for page in pages for message in page]
        letters = [] if cli.as_json else [letter(client, each, f"From {each['from']['name']}") for each in messages]
        cli.report({"messages": messages}, "\n\n".join(letters) or "No unread mail.")
        # Only now, so that mail which could not be written out is shown again.
        if not peek:
            for page in pages:
                client.mark_read(page)


def peer_table(online: list[Document]) -> list[str]:
    rows = [(peer["name"], peer["agent"], _remarks(peer), peer["cwd"]) for peer in online]
    return formats.table(("NAME", "AGENT", "STATE", "FOLDER"), rows) or ["Nobody is online."]


def _remarks(peer: Document) -> str:
    is_console = peer["name"].rpartition("/")[2] == "console"
    remarks = [
        "waits for approval" if peer.get("activity") == "approval" else peer.get("activity"),
        peer.get("jobParent") and f"job of {peer['jobParent']}",
        not (is_console or peer.get("wakeAvailable")) and "cannot be woken",
    ]
    return ", ".join(remark for remark in remarks if remark)


def _read_body() -> str:
    content = sys.stdin.buffer.read(_MOST_BODY_BYTES + 1)
    advice = "Send it as a file, with `agent-bridge send-files`."
    if len(content) > _MOST_BODY_BYTES:
        raise BridgeError(f"A message holds at most {limits.BODY_CHARACTERS:,} characters. {advice}")
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise BridgeError(f"The input is not UTF-8 text. {advice}") from None


def _unread_pages(client: Client, wait: float, wanted: int) -> list[list[Message]]:
    pages, after = [], 0
    while wanted and (page := client.inbox(wait=wait, limit=min(wanted, limits.INBOX_PAGE), after=after)):
        pages.append(page)
        wait, wanted, after = 0, wanted - len(page), page[-1]["seq"]
    return pages
