"""Who is online, and mail from and to `console`."""

import re
import sys

import click

from agentbridge import limits
from agentbridge.cli import formats
from agentbridge.cli.common import Invocation, standard
from agentbridge.cli.completion import peer_names
from agentbridge.client import Client, Document
from agentbridge.errors import BridgeError, NotFound
from agentbridge.text import one_line, printable

_MOST_BODY_BYTES = 4 * limits.BODY_CHARACTERS
_TRANSFER_NOTICE = r"files: \d+% · (\d{1,16}) / (\d{1,16}) bytes · ([a-z]+) · ([0-9a-f-]{36})( · .*)?"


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

    TO is a name from `agent-bridge peers`, such as laptop/claude-app. On this PC it may also be an agent kind, such
    as codex, or * for every agent. Give - as TEXT to send stdin, unchanged.
    """
    body = _read_body() if text == "-" else text
    with cli.connect() as client:
        receipt = client.send(to, body, reply_to=reply_to, conversation=conversation, wake=not no_wake)
    note = [one_line(receipt["note"])] if receipt.get("note") else []
    cli.report(receipt, f"Message {receipt['id']} to {', '.join(receipt['recipients'])}: {receipt['state']}.", *note)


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
        letters = [] if cli.as_json else [_letter(client, message) for message in messages]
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
        peer.get("activity"),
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


def _unread_pages(client: Client, wait: float, wanted: int) -> list[list[Document]]:
    pages, after = [], 0
    while wanted and (page := client.inbox(wait=wait, limit=min(wanted, limits.INBOX_PAGE), after=after)):
        pages.append(page)
        wait, wanted, after = 0, wanted - len(page), page[-1]["seq"]
    return pages


def _letter(client: Client, message: Document) -> str:
    """The body is indented, so that nothing in it can pass for another message's heading."""
    age = f" ({formats.duration(message['lateMs'])} ago)" if message.get("lateMs") else ""
    thread = [f"id {message['id']}", f"conversation {message['conversationId']}"]
    if message.get("replyTo"):
        thread.append(f"in reply to {message['replyTo']}")
    heading = [f"From {message['from']['name']}, {formats.moment(message['createdAt'])}{age}", ", ".join(thread)]
    body = printable(_transfer_news(client, message) or message["body"]).rstrip("\n").split("\n")
    return "\n".join([*map(one_line, heading), *(f"    {line}" for line in body)])


def _transfer_news(client: Client, message: Document) -> str | None:
    """A transfer's notice in plain words. Its body has the Node broker's format, which suits programs."""
    notice = re.fullmatch(_TRANSFER_NOTICE, message["body"])
    if not notice or message["conversationId"].removeprefix("files-progress-") != notice[4]:
        return None
    done, total, status, id, rest = notice.groups("")
    try:
        transfer = client.transfer(id)
    except NotFound:
        return None
    inbox = transfer.get("inbox")
    peer = f"{'from' if inbox else 'to'} {transfer['peer']}"
    if status == "completed":
        lines = [f"{'Received' if inbox else 'Sent'} {formats.files(transfer['files'], int(done))} {peer}."]
    else:
        state = {"failed": "failed", "cancelled": "was cancelled"}.get(status, f"is {status}")
        reached = f" at {formats.size(int(done))} of {formats.size(int(total))}" if int(total) else ""
        lines = [f"The transfer {peer} {state}{reached}."]
    if inbox:
        rest = rest.removeprefix(f" · {inbox}")
        if status == "completed" or transfer["files"]:
            lines.append(f"Folder: {inbox}")
    return "\n".join([*lines, rest.removeprefix(" · ")])
