"""The bulk dialect, between two of our brokers: a paged manifest, and many raw pieces to a frame."""

from collections.abc import Awaitable, Iterator
from weakref import WeakKeyDictionary

import attrs
from twisted.internet.interfaces import IReactorTime

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.network.link import Link
from agentbridge.transfer.dialects.channel import Call, Channel, Reply
from agentbridge.transfer.dialects.dialect import Proposal, Receiver, is_modern
from agentbridge.transfer.dialects.outlet import Parcel, Release
from agentbridge.transfer.engine.digests import Blake3Tally
from agentbridge.transfer.engine.resume import Resume
from agentbridge.wire import refusals
from agentbridge.wire.files import PAGE_ENTRIES, Answer, Cover, Data, ManifestPage
from agentbridge.wire.manifest import BULK_BOUNDS, Manifest, weight
from agentbridge.wire.pieces import Piece, pack, unpack
from agentbridge.wire.records import BULK

# No path has more bytes than its weight, so a page fits in a record, with a cover.
_PAGE_WEIGHT = 640 * limits.KIB

_SMALLEST_WINDOW = limits.MIB
_FIRST_WINDOW = 2 * limits.MIB
_LARGEST_WINDOW = 24 * limits.MIB
_LARGEST_FRAME = limits.MIB
# How much longer than its best an answer may take before the window shrinks. Mail waits that long too.
_LEAST_QUEUEING_SECONDS = 0.005
_MOST_QUEUEING_SECONDS = 0.08
# What a file costs the receiver in memory, whatever its size.
_FILE_BYTES = 256


@attrs.define
class _Draft:
    """The pages of a manifest that have come so far."""

    manifest: Manifest = attrs.Factory(Manifest)
    weight: int = 0
    idle_ticks: int = 0


class BulkDialect:
    tally = Blake3Tally
    bounds = BULK_BOUNDS

    def __init__(self, channel: Channel, receiver: Receiver, clock: IReactorTime) -> None:
        self._channel = channel
        self._receiver = receiver
        self._clock = clock
        self._drafts: dict[tuple[Link, str], _Draft] = {}
        self._windows: WeakKeyDictionary[Link, _TimedWindow] = WeakKeyDictionary()
        channel.serve("agentbridge-offer", ManifestPage, self._on_page, BULK)
        channel.serve("agentbridge-data", Data, self._on_data, BULK)

    async def offer(self, link: Link, id: str, proposal: Proposal) -> Resume | None:
        sender, to, manifest, cover = proposal
        for start, end in _pages(manifest.paths):
            last = end == len(manifest.paths)
            page = ManifestPage(sender, to, start, last, manifest.paths[start:end], manifest.sizes[start:end])
            if is_modern(link):
                page = attrs.evolve(page, times=manifest.times[start:end], cover=cover if last else None)
            answer, published = await self._channel.request(link, id, "agentbridge-offer", page)
        if answer.status == "completed":
            return None
        offsets = dict(zip(answer.entries or [], answer.offsets or [], strict=False))
        return Resume(bytes(published) or bytes(len(manifest.paths)), offsets)

    def encode(self, pieces: list[Piece]) -> list[Parcel]:
        size, files = sum([len(piece.data) for piece in pieces]), sum([bool(piece.seal) for piece in pieces])
        return [Parcel("agentbridge-data", Data(len(pieces)), pack(pieces), size, files)]

    def window(self, link: Link) -> "_TimedWindow":
        """One for the link, since its transfers queue in the same places."""
        return self._windows.setdefault(link, _TimedWindow(self._clock))

    def tick(self) -> None:
        for key, draft in list(self._drafts.items()):
            draft.idle_ticks += 1
            if key[0].ended or draft.idle_ticks > limits.IDLE_TRANSFER_SECONDS:
                del self._drafts[key]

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

    def _on_data(self, call: Call, data: Data) -> Awaitable[Reply | None]:
        return self._timed(self._clock.seconds(), self._receiver.write(call, unpack(data.pieces, call.attachment)))

    async def _timed(self, arrived: float, safe: Awaitable[None]) -> Reply:
        await safe
        return Reply(Answer(held_ms=round((self._clock.seconds() - arrived) * 1000)))


def _pages(paths: list[str]) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(paths):
        count = PAGE_ENTRIES
        while sum(map(weight, paths[start : start + count])) > _PAGE_WEIGHT:
            count //= 2
        yield start, min(start + count, len(paths))
        start += count


class _TimedWindow:
    """Grows while answers come about as soon as they ever have, and shrinks once data is only queueing.

    That fills a fast link and a long one, without putting seconds of data ahead of mail on a slow one.
    """

    def __init__(self, clock: IReactorTime) -> None:
        self._clock = clock
        self._size = _FIRST_WINDOW
        self._open = 0
        self._quickest = float("inf")

    @property
    def appetite(self) -> int:
        return min(max(self._size // 4, limits.CHUNK_BYTES), _LARGEST_FRAME)

    def admit(self, parcel: Parcel) -> Release | None:
        if self._open >= self._size:
            return None
        cost, sent = parcel.bytes + parcel.files * _FILE_BYTES, self._clock.seconds()
        self._open += cost

        def release(answer: Answer | None) -> None:
            self._open -= cost
            if answer is None:
                return
            held = (answer.held_ms or 0) / 1000
            travelled = max(0, self._clock.seconds() - sent - held)
            self._quickest = min(self._quickest, travelled)
            # A long link and a slow disk both need more on its way, and with either, mail is slower anyway.
            allowed = min(_LEAST_QUEUEING_SECONDS + 3 * self._quickest + held / 2, _MOST_QUEUEING_SECONDS)
            change = cost if travelled < self._quickest + allowed else -cost // 2
            self._size = min(max(self._size + change, _SMALLEST_WINDOW), _LARGEST_WINDOW)

        return release
