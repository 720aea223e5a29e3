"""Every transfer's state on disk: `<id>.json`, and in the folder `<id>` its manifest, parts and journal."""

import heapq
import json
import zlib
from pathlib import Path

import orjson
from twisted.internet.defer import Deferred

from agentbridge import limits
from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.home import Home
from agentbridge.runtime import Runtime, Turns, shielded
from agentbridge.system.files import make_private_folder, replace_file
from agentbridge.transfer.record import FORMAT, Transfer
from agentbridge.transfer.sources.scan import Scan
from agentbridge.wire.manifest import Manifest
from agentbridge.wire.schema import UUID, Document, structure, unstructure

# Each line is one call that keeps the interpreter, and so the reactor, to itself.
_ENTRIES_IN_A_LINE = 8192


class History:
    def __init__(self, home: Home, runtime: Runtime) -> None:
        self.problems: list[str] = []
        # By id in lower case, since some disks do not tell the cases apart.
        self.transfers: dict[str, Transfer] = {}
        # The ids of files that are damaged, newer or a Node broker's. They are never overwritten.
        self.foreign: set[str] = set()
        self._home = home
        self._runtime = runtime
        self.saving = Turns()

    async def load(self) -> None:
        found = await self._runtime.in_thread(self._read_all)
        self.transfers = {transfer.id.lower(): transfer for transfer in sorted(found, key=lambda t: t.created_at)}

    def get(self, id: str) -> Transfer | None:
        return self.transfers.get(id.lower())

    def recent(self) -> list[Document]:
        newest = heapq.nlargest(limits.HISTORY_SHOWN, reversed(self.transfers.values()), key=lambda t: t.updated_at)
        return [transfer.progress(self._home.inbox) for transfer in newest]

    def state_file(self, transfer: Transfer) -> Path:
        return self._home.transfers / f"{transfer.id}.json"

    def folder(self, transfer: Transfer) -> Path:
        return self._home.transfers / transfer.id

    def save(self, transfer: Transfer) -> Deferred[None]:
        """Writes of one transfer keep their order, and go on even if their caller is cancelled."""
        return shielded(self._save(transfer))

    def save_if_possible(self, transfer: Transfer) -> None:
        """For a change whose loss only means that something is done again."""
        self.save(transfer).addErrback(lambda failure: failure.trap(OSError))

    # These block.

    def make_folder(self, transfer: Transfer) -> None:
        self._make_folders(self.folder(transfer))

    def write_scan(self, transfer: Transfer, scan: Scan) -> None:
        """A receiver's scan has only the manifest."""
        self.make_folder(transfer)
        columns = (scan.manifest.paths, scan.manifest.sizes, scan.stamps)
        starts = range(0, len(scan.manifest.paths), _ENTRIES_IN_A_LINE)
        slices = [[column[start : start + _ENTRIES_IN_A_LINE] for column in columns] for start in starts]
        lines = [json.dumps(scan.parents).encode(), *[orjson.dumps(each) for each in slices]]
        # zlib is here for its checksum, which spares us checking each entry again.
        replace_file(self.folder(transfer) / "manifest", zlib.compress(b"\n".join(lines), level=0))

    def read_scan(self, transfer: Transfer) -> Scan:
        path = self.folder(transfer) / "manifest"
        try:
            parents, *lines = zlib.decompress(path.read_bytes()).split(b"\n")
        except (OSError, zlib.error):
            raise BridgeError(f"{path} is missing or damaged, so this transfer cannot go on. Send it again.") from None
        scan = Scan(Manifest([], []), json.loads(parents), [])
        for line in lines:
            paths, sizes, stamps = orjson.loads(line)
            scan.manifest.paths.extend(paths)
            scan.manifest.sizes.extend(sizes)
            scan.stamps.extend(stamps)
        return scan

    async def _save(self, transfer: Transfer) -> None:
        async with self.saving.take(transfer.id):
            await self._runtime.in_thread(self._write, self.state_file(transfer), unstructure(transfer))

    def _write(self, path: Path, state: Document) -> None:
        self._make_folders()
        replace_file(path, json.dumps(state).encode())

    def _make_folders(self, *more: Path) -> None:
        for folder in (self._home.network, self._home.transfers, *more):
            make_private_folder(folder)

    def _read_all(self) -> list[Transfer]:
        found = []
        for path in self._home.transfers.glob("*.json"):
            if UUID.pattern.fullmatch(path.stem):
                try:
                    transfer = _read_state(path)
                except BridgeError as error:
                    transfer = None
                    self.problems.append(str(error))
                if transfer is None:
                    self.foreign.add(path.stem.lower())
                else:
                    found.append(transfer)
        return found


def _read_state(path: Path) -> Transfer | None:
    """None for a Node broker's file."""
    try:
        document = structure(json.loads(path.read_bytes()), Document)
        if "agentbridgeFormat" not in document:
            return None
        if structure(document["agentbridgeFormat"], int) > FORMAT:
            raise BridgeError(f"{path} was written by a newer agent-bridge. Upgrade this one to see that transfer.")
        transfer = structure(document, Transfer)
        can_go_on = transfer.pc and (transfer.direction == "receive" or transfer.selection)
        if transfer.id == path.stem and (transfer.ended or can_go_on):
            return transfer
    except (OSError, ValueError, RecursionError, InvalidInput):
        pass
    raise BridgeError(f"{path} is damaged, so that transfer cannot go on. Delete the file, and send it again.")
