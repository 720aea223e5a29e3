"""Transfers that appear in the inbox all at once: within this PC, and from the oldest brokers."""

import os
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

import attrs
from twisted.internet.defer import DeferredSemaphore

from agentbridge import limits
from agentbridge.errors import BridgeError, Refusal
from agentbridge.home import Home
from agentbridge.network.link import Link
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Directory
from agentbridge.runtime import Runtime
from agentbridge.system.files import make_private_folder, sync
from agentbridge.system.folders import Folders
from agentbridge.system.sharing import patiently
from agentbridge.transfer import cleaning
from agentbridge.transfer.dialects import legacy
from agentbridge.transfer.engine.consumer import Consumer
from agentbridge.transfer.engine.digests import Sha256Tally
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.engine.producer import Producer
from agentbridge.transfer.engine.reader import Reader
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.engine.space import Space
from agentbridge.transfer.engine.staging import Staging, require_publishable
from agentbridge.transfer.faults import as_fault, require_within_limit
from agentbridge.transfer.incoming import Incoming
from agentbridge.transfer.record import Transfer, new_transfer
from agentbridge.transfer.registry import Registry
from agentbridge.transfer.sources.scan import scan
from agentbridge.transfer.statefiles import StateFiles
from agentbridge.wire import refusals
from agentbridge.wire.files import Files
from agentbridge.wire.manifest import BUNDLE_BOUNDS, Manifest
from agentbridge.wire.records import Delivery
from agentbridge.wire.schema import Document, clip, unstructure

_TOO_MUCH_HERE = (
    f"Within one PC, a transfer holds {legacy.LIMITS}. The peer can read the files where they are, so send it their "
    "path, or send a whole project with `agent-bridge send-project`."
)


class Bundles:
    def __init__(
        self,
        *,
        home: Home,
        registry: Registry,
        space: Space,
        directory: Directory,
        network: NetworkService,
        runtime: Runtime,
        new_arrival: Callable[[Transfer], Incoming],
    ) -> None:
        self._home = home
        self._registry = registry
        self._space = space
        self._directory = directory
        self._network = network
        self._runtime = runtime
        self._new_arrival = new_arrival
        # Bundles take no slot, and a flood of them must not take every worker.
        self._places = DeferredSemaphore(2)
        network.switchboard.answer("files", Files, self._on_files)

    async def deliver(self, transfer: Transfer) -> Document:
        """To a peer on this PC."""
        assert transfer.selection is not None
        try:
            inventory, skipped = await self._runtime.in_thread(self._list, transfer)
            transfer = attrs.evolve(transfer, cover=attrs.evolve(transfer.cover, skipped=skipped or None))
            producer = Producer(Reader(inventory, Resume.nothing(inventory.manifest), Sha256Tally), self._runtime)
            progress = await self._publish(transfer, inventory.manifest, producer.pour)
        except (Refusal, OSError) as error:
            too_many = str(error) == refusals.MANIFEST_TOO_LARGE
            raise BridgeError(_TOO_MUCH_HERE if too_many else as_fault(error).local) from None
        finally:
            if transfer.cover.project and transfer.selection:
                await self._runtime.in_thread(cleaning.discard_pack, self._home, transfer.selection)
        told = ("id", "inbox", "files", "bytes", "from", "to", "names", "nameCount", "paths", "skipped")
        return {key: progress[key] for key in told if key in progress}

    def _list(self, transfer: Transfer) -> tuple[Inventory, list[str]]:
        """Blocks."""
        assert transfer.selection is not None
        inventory, skipped = scan(transfer.selection, self._home, BUNDLE_BOUNDS.entries, lambda: True)
        inventory.take_samples()
        if transfer.cover.project:
            require_within_limit(inventory.manifest.bytes, self._network.settings.max_transfer_bytes)
        else:
            legacy.require_small(inventory.manifest, _TOO_MUCH_HERE)
        return inventory, skipped

    async def _on_files(self, link: Link, record: Files) -> Document:
        bundle = record.transfer
        link.require_advertised(bundle.from_)
        recipient = self._directory.reachable(bundle.to)
        if recipient is None:
            raise Refusal(refusals.RECIPIENT_OFFLINE)
        manifest, pieces = legacy.decode(bundle)
        if manifest.bytes > min(limits.BUNDLE_BYTES, self._network.settings.max_transfer_bytes):
            raise Refusal(refusals.TOO_LARGE)
        transfer = new_transfer(bundle.id, "receive", link.pc, recipient.sender, bundle.from_, self._runtime.now())
        try:
            progress = await self._publish(transfer, manifest, lambda consumer: consumer.write(pieces))
        except OSError as error:
            raise as_fault(error) from None
        inbox = clip(progress["inbox"], 1024)
        return {"transfer": unstructure(Delivery(bundle.id, inbox, manifest.files, manifest.bytes))}

    async def _publish(
        self, transfer: Transfer, manifest: Manifest, fill: Callable[[Consumer], Awaitable[None]]
    ) -> Document:
        """The engine publishes into a folder beside the parts, which then moves into the inbox whole."""
        if self._registry.knows(transfer.id):
            raise Refusal(refusals.ALREADY_RECEIVED)
        files, inbox = StateFiles(self._home), self._home.inbox / transfer.id
        folder = files.folder(transfer.id)
        staging = Staging(folder, folder / "whole", manifest, Sha256Tally)

        def prepare() -> Resume:
            require_publishable(manifest, BUNDLE_BOUNDS, str(inbox))
            # A crash may have left an earlier try.
            shutil.rmtree(folder, ignore_errors=True)
            files.make_folder(transfer.id)
            return staging.recover()

        async def stage_and_move() -> None:
            try:
                resume = await self._runtime.in_thread(prepare)
                consumer = Consumer(staging, resume, self._space, self._runtime, lambda *_: None)
                try:
                    await fill(consumer)
                finally:
                    await consumer.close(Refusal(refusals.FAILED))
                await self._runtime.in_thread(_move, folder / "whole", inbox)
            finally:
                await self._runtime.in_thread(shutil.rmtree, folder, ignore_errors=True)

        machine = self._new_arrival(transfer)
        await machine.take_whole(manifest, lambda: self._places.run(stage_and_move))
        return {**machine.progress(), "files": manifest.files, "bytes": manifest.bytes}


def _move(tree: Path, inbox: Path) -> None:
    make_private_folder(inbox.parent)
    with Folders() as folders:
        descriptor, name = folders.locate(str(inbox.parent), inbox.name)
        patiently(os.rename, tree, name, dst_dir_fd=descriptor)
    sync([], [inbox.parent])
