"""Small transfers that appear all at once: within this PC, and the one-record `files` of the oldest brokers."""

import os
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

import pybase64
from twisted.internet.defer import Deferred, DeferredSemaphore, succeed
from twisted.internet.interfaces import IPushProducer

from agentbridge import limits
from agentbridge.errors import BridgeError, NoAnswer, Refusal
from agentbridge.network.link import Link
from agentbridge.peers.sessions import Session
from agentbridge.system.files import make_private_folder, sync
from agentbridge.system.folders import Folders
from agentbridge.system.sharing import patiently
from agentbridge.transfer.dialects.channel import RemoteRefusal
from agentbridge.transfer.engine.consumer import Consumer
from agentbridge.transfer.engine.digests import Sha256Tally
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.engine.producer import Producer
from agentbridge.transfer.engine.reader import Reader
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.engine.staging import Staging
from agentbridge.transfer.faults import Fault, as_fault
from agentbridge.transfer.receiving import require_publishable
from agentbridge.transfer.record import Transfer
from agentbridge.transfer.sources.scan import scan
from agentbridge.transfer.sources.selection import Selection
from agentbridge.transfer.workshop import Workshop
from agentbridge.wire import refusals
from agentbridge.wire.files import Files, decode_base64
from agentbridge.wire.ids import new_id
from agentbridge.wire.manifest import BUNDLE_BOUNDS, FOLDER, Manifest
from agentbridge.wire.pieces import Piece
from agentbridge.wire.schema import Document, clip

_LIMITS = f"at most 1 MiB in {BUNDLE_BOUNDS.entries} files and folders, {BUNDLE_BOUNDS.components} levels deep"
_TOO_MUCH_HERE = (
    f"Within one PC, a transfer holds {_LIMITS}. The peer can read the files where they are, so send it their path."
)


class Bundles:
    def __init__(self, shop: Workshop) -> None:
        self._shop = shop
        self._arriving: set[str] = set()
        # Bundles take no slot, and a flood of them must not take every worker.
        self._places = DeferredSemaphore(2)
        shop.switchboard.answer("files", Files, self._on_files)

    async def deliver(self, sender: Session, recipient: Session, selection: Selection) -> Document:
        """To a peer on this PC."""
        shop = self._shop
        try:
            found, skipped = await shop.runtime.in_thread(
                scan, selection, shop.home, BUNDLE_BOUNDS.entries, lambda: True
            )
            _require_small(found.manifest, _TOO_MUCH_HERE)
            transfer = shop.new_transfer(new_id(), "receive", None, recipient.sender, sender.sender)
            delivery = await self._publish(transfer, found.manifest, self._producer(found).pour)
        except (Refusal, OSError) as error:
            too_many = str(error) == refusals.MANIFEST_TOO_LARGE
            raise BridgeError(_TOO_MUCH_HERE if too_many else as_fault(error).local) from None
        return {**delivery, "skipped": skipped} if skipped else delivery

    async def send(self, link: Link, transfer: Transfer, parties: Document, found: Inventory) -> None:
        """To a broker without file-stream-v1."""
        _require_small(found.manifest, f"The broker on {link.pc.name} is old, and takes {_LIMITS}. Update it there.")
        collector = _Collector(found.manifest)
        await self._producer(found).pour(collector)
        repeat, transfer.dispatched = transfer.dispatched, True
        await self._shop.history.save(transfer)
        try:
            bundle = {"id": transfer.id, **parties, "entries": collector.entries}
            if (await link.request({"type": "files", "transfer": bundle})).transfer is None:
                raise Refusal("it gave no word on the files")
        except NoAnswer:
            raise
        except Refusal as refusal:
            if not (repeat and str(refusal) == refusals.ALREADY_RECEIVED):
                transfer.dispatched = repeat
                raise RemoteRefusal(str(refusal)) from None

    async def _on_files(self, link: Link, record: Files) -> Document:
        bundle = record.transfer
        link.require_advertised(bundle.from_)
        recipient = self._shop.presence.sessions.get(bundle.to)
        if recipient is None:
            raise Refusal(refusals.RECIPIENT_OFFLINE)
        manifest, pieces = Manifest([entry.path for entry in bundle.entries], []), []
        for index, entry in enumerate(bundle.entries):
            data = decode_base64(entry.data or "") if entry.kind == "file" else b""
            if data is None:
                raise Refusal(refusals.BAD_CHUNK)
            manifest.sizes.append(len(data) if entry.kind == "file" else FOLDER)
            if entry.kind == "file":
                starts = range(0, len(data), limits.CHUNK_BYTES)
                pieces += [Piece(index, at, data[at : at + limits.CHUNK_BYTES], b"", None) for at in starts]
                pieces.append(Piece(index, len(data), b"", b"", bytes.fromhex(entry.sha256 or "")))
        if manifest.bytes > min(limits.BUNDLE_BYTES, self._shop.network.settings.max_transfer_bytes):
            raise Refusal(refusals.TOO_LARGE)
        transfer = self._shop.new_transfer(bundle.id, "receive", link.pc, recipient.sender, bundle.from_)
        try:
            delivery = await self._publish(transfer, manifest, lambda consumer: consumer.write(pieces))
        except OSError as error:
            raise as_fault(error) from None
        return {"transfer": {**delivery, "inbox": clip(delivery["inbox"], 1024)}}

    def _producer(self, found: Inventory) -> Producer:
        return Producer(Reader(found, Resume.nothing(found.manifest), Sha256Tally), self._shop.runtime)

    async def _publish(
        self, transfer: Transfer, manifest: Manifest, fill: Callable[[Consumer], Awaitable[None]]
    ) -> Document:
        """The engine publishes into a folder beside the parts, which then moves into the inbox whole."""
        shop, key = self._shop, transfer.id.lower()
        folder, inbox = shop.history.folder(transfer), shop.home.inbox / transfer.id
        if key in self._arriving or key in shop.history.transfers or key in shop.history.foreign:
            raise Refusal(refusals.ALREADY_RECEIVED)
        staging = Staging(folder, folder / "whole", manifest, Sha256Tally)

        def prepare() -> Resume:
            require_publishable(manifest, BUNDLE_BOUNDS, str(inbox))
            # A crash may have left an earlier try.
            shutil.rmtree(folder, ignore_errors=True)
            shop.history.make_folder(transfer)
            return staging.recover()

        self._arriving.add(key)
        await self._places.acquire()
        try:
            consumer = Consumer(
                staging, await shop.runtime.in_thread(prepare), shop.space, shop.runtime, lambda *_: None
            )
            try:
                await fill(consumer)
            finally:
                await consumer.close(Refusal(refusals.FAILED))
            await shop.runtime.in_thread(_move, folder / "whole", inbox)
            transfer.total_bytes, transfer.total_files = manifest.bytes, manifest.files
            shop.ledger.add(transfer)
            await shop.ledger.end(transfer, "completed")
        finally:
            await shop.runtime.in_thread(shutil.rmtree, folder, ignore_errors=True)
            self._arriving.remove(key)
            self._places.release()
        return {"id": transfer.id, "inbox": str(inbox), "files": manifest.files, "bytes": manifest.bytes}


def _require_small(manifest: Manifest, explanation: str) -> None:
    too_many = len(manifest.paths) > BUNDLE_BOUNDS.entries or manifest.components > BUNDLE_BOUNDS.components
    if too_many or manifest.bytes > limits.BUNDLE_BYTES:
        raise Fault(refusals.TOO_LARGE, explanation)


def _move(tree: Path, inbox: Path) -> None:
    make_private_folder(inbox.parent)
    with Folders() as folders:
        descriptor, name = folders.locate(str(inbox.parent), inbox.name)
        patiently(os.rename, tree, name, dst_dir_fd=descriptor)
    sync([], [inbox.parent])


class _Collector:
    """A consumer that gathers pieces into the entries of a `files` record."""

    appetite = limits.BUNDLE_BYTES

    def __init__(self, manifest: Manifest) -> None:
        self.entries = [{"kind": "directory", "path": path} for path in manifest.paths]
        self._content = bytearray()

    def registerProducer(self, producer: IPushProducer, streaming: bool) -> None:
        """A bundle fits in memory, so nothing is ever paused."""

    def unregisterProducer(self) -> None:
        pass

    def write(self, data: list[Piece]) -> Deferred[None]:
        for piece in data:
            self._content += piece.data
            if piece.seal:
                content = {"data": pybase64.b64encode_as_string(self._content), "sha256": piece.seal.hex()}
                self.entries[piece.entry] |= {"kind": "file", **content}
                self._content.clear()
        return succeed(None)
