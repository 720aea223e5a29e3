"""The decisions within `connect` that a terminal test would take minutes or a public address to reach."""

import re
from ipaddress import IPv4Interface

from click.testing import CliRunner
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.cli.common import Invocation
from agentbridge.cli.guided.inviting import invite
from agentbridge.cli.guided.settings import suggested_bind
from agentbridge.client import Client
from agentbridge.errors import BridgeError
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


class LateClient(Client):
    """Every code has ended by the time that it is shown."""

    def call(self, operation, /, **arguments):
        answer = super().call(operation, **arguments)
        if operation == "pair":
            super().call("revoke")
        return answer


class WaitingTests(SynchronousTestCase):
    def test_a_code_that_runs_out_is_replaced_on_request_and_an_old_pairing_is_no_newcomer(self):
        desk, _ = paired_processes(self)
        client = self.enterContext(LateClient(desk.home))
        with CliRunner().isolation(input="y\nn\n") as (stdout, *_):
            cli = Invocation(client.home, as_json=False)
            error = self.assertRaises(BridgeError, invite, cli, client, client.call("network"))
            codes = set(re.findall(rb"Code +(\S+)", stdout.getvalue()))
        self.assertIn("No PC used the code", str(error))
        self.assertEqual(len(codes), 2)
