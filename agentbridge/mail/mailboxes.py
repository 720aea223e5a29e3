"""Unread mail on this PC: putting it there, waiting for it and reading it."""

from collections.abc import Callable

from agentbridge import limits
from agentbridge.database import Database
from agentbridge.errors import BridgeError
from agentbridge.mail.sql import names, store
from agentbridge.mail.sql.store import Query
from agentbridge.mail.tables import Letter
from agentbridge.network.link import Link
from agentbridge.peers.sessions import Presence, Session
from agentbridge.runtime import Runtime, Signal
from agentbridge.wire.records import Receipt, Send
from agentbridge.wire.schema import Document


class Mailboxes:
    def __init__(self, database: Database, presence: Presence, runtime: Runtime) -> None:
        # Each is called with the name of a mailbox.
        self.on_arrival: list[Callable[[str], object]] = []
        self.on_read: list[Callable[[str], object]] = []
        # The folders of sessions that left mail unread, by name.
        self.left_behind: dict[str, str] = {}
        self._database = database
        self._presence = presence
        self._runtime = runtime
        self._arrivals: Signal[bool] = Signal(runtime.clock)

    def announce(self, letter: Letter | None) -> None:
        """Tell whoever waits that `letter` has been stored."""
        if letter is not None:
            self._arrivals.fire(letter.recipient, True)
            for notify in () if letter.quiet else self.on_arrival:
                notify(letter.recipient)

    async def notify(self, notice: Letter, supersedes: str | None = None) -> None:
        """Repeating a notice's id changes nothing."""
        self.announce(await self._database.run(store.notify, notice, supersedes))

    async def receive(self, link: Link, send: Send) -> Document:
        message, now = send.message, self._runtime.now()
        link.require_advertised(message.from_)
        letter = Letter(
            id=message.id,
            origin=link.pc.id,
            destination="",
            host=link.pc.name,
            sender_id=message.from_.id,
            sender_name=message.from_.name,
            sender_agent=message.from_.agent,
            address=message.to,
            recipient=message.recipient,
            conversation=message.conversation_id,
            reply_to=message.reply_to,
            hop=message.hop,
            created_at=message.created_at,
            sent_at=min(now, message.created_at) if send.waited_ms is None else now - send.waited_ms,
            wake=send.wake,
            body=message.body,
        )
        storing = self._database.run(store.receive, letter)
        # A reader who looks now shares the commit, and so gets the message without another turn of the database.
        self._arrivals.fire(letter.recipient, True)
        self.announce(await storing)
        return {"delivered": message.recipient in self._presence.sessions}

    async def give_receipt(self, link: Link, asked: Receipt) -> Document:
        return {
            "readAt": await self._database.run(store.read_time, link.pc.id, asked.id, asked.sender, asked.recipient)
        }

    async def read(self, caller: Session, mailbox: str | None, query: Query, wait: float) -> list[Document]:
        name = await self._open(caller, mailbox)
        deadline = self._runtime.clock.seconds() + wait
        while True:
            needs_loud = bool(wait) and query.conversation is None
            letters = await self._database.run(store.unread, name, query, needs_loud=needs_loud)
            # Results come in the order of the jobs, so no arrival can slip in between that look and this wait.
            left = deadline - self._runtime.clock.seconds()
            if letters or left <= 0 or not await self._arrivals.wait(name, left):
                now = self._runtime.now()
                return [as_message(letter, now) for letter in letters]

    async def mark_read(self, caller: Session, mailbox: str | None, ids: list[str]) -> None:
        name = await self._open(caller, mailbox)
        await self._database.run(store.mark_read, name, ids, self._runtime.now())
        for notify in self.on_read:
            notify(name)

    async def count(self, caller: Session) -> int:
        return await self._database.run(store.count_unread, caller.name)

    async def _open(self, caller: Session, mailbox: str | None) -> str:
        name = (mailbox or caller.name).strip()
        if name == caller.name:
            return name
        folder = self.left_behind.get(name) or await self._database.run(names.folder_of, name)
        if folder != caller.cwd or name in self._presence.sessions:
            raise BridgeError("You can read only your own mail, and that of sessions which have left your folder.")
        return name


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
