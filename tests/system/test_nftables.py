"""The nftables plan, really loaded on a host in a network namespace."""

import json
import shlex
import shutil
import subprocess
import sys

from twisted.trial.unittest import SynchronousTestCase

from tests.support.means import require
from tests.support.namespaces import Lan

INSPECT = """
import json, sys, attrs
from agentbridge.system.firewall import nftables, openings_for, interfaces
print(json.dumps(attrs.asdict(nftables.inspect(openings_for(48148, True, interfaces(), sys.argv[1] or None)))))
"""
LISTEN = "import socket, sys; s = socket.create_server(('', 48148)); print(flush=True); sys.stdin.read()"
DIAL = "import socket, sys; print(socket.socket().connect_ex((sys.argv[1], 48148)) == 0)"
# A refusal, unlike a drop, needs no timeout to be seen.
CLOSED = "{ chain way-in { type filter hook input priority 0; policy drop; meta l4proto tcp reject with tcp reset; }; }"


class NftablesTests(SynchronousTestCase):
    def setUp(self):
        lan, vpn = Lan(self), Lan(self)
        require(shutil.which("nft"), "nftables")
        self.desk = lan.host("10.1.0.1/24").plug(vpn, "10.9.0.1/24", "wg0")
        self.neighbour, self.remote = lan.host("10.1.0.2/24"), vpn.host("10.9.0.2/24")
        command = [*self.desk.prefix, sys.executable, "-c", LISTEN]
        self.enterContext(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)).stdout.readline()

    def inspect(self, interface=""):
        return json.loads(self.desk.run(sys.executable, "-c", INSPECT, interface))

    def carry_out(self, finding):
        self.assertFalse(finding["allowed"])
        for command in finding["commands"]:
            self.desk.run(*shlex.split(command.removeprefix("sudo ")))

    def who_gets_in(self):
        callers = {"neighbour": (self.neighbour, "10.1.0.1"), "remote": (self.remote, "10.9.0.1")}
        return [name for name, (host, to) in callers.items() if "True" in host.run(sys.executable, "-Sc", DIAL, to)]

    def test_the_plan_gets_the_lan_alone_through_every_table(self):
        self.assertTrue(self.inspect()["allowed"])
        self.desk.run("nft", f"table inet first {CLOSED}; table ip second {CLOSED}")
        self.assertEqual(self.who_gets_in(), [])
        self.carry_out(self.inspect())
        self.assertEqual(self.who_gets_in(), ["neighbour"])
        self.assertTrue(self.inspect()["allowed"])

    def test_the_plan_for_a_vpn_keeps_the_lan_out(self):
        self.desk.run("nft", f"table inet first {CLOSED}")
        self.carry_out(self.inspect("wg0"))
        self.assertEqual(self.who_gets_in(), ["remote"])
        self.assertTrue(self.inspect("wg0")["allowed"])
