"""Messages as a person reads them."""

from agentbridge.cli import formats
from agentbridge.client import Client, Document
from agentbridge.errors import NotFound
from agentbridge.text import one_line, printable


def letter(client: Client, message: Document, route: str) -> str:
    """`route` begins the heading. The body is indented, so that nothing in it can pass for another heading."""
    age = f" ({formats.duration(message['lateMs'])} ago)" if message.get("lateMs") else ""
    thread = [f"id {message['id']}", f"conversation {message['conversationId']}"]
    if message.get("replyTo"):
        thread.append(f"in reply to {message['replyTo']}")
    heading = [f"{route}, {formats.moment(message['createdAt'])}{age}", ", ".join(thread)]
    body = printable(_transfer_news(client, message) or message["body"]).rstrip("\n").split("\n")
    return "\n".join([*map(one_line, heading), *(f"    {line}" for line in body)])


def _transfer_news(client: Client, message: Document) -> str | None:
    """A transfer's notice in plain words. Its first paragraph has the Node broker's format, which suits programs."""
    if not (id := message.get("notice", {}).get("transferId")):
        return None
    try:
        transfer = client.transfer(id)
    except NotFound:
        return None
    inbox, status, done, total = transfer.get("inbox"), transfer["status"], transfer["bytes"], transfer["totalBytes"]
    peer = f"{'from' if inbox else 'to'} {transfer['peer']}"
    if status == "completed":
        lines = [f"{'Received' if inbox else 'Sent'} {formats.files(transfer['files'], done)} {peer}."]
    else:
        state = {"failed": "failed", "cancelled": "was cancelled"}.get(status, f"is {status}")
        reached = f" at {formats.size(done)} of {formats.size(total)}" if total else ""
        lines = [f"The transfer {peer} {state}{reached}."]
    if inbox and (status == "completed" or transfer["files"]):
        lines.append(f"Folder: {inbox}")
    if inbox and status == "completed" and (project := transfer.get("project")):
        lines.append(one_line(f"Project {project['name']}: {project['summary']}"))
        lines.append(f"Apply it with `agent-bridge apply {id}`, or read changes.diff in that folder.")
    if transfer.get("error"):
        lines.append(one_line(transfer["error"]))
    return "\n".join(lines) + "".join(message["body"].partition("\n\n")[1:])
