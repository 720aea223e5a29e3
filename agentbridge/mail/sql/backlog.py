"""Mail that waits: how much there is, whether more fits, and mailboxes that change hands."""

from sqlite3 import Connection
from typing import NamedTuple

from agentbridge import limits
from agentbridge.mail import holds
from agentbridge.mail.sql import index
from agentbridge.mail.tables import BROKER, HERE, Letter

_IF_FULL = """SELECT recipient FROM backlog WHERE origin = ? AND destination = ? AND recipient = ?
    AND (count >= ? OR size >= ?)"""
_UNREAD = "messages INDEXED BY unread WHERE waiting AND destination = '' AND recipient = ?"


class Waiting(NamedTuple):
    """A row of `backlog`. The one without a recipient is the total for that PC."""

    origin: str
    destination: str
    recipient: str
    messages: int
    size: int

    @property
    def is_full(self) -> bool:
        if self.recipient:
            return self.messages >= limits.WAITING_PER_RECIPIENT or self.size >= limits.WAITING_BYTES_PER_RECIPIENT
        return self.messages >= limits.WAITING_PER_PC or self.size >= limits.WAITING_BYTES_PER_PC


def everything(db: Connection) -> list[Waiting]:
    return [Waiting._make(row) for row in db.execute("SELECT * FROM backlog WHERE count")]


def lack_of_room(db: Connection, letter: Letter) -> str | None:
    own = [letter.recipient, limits.WAITING_PER_RECIPIENT, limits.WAITING_BYTES_PER_RECIPIENT]
    total = ["", limits.WAITING_PER_PC, limits.WAITING_BYTES_PER_PC]
    route = [letter.origin, letter.destination]
    full = db.execute(f"{_IF_FULL} UNION ALL {_IF_FULL}", [*route, *own, *route, *total]).fetchone()
    if full is None:
        return None
    whose = f"for {letter.recipient_address.partition(' ')[0]}"
    if not full[0]:
        whose = f"{'for' if letter.destination else 'from'} {letter.host or 'this PC'} in all"
    if letter.destination == HERE:
        return f"{holds.MAILBOX_FULL} {whose}. Send again once some has been read."
    return f"Too much mail is queued {whose}. Send again once {letter.host} has taken some."


def gather(db: Connection, name: str, *, is_private: bool) -> int:
    """Give a session the mail that was put elsewhere for its name, and return how much that is.

    It came for another spelling before anybody had had either, or from another PC while the name was private.
    """
    spellings = db.execute(
        """SELECT DISTINCT recipient FROM backlog WHERE destination = '' AND count AND recipient = ? COLLATE NOCASE
        AND recipient != ? AND recipient NOT IN (SELECT name FROM known WHERE pc = '')""",
        [name, name],
    ).fetchall()
    mailboxes = [spelling for (spelling,) in spellings] + ([] if is_private else [out_of_reach(name)])
    return sum(_readdress(db, mailbox, name, "1") for mailbox in mailboxes)


def withhold(db: Connection, name: str) -> None:
    """Take what other PCs have sent out of a mailbox that a private session takes over."""
    _readdress(db, name, out_of_reach(name), f"origin NOT IN ('{HERE}', '{BROKER}')")


def out_of_reach(name: str) -> str:
    """Where other PCs' mail for a private session goes. No session can have this name."""
    return f"{name} (private)"


def _readdress(db: Connection, old: str, new: str, condition: str) -> int:
    if seqs := [seq for (seq,) in db.execute(f"SELECT seq FROM {_UNREAD} AND {condition}", [old])]:
        with index.readdressing(db, seqs):
            db.executemany("UPDATE OR IGNORE messages SET recipient = ? WHERE seq = ?", [(new, seq) for seq in seqs])
    return len(seqs)
