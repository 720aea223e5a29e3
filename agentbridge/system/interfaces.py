"""This PC's IPv4 addresses, and which of them other PCs are likely to share a network with."""

import re
import socket
from ipaddress import IPv4Interface
from typing import Literal

import attrs
import psutil

Kind = Literal["lan", "vpn", "virtual"]

_VPN = re.compile(r"(?i)^(tun|tap|utun|wg|zt|ppp|ipsec|nordlynx|nebula)|tailscale|wireguard|zerotier|vpn")
# A Hyper-V switch with any other name carries the real LAN, and so may a Linux bridge such as br0.
_VIRTUAL = re.compile(
    r"(?i)^(docker|podman|br-[0-9a-f]{12}|veth(?!ernet)|virbr|vnet|lx[cd]br|incusbr|cni|flannel|cali|vmnet|vboxnet)"
    r"|^(vnic|bridge1\d\d|awdl|llw)|vmware|virtualbox|^vethernet \((wsl|default switch|nat|docker)"
)


@attrs.frozen
class Interface:
    """One address of one adapter."""

    name: str
    ip: IPv4Interface
    kind: Kind

    @property
    def address(self) -> str:
        return str(self.ip.ip)


def interfaces() -> list[Interface]:
    """Those that are up, less loopback and self-assigned addresses. This blocks."""
    adapters = psutil.net_if_stats()
    found = []
    for label, addresses in psutil.net_if_addrs().items():
        # Linux lists an adapter's further addresses under labels such as eth0:1.
        name = label.partition(":")[0]
        if name not in adapters or not adapters[name].isup:
            continue
        kind = kind_of(name, point_to_point="pointopoint" in adapters[name].flags)
        for each in addresses:
            if each.family == socket.AF_INET:
                ip = IPv4Interface(f"{each.address}/{each.netmask or 32}")
                if not (ip.ip.is_loopback or ip.ip.is_link_local):
                    found.append(Interface(name, ip, kind))
    return found


def kind_of(name: str, *, point_to_point: bool = False) -> Kind:
    if point_to_point or _VPN.search(name):
        return "vpn"
    return "virtual" if _VIRTUAL.search(name) else "lan"


def lan_interfaces() -> list[Interface]:
    return [interface for interface in interfaces() if interface.kind == "lan"]


def lan_addresses() -> list[str]:
    """What to tell the other PC to dial."""
    return [interface.address for interface in lan_interfaces()]


def interface_with(address: str) -> str | None:
    """The name of the adapter that has `address`. No one adapter has 0.0.0.0."""
    return next((interface.name for interface in interfaces() if interface.address == address), None)
