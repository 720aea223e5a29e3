"""Where the PCs that we dial have been heard announcing themselves.

Anyone can forge an announcement, so this only ranks addresses for trying. One of our brokers adds a voucher that only
its pairing can make, and that address goes first. For a Node broker's there is no telling, so each host gets a few
places and all take turns.
"""

import hmac

import attrs
from twisted.internet.interfaces import IReactorTime

from agentbridge.network.keyfile import Pairing
from agentbridge.network.keyring import Keyring
from agentbridge.wire.addresses import Address
from agentbridge.wire.announcement import EXPIRY_SECONDS, Announcement, voucher

MOST_ADDRESSES = 64
MOST_PER_HOST = 2
RETRY_SECONDS = 10


@attrs.define
class _Sighting:
    heard_at: float
    vouched: bool
    tried_at: float = -float("inf")


class Sightings:
    def __init__(self, keyring: Keyring, clock: IReactorTime) -> None:
        self._keyring = keyring
        self._clock = clock
        # By instance id, in the order first heard.
        self._heard: dict[str, dict[Address, _Sighting]] = {}

    def hear(self, announced: Announcement, host: str) -> None:
        pairing, address = self._keyring.pairing(announced.id), Address(host, announced.port)
        if pairing is None or pairing.address is None or announced.fingerprint != pairing.fingerprint:
            return
        expected = voucher(pairing.key, address)
        vouched = any(hmac.compare_digest(expected, each) for each in announced.vouchers or ())
        known, now = self._fresh(pairing), self._clock.seconds()
        if sighting := known.get(address):
            sighting.heard_at, sighting.vouched = now, vouched or sighting.vouched
        elif vouched or _has_room(known, address, pairing):
            known[address] = _Sighting(now, vouched)

    def likeliest(self, pairing: Pairing) -> Address | None:
        """Where to tell a person to look, if that is not where we dial already."""
        known = self._fresh(pairing)
        best = min(known, key=lambda each: (not known[each].vouched, each.port != pairing.port), default=None)
        return None if best == pairing.address else best

    def take_turn(self, pairing: Pairing) -> Address | None:
        """The address to try now, if any is due."""
        known, now = self._fresh(pairing), self._clock.seconds()
        due = [each for each in known if each != pairing.address and known[each].tried_at + RETRY_SECONDS <= now]
        address = min(due, key=lambda each: (not known[each].vouched, known[each].tried_at), default=None)
        if address:
            known[address].tried_at = now
        return address

    def forget(self, id: str) -> None:
        self._heard.pop(id, None)

    def _fresh(self, pairing: Pairing) -> dict[Address, _Sighting]:
        stale = self._clock.seconds() - EXPIRY_SECONDS
        known = self._heard.get(pairing.id, {})
        self._heard[pairing.id] = {address: each for address, each in known.items() if each.heard_at > stale}
        return self._heard[pairing.id]


def _has_room(known: dict[Address, _Sighting], address: Address, pairing: Pairing) -> bool:
    """A PC seldom changes its port when it moves, so other ports cannot keep that one out. What has had its turn
    makes way for what has not."""
    if address.port != pairing.port and sum(each.host == address.host for each in known) >= MOST_PER_HOST:
        return False
    if len(known) >= MOST_ADDRESSES:
        tried = [each for each, sighting in known.items() if sighting.tried_at >= 0 and not sighting.vouched]
        if not tried:
            return False
        del known[tried[0]]
    return True
