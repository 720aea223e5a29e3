"""What the person should know about the mail that waits."""

from collections import Counter
from collections.abc import Container
from sqlite3 import Connection

from agentbridge.mail.sql import backlog, store
from agentbridge.peers.sessions import CONSOLE
from agentbridge.wire.schema import Document

_LISTED = 100


def what_waits(db: Connection, online: Container[str], pcs: dict[str, str]) -> tuple[Document, list[str]]:
    """A job. Return `{unread, queued, leftMail}`, and a problem for each full mailbox. `pcs` has names by id."""
    messages: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    queued, problems = [], []
    for each in backlog.everything(db):
        if each.destination:
            if not each.recipient and each.destination in pcs:
                queued.append({"pc": pcs[each.destination], "count": each.messages})
            continue
        if each.recipient and each.recipient not in online:
            messages[each.recipient] += each.messages
            sizes[each.recipient] += each.size
        if each.is_full and (each.origin in pcs or not each.origin):
            problems.append(_full(each.recipient, pcs.get(each.origin), each.recipient in online))
    left = [{"name": name, "count": count, "bytes": sizes[name]} for name, count in messages.most_common(_LISTED)]
    return {"unread": store.count_unread(db, CONSOLE), "queued": queued, "leftMail": left}, problems[:_LISTED]


def _full(name: str, pc: str | None, is_online: bool) -> str:
    what = f"The mailbox of {name} is full" if name else "The mailboxes are full"
    effect = f"so {pc} is holding back its mail" if pc else "so it takes no more from this PC"
    if is_online:
        return f"{what}, {effect}. That ends as soon as some is read."
    return f"{what}, {effect}. Discard what nobody will read with `agent-bridge clean --mailbox {name or 'NAME'}`."
