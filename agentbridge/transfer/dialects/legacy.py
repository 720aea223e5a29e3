"""The one-record `files` transfer of the oldest brokers."""

import pybase64
from twisted.internet.defer import Deferred, succeed
from twisted.internet.interfaces import IPushProducer

from agentbridge import limits
from agentbridge.errors import NoAnswer, Refusal
from agentbridge.network.link import Link
from agentbridge.runtime import Runtime
from agentbridge.transfer.dialects.channel import RemoteRefusal
from agentbridge.transfer.dialects.dialect import Proposal
from agentbridge.transfer.engine.digests import Sha256Tally
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.engine.producer import Producer
from agentbridge.transfer.engine.reader import Reader
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.faults import Fault
from agentbridge.wire import refusals
from agentbridge.wire.files import Bundle, BundleEntry, decode_base64
from agentbridge.wire.manifest import BUNDLE_BOUNDS, FOLDER, Manifest
from agentbridge.wire.pieces import Piece
from agentbridge.wire.schema import unstructure

LIMITS = f"at most 1 MiB in {BUNDLE_BOUNDS.entries} files and folders, {BUNDLE_BOUNDS.components} levels deep"


def require_small(manifest: Manifest, explanation: str) -> None:
    too_many = len(manifest.paths) > BUNDLE_BOUNDS.entries or manifest.components > BUNDLE_BOUNDS.components
    if too_many or manifest.bytes > limits.BUNDLE_BYTES:
        raise Fault(refusals.TOO_LARGE, explanation)


async def encode(link: Link, id: str, proposal: Proposal, inventory: Inventory, runtime: Runtime) -> Bundle:
    require_small(proposal.manifest, f"The broker on {link.pc.name} is old, and takes {LIMITS}. Update it there.")
    collector = _Collector(proposal.manifest)
    await Producer(Reader(inventory, Resume.nothing(proposal.manifest), Sha256Tally), runtime).pour(collector)
    return Bundle(id, proposal.to, proposal.sender, collector.entries)


async def send(link: Link, bundle: Bundle) -> None:
    try:
        result = await link.request({"type": "files", "transfer": unstructure(bundle)})
    except NoAnswer:
        raise
    except Refusal as refusal:
        raise RemoteRefusal(str(refusal)) from None
    if result.transfer is None:
        raise RemoteRefusal("it gave no word on the files")


def decode(bundle: Bundle) -> tuple[Manifest, list[Piece]]:
    manifest, pieces = Manifest([entry.path for entry in bundle.entries]), []
    for index, entry in enumerate(bundle.entries):
        data = decode_base64(entry.data or "") if entry.kind == "file" else b""
        if data is None:
            raise Refusal(refusals.BAD_CHUNK)
        manifest.sizes.append(len(data) if entry.kind == "file" else FOLDER)
        if entry.kind == "file":
            starts = range(0, len(data), limits.CHUNK_BYTES)
            pieces += [Piece(index, at, data[at : at + limits.CHUNK_BYTES], b"", None) for at in starts]
            pieces.append(Piece(index, len(data), b"", b"", bytes.fromhex(entry.sha256 or "")))
    return manifest, pieces


class _Collector:
    """A consumer that gathers pieces into the entries of a `files` record."""

    appetite = limits.BUNDLE_BYTES

    def __init__(self, manifest: Manifest) -> None:
        self.entries = [BundleEntry("directory", path) for path in manifest.paths]
        self._content = bytearray()

    def registerProducer(self, producer: IPushProducer, streaming: bool) -> None:
        """A bundle fits in memory, so nothing is ever paused."""

    def unregisterProducer(self) -> None:
        pass

    def write(self, data: list[Piece]) -> Deferred[None]:
        for piece in data:
            self._content += piece.data
            if piece.seal:
                path, content = self.entries[piece.entry].path, pybase64.b64encode_as_string(self._content)
                self.entries[piece.entry] = BundleEntry("file", path, content, piece.seal.hex())
                self._content.clear()
        return succeed(None)
