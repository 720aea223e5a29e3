"""What other PCs ask of the mailboxes here: to store mail, to take it back, and whether it has been read."""

import itertools
from collections import defaultdict

from agentbridge.database import Database
from agentbridge.errors import BridgeError, Refusal
from agentbridge.mail import holds
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.sql import backlog, store
from agentbridge.mail.tables import HERE, Letter
from agentbridge.mail.wake import Waker
from agentbridge.network.link import Link
from agentbridge.network.switchboard import Switchboard
from agentbridge.peers.addressing import Directory
from agentbridge.peers.known import Holder, KnownNames
from agentbridge.runtime import Runtime, Signal
from agentbridge.wire.records import HOLD, MAIL, Receipt, Send
from agentbridge.wire.refusals import CANNOT_STORE
from agentbridge.wire.schema import UUID, Document

_RETRY_SECONDS = 1


class Arrivals:
    def __init__(
        self,
        database: Database,
        switchboard: Switchboard,
        known: KnownNames,
        directory: Directory,
        mailboxes: Mailboxes,
        waker: Waker,
        runtime: Runtime,
    ) -> None:
        self._database = database
        self._known = known
        self._directory = directory
        self._mailboxes = mailboxes
        self._waker = waker
        self._runtime = runtime
        # What `_store_patiently` has yet to store, by link and recipient, and then by id in the order of arrival.
        self._lines: dict[tuple[Link, str], dict[str, Letter]] = defaultdict(dict)
        self._hang_ups: Signal[bool] = Signal(runtime.clock)
        switchboard.features.append(HOLD)
        switchboard.answer("send", Send, self._receive)
        switchboard.answer("receipt", Receipt, self._give_receipt)
        switchboard.answer("withdraw", Receipt, self._give_back)
        switchboard.on_down.append(lambda link: self._hang_ups.fire(link, True))

    async def _receive(self, link: Link, send: Send) -> Document:
        message, now = send.message, self._runtime.now()
        link.require_advertised(message.from_)
        self._known.note(link.pc.id, Holder(message.from_.name, message.from_.id, message.from_.agent))
        letter = Letter(
            id=message.id,
            origin=link.pc.id,
            destination=HERE,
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
            arrived_at=now,
            quiet=store.is_quiet(message.conversation_id),
        )
        if link.speaks(MAIL) and not link.speaks(HOLD):
            letter = await self._store_patiently(link, letter)
        else:
            letter = await self._store(letter, send.after)
        result: Document = {"delivered": self._directory.is_online(HERE, letter.recipient)}
        if link.speaks(HOLD):
            holder = self._directory.holder(letter.recipient, from_afar=True)
            wont_wake = None if self._mailboxes.is_awaited(letter.recipient) else self._waker.why_not(letter)
            result |= {"recipient": holder.name} if holder else {"unknown": True}
            result |= {"wontWake": wont_wake} if wont_wake else {}
        return result

    async def _store(self, letter: Letter, after: str | None) -> Letter:
        if not self._known.recalled:
            raise BridgeError("It is not yet known whose mail this is.")
        names = self._names_for(letter.recipient)
        if names[0] != letter.recipient:
            letter = letter._replace(recipient=names[0])
        storing = self._database.run(store.receive, letter, names, after)
        self._mailboxes.expect(letter.recipient)
        self._mailboxes.announce(await storing)
        return letter

    async def _store_patiently(self, link: Link, letter: Letter) -> Letter:
        """For a sender that takes every refusal as final, but repeats what goes unanswered: a fault gets no answer."""
        key = link, letter.recipient.lower()
        line = self._lines[key]
        # A repeat takes the place of the request that its sender has given up on.
        line[letter.id] = letter
        try:
            while line.get(letter.id) is letter and not link.ended:
                ahead = [None, *itertools.takewhile(lambda id: id != letter.id, line)][-1]
                try:
                    return await self._store(letter, ahead)
                except Refusal as refusal:
                    if str(refusal) != holds.BEHIND:
                        raise
                    if ahead not in line:
                        continue
                except BridgeError:
                    pass
                if not link.ended:
                    await self._hang_ups.wait(link, _RETRY_SECONDS)
            raise Refusal(CANNOT_STORE)
        finally:
            if line.get(letter.id) is letter:
                del line[letter.id]
                if not line:
                    del self._lines[key]

    async def _give_receipt(self, link: Link, asked: Receipt) -> Document:
        # The id of a session is forgotten once another has had its name.
        by_name = asked.recipient and not UUID.pattern.fullmatch(asked.recipient)
        names = self._names_for(asked.recipient) if asked.recipient and by_name else None
        return {"readAt": await self._database.run(store.read_time, link.pc.id, asked.id, asked.sender, names)}

    async def _give_back(self, link: Link, asked: Receipt) -> Document:
        """Only mail for a name that nobody has had, since anything else may have been seen."""
        if not asked.recipient or self._directory.holder(asked.recipient, from_afar=True):
            return {"withdrawn": False}
        names = self._names_for(asked.recipient)
        return {"withdrawn": await self._database.run(store.give_back, link.pc.id, asked.id, asked.sender, names)}

    def _names_for(self, typed: str) -> list[str]:
        """The mailbox that another PC's mail for `typed` goes to now, then those that it may have gone to before."""
        holder = self._directory.holder(typed, from_afar=False)
        if holder is None:
            return [typed]
        names = [holder.name, backlog.out_of_reach(holder.name)]
        return [*(reversed(names) if self._directory.is_private(holder) else names), typed]
