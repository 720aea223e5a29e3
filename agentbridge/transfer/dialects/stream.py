"""file-stream-v1, as Node brokers speak it: a request for each base64 chunk and for each file's end."""

import hashlib
from collections.abc import Awaitable, Callable

import orjson
import pybase64

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.network.link import Link
from agentbridge.transfer.dialects.channel import Call, Channel, Reply
from agentbridge.transfer.dialects.dialect import Proposal, Receiver
from agentbridge.transfer.dialects.outlet import FINISH, Parcel, Release
from agentbridge.transfer.engine.digests import Sha256Tally
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.faults import Fault
from agentbridge.wire import refusals
from agentbridge.wire.files import Answer, Chunk, Entry, FinishFile, Offer, decode_base64
from agentbridge.wire.manifest import FOLDER, STREAM_BOUNDS, Manifest
from agentbridge.wire.pieces import Piece
from agentbridge.wire.records import STREAM_WINDOW
from agentbridge.wire.schema import unstructure


class StreamDialect:
    tally = Sha256Tally
    bounds = STREAM_BOUNDS

    def __init__(self, channel: Channel, receiver: Receiver) -> None:
        self._channel = channel
        self._receiver = receiver
        channel.serve("offer", Offer, self._on_offer)
        channel.serve("chunk", Chunk, self._on_chunk)
        channel.serve("finish-file", FinishFile, self._on_finish_file)

    async def offer(self, link: Link, id: str, proposal: Proposal, meanwhile: Callable[[], object]) -> Resume | None:
        manifest = proposal.manifest
        fits = len(manifest.paths) <= STREAM_BOUNDS.entries and manifest.components <= STREAM_BOUNDS.components
        entries = [
            Entry(path, "directory" if size == FOLDER else "file", max(size, 0))
            for path, size in (zip(manifest.paths, manifest.sizes, strict=True) if fits else ())
        ]
        if not fits or _length(entries) > limits.STREAM_MANIFEST_BYTES:
            local = (
                f"The broker on {link.pc.name} takes at most {STREAM_BOUNDS.entries:,} files and folders at a time, "
                f"{STREAM_BOUNDS.components} levels deep, with 1 MiB of names. Send it in parts, or as an archive."
            )
            raise Fault(refusals.MANIFEST_TOO_LARGE, local)
        answer = (await self._channel.request(link, id, "offer", Offer(proposal.sender, proposal.to, entries))).data
        if answer.status == "completed":
            return None
        offsets = answer.offsets or []
        return Resume(bytes(len(offsets)), {entry: offset for entry, offset in enumerate(offsets) if offset})

    def encode(self, link: Link, pieces: list[Piece]) -> list[Parcel]:
        parcels = []
        for entry, offset, data, mark, seal in pieces:
            if data:
                chunk = Chunk(entry, offset, pybase64.b64encode_as_string(data), mark.hex())
                parcels.append(Parcel("chunk", chunk, (), len(data), 0))
            if seal:
                parcels.append(Parcel("finish-file", FinishFile(entry, seal.hex()), (), 0, 1))
        return parcels

    def window(self, link: Link) -> _CountedWindow:
        return _CountedWindow(limits.OPEN_REQUESTS if link.speaks(STREAM_WINDOW) else 1)

    async def _on_offer(self, call: Call, offer: Offer) -> Reply:
        if any(entry.size for entry in offer.entries if entry.kind == "directory"):
            raise Refusal(refusals.DIRECTORY_SIZE)
        sizes = [entry.size if entry.kind == "file" else FOLDER for entry in offer.entries]
        manifest = Manifest([entry.path for entry in offer.entries], sizes)
        try:
            if _length(offer.entries) > limits.STREAM_MANIFEST_BYTES:
                raise Refusal(refusals.MANIFEST_TOO_LARGE)
        except orjson.JSONEncodeError:
            raise Refusal(refusals.UNSAFE_PATH) from None
        resume = await self._receiver.offer(call, Proposal(offer.from_, offer.to, manifest), self)
        offsets = [
            max(size, 0) if resume is None or resume.published[entry] else resume.offsets.get(entry, 0)
            for entry, size in enumerate(sizes)
        ]
        return Reply(Answer(offsets, "completed" if resume is None else "running"))

    def _on_chunk(self, call: Call, chunk: Chunk) -> Awaitable[Reply | None]:
        mark = bytes.fromhex(chunk.sha256)
        data = decode_base64(chunk.data)
        if data is None or hashlib.sha256(data).digest() != mark:
            return self._receiver.reject(call, Fault(refusals.BAD_CHUNK, "A chunk did not match its checksum."))
        return self._receiver.write(call, [Piece(chunk.index, chunk.offset, data, mark, None)])

    def _on_finish_file(self, call: Call, end: FinishFile) -> Awaitable[Reply | None]:
        return self._receiver.write(call, [Piece(end.index, 0, b"", b"", bytes.fromhex(end.sha256))])


def _length(entries: list[Entry]) -> int:
    return len(orjson.dumps(list(map(unstructure, entries))))


class _CountedWindow:
    appetite = limits.MIB

    def __init__(self, most_requests: int) -> None:
        self._most_requests = self._requests_left = most_requests
        self._chunks_left = limits.WINDOW_CHUNKS

    def admit(self, parcel: Parcel) -> Release | None:
        chunks = int(parcel.op == "chunk")
        must_wait = parcel is FINISH and self._requests_left < self._most_requests
        if must_wait or not self._requests_left or self._chunks_left < chunks:
            return None
        self._requests_left -= 1
        self._chunks_left -= chunks

        def release(_: object) -> None:
            self._requests_left += 1
            self._chunks_left += chunks

        return release
