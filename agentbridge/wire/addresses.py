"""Where another PC listens, as people write it."""

import ipaddress
import re
from typing import NamedTuple

from agentbridge import limits
from agentbridge.errors import InvalidInput

_FORMS = re.compile(
    r"(?:\[(?P<v6>[0-9A-Fa-f:.]+(%[A-Za-z0-9._-]{1,64})?)\]|(?P<host>[^:\[\]]+))(?:\s*:\s*(?P<port>[0-9]{1,5}))?"
)
_HOST_NAME = re.compile(r"([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?\.)*[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?\.?")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def read_address(typed: str) -> Address:
    text = typed.strip().strip("\"'\ufeff")
    if text.count(":") > 1 and not text.startswith("["):
        text = f"[{text}]"
    try:
        parts = _FORMS.fullmatch(text) if len(text) <= 262 else None
        port = int(parts["port"] or limits.DEFAULT_PORT) if parts else 0
        if not parts or not 1 <= port <= 65535:
            raise ValueError
        return Address(str(ipaddress.IPv6Address(parts["v6"])) if parts["v6"] else _host(parts["host"]), port)
    except ValueError:
        # What was typed is not repeated, since it may be a code given in the wrong place.
        raise InvalidInput("That is not an address. Give host, host:port or [v6]:port, as in 192.168.1.20.") from None


def _host(text: str) -> str:
    host = text.strip().encode("idna").decode().lower()
    if re.fullmatch(r"[0-9.]+", host):
        return str(ipaddress.IPv4Address(host))
    if len(host) > 255 or not _HOST_NAME.fullmatch(host):
        raise ValueError
    return host
