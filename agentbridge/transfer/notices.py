"""What a peer here is told about its transfers."""

import uuid
from pathlib import Path

from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.notices import notice
from agentbridge.peers.sessions import NOTIFIER
from agentbridge.runtime import Runtime
from agentbridge.text import one_line
from agentbridge.transfer.record import Transfer
from agentbridge.wire.ids import new_id

_OUTCOME_IDS = uuid.UUID("8a0f3c0e-5d0b-4f43-9a55-0c1f6b1de2a7")
_LEFT_OUT_CHARACTERS = 2000


class Notices:
    def __init__(self, inbox: Path, mailboxes: Mailboxes, runtime: Runtime) -> None:
        self._inbox = inbox
        self._mailboxes = mailboxes
        self._runtime = runtime

    def line(self, transfer: Transfer) -> str:
        """The Node broker's format."""
        amount = f"{transfer.bytes} / {transfer.contents.bytes} bytes"
        left_out = one_line("; ".join(transfer.cover.skipped or ())[:_LEFT_OUT_CHARACTERS]) if transfer.ended else ""
        details = [transfer.folder_in(self._inbox), transfer.error, left_out and f"left out: {left_out}"]
        return " · ".join([f"files: {transfer.percent}%", amount, transfer.status, transfer.id, *filter(None, details)])

    async def tell_progress(self, transfer: Transfer) -> None:
        conversation = _progress_conversation(transfer)
        parts = (new_id(), transfer.own.name, conversation, self.line(transfer), self._runtime.now())
        await self._mailboxes.notify(notice("transfer-progress", *parts, transfer=transfer.id), supersedes=conversation)

    async def tell_outcome(self, transfer: Transfer) -> None:
        # Always the same id, so that nobody is told the same thing twice.
        id = str(uuid.uuid5(_OUTCOME_IDS, f"{transfer.id} {transfer.status}"))
        received = transfer.direction == "receive"
        body = "\n".join([self.line(transfer), *_more_about(transfer)])
        origin = (transfer.other, transfer.pc) if received else (NOTIFIER, None)
        letter = notice("transfer", id, transfer.own.name, transfer.id, body, self._runtime.now(), *origin, transfer.id)
        await self._mailboxes.notify(letter, supersedes=_progress_conversation(transfer))


def _more_about(transfer: Transfer) -> list[str]:
    """What follows the first blank line is the sender's note, and nothing else is."""
    contents, project, note = transfer.contents, transfer.cover.project, transfer.cover.message
    about = [one_line(f"Project {project.name}: {project.summary}")] if project else []
    if transfer.status != "completed":
        more = f" and {unnamed:,} more" if (unnamed := contents.name_count - len(contents.names)) else ""
        return about if project or not contents.names else [one_line(f"Files: {', '.join(contents.names)}{more}")]
    if transfer.direction == "send":
        return []
    if project:
        about.append(f"Apply it with `agent-bridge apply {transfer.id}`. The folder above has a diff to read.")
    return [*about, "", note] if note else about


def is_of_interest(transfer: Transfer) -> bool:
    """A peer that is fetched from has asked for nothing and has nothing to do."""
    return transfer.direction == "receive" or transfer.started_here


def _progress_conversation(transfer: Transfer) -> str:
    return f"files-progress-{transfer.id}"
