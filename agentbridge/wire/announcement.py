"""The datagram by which a broker tells its LAN that it exists. Anyone can forge one, so it is only ever a hint."""

import hmac
import re
from collections.abc import Sequence
from typing import Annotated, Literal

import attrs
import orjson

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.wire.addresses import Address
from agentbridge.wire.schema import Hex64, Items, Matching, Name, Port, Uuid, structure, unstructure

GROUP = "239.255.48.49"
TTL = 1
DATAGRAM_BYTES = 1024
INTERVAL_SECONDS = 5
EXPIRY_SECONDS = 20
MOST_REMEMBERED = 128

_Voucher = Annotated[str, Matching(re.compile(r"[0-9a-f]{16}"), "16 lower-case hex digits")]


@attrs.frozen
class Announcement:
    service: Literal["agent-bridge"]
    v: Literal[1]
    id: Uuid
    name: Name
    fingerprint: Hex64
    port: Port
    # One for each of our brokers that should be dialling this one and is not.
    vouchers: Annotated[list[_Voucher], Items(0, limits.PAIRINGS)] | None = None


def encode(*, id: str, name: str, fingerprint: str, port: int, vouchers: Sequence[str] = ()) -> bytes:
    return orjson.dumps(unstructure(Announcement("agent-bridge", 1, id, name, fingerprint, port, [*vouchers] or None)))


def voucher(key: str, address: Address) -> str:
    """Shows the other holder of `key` that this address is worth trying first. It is no use for any other address."""
    return hmac.digest(bytes.fromhex(key), f"agent-bridge listens at {address}".encode(), "sha256")[:8].hex()


def decode(datagram: bytes) -> Announcement | None:
    """The announcement, or None for anything else that lands on the port."""
    if len(datagram) > DATAGRAM_BYTES:
        return None
    try:
        return structure(orjson.loads(datagram), Announcement)
    except orjson.JSONDecodeError, InvalidInput:
        return None
