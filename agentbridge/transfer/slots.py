"""How many transfers run at once.

A lane is one direction with one PC. Four transfers run in all, but a lane with none may always start one. So no lane
ever waits for another: not for offers that cross on the link, and not for a PC that is slow or never answers.
"""

import random
from collections.abc import Callable, Hashable

from twisted.internet.interfaces import IDelayedCall, IReactorTime

from agentbridge import limits


class Slots:
    def __init__(self, clock: IReactorTime, on_room: Callable[[], object]) -> None:
        self._clock = clock
        self._on_room = on_room
        self._lanes: dict[object, Hashable] = {}
        self._held_back: dict[Hashable, IDelayedCall] = {}

    def __len__(self) -> int:
        return len(self._lanes)

    def has_room(self, lane: Hashable) -> bool:
        is_free = len(self._lanes) < limits.ACTIVE_TRANSFERS or lane not in self._lanes.values()
        return is_free and not self.is_held_back(lane)

    def take(self, holder: object, lane: Hashable) -> bool:
        if holder not in self._lanes and self.has_room(lane):
            self._lanes[holder] = lane
        return holder in self._lanes

    def release(self, holder: object) -> None:
        if self._lanes.pop(holder, None) is not None:
            self._on_room()

    def is_held_back(self, lane: Hashable) -> bool:
        return lane in self._held_back

    def hold_back(self, lane: Hashable) -> None:
        """The other PC is full. Offer it nothing more for a moment, or until `reopen`."""
        if lane not in self._held_back:
            self._held_back[lane] = self._clock.callLater(moment(), self.reopen, lane)

    def reopen(self, lane: Hashable) -> None:
        if timer := self._held_back.pop(lane, None):
            if timer.active():
                timer.cancel()
            self._on_room()

    def close(self) -> None:
        while self._held_back:
            self._held_back.popitem()[1].cancel()


def moment() -> float:
    """Random, so that two PCs which each found the other busy do not meet again."""
    return random.uniform(0.25, 1) * limits.TICK_SECONDS
