"""Messages as a person reads them."""

__lazy_modules__ = ["agentbridge.results"]


from agentbridge.cli import formats
from agentbridge.cli.progress import contents
from agentbridge.client import Client
from agentbridge.errors import NotFound
from agentbridge.results import Message
from agentbridge.text import one_line, printable


def letter(client: Client, message: Message, route: str) -> str:
    """`route` begins the heading. The body is indented, so that nothing in it can pass for another heading."""
    age = f" ({formats.duration(message['lateMs'])} ago)" if message.get("lateMs") else ""
    thread = [f"id {message['id']}", f"conversation {message['conversationId']}"]
    if message.get("replyTo"):
        thread.append(f"in reply to {message['replyTo']}")
    heading = [f"{route}, {formats.moment(message['createdAt'])}{age}", ", ".join(thread)]
    body = printable(_transfer_news(client, message) or message["body"]).rstrip("\n").split("\n")
    return "\n".join([*map(one_line, heading), *(f"    {line}" for line in body)])


def _transfer_news(client: Client, message: Message) -> str | None:
    """A transfer's notice in plain words. Its first paragraph has the Node broker's format, which suits programs."""
    if "notice" not in message or not (id := message["notice"].get("transferId")):
        return None
    try:
        transfer = client.transfer(id)
    except NotFound:
        return None
    inbox, status, done, total = transfer.get("inbox"), transfer["status"], transfer["bytes"], transfer["totalBytes"]
    is_sender, project = transfer["direction"] == "send", transfer.get("project")
    peer = f"{'to' if is_sender else 'from'} {transfer['peer']}"
    if status == "completed":
        what = "a project" if project else formats.files(transfer["files"], done)
        lines = [f"{'Sent' if is_sender else 'Received'} {what} {peer}."]
    else:
        state = {"failed": "failed", "cancelled": "was cancelled"}.get(status, f"is {status}")
        reached = f" at {formats.size(done)} of {formats.size(total)}" if total else ""
        lines = [f"The transfer {peer} {state}{reached}."]
    if transfer.get("error"):
        lines.append(one_line(transfer["error"]))
    if inbox and (status == "completed" or transfer["files"]):
        lines.append(f"Folder: {inbox}")
    if project or status != "completed" or "skipped" in transfer:
        # The note follows whole.
        lines += contents({**transfer, "message": ""})
    if project and status == "completed" and not is_sender:
        lines.append(f"Apply it with `agent-bridge apply {id}`, or read changes.diff in that folder.")
    return "\n".join(lines) + "".join(message["body"].partition("\n\n")[1:])
