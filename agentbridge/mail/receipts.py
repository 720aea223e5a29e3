"""What became of sent mail."""

from twisted.internet import defer
from twisted.internet.defer import Deferred, DeferredLock, gatherResults

from agentbridge.database import Database
from agentbridge.errors import NoAnswer, NotFound, Refusal
from agentbridge.mail.outbox import Outbox
from agentbridge.mail.sql import history
from agentbridge.mail.tables import Letter
from agentbridge.network.switchboard import Switchboard
from agentbridge.peers.addressing import Directory
from agentbridge.peers.sessions import CONSOLE, Session
from agentbridge.runtime import Runtime, shielded
from agentbridge.wire.records import RECIPIENT_RECEIPTS
from agentbridge.wire.schema import Document

_RECEIPTS_AT_ONCE = 8
_GLANCE_SECONDS = 0.3


class Receipts:
    def __init__(
        self, database: Database, directory: Directory, switchboard: Switchboard, outbox: Outbox, runtime: Runtime
    ) -> None:
        self._database = database
        self._directory = directory
        self._switchboard = switchboard
        self._outbox = outbox
        self._runtime = runtime
        self._asking = DeferredLock()

    async def sent(self, caller: Session, id: str | None, limit: int) -> list[Document]:
        sender = None if caller.name == CONSOLE else caller.name
        letters = await self._database.run(history.sent, sender, id and id.strip().lower(), limit)
        if id and not letters:
            raise NotFound("No sent message has that id. `agent-bridge sent` lists the newest.")
        return [
            {"id": letter.id, "to": letter.recipient_address, "from": letter.sender_name, **self.fate(letter)}
            | {"createdAt": letter.created_at, "conversationId": letter.conversation}
            for letter in await self.refreshed(letters)
        ]

    def fate(self, letter: Letter) -> Document:
        if letter.state in ("stored", "delivered"):
            is_online = self._directory.is_online(letter.destination, letter.recipient)
            return {"state": "delivered" if is_online else "stored"}
        # Only the oldest of the mail that is held has been tried, and has the reason stored.
        error = (letter.state == "queued" and self._outbox.why_held(letter)) or letter.error
        return {"state": letter.state, **({"error": error} if error else {})}

    async def glance(self, letters: list[Letter]) -> list[Letter]:
        """With the receipts that come at once. Later ones are saved for the next look."""
        if self._asking.locked:
            return letters
        try:
            return await shielded(self.refreshed(letters)).addTimeout(_GLANCE_SECONDS, self._runtime.clock)
        except defer.TimeoutError:
            return letters

    async def refreshed(self, letters: list[Letter]) -> list[Letter]:
        """Receipts are asked for when someone looks, so an idle link carries none."""
        silent: set[str] = set()

        async def refresh(letter: Letter) -> Letter:
            link = self._switchboard.links.get(letter.destination)
            if letter.state not in ("stored", "delivered", "unconfirmed") or not link or not link.hello.receipts:
                return letter
            if letter.destination in silent:
                return letter
            whose = {"recipient": letter.recipient} if link.speaks(RECIPIENT_RECEIPTS) else {}
            try:
                receipt = await link.request({"type": "receipt", "id": letter.id, "sender": letter.sender_id, **whose})
            except Refusal as refusal:
                if isinstance(refusal, NoAnswer):
                    silent.add(letter.destination)
                return letter
            if receipt.read_at is not None:
                return letter._replace(state="read", error=None, read_at=int(receipt.read_at))
            return letter._replace(state="stored", error=None) if letter.state == "unconfirmed" else letter

        refreshed: list[Letter] = []
        async with self._asking:
            for start in range(0, len(letters), _RECEIPTS_AT_ONCE):
                some = letters[start : start + _RECEIPTS_AT_ONCE]
                refreshed += await gatherResults([Deferred.fromCoroutine(refresh(each)) for each in some])
            if news := [new for old, new in zip(letters, refreshed, strict=True) if new is not old]:
                await self._database.run(history.note_receipts, news)
        return refreshed
