"""The bulk dialect, between two of our brokers: a paged manifest, and many raw pieces to a frame."""

from collections.abc import Awaitable, Callable, Iterator
from weakref import WeakKeyDictionary

import attrs
import orjson
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime

from agentbridge import limits
from agentbridge.errors import ProtocolError, Refusal
from agentbridge.network.link import Link
from agentbridge.transfer.dialects.channel import Answered, Call, Channel, Reply
from agentbridge.transfer.dialects.dialect import Proposal, Receiver, is_modern
from agentbridge.transfer.dialects.outlet import Parcel
from agentbridge.transfer.dialects.pacing import TimedWindow
from agentbridge.transfer.engine.digests import Blake3Tally
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.faults import Fault
from agentbridge.wire import compression, framing, refusals
from agentbridge.wire.files import EAGER, PAGE_ENTRIES, ZSTD, Answer, Cover, Data, ManifestPage, NoFields, Slice
from agentbridge.wire.manifest import BULK_BOUNDS, Manifest, weight
from agentbridge.wire.pieces import Piece, outline, pack, pack_compressed, unpack, unpack_compressed
from agentbridge.wire.records import BULK
from agentbridge.wire.schema import structure, unstructure

# No path has more bytes than its weight, so a page fits in a record, with a cover.
_PAGE_WEIGHT = 640 * limits.KIB

_PAGE_LEVEL = 3
# For the slices of frames that are not yet whole, on one link.
_SLICED_BYTES = 16 * limits.MIB


@attrs.define
class _Draft:
    """The pages of a manifest that have come so far."""

    manifest: Manifest = attrs.Factory(Manifest)
    weight: int = 0
    idle_ticks: int = 0


@attrs.define
class _Slices:
    """The part of a frame's attachment that has come so far."""

    data: bytearray = attrs.Factory(bytearray)
    idle_ticks: int = 0


class BulkDialect:
    tally = Blake3Tally
    bounds = BULK_BOUNDS

    def __init__(self, channel: Channel, receiver: Receiver, clock: IReactorTime) -> None:
        self._channel = channel
        self._receiver = receiver
        self._clock = clock
        self._drafts: dict[tuple[Link, str], _Draft] = {}
        self._slices: dict[tuple[Link, str], _Slices] = {}
        self._windows: WeakKeyDictionary[Link, TimedWindow] = WeakKeyDictionary()
        channel.serve("agentbridge-offer", ManifestPage, self._on_page, BULK)
        channel.serve("agentbridge-data", Data, self._on_data, BULK)
        channel.serve("agentbridge-zstd-offer", NoFields, self._on_compressed_page, ZSTD)
        channel.serve("agentbridge-slice", Slice, self._on_slice, EAGER)

    async def offer(self, link: Link, id: str, proposal: Proposal, meanwhile: Callable[[], object]) -> Resume | None:
        sender, to, manifest, cover = proposal
        for start, end in _pages(manifest.paths):
            last = end == len(manifest.paths)
            page = ManifestPage(sender, to, start, last, manifest.paths[start:end], manifest.sizes[start:end])
            if is_modern(link):
                page = attrs.evolve(page, times=manifest.times[start:end], cover=cover if last else None)
            answering = self._send_page(link, id, page)
            if last and link.speaks(EAGER):
                meanwhile()
            answer, published = await answering
        if answer.status == "completed":
            return None
        offsets = dict(zip(answer.entries or [], answer.offsets or [], strict=False))
        return Resume(bytes(published) or bytes(len(manifest.paths)), offsets)

    def encode(self, link: Link, pieces: list[Piece]) -> list[Parcel]:
        window = self._windows[link]
        size, files = sum([len(piece.data) for piece in pieces]), sum([bool(piece.seal) for piece in pieces])
        level = window.level if link.speaks(ZSTD) else None
        compressed = pack_compressed(pieces, level) if level else None
        attachment, slices, after = compressed or pack(pieces), [], 0
        if (step := window.slice_bytes) and link.speaks(EAGER):
            whole = memoryview(b"".join(attachment))
            after = (len(whole) - 1) // step * step
            slices = [Parcel("agentbridge-slice", Slice(at), [whole[at : at + step]]) for at in range(0, after, step)]
            attachment = [whole[after:]]
        data = Data(len(pieces), bool(compressed) or None, after or None)
        return [*slices, Parcel("agentbridge-data", data, attachment, size, files)]

    def window(self, link: Link) -> TimedWindow:
        """One for the link, since its transfers queue in the same places."""
        return self._windows.setdefault(link, TimedWindow(self._clock))

    def tick(self) -> None:
        _drop_stale(self._drafts)
        _drop_stale(self._slices)

    def _send_page(self, link: Link, id: str, page: ManifestPage) -> Deferred[Answered]:
        if not link.speaks(ZSTD):
            return self._channel.request(link, id, "agentbridge-offer", page)
        compressed = compression.compress(orjson.dumps(unstructure(page)), _PAGE_LEVEL)
        return self._channel.request(link, id, "agentbridge-zstd-offer", NoFields(), [compressed])

    def _on_compressed_page(self, call: Call, _: NoFields) -> Awaitable[Reply | None]:
        text = compression.expand(call.attachment)
        if text is None:
            raise ProtocolError("a page of a manifest does not expand")
        return self._on_page(call, structure(framing.parse(text), ManifestPage, "page"))

    async def _on_page(self, call: Call, page: ManifestPage) -> Reply | None:
        key = (call.link, call.id)
        draft = self._drafts.pop(key, None)
        await self._receiver.screen(call, page.from_, page.to)
        if not page.start:
            draft = _Draft()
        if draft is None or page.start != len(draft.manifest.paths):
            raise Refusal(refusals.IN_PROGRESS)
        draft.manifest.paths.extend(page.paths)
        draft.manifest.sizes.extend(page.sizes)
        draft.manifest.times.extend(page.times or ())
        draft.weight += sum(map(weight, page.paths))
        draft.idle_ticks = 0
        if len(draft.manifest.paths) > BULK_BOUNDS.entries or draft.weight > limits.BULK_MANIFEST_WEIGHT:
            raise Refusal(refusals.MANIFEST_TOO_LARGE)
        if not page.last:
            all_weight = draft.weight + sum(other.weight for other in self._drafts.values())
            if len(self._drafts) >= limits.ACTIVE_TRANSFERS or all_weight > limits.BULK_MANIFEST_WEIGHT:
                raise Refusal(refusals.TOO_MANY)
            self._drafts[key] = draft
            return None
        proposal = Proposal(page.from_, page.to, draft.manifest, page.cover or Cover())
        resume = await self._receiver.offer(call, proposal, self)
        if resume is None:
            return Reply(Answer(status="completed"))
        data = Answer(status="running", entries=list(resume.offsets), offsets=list(resume.offsets.values()))
        return Reply(data, [resume.published] if 1 in resume.published else [])

    def _on_slice(self, call: Call, part: Slice) -> Awaitable[Reply | None]:
        whole = self._join(call, part.after)
        held = sum(len(each.data) for (link, _), each in self._slices.items() if link is call.link)
        if whole is None or held + len(whole) > _SLICED_BYTES or len(self._slices) >= limits.UNANSWERED_RECORDS:
            return _refuse(refusals.IN_PROGRESS)
        self._slices[call.link, call.id] = _Slices(whole)
        return self._timed(self._clock.seconds(), self._receiver.write(call, []))

    def _on_data(self, call: Call, data: Data) -> Awaitable[Reply | None]:
        arrived, attachment = self._clock.seconds(), call.attachment
        if data.after:
            if (whole := self._join(call, data.after)) is None:
                return _refuse(refusals.IN_PROGRESS)
            attachment = memoryview(whole)
        if not data.compressed:
            return self._timed(arrived, self._receiver.write(call, unpack(data.pieces, attachment)))

        def expand() -> list[Piece]:
            if (pieces := unpack_compressed(data.pieces, attachment)) is None:
                raise Fault(refusals.BAD_CHUNK, "The other PC sent a compressed frame that is damaged.")
            return pieces

        return self._timed(arrived, self._receiver.write(call, outline(data.pieces, attachment), expand))

    def _join(self, call: Call, after: int) -> bytearray | None:
        """The attachment behind the slices that came before it. None if those were dropped."""
        earlier = self._slices.pop((call.link, call.id), _Slices()).data
        if after + len(call.attachment) > limits.RECORD_BYTES:
            raise ProtocolError("a frame in slices is too long")
        if not after:
            return bytearray(call.attachment)
        if after != len(earlier):
            return None
        earlier += call.attachment
        return earlier

    async def _timed(self, arrived: float, safe: Awaitable[None]) -> Reply:
        await safe
        held = self._clock.seconds() - arrived
        return Reply(Answer(held_ms=round(held * 1000, 2), arrived_ms=round(arrived * 1000, 2)))


def _drop_stale(unfinished: dict[tuple[Link, str], _Draft] | dict[tuple[Link, str], _Slices]) -> None:
    for key in list(unfinished):
        unfinished[key].idle_ticks += 1
        if key[0].ended or unfinished[key].idle_ticks > limits.IDLE_TRANSFER_SECONDS:
            del unfinished[key]


async def _refuse(words: str) -> None:
    raise Refusal(words)


def _pages(paths: list[str]) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(paths):
        count = PAGE_ENTRIES
        while sum(map(weight, paths[start : start + count])) > _PAGE_WEIGHT:
            count //= 2
        yield start, min(start + count, len(paths))
        start += count
