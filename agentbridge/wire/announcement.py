"""The datagram by which a broker tells its LAN that it exists. Anyone can forge one, so it is only ever a hint."""

from typing import Literal

import attrs
import orjson

from agentbridge.errors import InvalidInput
from agentbridge.wire.schema import Hex64, Name, Port, Uuid, structure, unstructure

GROUP = "239.255.48.49"
TTL = 1
DATAGRAM_BYTES = 1024
INTERVAL_SECONDS = 5
EXPIRY_SECONDS = 20
MOST_REMEMBERED = 128


@attrs.frozen
class Announcement:
    service: Literal["agent-bridge"]
    v: Literal[1]
    id: Uuid
    name: Name
    fingerprint: Hex64
    port: Port


def encode(*, id: str, name: str, fingerprint: str, port: int) -> bytes:
    return orjson.dumps(unstructure(Announcement("agent-bridge", 1, id, name, fingerprint, port)))


def decode(datagram: bytes) -> Announcement | None:
    """The announcement, or None for anything else that lands on the port."""
    if len(datagram) > DATAGRAM_BYTES:
        return None
    try:
        return structure(orjson.loads(datagram), Announcement)
    except (orjson.JSONDecodeError, InvalidInput):
        return None
