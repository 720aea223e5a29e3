"""The outbox as it is stored."""

import uuid
from collections.abc import Collection, Iterable
from sqlite3 import Connection
from typing import NamedTuple

from agentbridge.mail.fates import Fate
from agentbridge.mail.notices import about
from agentbridge.mail.sql import names, store, unclaimed
from agentbridge.mail.tables import COLUMNS, Letter
from agentbridge.wire.names import find_named

_QUEUED = "messages INDEXED BY outbox WHERE waiting AND destination != '' AND destination = ?"
# Enough to keep each turn short, however much has piled up.
_ENDED_AT_ONCE = 500


class Reader(NamedTuple):
    """The PC that mail is claimed for."""

    pc: str
    # The recipients, in lower case, that take nothing just now.
    held: Collection[str]
    # The names there, if it matches them letter for letter.
    spellings: list[str] | None
    # Whether it takes one id for several recipients.
    shares_ids: bool


class Claim(NamedTuple):
    letters: list[Letter]
    # The seq that was looked at last, and whether more may follow it.
    reached: int
    more: bool


def claim(db: Connection, reader: Reader, after: int, most: int, characters: int, since: float) -> Claim:
    """The next mail, recorded as attempted before it leaves. Mail from before `since` has had its time."""
    not_held = f"AND lower(recipient) NOT IN ({', '.join('?' * len(reader.held))})" if reader.held else ""
    query = f"SELECT attempted, {COLUMNS} FROM {_QUEUED} AND seq > ? AND sent_at >= ? {not_held} ORDER BY seq LIMIT ?"
    found = []
    for attempted, *row in db.execute(query, [reader.pc, after, since, *reader.held, most]):
        found.append((attempted, Letter._make(row)))
        characters -= len(found[-1][1].body)
        if characters <= 0:
            break
    letters = [letter if attempted else _fit(db, reader, letter) for attempted, letter in found]
    db.executemany("UPDATE messages SET attempted = 1 WHERE seq = ?", [[x.seq] for tried, x in found if not tried])
    more = len(letters) == most or characters <= 0
    reached = letters[-1].seq or 0 if letters else after
    if reader.held and not more:
        # Or each look would go through the held mail again.
        (reached,) = db.execute("SELECT max(seq) FROM messages").fetchone()
    return Claim(letters, reached, more)


def acknowledge(db: Connection, letter: Letter, fate: Fate, now: int) -> None:
    db.execute("UPDATE messages SET waiting = 0, state = ?, error = NULL WHERE seq = ?", [fate.state, letter.seq])
    if fate.recipient and fate.recipient != letter.recipient:
        _respell(db, letter, fate.recipient)
    if fate.unknown:
        names.forget(db, letter.destination, letter.recipient)
        unclaimed.expect(db, letter, now)


def hold(db: Connection, letters: list[Letter], reason: str, not_there: bool) -> None:
    """What the other PC is known not to have can be withdrawn again."""
    db.executemany(
        "UPDATE messages SET error = ?, attempted = attempted AND NOT ? WHERE seq = ? AND waiting",
        [(reason, not_there, letter.seq) for letter in letters],
    )


def fail(db: Connection, letter: Letter, error: str, now: int) -> list[Letter]:
    """End a message that was refused, and return the notice stored for its sender."""
    return _end(db, [(letter, "failed", error)], now)


def expire(db: Connection, before: float, paired: set[str] | None, connected: set[str], now: int) -> list[Letter]:
    """End mail queued before `before`, and mail for PCs that are not among `paired`. Return the notices."""
    endings = []
    for (pc,) in db.execute(
        "SELECT destination FROM backlog WHERE origin = '' AND recipient = '' AND count"
    ).fetchall():
        unlinked = paired is not None and pc not in paired
        query = f"SELECT attempted, {COLUMNS} FROM {_QUEUED} ORDER BY seq LIMIT {_ENDED_AT_ONCE}"
        for attempted, *row in db.execute(query, [pc]):
            letter = Letter._make(row)._replace(body="")
            if not unlinked and letter.sent_at >= before:
                break
            if attempted:
                cause = "was unlinked before it answered" if unlinked else "did not answer in time"
                endings.append((letter, "unconfirmed", f"{letter.host} {cause}"))
            elif unlinked:
                endings.append((letter, "failed", f"{letter.host} was unlinked"))
            else:
                cause = "take it" if pc in connected else "connect"
                endings.append((letter, "expired", letter.error or f"{letter.host} did not {cause} in time"))
    return _end(db, endings, now)


def withdraw(
    db: Connection, id: str, taken_back: list[int | None], by_other: bool, now: int
) -> tuple[list[Letter], list[Letter]]:
    """Cancel the copies that have not left, and those `taken_back` from a mailbox. Return all, and any notice."""
    unsent = db.execute("SELECT seq FROM messages WHERE id = ? AND state = 'queued' AND NOT attempted", [id]).fetchall()
    seqs = {*taken_back, *(seq for (seq,) in unsent)}
    db.executemany(
        "UPDATE messages SET waiting = 0, state = 'cancelled', error = NULL WHERE seq = ?", [[seq] for seq in seqs]
    )
    copies = store.copies_of(db, id)
    if not (seqs and by_other):
        return copies, []
    addresses = ", ".join(copy.recipient_address for copy in copies if copy.seq in seqs)
    notice = about(copies[0], "withdrawn", f"Your message {id} to {addresses} was withdrawn by console, unread.", now)
    store.notify(db, notice)
    return copies, [notice]


def _fit(db: Connection, reader: Reader, letter: Letter) -> Letter:
    """Change what that PC would take wrongly. Once a message has been attempted, each repeat must be the same."""
    if reader.spellings and letter.recipient not in reader.spellings:
        meant = find_named(letter.recipient, reader.spellings, lambda name: [name])
        letter = _respell(db, letter, meant) if meant else letter
    query = "SELECT 1 FROM messages WHERE id = ? AND destination = ? AND seq < ?"
    if not reader.shares_ids and db.execute(query, [letter.id, reader.pc, letter.seq]).fetchone():
        letter = letter._replace(id=str(uuid.uuid4()))
        db.execute("UPDATE messages SET id = ? WHERE seq = ?", [letter.id, letter.seq])
    return letter


def _respell(db: Connection, letter: Letter, name: str) -> Letter:
    changed = db.execute("UPDATE OR IGNORE messages SET recipient = ? WHERE seq = ?", [name, letter.seq]).rowcount
    return letter._replace(recipient=name) if changed else letter


def _end(db: Connection, endings: Iterable[tuple[Letter, str, str]], now: int) -> list[Letter]:
    notices = []
    for letter, state, error in endings:
        db.execute("UPDATE messages SET waiting = 0, state = ?, error = ? WHERE seq = ?", [state, error, letter.seq])
        outcome = "may not have arrived" if state == "unconfirmed" else "was not delivered"
        body = f"Your message {letter.id} to {letter.recipient_address} {outcome} ({state}): {error}"
        notices.append(about(letter, "undelivered", body, now))
        store.notify(db, notices[-1])
    return notices
