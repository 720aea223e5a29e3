"""Finding the owner of a transfer by its id."""

from collections.abc import Callable

from agentbridge import limits
from agentbridge.errors import NotFound, Refusal
from agentbridge.transfer.dialects.channel import Call
from agentbridge.transfer.machine import Machine
from agentbridge.transfer.record import Transfer
from agentbridge.transfer.states import DECIDED, State
from agentbridge.transfer.store import Store
from agentbridge.wire import refusals


class Registry:
    def __init__(self, store: Store, owner_of: Callable[[Transfer], Machine]) -> None:
        self._store = store
        self._owner_of = owner_of
        # Those that are not settled, oldest first, by id in lower case.
        self._live: dict[str, Machine] = {}

    def live(self) -> list[Machine]:
        return list(self._live.values())

    def add(self, machine: Machine) -> None:
        self._live[machine.record.id.lower()] = machine

    def retire(self, machine: Machine) -> None:
        if self._live.get(key := machine.record.id.lower()) is machine:
            del self._live[key]
            if machine.state is not State.REFUSED:
                self._store.settle(machine.record)

    def knows(self, id: str) -> bool:
        return id.lower() in self._live or id.lower() in self._store.foreign or self._store.is_settled(id)

    def has_room_for(self, transfer: Transfer) -> bool:
        """Each side has its own allowance, or two PCs with full queues could never take each other's offers."""
        unfinished = (machine.record for machine in self._live.values() if machine.state not in DECIDED)
        alike = sum((each.pc, each.started_here) == (transfer.pc, transfer.started_here) for each in unfinished)
        return alike < limits.UNFINISHED_TRANSFERS_PER_PC

    async def require(self, id: str) -> Machine:
        """For someone on this PC."""
        machine = await self._find(id.strip())
        if machine is None or machine.state is State.CHECKING:
            raise NotFound("No transfer has that id. `agent-bridge transfers` lists them.")
        return machine

    async def find(self, call: Call) -> Machine | None:
        """For another PC, which may only speak of its own transfers. Only a settled one is ever waited for."""
        machine = await self._find(call.id)
        if machine and not _is_meant(machine.record, call):
            raise Refusal(refusals.NOT_YOURS)
        if call.id.lower() in self._store.foreign:
            raise Refusal(refusals.FAILED)
        return machine

    def find_live(self, call: Call) -> Machine | None:
        machine = self._live.get(call.id.lower())
        return machine if machine and _is_meant(machine.record, call) else None

    async def _find(self, id: str) -> Machine | None:
        if machine := self._live.get(id.lower()):
            return machine
        transfer = await self._store.settled(id)
        return self._owner_of(transfer) if transfer else None


def _is_meant(transfer: Transfer, call: Call) -> bool:
    return transfer.id == call.id and transfer.pc is not None and transfer.pc.id == call.link.pc.id
