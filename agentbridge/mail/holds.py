"""Refusals of mail that may pass, so that it is held and tried again. A sender knows them by their text."""

from agentbridge.mail.tables import Letter
from agentbridge.wire.refusals import CANNOT_STORE

# How the refusal begins.
MAILBOX_FULL = "Too much unread mail is waiting"
BEHIND = "an earlier message for that recipient has yet to be stored"

# A Node broker passes on what SQLite or the system told it.
_STORAGE_ERRORS = ("database is locked", "disk is full", "disk I/O error", "SQLITE_BUSY", "SQLITE_FULL", "ENOSPC")


def reason_for(refusal: str, letter: Letter) -> str | None:
    """Why `letter` waits, in words for its sender, or None if the refusal is final."""
    if refusal.startswith(MAILBOX_FULL):
        return f"{letter.recipient_address} has too much unread mail"
    if refusal in (CANNOT_STORE, BEHIND) or any(words in refusal for words in _STORAGE_ERRORS):
        return f"{letter.host} cannot store mail just now"
    return None
