"""The life of a transfer: its changes of status, the four slots, and the notices that its peer here is owed.

    queued -> preparing -> running -> completed, cancelled or failed
      ^-------- paused <------'

Only a transfer that is preparing or running holds a slot.
"""

import contextlib
import uuid
from collections.abc import Awaitable, Callable

from twisted.internet.defer import Deferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from agentbridge import limits
from agentbridge.errors import BridgeError, NotFound, Refusal
from agentbridge.home import Home
from agentbridge.mail.mailboxes import Mailboxes
from agentbridge.mail.notices import notice
from agentbridge.network.link import Link
from agentbridge.peers.sessions import NOTIFIER
from agentbridge.runtime import Runtime, Signal, Turns, shielded, spawn
from agentbridge.transfer.faults import as_fault
from agentbridge.transfer.record import Transfer
from agentbridge.transfer.store import History
from agentbridge.wire import refusals
from agentbridge.wire.files import Status
from agentbridge.wire.ids import new_id
from agentbridge.wire.schema import Document

_NOTICE_IDS = uuid.UUID("8a0f3c0e-5d0b-4f43-9a55-0c1f6b1de2a7")

log = Logger()


class Ledger:
    def __init__(self, home: Home, history: History, mailboxes: Mailboxes, runtime: Runtime) -> None:
        # Oldest first.
        self.unfinished: dict[str, Transfer] = {}
        # Each is awaited when a transfer ends, before anyone is told.
        self.on_end: list[Callable[[Transfer], Awaitable[None]]] = []
        self.on_free_slot: list[Callable[[], object]] = []
        self._home = home
        self._history = history
        self._mailboxes = mailboxes
        self._runtime = runtime
        self._slots: set[str] = set()
        self._noticed: dict[str, str] = {}
        # Ended, but not yet saved or noticed for want of a working disk.
        self._unrecorded: set[Transfer] = set()
        self._unnoticed: set[Transfer] = set()
        self._endings: Signal[bool] = Signal(runtime.clock)
        self._settling = Turns()

    def recall(self) -> None:
        for transfer in self._history.transfers.values():
            if not transfer.ended:
                transfer.status = "paused" if transfer.accepted else "queued"
                self.unfinished[transfer.id] = transfer
            elif transfer.notice_due:
                self._unnoticed.add(transfer)

    async def close(self) -> None:
        await self._settling.all_done()
        await self._history.saving.all_done()

    def tick(self) -> None:
        for transfer in [*self._unrecorded, *self._unnoticed]:
            if not self._settling.taken(transfer.id):
                spawn(self._settle(transfer))
        for transfer in list(self.unfinished.values()):
            if (line := self._line(transfer)) != self._noticed.get(transfer.id):
                self._noticed[transfer.id] = line
                spawn(self._notice_progress(transfer, line))

    def find(self, link: Link, id: str) -> Transfer | None:
        """For a request from another PC, which may only speak of its own transfers."""
        transfer = self._history.get(id)
        if transfer and (transfer.id != id or transfer.pc is None or transfer.pc.id != link.pc.id):
            raise Refusal(refusals.NOT_YOURS)
        if id.lower() in self._history.foreign:
            raise Refusal(refusals.FAILED)
        return transfer

    def require(self, id: str) -> Transfer:
        transfer = self._history.get(id.strip())
        if transfer is None:
            raise NotFound("No transfer has that id. `agent-bridge transfers` lists them.")
        return transfer

    async def progress(self, id: str, wait: float) -> Document:
        transfer = self.require(id)
        if wait and not transfer.ended:
            await self._endings.wait(transfer.id, wait)
        return transfer.progress(self._home.inbox)

    def has_room_for(self, transfer: Transfer) -> bool:
        """Each side has its own allowance, or two PCs with full queues could never take each other's offers."""
        alike = (t for t in self.unfinished.values() if (t.pc, t.started_here) == (transfer.pc, transfer.started_here))
        return sum(1 for _ in alike) < limits.UNFINISHED_TRANSFERS_PER_PC

    def add(self, transfer: Transfer) -> None:
        self._history.transfers[transfer.id.lower()] = self.unfinished[transfer.id] = transfer

    async def add_durably(self, transfer: Transfer) -> None:
        self.add(transfer)
        try:
            await self._history.save(transfer)
        except OSError as error:
            await self.fail(transfer, error)
            raise as_fault(error) from None

    def has_slot_for(self, id: str) -> bool:
        return id in self._slots or len(self._slots) < limits.ACTIVE_TRANSFERS

    def take_slot(self, id: str) -> bool:
        if self.has_slot_for(id):
            self._slots.add(id)
        return id in self._slots

    def free_slot(self, id: str) -> None:
        if id in self._slots:
            self._slots.remove(id)
            for notify in self.on_free_slot:
                notify()

    def move(self, transfer: Transfer, status: Status, waiting_for: str | None = None) -> None:
        """To a status that is not final. A transfer that has ended stays as it is."""
        if transfer.ended:
            return
        was, transfer.status, transfer.waiting_for = transfer.status, status, waiting_for
        if was != status:
            transfer.updated_at = self._runtime.now()
        if was != status and "running" in (was, status):
            log.info("{line}", line=self._line(transfer))
        if was == "running" != status:
            # Only so that a restart shows how far it had come.
            self._history.save_if_possible(transfer)

    def advance(self, transfer: Transfer, bytes: int, files: int) -> None:
        transfer.bytes += bytes
        transfer.files += files
        transfer.updated_at = self._runtime.now()

    def fail(self, transfer: Transfer, error: Exception, *, tell: bool = True) -> Deferred[None]:
        if not isinstance(error, (BridgeError, OSError)):
            log.failure("Transfer {id} failed", Failure(error), id=transfer.id)
        if not transfer.ended:
            fault = as_fault(error)
            transfer.error, transfer.public_error = fault.local, str(fault)
        return self.end(transfer, "failed", tell=tell)

    def end(self, transfer: Transfer, status: Status, *, tell: bool = False) -> Deferred[None]:
        """Fires once the outcome is on disk, if it can be. With `tell`, the other PC has yet to hear of it."""
        if transfer.ended:
            return shielded(self._settle(transfer))
        transfer.status, transfer.updated_at, transfer.notice_due = status, self._runtime.now(), True
        transfer.farewell_due = tell and (transfer.listed or transfer.requested is not None)
        if status == "completed":
            transfer.bytes, transfer.files = transfer.total_bytes, transfer.total_files
        del self.unfinished[transfer.id]
        self._noticed.pop(transfer.id, None)
        log.info("{line}", line=self._line(transfer))
        self._unrecorded.add(transfer)
        self._unnoticed.add(transfer)
        return shielded(self._settle(transfer, just_ended=True))

    async def is_recorded(self, transfer: Transfer) -> bool:
        """Whether the end of a transfer is on disk."""
        await self._settle(transfer)
        return transfer not in self._unrecorded

    async def _settle(self, transfer: Transfer, *, just_ended: bool = False) -> None:
        async with self._settling.take(transfer.id):
            try:
                for clean_up in self.on_end if just_ended else ():
                    await clean_up(transfer)
                if transfer in self._unrecorded:
                    await self._history.save(transfer)
                    self._unrecorded.remove(transfer)
            except OSError as error:
                if just_ended:
                    log.error("Cannot record transfer {id}: {error}", id=transfer.id, error=error)
            if transfer in self._unnoticed:
                with contextlib.suppress(BridgeError):
                    await self._notice_outcome(transfer)
            self._endings.fire(transfer.id, True)

    async def _notice_outcome(self, transfer: Transfer) -> None:
        # Always the same id, so a crash just after this step does not tell anyone twice.
        id = str(uuid.uuid5(_NOTICE_IDS, transfer.id))
        parts = (id, transfer.own.name, transfer.id, self._line(transfer), self._runtime.now())
        origin = (transfer.other, transfer.pc) if transfer.direction == "receive" else (NOTIFIER, None)
        letter = notice("transfer", *parts, *origin, transfer.id)
        await self._mailboxes.notify(letter, supersedes=f"files-progress-{transfer.id}")
        transfer.notice_due = False
        self._unnoticed.remove(transfer)
        self._history.save_if_possible(transfer)

    async def _notice_progress(self, transfer: Transfer, line: str) -> None:
        conversation = f"files-progress-{transfer.id}"
        letter = notice(
            "transfer-progress",
            new_id(),
            transfer.own.name,
            conversation,
            line,
            self._runtime.now(),
            transfer=transfer.id,
        )
        await self._mailboxes.notify(letter, supersedes=conversation)

    def _line(self, transfer: Transfer) -> str:
        amount = f"{transfer.bytes} / {transfer.total_bytes} bytes"
        inbox = str(self._home.inbox / transfer.id) if transfer.direction == "receive" else None
        skipped = transfer.ended and transfer.skipped and f"left out: {'; '.join(transfer.skipped)[:2000]}"
        parts = [f"files: {transfer.percent}%", amount, transfer.status, transfer.id, inbox, transfer.error, skipped]
        return " · ".join(part for part in parts if part)
