"""The decisions within `connect` that a terminal test would take minutes or a public address to reach."""

import contextlib
import io
from ipaddress import IPv4Interface

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.cli.guided.inviting import await_newcomer
from agentbridge.cli.guided.settings import suggested_bind
from agentbridge.system.interfaces import Interface
from tests.support.processes import paired_processes

HOME_LAN = Interface("eth0", IPv4Interface("192.168.1.5/24"), "lan")
INTERNET = Interface("eth1", IPv4Interface("11.0.0.5/24"), "lan")
VPN = Interface("tailscale0", IPv4Interface("100.64.0.5/32"), "vpn")


class SuggestedBindTests(SynchronousTestCase):
    def test_every_interface_unless_one_faces_the_internet(self):
        self.assertEqual(suggested_bind("127.0.0.1", [HOME_LAN, VPN]), "0.0.0.0")
        self.assertEqual(suggested_bind("127.0.0.1", [INTERNET, VPN]), VPN.address)
        self.assertIsNone(suggested_bind("127.0.0.1", [INTERNET]))

    def test_an_earlier_choice_stands_while_the_pc_has_that_address(self):
        self.assertEqual(suggested_bind(VPN.address, [HOME_LAN, VPN]), VPN.address)
        self.assertEqual(suggested_bind(VPN.address, [HOME_LAN]), "0.0.0.0")


class WaitingTests(SynchronousTestCase):
    def test_when_the_code_runs_out_only_a_new_pc_counts(self):
        desk, _ = paired_processes(self)
        client = desk.client()
        with contextlib.redirect_stderr(io.StringIO()):
            laptop = await_newcomer(client, set(), expires_at=0)
            self.assertEqual(laptop["name"], "laptop")
            self.assertIsNone(await_newcomer(client, {laptop["id"]}, expires_at=0))
