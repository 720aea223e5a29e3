"""The owner of a transfer that this PC sends. `states.py` has its table."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping

import attrs
from twisted.internet.defer import CancelledError, Deferred, DeferredList, TimeoutError
from twisted.internet.interfaces import IDelayedCall
from twisted.python.failure import Failure

from agentbridge import limits
from agentbridge.errors import NoAnswer, Refusal
from agentbridge.network.link import Link
from agentbridge.transfer import cleaning, manifests
from agentbridge.transfer.dialects import legacy
from agentbridge.transfer.dialects.channel import RemoteRefusal
from agentbridge.transfer.dialects.dialect import Dialect, Proposal, is_modern
from agentbridge.transfer.dialects.outlet import FINISH, Outlet, Parcel
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.engine.producer import Producer
from agentbridge.transfer.engine.reader import Reader
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.faults import is_passing, require_within_limit
from agentbridge.transfer.machine import Machine
from agentbridge.transfer.record import Contents, Transfer, same_peer
from agentbridge.transfer.slots import moment
from agentbridge.transfer.sources.scan import scan
from agentbridge.transfer.states import DECIDED, OUTGOING, Event, State
from agentbridge.wire import refusals
from agentbridge.wire.files import NoFields
from agentbridge.wire.pieces import Piece
from agentbridge.wire.records import STREAM


@attrs.define(eq=False, kw_only=True)
class Outgoing(Machine):
    TABLE = OUTGOING

    # By the capability that each needs, the best first.
    _dialects: Mapping[str, Dialect]
    _post_note: Callable[[Transfer], Awaitable[object]]

    _attempt: Deferred[None] | None = attrs.field(init=False, default=None)
    # While it rests after a setback: until when, and for what.
    _rest: tuple[IDelayedCall, str] | None = attrs.field(init=False, default=None)

    def nudge(self) -> None:
        super().nudge()
        link = self._link
        if link and self._is_ready(link) and self._slots.take(self, self._lane):
            self._fire(Event.TURN)
            self._attempt = attempt = Deferred.fromCoroutine(self._send(link))
            attempt.addBoth(self._conclude, link)

    async def cancel(self) -> bool:
        """Once all has left, the receiver may have finished, so it is asked first."""
        if self._record.reach in ("whole", "dispatched") and self._state not in DECIDED:
            link = self._link
            if link and link.speaks(STREAM) and self._channel.has_room(link):
                with contextlib.suppress(Refusal, TimeoutError):
                    asking = self._channel.request(link, self._record.id, "cancel", NoFields())
                    answer = await asking.addTimeout(limits.RESULT_SECONDS, self._runtime.clock)
                    await self._learn(answer.data.status)
            has_arrived = self._record.files == self._record.contents.files or self._record.reach == "dispatched"
            if has_arrived and self._state not in DECIDED:
                return False
        return await super().cancel()

    # Waiting.

    def _is_ready(self, link: Link) -> bool:
        return self._state is State.WAITING and not self._rest and not self._lacks_recipient(link)

    def _lacks_recipient(self, link: Link) -> bool:
        """Other brokers take files only for a peer that is online, and go on only with one of the same kind."""
        record = self._record
        if is_modern(link) or record.reach in ("whole", "dispatched"):
            return False
        if not self._directory.is_online(link.pc.id, record.other.name):
            return True
        return record.reach != "nothing" and not same_peer(link.peers[record.other.name].sender, record.other)

    def _is_next_in_line(self) -> bool:
        link = self._link
        return link is not None and self._is_ready(link) and not self._slots.is_held_back(self._lane)

    def _waiting_for(self) -> str:
        assert self._record.pc is not None
        pc, link = self._record.pc.name, self._link
        if link is None:
            return f"{pc} to connect"
        if self._state is not State.WAITING:
            return f"{pc} to answer"
        if self._lacks_recipient(link):
            return f"{self._record.peer} to come online"
        if self._rest:
            return self._rest[1]
        return f"one of the transfers {f'on {pc}' if self._slots.is_held_back(self._lane) else 'here'} to end"

    # One attempt.

    async def _send(self, link: Link, *, afresh: bool = False) -> None:
        is_first = afresh or self._record.reach == "nothing"
        self._require_allowed()
        inventory = await (self._list(link) if is_first else self._recall())
        self._fire(Event.LISTED)
        record, manifest, sender = self._record, inventory.manifest, self._current_self()
        cover = attrs.evolve(record.cover, message=None) if "note" in record.owed else record.cover
        proposal = Proposal(sender, record.other.name, manifest, cover)
        dialect = next((each for capability, each in self._dialects.items() if link.speaks(capability)), None)
        if dialect is None:
            await self._send_as_one_record(link, proposal, inventory)
            return
        pouring: Deferred[None] | None = None

        def pour_at_once() -> None:
            """The receiver of a first offer has nothing yet, so there is no need to wait for it to say so."""
            nonlocal pouring
            if is_first:
                pouring = self._pour(link, dialect, inventory, Resume.nothing(manifest))

        try:
            with self._roster.pinned(link, sender):
                resume = await dialect.offer(link, record.id, proposal, pour_at_once)
        except BaseException as error:
            if pouring:
                pouring.addErrback(lambda _: None).cancel()
                if isinstance(error, RemoteRefusal):
                    self._change(reach="offered")
            raise
        if pouring:
            self._fire(Event.ACCEPTED, reach="whole" if self._record.reach == "whole" else "accepted")
            await pouring
        elif resume is not None:
            if not resume.fits(manifest):
                raise Refusal("invalid resume offsets")
            safe_bytes, safe_files = resume.totals(manifest)
            # An earlier offer came to nothing, as when the other PC had just fallen asleep.
            if is_modern(link) and not (safe_bytes or safe_files) and await self._runtime.in_thread(inventory.is_stale):
                await self._send(link, afresh=True)
                return
            self._fire(Event.ACCEPTED, reach="accepted", bytes=safe_bytes, files=safe_files)
            await self._pour(link, dialect, inventory, resume)

    def _pour(self, link: Link, dialect: Dialect, inventory: Inventory, resume: Resume) -> Deferred[None]:
        reader, window = Reader(inventory, resume, dialect.tally), dialect.window(link)

        def prepare(pieces: list[Piece]) -> list[Parcel]:
            self._require_allowed()
            return [*(dialect.encode(link, pieces) if pieces else ()), *([FINISH] if reader.done else ())]

        outlet = Outlet(self._channel, link, self._record.id, window, self._gain, lambda: self._change(reach="whole"))
        return Producer(reader, self._runtime, prepare).pour(outlet)

    async def _recall(self) -> Inventory:
        inventory = await self._runtime.in_thread(manifests.read, self._store.files.folder(self._record.id))
        self._take_stock(inventory)
        return inventory

    async def _list(self, link: Link) -> Inventory:
        """Sources are listed as late as can be, so that what waited for days goes as it now stands."""
        record, files = self._record, self._store.files

        def walk() -> tuple[Inventory, list[str]]:
            assert record.selection is not None
            inventory, skipped = scan(record.selection, self._home, limits.BULK_ENTRIES, lambda: not abandoned)
            inventory.take_samples()
            manifests.write(files.make_folder(record.id), inventory)
            return inventory, skipped

        abandoned = False
        try:
            inventory, skipped = await self._runtime.in_thread(walk)
        finally:
            abandoned = True
        cover = attrs.evolve(record.cover, skipped=skipped or None)
        self._change(cover=cover, bytes=0, files=0)
        self._take_stock(inventory)
        recipient = link.peers.get(record.other.name)
        owed = ["note"] if cover.message and not is_modern(link) else []
        self._change(reach="offered", other=recipient.sender if recipient else record.other, owed=owed)
        await self._save()
        return inventory

    async def _send_as_one_record(self, link: Link, proposal: Proposal, inventory: Inventory) -> None:
        files = await legacy.encode(link, self._record.id, proposal, inventory, self._runtime)
        was = self._record.reach
        self._fire(Event.ACCEPTED, reach="dispatched")
        await self._save()
        try:
            with self._roster.pinned(link, proposal.sender):
                await legacy.send(link, files)
        except RemoteRefusal as refusal:
            if not (was == "dispatched" and str(refusal) == refusals.ALREADY_RECEIVED):
                self._change(reach=was)
                raise

    def _require_allowed(self) -> None:
        """A fetch stops as soon as the settings no longer allow it."""
        if self._record.wish and self._record.selection:
            self._record.selection.require_allowed(self._network.settings)

    def _take_stock(self, inventory: Inventory) -> None:
        self._change(contents=Contents.of(inventory.manifest))
        require_within_limit(inventory.manifest.bytes, self._network.settings.max_transfer_bytes)

    def _conclude(self, outcome: Failure | None, link: Link) -> None:
        self._attempt = None
        error = outcome.value if outcome else None
        if error is None:
            self._end(Event.ARRIVED)
            self._slots.reopen(self._lane)
        elif is_passing(error):
            self._set_back(error, link)
        elif isinstance(error, Exception) and not isinstance(error, CancelledError):
            self.fail(error)

    def _set_back(self, error: BaseException, link: Link) -> None:
        if str(error) == refusals.TOO_MANY:
            self._slots.hold_back(self._lane)
        elif not link.ended and self._state not in DECIDED:
            step = "answer" if isinstance(error, NoAnswer) else "be ready"
            reason = (
                "this PC to have files or memory to spare"
                if isinstance(error, OSError)
                else f"{link.pc.name} to {step}"
            )
            self._rest = self._runtime.clock.callLater(moment(), self._end_rest), reason
        self._fire(Event.SETBACK)

    def _end_rest(self) -> None:
        self._rest = None
        self.nudge()

    # Ending.

    def _halt(self) -> None:
        if self._rest:
            self._rest[0].cancel()
            self._rest = None
        if self._attempt:
            self._attempt.cancel()

    async def _let_go(self) -> None:
        self._halt()
        if self._attempt:
            await DeferredList([self._attempt])

    async def _tidy_up(self) -> None:
        if self._record.cover.project and self._record.selection:
            await self._runtime.in_thread(cleaning.discard_pack, self._home, self._record.selection)

    async def _pay(self) -> None:
        if "note" in self._record.owed and "farewell" not in self._record.owed:
            if self._state is State.COMPLETED:
                await self._post_note(self._record)
            self._paid("note")
        await super()._pay()
