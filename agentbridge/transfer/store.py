"""The state files, for the reactor: saves in order, and the transfers that are settled."""

import errno

import attrs
from twisted.internet.defer import Deferred

from agentbridge import limits
from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.runtime import Runtime, Turns, shielded, spawn
from agentbridge.transfer import cleaning
from agentbridge.transfer.record import Transfer
from agentbridge.transfer.statefiles import StateFiles
from agentbridge.wire.schema import UUID, Document

_SETTLED_LIST = object()


class _Ids:
    """In any letter case. One string takes a quarter of a set's memory, and is searched once for each transfer."""

    def __init__(self) -> None:
        self._text = bytearray()
        # Only a Node broker chooses capitals.
        self._spellings: dict[str, str] = {}

    def add(self, *ids: str) -> None:
        self._text += " ".join(["", *ids]).lower().encode()
        self._spellings |= {id.lower(): id for id in ids if not id.islower()}

    def spelling_of(self, id: str) -> str | None:
        key = id.lower()
        return self._spellings.get(key, key) if UUID.pattern.fullmatch(key) and key.encode() in self._text else None

    def all(self) -> list[str]:
        return [self._spellings.get(key, key) for key in self._text.decode().split()]


class Store:
    def __init__(self, home: Home, runtime: Runtime) -> None:
        self.files = StateFiles(home)
        self.problems: list[str] = []
        # The home was deleted or restored, so a save would bring back what is no longer ours to write.
        self.is_lost = False
        # These go by id in lower case, since some disks do not tell the cases apart.
        # Files that are damaged, newer or a Node broker's. They are never overwritten.
        self.foreign: set[str] = set()
        # The newest of the settled, oldest first.
        self.recent: dict[str, Transfer] = {}
        self._settled = _Ids()
        self._home = home
        self._runtime = runtime
        self._turns = Turns()

    async def load(self) -> list[Transfer]:
        """Gives those that are not settled, oldest first."""
        return await self._runtime.in_thread(self._load)

    async def close(self) -> None:
        await self._turns.all_done()

    def save(self, transfer: Transfer) -> Deferred[None]:
        """Writes of one transfer keep their order, and go on even if their caller is cancelled."""
        return shielded(self._save(transfer))

    def is_saving(self, id: str) -> bool:
        return self._turns.taken(id)

    def settle(self, transfer: Transfer) -> None:
        """For one whose end is saved, and which owes nothing more."""
        self._remember(transfer)
        spawn(self._list_as_settled(transfer.id))

    def is_settled(self, id: str) -> bool:
        return self._settled.spelling_of(id) is not None

    async def settled(self, id: str) -> Transfer | None:
        if id.lower() in self.recent or not (spelled := self._settled.spelling_of(id)):
            return self.recent.get(id.lower())
        return await self._runtime.in_thread(self._read_settled, spelled)

    async def clean(self, before: float, inbox: bool, apply: bool) -> Document:
        async with self._turns.take(_SETTLED_LIST):
            try:
                return await self._runtime.in_thread(cleaning.clean, self._home, before, inbox, apply)
            finally:
                earlier = set(self._settled.all())
                gone = earlier - await self._runtime.in_thread(self.files.stems)
                kept, self._settled = [id for id in self._settled.all() if id not in gone], _Ids()
                self._settled.add(*kept)
                self.recent = {key: transfer for key, transfer in self.recent.items() if transfer.id not in gone}

    async def _save(self, transfer: Transfer) -> None:
        async with self._turns.take(transfer.id):
            if self.is_lost:
                raise OSError(errno.ESTALE, "The home was deleted or replaced")
            await self._runtime.in_thread(self.files.write, transfer)

    async def _list_as_settled(self, id: str) -> None:
        async with self._turns.take(_SETTLED_LIST):
            await self._runtime.in_thread(self.files.add_settled, [id])

    def _remember(self, transfer: Transfer) -> None:
        self._settled.add(transfer.id)
        self.recent[transfer.id.lower()] = transfer
        if len(self.recent) > limits.HISTORY_SHOWN:
            del self.recent[next(iter(self.recent))]

    # These block.

    def _load(self) -> list[Transfer]:
        newest, unlisted = self._load_ids()
        found = sorted(filter(None, map(self._read, unlisted)), key=lambda transfer: transfer.updated_at)
        done = [transfer for transfer in found if transfer.ended and not transfer.owed]
        if done:
            self.files.add_settled([transfer.id for transfer in done])
        for transfer in filter(None, [*map(self._read_settled, newest), *done]):
            self._remember(transfer)
        return sorted((each for each in found if not self.is_settled(each.id)), key=lambda each: each.created_at)

    def _load_ids(self) -> tuple[list[str], list[str]]:
        """Gives the newest of the settled, and all others. The long lists are freed before anything is read."""
        stems, listed = self.files.stems(), self.files.settled()
        settled = [id for id in listed if id in stems]
        if len(settled) < len(listed):
            self.files.keep_settled(settled)
        self._settled.add(*settled[: -limits.HISTORY_SHOWN])
        stems.difference_update(settled)
        return settled[-limits.HISTORY_SHOWN :], list(filter(UUID.pattern.fullmatch, stems))

    def _read_settled(self, id: str) -> Transfer | None:
        transfer = self._read(id)
        return attrs.evolve(transfer, owed=[]) if transfer and transfer.ended else None

    def _read(self, id: str) -> Transfer | None:
        try:
            transfer = self.files.read(id)
        except BridgeError as error:
            transfer = None
            if id.lower() not in self.foreign:
                self.problems.append(str(error))
        if transfer is None:
            self.foreign.add(id.lower())
        return transfer
