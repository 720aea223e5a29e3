"""The owner of a transfer that this PC receives. `states.py` has its table."""

import math
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
from twisted.internet.defer import Deferred, DeferredLock, succeed
from twisted.internet.interfaces import IPushProducer
from twisted.python.failure import Failure
from zope.interface import implementer

from agentbridge import limits
from agentbridge.errors import BridgeError, Refusal
from agentbridge.network.link import Link
from agentbridge.runtime import spawn
from agentbridge.transfer import manifests
from agentbridge.transfer.dialects.dialect import Dialect, Proposal, is_modern
from agentbridge.transfer.engine.consumer import Consumer
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.engine.space import ENTRY_BYTES, Space
from agentbridge.transfer.engine.staging import (
    Staging,
    acknowledged,
    discard_empty_folders,
    discard_parts,
    require_publishable,
)
from agentbridge.transfer.faults import Fault, is_fatal, is_passing, require_within_limit
from agentbridge.transfer.machine import Machine
from agentbridge.transfer.record import Contents
from agentbridge.transfer.slots import Slots
from agentbridge.transfer.states import DECIDED, INCOMING, Event, State
from agentbridge.wire import refusals
from agentbridge.wire.files import Fetch
from agentbridge.wire.manifest import Bounds, Manifest
from agentbridge.wire.pieces import Expand, Piece
from agentbridge.wire.records import STREAM


@implementer(IPushProducer)
@attrs.define(eq=False)
class _Inflow:
    """Pieces arriving over one link. To their Consumer, this is the producer."""

    link: Link
    consumer: Consumer
    idle_ticks: int = 0

    def pauseProducing(self) -> None:
        self.link.hold(self)

    def resumeProducing(self) -> None:
        self.link.release(self)

    stopProducing = resumeProducing


@attrs.define(eq=False, kw_only=True)
class Incoming(Machine):
    TABLE = INCOMING

    _space: Space
    # An idle transfer keeps its manifest in memory, so there are as few of those as of running ones.
    _idle_places: Slots

    _inflow: _Inflow | None = attrs.field(init=False, default=None)
    # Held while its files are being looked over or let go of.
    _disk: DeferredLock = attrs.field(init=False, factory=DeferredLock)
    _behind_offer: list[Deferred[None]] | None = attrs.field(init=False, default=None)
    # For a fetch: when to ask again. Never, while the last request is open.
    _ask_at: float = attrs.field(init=False, default=-math.inf)

    async def recount(self) -> None:
        """After a restart. The state file may be a second behind the journal."""
        if self._state is State.WAITING and self._record.reach == "accepted":
            folder = self._store.files.folder(self._record.id)
            try:
                safe = await self._runtime.in_thread(lambda: acknowledged(folder, manifests.read(folder).manifest))
            except BridgeError, OSError:
                return
            self._change(bytes=safe[0], files=safe[1])

    def nudge(self) -> None:
        super().nudge()
        link, record = self._link, self._record
        if self._inflow and self._inflow.link is not link and self._fire(Event.SETBACK):
            spawn(self._let_go())
        # A fetch is repeated until its offer comes. From then on the source looks after it.
        is_due = record.wish and record.reach == "nothing" and self._ask_at <= self._runtime.clock.seconds()
        if self._state is State.WAITING and is_due and link and link.speaks(STREAM) and self._channel.has_room(link):
            spawn(self._ask(link))

    def tick(self) -> None:
        """A sender that has gone quiet loses its slot and its reserved space, and takes them again if it comes back."""
        if inflow := self._inflow:
            inflow.idle_ticks = 0 if inflow.consumer.busy else inflow.idle_ticks + 1
            if inflow.idle_ticks == limits.IDLE_TRANSFER_SECONDS and self._state is State.RECEIVING:
                inflow.consumer.release_space()
                self._fire(Event.SILENCE)
                if not self._idle_places.take(self, self._lane):
                    self._fire(Event.SETBACK)
                    spawn(self._let_go())
        super().tick()

    def has_room(self) -> bool:
        return self._state not in (State.WAITING, State.IDLE) or self._slots.has_room(self._lane)

    async def open(self, link: Link, proposal: Proposal, dialect: Dialect) -> Resume | None:
        """Take an offer. Gives what is already here, or None if the transfer is complete."""
        if self._state in DECIDED:
            await self._require_completed()
            return None
        if self._disk.locked or self._behind_offer is not None:
            raise Refusal(refusals.IN_PROGRESS)
        behind: list[Deferred[None]] = []
        self._behind_offer = behind
        try:
            async with self._disk:
                resume = await self._open(link, proposal, dialect)
        except Exception as error:
            raise await self._stumble(error) from None
        finally:
            self._behind_offer = None
            for waiting in behind:
                waiting.callback(None)
        await self.require_open()
        assert resume is not None
        return resume

    def write(self, link: Link, pieces: list[Piece], expand: Expand | None = None) -> Deferred[None]:
        """Not a coroutine, which would keep the pieces in memory until they are acknowledged."""

        def pass_on(_: None) -> Deferred[None]:
            return self._flowing(link).write(pieces, expand)

        return self._after_opening().addCallback(pass_on).addErrback(self._refuse)

    async def reject(self, link: Link, fault: Fault) -> None:
        """End it, for data that arrived damaged."""
        await self.write(link, [])
        raise await self._stumble(fault)

    async def finish(self, link: Link) -> None:
        await self._after_opening()
        if self._state not in DECIDED:
            # Requests are served in order, so this waits for the files that came before it.
            if self._flowing(link).busy:
                await self.write(link, [])
            await self.require_open()
            if not self._flowing(link).complete:
                raise Refusal(refusals.FILES_INCOMPLETE)
            self._end(Event.ARRIVED)
        await self._require_completed()

    async def take_whole(self, manifest: Manifest, publish: Callable[[], Awaitable[None]]) -> None:
        """In place of an offer, for files that `publish` puts in the inbox all at once."""
        try:
            async with self._disk:
                await publish()
        except Exception:
            self._dismiss()
            raise
        self._change(contents=Contents.of(manifest))
        await self._end(Event.ARRIVED)

    def _dismiss(self) -> None:
        """Forget it, unless its first offer has been taken."""
        if self._fire(Event.REFUSAL):
            self._on_settled(self)

    def _fire(self, event: Event, **changes: Any) -> bool:
        taken = super()._fire(event, **changes)
        if self._state is not State.IDLE:
            self._idle_places.release(self)
        return taken

    def _waiting_for(self) -> str:
        record, link = self._record, self._link
        assert record.pc is not None
        if link is None:
            return f"{record.pc.name} to connect"
        if record.reach != "nothing":
            return f"{record.pc.name} to go on" if self.has_room() else "one of the transfers here to end"
        is_online = self._directory.is_online(link.pc.id, record.other.name)
        return f"{record.peer} to {'offer the files' if is_online else 'come online'}"

    async def _ask(self, link: Link) -> None:
        record, sender = self._record, self._current_self()
        assert record.wish is not None
        self._ask_at = math.inf
        again_at = self._runtime.clock.seconds() + limits.TICK_SECONDS
        exclude, skip_unsafe = record.wish.exclude or None, record.wish.skip_unsafe or None
        try:
            if (exclude or skip_unsafe) and not is_modern(link):
                raise BridgeError(f"The broker on {link.pc.name} cannot leave files out of a fetch. Update it there.")
            with self._roster.pinned(link, sender):
                fetch = Fetch(sender, record.other.name, record.wish.paths, exclude, skip_unsafe)
                await self._channel.request(link, record.id, "fetch", fetch)
        except BridgeError as error:
            if not is_passing(error):
                self.fail(error)
        finally:
            self._ask_at = again_at

    async def _open(self, link: Link, proposal: Proposal, dialect: Dialect) -> Resume | None:
        """None if it ended meanwhile."""
        if not self._slots.take(self, self._lane):
            raise Refusal(refusals.TOO_MANY)
        if self._state is not State.CHECKING:
            self._fire(Event.OFFERED)
        await self._close_inflow()
        id, manifest, files = self._record.id, proposal.manifest, self._store.files
        is_new = await self._runtime.in_thread(self._inspect, manifest, dialect.bounds, is_modern(link))
        self._fire(Event.OFFERED)
        if self._state is State.OPENING and is_new:
            await self._runtime.in_thread(lambda: manifests.write(files.make_folder(id), Inventory(manifest)))
        if self._state is not State.OPENING:
            return None
        self._change(reach="accepted", other=proposal.sender, contents=Contents.of(manifest))
        if is_modern(link):
            self._change(cover=proposal.cover)
        if is_new or self._saved.reach == "nothing":
            await self._save()
        staging = Staging(files.folder(id), self._home.inbox / id, manifest, dialect.tally)
        resume = await self._runtime.in_thread(staging.recover)
        safe_bytes, safe_files = resume.totals(manifest)
        if link.ended:
            raise Refusal(refusals.LINK_CLOSED)
        if not self._fire(Event.ACCEPTED, bytes=safe_bytes, files=safe_files):
            return None
        self._inflow = _Inflow(link, Consumer(staging, resume, self._space, self._runtime, self._gain))
        self._inflow.consumer.registerProducer(self._inflow, True)
        return resume

    def _inspect(self, manifest: Manifest, bounds: Bounds, may_change: bool) -> bool:
        """Blocks. Gives whether the manifest is new. It may replace one of which nothing has arrived."""
        record, destination = self._record, self._home.inbox / self._record.id
        require_within_limit(manifest.bytes, self._network.settings.max_transfer_bytes)
        if record.reach != "nothing":
            if manifests.read(self._store.files.folder(record.id)).manifest == manifest:
                return False
            if record.bytes or record.files or not may_change:
                raise Refusal(refusals.MANIFEST_CHANGED)
            discard_empty_folders(destination)
        require_publishable(manifest, bounds, str(destination))
        self._space.require(manifest.bytes + len(manifest.paths) * ENTRY_BYTES)
        return True

    def _after_opening(self) -> Deferred[None]:
        """What follows an offer without waiting for its answer is taken up in order once that is known."""
        if self._behind_offer is None:
            return succeed(None)
        self._behind_offer.append(Deferred())
        return self._behind_offer[-1]

    def _flowing(self, link: Link) -> Consumer:
        if self._record.reach == "nothing" or self._state in DECIDED:
            raise Refusal(refusals.UNKNOWN_TRANSFER)
        # Either text has the sender offer again.
        if self._inflow is None or self._inflow.link is not link or self._state not in (State.RECEIVING, State.IDLE):
            raise Refusal(refusals.IN_PROGRESS)
        if not self._slots.take(self, self._lane):
            raise Refusal(refusals.TOO_MANY)
        self._inflow.idle_ticks = 0
        self._fire(Event.DATA)
        return self._inflow.consumer

    def _refuse(self, failure: Failure) -> Deferred[None]:
        async def refuse() -> None:
            assert isinstance(failure.value, Exception)
            if isinstance(failure.value, Refusal) and not is_fatal(failure.value):
                await self.require_open()
                raise failure.value
            raise await self._stumble(failure.value)

        return Deferred.fromCoroutine(refuse())

    async def _stumble(self, error: Exception) -> Exception:
        """Take the consequences of `error`, and give what the sender is to be told."""
        await self.require_open()
        self._dismiss()
        if self._state is not State.REFUSED and is_fatal(error):
            await self.fail(error)
        elif self._fire(Event.SETBACK):
            await self._let_go()
        return Refusal(refusals.IN_PROGRESS) if isinstance(error, OSError) and is_passing(error) else error

    async def _require_completed(self) -> None:
        await self.require_open()
        await self._settle()
        if self._state is not State.COMPLETED:
            raise Refusal(refusals.IN_PROGRESS)

    async def _let_go(self) -> None:
        async with self._disk:
            await self._close_inflow()

    async def _close_inflow(self) -> None:
        inflow, self._inflow = self._inflow, None
        if inflow:
            await inflow.consumer.close(Refusal(refusals.IN_PROGRESS))

    async def _tidy_up(self) -> None:
        # A cancelled transfer's parts are kept to look at. A failed one's may be what filled the disk.
        if self._state is State.FAILED:
            await self._runtime.in_thread(discard_parts, self._store.files.folder(self._record.id))
