"""The broker's answers, put for a model."""

import json

from agentbridge.agents.handover import Part
from agentbridge.agents.tools.envelopes import PAGE_LINES
from agentbridge.agents.tools.glossary import for_tools
from agentbridge.agents.tools.quoting import one_line, quoted
from agentbridge.client import Document

_RECIPIENTS_NAMED = 20
_NOTE_CHARACTERS = 3000
_CUTS_NAMED = 3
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
    meaning = one_line(for_tools(result["note"]))[:_NOTE_CHARACTERS] if "note" in result else _STATES[result["state"]]
    return "\n".join(
        [
            f"Message {result['id']} is {result['state']}. {meaning}",
            f"To: {_recipients(result['states'])}",
            f"conversation_id: {quoted(result['conversationId'])}",
        ]
    )


def fates(copies: list[Document]) -> str:
    first = copies[0]
    if len(copies) > 1:
        return f"Message {first['id']} went to {_recipients(copies)}."
    # The other PC words its own refusal.
    reason = f" The reason given: {quoted(first['error'], 600)}" if first.get("error") else ""
    return f"Message {first['id']} is {first['state']}. {_STATES[first['state']]}{reason}"


def _recipients(copies: list[Document]) -> str:
    if len(copies) == 1:
        return str(copies[0]["to"])
    # Where the list is cut, those who lack the message matter most.
    ordered = sorted(copies, key=lambda copy: copy["state"] in ("delivered", "read"))
    named = ", ".join(f"{copy['to']} ({copy['state']})" for copy in ordered[:_RECIPIENTS_NAMED])
    others = len(copies) - _RECIPIENTS_NAMED
    return f"{named} and {others} more" if others > 0 else named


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
        "waiting for its user's approval" if peer.get("activity") == "approval" else peer.get("activity"),
        not peer.get("wakeAvailable") and "cannot be woken",
        peer["cwd"] and f"in {quoted(peer['cwd'])}",
    ]
    return f"- {peer['name']}: {', '.join(fact for fact in facts if fact)}"


def empty_inbox(id: str | None, quiet: int) -> str:
    if id:
        return f"No unread message has the id {quoted(id)}. `history` shows mail that has been read."
    hidden = f" Acknowledgements and progress reports ({quiet}) show with include_quiet=true." if quiet else ""
    return f"No unread messages.{hidden}"


def continuation(part: Part, mailbox: str | None, *, peeking: bool) -> str:
    arguments = {"id": part.message["id"], "offset": part.end, "mailbox": mailbox, "mark_read": not peeking and None}
    call = json.dumps({name: value for name, value in arguments.items() if value is not None})
    return f"This message continues. For its next part, call `inbox` with {call}."


def empty_history(search: str | None, *, filtered: bool) -> str:
    if search:
        return f"No mail of this folder matches {quoted(search)}. Words match whole, unless they end in *."
    return "No mail of this folder matches." if filtered else "This folder has no mail yet."


def rest_of_history(parts: list[Part], has_older: bool) -> list[str]:
    cut = [json.dumps({"id": part.message["id"], "offset": part.end}) for part in parts if not part.is_last]
    remarks = [
        cut and f"For the rest of a message that was cut, call `history` with {' or '.join(cut[:_CUTS_NAMED])}.",
        has_older and f"For older mail, call `history` again with before={parts[0].message['seq']}.",
    ]
    return [remark for remark in remarks if remark]
