"""Every transfer's state on disk: `<id>.json`, and in the folder `<id>` its manifest, parts and journal."""

import heapq
import json
from pathlib import Path

from twisted.internet.defer import Deferred

from agentbridge import limits
from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.home import Home
from agentbridge.runtime import Runtime, Turns, shielded
from agentbridge.system.files import make_private_folder, replace_file
from agentbridge.transfer import manifests
from agentbridge.transfer.engine.inventory import Inventory
from agentbridge.transfer.record import FORMAT, Transfer
from agentbridge.wire.schema import UUID, Document, structure, unstructure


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

    def write_scan(self, transfer: Transfer, inventory: Inventory) -> None:
        self.make_folder(transfer)
        manifests.write(self.folder(transfer), inventory)

    def read_scan(self, transfer: Transfer) -> Inventory:
        return manifests.read(self.folder(transfer))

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
