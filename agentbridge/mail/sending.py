"""New messages: storing them, telling the sender what became of them, and taking them back."""

import contextlib
from collections.abc import Callable

from twisted.internet.defer import Deferred, succeed

from agentbridge import limits
from agentbridge.database import Database
from agentbridge.errors import BridgeError, InvalidInput, NotFound, Refusal
from agentbridge.mail.fates import STATES, WONT_WAKE, Fate
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.outbox import Outbox
from agentbridge.mail.sql import queue, store
from agentbridge.mail.tables import HERE, Letter
from agentbridge.network.keyfile import Pairing
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Directory, Target
from agentbridge.peers.sessions import CONSOLE, Session
from agentbridge.runtime import Runtime
from agentbridge.wire.ids import new_id
from agentbridge.wire.records import HOLD, Sender
from agentbridge.wire.schema import Document, clip, utf16_length

_REMARKS = 12


class Sending:
    def __init__(
        self,
        database: Database,
        network: NetworkService,
        directory: Directory,
        mailboxes: Mailboxes,
        outbox: Outbox,
        why_not_woken: Callable[[Letter], str | None],
        runtime: Runtime,
    ) -> None:
        self._database = database
        self._network = network
        self._directory = directory
        self._mailboxes = mailboxes
        self._outbox = outbox
        self._why_not_woken = why_not_woken
        self._runtime = runtime

    async def send(
        self,
        caller: Session,
        to: str,
        body: str,
        reply_to: str | None,
        conversation: str | None,
        wake: bool,
        id: str | None,
    ) -> Document:
        reply_to, conversation = (reply_to or "").strip(), (conversation or "").strip()
        _check(body, conversation)
        thread = conversation or ("" if reply_to else new_id())
        draft = self._draft(id.lower() if id else new_id(), caller.sender, to, body, thread, reply_to or None, wake)
        try:
            targets = self._targets(caller, to)
        except BridgeError:
            # Those that it went to the first time may have left since.
            copies = await self._database.run(store.posted, draft) if id else []
            if not copies:
                raise
        else:
            copies = await self._post(draft, targets, may_repeat=id is not None)
        waits = [self._fate(copy) for copy in copies]
        fates = [await wait or self._unanswered(copy) for copy, wait in zip(copies, waits, strict=True)]
        if all(fate.state == "failed" for fate in fates):
            raise BridgeError(fates[0].error)
        return self._report(copies, fates)

    async def queue(self, sender: Sender, pc: Pairing, name: str, body: str, conversation: str, id: str) -> None:
        """Put a message on disk for `pc`, in the name of a session that may have left. Repeating it adds nothing."""
        target = Target(pc, name)
        await self._post(self._draft(id, sender, str(target), body, conversation), [target], may_repeat=True)

    async def withdraw(self, caller: Session, id: str) -> Document:
        """Each copy that has not left, or that waits for a name which nobody has had."""
        copies = await self._database.run(store.copies_of, id)
        if not copies or caller.name not in (CONSOLE, copies[0].sender_name):
            raise NotFound(
                "No transfer or sent message has that id. See `agent-bridge transfers` and `agent-bridge sent`."
            )
        unclaimed = [copy for copy in copies if copy.state == "stored" and not self._is_known(copy)]
        taken_back = [copy.seq for copy in unclaimed if copy.destination and await self._take_back(copy)]
        taken_back += [copy.seq for copy in unclaimed if not copy.destination and not self._is_known(copy)]
        by_other = caller.name != copies[0].sender_name
        copies, notices = await self._database.run(queue.withdraw, id, taken_back, by_other, self._runtime.now())
        for notice in notices:
            self._mailboxes.announce(notice)
        too_late = [copy.recipient_address for copy in copies if copy.state != "cancelled"]
        cancelled = len(too_late) < len(copies)
        return {"id": id, "cancelled": cancelled, **({"tooLate": too_late} if cancelled and too_late else {})}

    def _draft(
        self, id: str, sender: Sender, to: str, body: str, thread: str, reply_to: str | None = None, wake: bool = True
    ) -> Letter:
        now = self._runtime.now()
        route = (HERE, HERE, None, sender.id, sender.name, sender.agent, clip(to.strip(), 4096), "")
        return Letter(id, *route, thread, reply_to, 0, now, now, wake, body, arrived_at=now)

    def _targets(self, caller: Session, to: str) -> list[Target]:
        targets = self._directory.resolve_all(to, caller.name)
        for target in targets:
            if target.pc:
                self._directory.require_public(caller)
                if not self._network.settings.outbox_seconds:
                    self._network.link_to(target.pc)
        return targets

    def _post(self, draft: Letter, targets: list[Target], *, may_repeat: bool) -> Deferred[list[Letter]]:
        copies = [
            draft._replace(destination=pc.id, host=pc.name, recipient=name, state="queued")
            if pc
            else draft._replace(recipient=name)
            for pc, name in targets
        ]
        unknown = {name for pc, name in targets if not (pc or self._directory.is_known(HERE, name))}
        storing = self._database.run(store.post, copies, unknown, may_repeat)
        for pc in {target.pc.id for target in targets if target.pc}:
            self._outbox.push(pc)
        return storing

    def _fate(self, copy: Letter) -> Deferred[Fate | None]:
        if copy.state == "queued":
            return self._outbox.fate(copy)
        if copy.state != "stored":
            return succeed(Fate(copy.state, copy.error))
        fate = Fate("stored", unknown=not self._is_known(copy))
        if self._directory.is_online(copy.destination, copy.recipient):
            looks = copy.destination or self._mailboxes.is_awaited(copy.recipient)
            fate = Fate("delivered", wont_wake=None if looks else self._why_not_woken(copy))
        if not copy.destination:
            self._mailboxes.announce(copy)
        return succeed(fate)

    def _unanswered(self, copy: Letter) -> Fate:
        goes_again = self._network.settings.outbox_seconds and self._network.keyring.pairing(copy.destination)
        return Fate("queued", unknown=not self._is_known(copy)) if goes_again else Fate("unconfirmed")

    def _is_known(self, copy: Letter) -> bool:
        return self._directory.is_known(copy.destination, copy.recipient)

    async def _take_back(self, copy: Letter) -> bool:
        pc = self._network.keyring.pairing(copy.destination)
        if pc is None or not (link := self._network.link_to(pc)).speaks(HOLD):
            return False
        asking = {"type": "withdraw", "id": copy.id, "sender": copy.sender_id, "recipient": copy.recipient}
        with contextlib.suppress(Refusal):
            return (await link.request(asking)).withdrawn
        raise BridgeError(f"The message is stored on {pc.name}, which did not give it back just now. Try again.")

    def _report(self, copies: list[Letter], fates: list[Fate]) -> Document:
        states: list[Document] = []
        remarks = []
        for copy, fate in zip(copies, fates, strict=True):
            if fate.recipient and fate.recipient != copy.recipient:
                copy = copy._replace(recipient=fate.recipient)
            if fate.state == "delivered" and not (fate.unknown or fate.wont_wake):
                states.append({"to": copy.recipient_address, "state": fate.state})
                continue
            target = Target(self._network.keyring.pairing(copy.destination), copy.recipient)
            nearest = fate.unknown and self._directory.nearest(target)
            optional = {"error": fate.error, "unknown": fate.unknown, "nearest": nearest, "wontWake": fate.wont_wake}
            given = {key: value for key, value in optional.items() if value}
            states.append({"to": copy.recipient_address, "state": fate.state, **given})
            remarks += self._remarks(copy, target, fate)
        taken = [each for each in states if each["state"] != "failed"]
        remarks = list(dict.fromkeys(remarks))
        note = " ".join(remarks[:_REMARKS]) + (" There is more in each one's state." if remarks[_REMARKS:] else "")
        return {
            "id": copies[0].id,
            "conversationId": copies[0].conversation,
            "state": min((each["state"] for each in taken), key=STATES.index),
            "recipients": [each["to"] for each in taken],
            "states": states,
            **({"note": note} if note else {}),
        }

    def _remarks(self, copy: Letter, target: Target, fate: Fate) -> list[str]:
        address, never_seen = copy.recipient_address, [self._directory.never_seen(target)] if fate.unknown else []
        if fate.state == "delivered":
            return [f"{address} {WONT_WAKE[fate.wont_wake]}."] if fate.wont_wake in WONT_WAKE else []
        if fate.state == "stored":
            link = self._network.switchboard.links.get(copy.destination)
            can_withdraw = fate.unknown and (link is None or link.speaks(HOLD))
            advice = [f"To withdraw the message, use `agent-bridge cancel {copy.id}`."] if can_withdraw else []
            waits = f"{address} is not online, so it waits there."
            return [waits, *never_seen, *advice, self._directory.who_is_online(target.pc)]
        if fate.state == "queued":
            return [self._why_queued(copy, target, fate), *never_seen]
        if fate.state == "unconfirmed":
            return [f"{copy.host} did not answer in time, so it may not have arrived."]
        return [f"It did not reach {address}: {fate.error.rstrip('.')}."] if fate.error else []

    def _why_queued(self, copy: Letter, target: Target, fate: Fate) -> str:
        if fate.error:
            return f"{fate.error}. The message is held here, and goes out in its turn."
        if copy.destination in self._network.switchboard.links:
            return f"{copy.host} has not answered yet. It is sent again until it does."
        remedy = target.pc and self._network.remedy(target.pc)
        return f"{copy.host} is not connected. The message goes out when it reconnects. {remedy or ''}".strip()


def _check(body: str, conversation: str) -> None:
    if not body:
        raise InvalidInput("The message is empty. Give it some text.")
    if (length := utf16_length(body)) > limits.BODY_CHARACTERS:
        raise InvalidInput(
            f"The message has {length:,} characters, and the most is {limits.BODY_CHARACTERS:,}. Send it as a file."
        )
    if utf16_length(conversation) > 128:
        raise InvalidInput("A conversation id has at most 128 characters. Choose a shorter one.")
