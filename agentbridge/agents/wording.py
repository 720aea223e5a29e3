"""The broker's answers, put for a model."""

import json

from agentbridge.agents.framing import PAGE_LINES, inert, quoted
from agentbridge.agents.handover import Part
from agentbridge.client import Document

_RECIPIENTS_NAMED = 20
_STATES = {
    "queued": "It is saved on this PC, and goes out by itself once the other PC can be reached.",
    "stored": "Nobody of that name is online, so it waits for them.",
    "delivered": "It is in their inbox.",
    "read": "They have it.",
    "cancelled": "It was withdrawn.",
    "failed": "It was refused.",
    "expired": "The other PC was not reached in time, so it was never sent.",
    "unconfirmed": "It went out, but the other PC never confirmed it.",
}
UNDELIVERABLE = ("cancelled", "failed", "expired")


def sent(result: Document) -> str:
    recipients = ", ".join(result["recipients"][:_RECIPIENTS_NAMED])
    others = len(result["recipients"]) - _RECIPIENTS_NAMED
    more = f" and {others} more" if others > 0 else ""
    return f"{state(result)}\nTo: {recipients}{more}\nconversation_id: {quoted(result['conversationId'])}"


def state(message: Document) -> str:
    meaning = inert(message["note"]) if "note" in message else _STATES[message["state"]]
    # The other PC words its own refusal.
    reason = f" The reason given: {quoted(message['error'], 600)}" if message.get("error") else ""
    return f"Message {message['id']} is {message['state']}. {meaning}{reason}"


def peers(everyone: list[Document], own_name: str | None, offset: int, room: int) -> str:
    others = [peer for peer in everyone if peer["name"] != own_name]
    own = next((peer for peer in everyone if peer["name"] == own_name), {})
    unwakeable = "" if own.get("wakeAvailable") else " Mail does not wake you, so use `wait_for_message` for answers."
    lines = [f"You are {own_name}.{unwakeable} Also online (they report their own folders):"]
    for shown, peer in enumerate(others[offset:]):
        line = _peer(peer)
        room -= len(line.encode()) + 1
        if room < 0 or shown == PAGE_LINES:
            lines.append(f"There are more. Call `peers` with offset={offset + shown}.")
            break
        lines.append(line)
    return "\n".join(lines)


def _peer(peer: Document) -> str:
    if peer["name"].rpartition("/")[2] == "console":
        return f"- {peer['name']}: whoever uses the agent-bridge command there, person or agent; cannot be woken"
    facts = [
        peer["agent"],
        peer.get("jobParent") and f"job of {quoted(peer['jobParent'])}",
        peer.get("activity"),
        not peer.get("wakeAvailable") and "cannot be woken",
        peer["cwd"] and f"in {quoted(peer['cwd'])}",
    ]
    return f"- {peer['name']}: {', '.join(fact for fact in facts if fact)}"


def empty_inbox(id: str | None, quiet: int) -> str:
    if id:
        return f"No unread message has the id {quoted(id)}."
    hidden = f" Acknowledgements and progress reports ({quiet}) show with include_quiet=true." if quiet else ""
    return f"No unread messages.{hidden}"


def continuation(part: Part, mailbox: str | None, *, peeking: bool) -> str:
    arguments = {"id": part.message["id"], "offset": part.end, "mailbox": mailbox, "mark_read": not peeking and None}
    call = json.dumps({name: value for name, value in arguments.items() if value is not None})
    return f"This message continues. For its next part, call `inbox` with {call}."


def within(document: Document, room: int) -> str:
    """`document` as JSON. If that is too long, its longest list is shortened and `omitted` says by how much."""
    document = dict(document)
    while len(text := json.dumps(document).replace("<", "\\u003c")) > room:
        lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
        if not lists:
            break
        longest = max(lists, key=lambda name: len(json.dumps(lists[name])))
        omitted = document.setdefault("omitted", {})
        omitted[longest] = omitted.get(longest, 0) + 1 + len(lists[longest]) // 8
        document[longest] = lists[longest][: -1 - len(lists[longest]) // 8]
    return text
