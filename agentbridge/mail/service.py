"""The parts of mail, joined up: sessions come and go here, and new messages start here."""

from twisted.internet.defer import DeferredLock
from twisted.internet.task import LoopingCall

from agentbridge import limits
from agentbridge.database import Database
from agentbridge.errors import BridgeError, InvalidInput, Refusal
from agentbridge.mail import naming
from agentbridge.mail.history import MailHistory
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.orphans import Orphans
from agentbridge.mail.outbox import Outbox
from agentbridge.mail.receipts import Receipts
from agentbridge.mail.sql import store
from agentbridge.mail.tables import HERE, Letter
from agentbridge.mail.wake import Waker
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Directory, Target
from agentbridge.peers.advertising import Roster
from agentbridge.peers.sessions import Presence, Session
from agentbridge.runtime import Runtime, spawn
from agentbridge.settings import Settings
from agentbridge.wire.ids import new_id
from agentbridge.wire.records import Receipt, Send
from agentbridge.wire.schema import Document, clip, utf16_length


class MailService:
    def __init__(self, database: Database, network: NetworkService, runtime: Runtime, settings: Settings) -> None:
        self.presence = Presence(runtime.now())
        self.directory = Directory(self.presence, network)
        self.roster = Roster(self.presence, network.switchboard)
        self.mailboxes = Mailboxes(database, self.presence, runtime)
        self.outbox = Outbox(database, network, self.roster, self.mailboxes, runtime)
        self.receipts = Receipts(database, self.directory, network.switchboard, runtime)
        self.history = MailHistory(database, self.presence, self.mailboxes, self.receipts, runtime)
        self.waker = Waker(database, self.presence, self.mailboxes, runtime, settings)
        self._orphans = Orphans(database, self.presence, self.mailboxes, runtime)
        self._database = database
        self._network = network
        self._runtime = runtime
        self._joining = DeferredLock()
        self._timer: LoopingCall | None = None
        network.switchboard.answer("send", Send, self.mailboxes.receive)
        network.switchboard.answer("receipt", Receipt, self.mailboxes.give_receipt)

    def start(self) -> None:
        self._timer = self._runtime.every(limits.TICK_SECONDS, self._tick)

    def stop(self) -> None:
        if self._timer:
            self._timer.stop()
            self._timer = None

    async def join(
        self,
        name: str | None,
        *,
        agent: str,
        cwd: str,
        pid: int,
        job_of: str | None,
        agent_pid: int | None,
        session_id: str | None,
    ) -> Session:
        id = new_id()
        if job_of:
            id, name = f"job:{id}", name or f"{agent}-job-{id[:8]}"
        async with self._joining:
            online = set(self.presence.sessions)
            if len(online) >= limits.SNAPSHOT_PEERS:
                raise BridgeError(f"{len(online)} peers are online here, which is the most. Close a session first.")
            by_default = name is None
            name = await self._default_name(agent, cwd, online) if name is None else naming.chosen_name(name, online)
            session = Session(id, name, agent, cwd, pid, self._runtime.now(), agent_pid, session_id, job_of)
            self.mailboxes.left_behind.pop(name, None)
            self.presence.add(session)
            if by_default:
                spawn(self._orphans.adopt(session))
            return session

    def leave(self, session: Session) -> None:
        self.presence.remove(session)
        if self._timer:
            self._orphans.bequeath(session)

    async def send(
        self, caller: Session, to: str, body: str, reply_to: str | None, conversation: str | None, wake: bool
    ) -> Document:
        reply_to, conversation = (reply_to or "").strip(), (conversation or "").strip()
        _check(body, conversation)
        targets = self.directory.resolve_all(to, caller.name)
        target = targets[0]
        if target.pc and not self._network.settings.outbox_seconds:
            self._network.link_to(target.pc)
        now = self._runtime.now()
        letter = Letter(
            id=new_id(),
            origin=HERE,
            destination=target.pc.id if target.pc else HERE,
            host=target.pc.name if target.pc else None,
            sender_id=caller.id,
            sender_name=caller.name,
            sender_agent=caller.agent,
            address=clip(to.strip(), 4096),
            recipient=target.name,
            conversation=conversation or ("" if reply_to else new_id()),
            reply_to=reply_to or None,
            hop=0,
            created_at=now,
            sent_at=now,
            wake=wake,
            body=body,
            state="queued" if target.pc else "stored",
        )
        storing = self._database.run(store.post, [letter, *(letter._replace(recipient=t.name) for t in targets[1:])])
        self.outbox.push(letter.destination)
        copies = await storing
        state = await self._await_answer(copies[0]) if target.pc else self._deliver(copies)
        receipt = {"id": letter.id, "conversationId": copies[0].conversation, "state": state}
        note = self._note(target, state, passed_over=len(targets) - len(copies))
        return {
            **receipt,
            "recipients": [copy.recipient_address for copy in copies],
            **({"note": note} if note else {}),
        }

    def _tick(self) -> None:
        self.outbox.tick()
        self.history.tick()

    async def _default_name(self, agent: str, cwd: str, online: set[str]) -> str:
        try:
            return await self._database.run(naming.default_name, agent, cwd, online)
        except BridgeError:
            # Files can still be sent, and the session learns what is wrong when it tries mail.
            return naming.unrecorded_name(agent, cwd, online)

    def _deliver(self, copies: list[Letter]) -> str:
        for copy in copies:
            self.mailboxes.announce(copy)
        return "delivered" if copies[0].recipient in self.presence.sessions else "stored"

    async def _await_answer(self, letter: Letter) -> str:
        outcome = await self.outbox.outcome(letter)
        if isinstance(outcome, Refusal):
            raise BridgeError(f"{letter.host} refused the message: {clip(str(outcome), 512)}")
        goes_again = self._network.settings.outbox_seconds and self._network.keyring.pairing(letter.destination)
        return outcome or ("queued" if goes_again else "unconfirmed")

    def _note(self, target: Target, state: str, passed_over: int) -> str | None:
        if passed_over:
            return f"It was not stored for {passed_over} of them, who have too much unread mail."
        if state == "stored":
            return f"{target} is not online, so it waits there. {self.directory.who_is_online(target.pc)}"
        if state == "delivered" or target.pc is None:
            return None
        if state == "unconfirmed":
            return f"{target.pc.name} did not answer in time, so it may not have arrived."
        if target.pc.id in self._network.switchboard.links:
            return f"{target.pc.name} has not answered yet. It is sent again until it does."
        return f"{target.pc.name} is not connected. The message goes out when it reconnects."


def _check(body: str, conversation: str) -> None:
    if not body:
        raise InvalidInput("The message is empty. Give it some text.")
    if (length := utf16_length(body)) > limits.BODY_CHARACTERS:
        raise InvalidInput(
            f"The message has {length:,} characters, and the most is {limits.BODY_CHARACTERS:,}. Send it as a file."
        )
    if utf16_length(conversation) > 128:
        raise InvalidInput("A conversation id has at most 128 characters. Choose a shorter one.")
