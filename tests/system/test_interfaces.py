import sys

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.system.interfaces import kind_of
from tests.support.namespaces import Lan

NAMES = {
    "lan": ["eth0", "enp3s0", "wlp2s0", "en0", "br0", "br-lan", "Wi-Fi", "Ethernet 2", "vEthernet (External)"],
    "vpn": ["wg0", "tailscale0", "utun3", "tun0", "ztabc123", "Tailscale", "ZeroTier One [1]", "OpenVPN Wintun"],
    "virtual": [
        *("docker0", "br-0123456789ab", "veth1a2b", "virbr0", "bridge100", "awdl0", "vEthernet (WSL)"),
        *("vEthernet (Default Switch)", "VMware Network Adapter VMnet8", "VirtualBox Host-Only Network"),
    ],
}


class InterfaceTests(SynchronousTestCase):
    def test_kinds_by_name(self):
        for kind, names in NAMES.items():
            self.assertEqual({name: kind_of(name) for name in names}, dict.fromkeys(names, kind))

    def test_a_tunnel_of_any_name_is_a_vpn(self):
        self.assertEqual(kind_of("office", point_to_point=True), "vpn")

    def test_lan_addresses_leave_out_what_a_neighbour_could_not_dial(self):
        lan = Lan(self)
        host = lan.host("10.1.0.2/24").plug(lan, "10.2.0.2/24", "docker0").plug(lan, "10.3.0.2/24", "wg0")
        host.plug(lan, "169.254.3.4/16", "eth1").plug(lan, "10.4.0.2/24", "eth2").ip("link set eth2 down")
        script = "from agentbridge.system.interfaces import lan_addresses; print(*lan_addresses())"
        self.assertEqual(host.run(sys.executable, "-c", script).split(), ["10.1.0.2"])
