"""Unread mail on this PC: putting it there, waiting for it and reading it."""

from collections import Counter
from collections.abc import Callable

from agentbridge import limits
from agentbridge.database import Database
from agentbridge.errors import BridgeError
from agentbridge.mail.sql import store
from agentbridge.mail.sql.store import Query
from agentbridge.mail.tables import HERE, Letter
from agentbridge.peers.known import KnownNames
from agentbridge.peers.sessions import Presence, Session
from agentbridge.runtime import Runtime, Signal
from agentbridge.wire.schema import Document


class Mailboxes:
    def __init__(self, database: Database, presence: Presence, known: KnownNames, runtime: Runtime) -> None:
        # Each is called with the name of a mailbox.
        self.on_arrival: list[Callable[[str], object]] = []
        self.on_read: list[Callable[[str], object]] = []
        self._database = database
        self._presence = presence
        self._known = known
        self._runtime = runtime
        # How many readers each mailbox has just now.
        self._awaited: Counter[str] = Counter()
        self._arrivals: Signal[bool] = Signal(runtime.clock)

    def announce(self, letter: Letter | None) -> None:
        """Tell whoever waits that `letter` has been stored."""
        if letter is not None:
            self.announce_for(letter.recipient, quiet=letter.quiet)

    def announce_for(self, name: str, *, quiet: bool = False) -> None:
        self._arrivals.fire(name, True)
        for notify in () if quiet else self.on_arrival:
            notify(name)

    async def notify(self, notice: Letter, supersedes: str | None = None) -> None:
        """Repeating a notice's id changes nothing."""
        self.announce(await self._database.run(store.notify, notice, supersedes))

    def expect(self, name: str) -> None:
        """Have readers look now. They share the commit of mail that is being stored, and need no turn of their own."""
        self._arrivals.fire(name, True)

    def is_awaited(self, name: str) -> bool:
        return name in self._awaited

    async def read(self, caller: Session, mailbox: str | None, query: Query, wait: float) -> list[Document]:
        name = self._open(caller, mailbox)
        deadline = self._runtime.clock.seconds() + wait
        needs_loud = bool(wait) and query.conversation is None
        self._awaited[name] += 1
        try:
            while True:
                letters = await self._database.run(store.unread, name, query, needs_loud=needs_loud)
                # Results come in the order of the jobs, so no arrival can slip in between that look and this wait.
                left = deadline - self._runtime.clock.seconds()
                if letters or left <= 0 or not await self._arrivals.wait(name, left):
                    now = self._runtime.now()
                    return [as_message(letter, now) for letter in letters]
        finally:
            self._awaited -= Counter([name])

    async def mark_read(self, caller: Session, mailbox: str | None, ids: list[str]) -> None:
        name = self._open(caller, mailbox)
        await self._database.run(store.mark_read, name, ids, self._runtime.now())
        for notify in self.on_read:
            notify(name)

    async def count(self, caller: Session) -> int:
        return await self._database.run(store.count_unread, caller.name)

    def _open(self, caller: Session, mailbox: str | None) -> str:
        name = (mailbox or caller.name).strip()
        if name == caller.name:
            return name
        holder = self._known.find(HERE, name)
        if not (holder and holder.folder) or holder.folder != caller.cwd or holder.name in self._presence.sessions:
            raise BridgeError("You can read only your own mail, and that of sessions which have left your folder.")
        return holder.name


def as_message(letter: Letter, now: int) -> Document:
    message = {**letter.on_the_wire(), "seq": letter.seq, "quiet": bool(letter.quiet)}
    if letter.from_afar:
        message["from"] |= {"id": f"{letter.origin}/{letter.sender_id}", "name": letter.sender_address}
    if letter.notice:
        message["notice"] = {"kind": letter.notice, **({"transferId": letter.transfer} if letter.transfer else {})}
    age = (letter.read_at or now) - letter.sent_at
    if age > limits.LATE_SECONDS * 1000 and not letter.destination:
        message["lateMs"] = int(age)
    return message
