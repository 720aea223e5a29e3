"""What owning a transfer means at either end: taking its events, keeping it on disk, and seeing its end through."""

import contextlib
from collections.abc import Callable
from typing import Any, ClassVar

import attrs
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger
from twisted.python.failure import Failure

from agentbridge import limits
from agentbridge.errors import BridgeError, Refusal
from agentbridge.home import Home
from agentbridge.network.link import Link
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Directory
from agentbridge.peers.advertising import Roster
from agentbridge.results import Status
from agentbridge.runtime import Runtime, Signal, shielded, spawn
from agentbridge.transfer.dialects.channel import Channel, RemoteRefusal
from agentbridge.transfer.faults import Fault, as_fault, is_passing, reported_by
from agentbridge.transfer.notices import Notices, is_of_interest
from agentbridge.transfer.record import Debt, Transfer, same_peer
from agentbridge.transfer.slots import Slots
from agentbridge.transfer.states import DECIDED, HOLDING_A_SLOT, MOVING, Event, State, Table
from agentbridge.transfer.store import Store
from agentbridge.wire import refusals
from agentbridge.wire.files import Abort, NoFields
from agentbridge.wire.records import STREAM, Sender
from agentbridge.wire.schema import Document, clip

_OUTCOMES: dict[State, Status] = {State.COMPLETED: "completed", State.CANCELLED: "cancelled", State.FAILED: "failed"}

log = Logger()


@attrs.define(eq=False, kw_only=True)
class Machine:
    TABLE: ClassVar[Table]

    _record: Transfer
    _home: Home
    _store: Store
    _slots: Slots
    _notices: Notices
    _channel: Channel
    _network: NetworkService
    _directory: Directory
    _roster: Roster
    _runtime: Runtime
    # Called when nothing more will happen to it.
    _on_settled: Callable[[Machine], object]
    _state: State

    _saved: Transfer = attrs.field(init=False)
    _noticed: str | None = attrs.field(init=False, default=None)
    _telling: bool = attrs.field(init=False, default=False)
    _settling: DeferredLock = attrs.field(init=False, factory=DeferredLock)
    _outcome: Signal[bool] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._outcome = Signal(self._runtime.clock)
        self._record = attrs.evolve(self._record, status=self._status())
        self._saved = self._record

    @property
    def record(self) -> Transfer:
        return self._record

    @property
    def state(self) -> State:
        return self._state

    def progress(self) -> Document:
        if self._state is State.COMPLETING:
            return self._record.progress(self._home.inbox, "the disk here to record it")
        is_held_up = self._record.status in ("queued", "paused")
        return self._record.progress(self._home.inbox, self._waiting_for() if is_held_up else None)

    async def await_outcome(self, seconds: float) -> None:
        """An outcome comes after its notice, so that whoever reports it can mark that read."""
        if self._state in DECIDED:
            await self._settle()
        if seconds and not self._record.ended:
            await self._outcome.wait(self, seconds)

    async def begin(self) -> None:
        """For a transfer that has just been asked for."""
        saving = Deferred.fromCoroutine(self._save())
        # The other PC hears nothing until a later save, so the first steps need not wait for this one.
        if self._record.direction == "send":
            self.nudge()
        try:
            await saving
        except OSError as error:
            # A fetch is repeated until its offer comes, so the source need not have it on disk.
            if self._record.started_here or not is_passing(error):
                await self.fail(error)
                raise as_fault(error) from None
        self.nudge()

    async def cancel(self) -> bool:
        await self._end(Event.CANCEL, tell=True)
        if not self._is_end_saved():
            raise BridgeError("The transfer has stopped, but that could not be saved. Check the disk's free space.")
        return self._state is State.CANCELLED

    def fail(self, error: Exception) -> Deferred[None]:
        """For a refusal from the other PC, or a failure here."""
        if isinstance(error, RemoteRefusal):
            return self._hear(str(error), tell=True)
        if not isinstance(error, (BridgeError, OSError)):
            log.failure("Transfer {id} failed", Failure(error), id=self._record.id)
        return self._end(Event.FAULT, as_fault(error), tell=True)

    async def ended_there(self, error: str) -> Status:
        """The other PC has cancelled it or given up, and is told how it ended here."""
        await self._hear(error, tell=False)
        if self._state is State.COMPLETING:
            raise Refusal(refusals.IN_PROGRESS)
        return self._record.status

    async def require_open(self) -> None:
        """Refuse a request about a transfer that was cancelled or has failed, after word of that has gone out."""
        if self._state in (State.CANCELLED, State.FAILED):
            await self._settle()
            cancelled = self._state is State.CANCELLED
            raise Refusal(refusals.CANCELLED if cancelled else self._record.public_error or refusals.FAILED)

    def nudge(self) -> None:
        """Something that it may be waiting for has changed."""
        if self._state in DECIDED:
            if not self._settling.locked:
                self._settle()
        elif self._record.pc and self._is_unlinked() and self._state is not State.CHECKING:
            self.fail(BridgeError(f"{self._record.pc.name} was unlinked."))

    def tick(self) -> None:
        self.nudge()
        record = self._record
        if self._state in DECIDED or self._state is State.CHECKING:
            return
        # Only so that a restart shows how far it had come.
        if self._saved.active_at != record.active_at and not self._store.is_saving(record.id):
            spawn(self._save_if_possible())
        if is_of_interest(record) and (line := self._notices.line(record)) != self._noticed:
            self._noticed = line
            spawn(self._notices.tell_progress(record))

    def expire_if_from_before(self, time: float) -> None:
        record = self._record
        if record.ended and record.updated_at < time:
            # By now it has expired at the other end too.
            self._paid("farewell")
        elif record.active_at < time and self._state not in DECIDED and not self._is_next_in_line():
            advice = "Start it again." if record.started_here else f"{record.peer} can start it again."
            doubt = "The files may have arrived." if record.reach in ("whole", "dispatched") else advice
            self.fail(Fault(refusals.EXPIRED, f"It expired while waiting for {self._waiting_for()}. {doubt}"))

    async def close(self) -> None:
        await self._let_go()
        async with self._settling:
            if self._state not in (*DECIDED, State.CHECKING, State.REFUSED) and self._saved is not self._record:
                await self._save_if_possible()

    # For the two kinds.

    def _waiting_for(self) -> str:
        raise NotImplementedError

    def _halt(self) -> None:
        """It has just ended. Stop whatever would go on changing its record."""

    async def _let_go(self) -> None:
        """Stop all work on it. This may be repeated."""
        raise NotImplementedError

    async def _tidy_up(self) -> None:
        """Once it has ended and been let go of. This may be repeated."""

    def _is_next_in_line(self) -> bool:
        """Whether it only waits for other transfers here, which themselves end or expire."""
        return False

    @property
    def _link(self) -> Link | None:
        return self._network.switchboard.links.get(self._record.pc.id) if self._record.pc else None

    @property
    def _lane(self) -> tuple[str, str]:
        return lane_of(self._record)

    def _is_unlinked(self) -> bool:
        """With the keys unreadable, nothing is known to be."""
        keyring = self._network.keyring
        return self._record.pc is None or (keyring.loaded and not keyring.pairing(self._record.pc.id))

    def _current_self(self) -> Sender:
        """The peer here as it now is. A script may ask for a transfer and exit, and is then stood in for."""
        session = self._directory.reachable(self._record.own.name)
        return session.sender if session and same_peer(session.sender, self._record.own) else self._record.own

    def _fire(self, event: Event, **changes: Any) -> bool:
        """Whether the event was taken, and with it the `changes` to the record."""
        state = self.TABLE.get(self._state, {}).get(event)
        if state is None:
            return False
        self._state, was = state, self._record.status
        self._change(**changes)
        if (status := self._status()) != was:
            self._change(status=status, updated_at=self._runtime.now())
            if "running" in (was, status) or self._record.ended:
                log.info("{line}", line=self._notices.line(self._record))
        if state not in HOLDING_A_SLOT:
            self._slots.release(self)
        return True

    def _change(self, **changes: Any) -> None:
        if changes:
            self._record = attrs.evolve(self._record, **changes)

    def _gain(self, bytes: int, files: int) -> None:
        """That much more is safe at the receiver."""
        if self._state not in DECIDED:
            record, now = self._record, self._runtime.now()
            self._change(bytes=record.bytes + bytes, files=record.files + files, updated_at=now, active_at=now)

    async def _save(self) -> None:
        record = self._record
        await self._store.save(record)
        self._saved = record

    def _end(self, event: Event, fault: Fault | None = None, *, tell: bool = False) -> Deferred[None]:
        """Fires once the outcome is on disk, if it can be. With `tell`, the other PC has yet to hear of it."""
        record = self._record
        owed: list[Debt] = ["notice"] if is_of_interest(record) else []
        if tell and (record.reach != "nothing" or record.wish):
            owed.append("farewell")
        if "note" in record.owed:
            owed.append("note")
        if self._fire(event, owed=owed, error=fault and fault.local, public_error=fault and str(fault)):
            self._halt()
        return self._settle()

    def _hear(self, words: str, *, tell: bool) -> Deferred[None]:
        if words.startswith(refusals.CANCELLED):
            return self._end(Event.CANCEL, tell=tell)
        # Once our cancel has been heard, the other PC's failure can only be an echo of it.
        if self._state is State.CANCELLED and "farewell" not in self._record.owed:
            return self._settle()
        return self._end(Event.FAULT_THERE, reported_by(self._record.peer, words), tell=tell)

    def _learn(self, status: Status | None) -> Deferred[None]:
        """The other PC's answer to a cancel or an abort."""
        if status == "completed" and self._record.reach != "nothing":
            return self._end(Event.ARRIVED)
        return self._hear(refusals.FAILED if status == "failed" else refusals.CANCELLED, tell=False)

    # Ending.

    def _status(self) -> Status:
        if self._state in _OUTCOMES:
            return _OUTCOMES[self._state]
        if self._state in MOVING:
            return "running"
        if self._record.reach == "nothing":
            return "preparing" if self._state is State.LISTING else "queued"
        return "queued" if self._record.reach == "offered" and self._link else "paused"

    def _settle(self) -> Deferred[None]:
        return shielded(self._settle_in_turn())

    async def _settle_in_turn(self) -> None:
        """In this order: the disk, the other PC, the work that is still going on, and the peer here."""
        async with self._settling:
            if self._state not in DECIDED:
                return
            await self._save_end()
            self._tell()
            await self._let_go()
            with contextlib.suppress(OSError):
                await self._tidy_up()
            # What has been tidied up may be what filled the disk.
            await self._save_end()
            if self._state is State.COMPLETING:
                return
            with contextlib.suppress(BridgeError):
                await self._pay()
            self._outcome.fire(self, True)
            if self._is_end_saved() and not self._record.owed:
                self._on_settled(self)

    def _is_end_saved(self) -> bool:
        return self._record.ended and self._saved.status == self._record.status

    async def _save_end(self) -> None:
        if self._state is State.COMPLETING:
            contents = self._record.contents
            whole: Document = {"bytes": contents.bytes, "files": contents.files, "reach": "whole"}
            completed = attrs.evolve(self._record, status="completed", updated_at=self._runtime.now(), **whole)
            with contextlib.suppress(OSError):
                await self._store.save(completed)
                self._saved = completed
                self._fire(Event.SAVED, **whole)
        elif not self._is_end_saved():
            await self._save_if_possible()

    async def _save_if_possible(self) -> None:
        with contextlib.suppress(OSError):
            await self._save()

    async def _pay(self) -> None:
        if "notice" in (record := self._record).owed:
            await self._notices.tell_outcome(record)
            if self._record.status == record.status:
                self._paid("notice")

    def _paid(self, debt: Debt) -> None:
        self._change(owed=[each for each in self._record.owed if each != debt])

    def _tell(self) -> None:
        if "farewell" not in self._record.owed or self._telling:
            return
        link = self._link
        if self._is_unlinked() or (link and not link.speaks(STREAM)):
            self._paid("farewell")
        elif link and self._channel.has_room(link):
            self._telling = True
            spawn(self._say_farewell(link))

    async def _say_farewell(self, link: Link) -> None:
        error = clip(self._record.public_error or refusals.FAILED, limits.STREAM_ERROR_UNITS)
        op, fields = ("cancel", NoFields()) if self._state is State.CANCELLED else ("abort", Abort(error))
        try:
            answer = await self._channel.request(link, self._record.id, op, fields)
        except Refusal:
            return
        finally:
            self._telling = False
        self._learn(answer.data.status)
        self._paid("farewell")
        await self._settle()


def state_at_rest(transfer: Transfer) -> State:
    return next((state for state, status in _OUTCOMES.items() if status == transfer.status), State.WAITING)


def lane_of(transfer: Transfer) -> tuple[str, str]:
    return transfer.pc.id if transfer.pc else "", transfer.direction
