"""What the parts of file transfer share."""

from agentbridge.errors import Refusal
from agentbridge.home import Home
from agentbridge.mail.service import MailService
from agentbridge.network.link import Link
from agentbridge.network.service import NetworkService
from agentbridge.runtime import Runtime
from agentbridge.transfer.dialects.channel import Call, Channel, RemoteRefusal
from agentbridge.transfer.engine.space import Space
from agentbridge.transfer.faults import reported_by
from agentbridge.transfer.ledger import Ledger
from agentbridge.transfer.record import Direction, Transfer
from agentbridge.transfer.store import History
from agentbridge.wire import refusals
from agentbridge.wire.files import Status
from agentbridge.wire.records import Identity, Sender


class Workshop:
    def __init__(self, home: Home, network: NetworkService, mail: MailService, runtime: Runtime) -> None:
        self.home = home
        self.network = network
        self.runtime = runtime
        self.switchboard = network.switchboard
        self.presence = mail.presence
        self.roster = mail.roster
        self.history = History(home, runtime)
        self.ledger = Ledger(home, self.history, mail.mailboxes, runtime)
        self.channel = Channel(network.switchboard)
        self.space = Space(home.path)
        # Transfers that another PC ended before we had heard of them, by PC and id.
        self.stillborn: dict[tuple[str, str], Status] = {}

    def new_transfer(self, id: str, direction: Direction, pc: Identity | None, own: Sender, other: Sender) -> Transfer:
        now = self.runtime.now()
        return Transfer(id=id, direction=direction, pc=pc, own=own, other=other, created_at=now, updated_at=now)

    def link_of(self, transfer: Transfer) -> Link | None:
        return self.switchboard.links.get(transfer.pc.id) if transfer.pc else None

    def give_up(self, transfer: Transfer, error: Exception) -> None:
        """End a transfer for a refusal from the other PC, or for a failure here."""
        if not isinstance(error, RemoteRefusal):
            self.ledger.fail(transfer, error)
        elif str(error).startswith(refusals.CANCELLED):
            self.ledger.end(transfer, "cancelled", tell=True)
        else:
            self.ledger.fail(transfer, reported_by(transfer.peer, str(error)))

    def require_open(self, call: Call, transfer: Transfer | None) -> None:
        """Refuse a request about a transfer that was cancelled or has failed."""
        status = transfer.status if transfer else self.stillborn.get((call.link.pc.id, call.id))
        if status == "cancelled":
            raise Refusal(refusals.CANCELLED)
        if status == "failed":
            raise Refusal((transfer and transfer.public_error) or refusals.FAILED)
