"""`agent-bridge connect` on real terminals, between hosts in network namespaces."""

import json
import shutil
import textwrap

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.wire.codes import new_short_code
from tests.guided.terminal import FreshPc
from tests.support.means import require
from tests.support.namespaces import Host, Lan
from tests.support.processes import BrokerProcess
from tests.system.stand_ins import stand_in

SHORT_CODE = r"Code +(\w{4}(?:-\w{4}){4})\n"


def begin(terminal, side, name):
    terminal.answer("Number", side)
    terminal.answer("Name of this PC", name)


def paired_names(pc):
    return [each["name"] for each in pc.call("network")["paired"]]


class ConnectTests(SynchronousTestCase):
    def test_two_fresh_pcs_pair_by_discovery_and_the_short_code(self):
        lan = Lan(self)
        desk, laptop = FreshPc(self, lan.host("10.1.0.1/24")), FreshPc(self, lan.host("10.1.0.2/24"))
        stand_in(desk.bin, "systemctl", {"--user enable agent-bridge.service": ""})
        stand_in(laptop.bin, "opencode", {"--version": "1.19.5"})
        here, there = desk.terminal("connect"), laptop.terminal("connect")
        begin(here, "1", "desk")
        begin(there, "2", " laptop ")
        here.answer("Number or address")
        here.answer("Announce this PC")
        there.answer("Look for PCs")
        there.answer("find it again")
        there.answer("Save them")
        there.expect("Looking for other PCs")
        here.answer("Save them")
        code = here.expect(SHORT_CODE)[1]
        here.expect(r"desk at 10\.1\.0\.1:48148(?s:.*)Waiting for the other PC, +\d+:\d\d left")

        while there.expect(r"1  desk at 10\.1\.0\.1:48148|look again\]: $")[0].startswith("look"):
            there.type("\r")
        there.answer("Number or address")
        there.answer("Code from", code[:-1])
        there.expect("has a typo")
        there.answer("Code from", new_short_code())
        there.expect("wrong, expired or already used")
        here.expect("Turned away 10.1.0.2. A PC tried a code or key that this PC does not know")
        self.assertEqual(paired_names(desk) + paired_names(laptop), [])
        there.answer("Number or address", "Desk")
        there.answer("Code from", f" {code.lower().replace('-', ' ')} ")

        there.expect(r"Paired with desk(?s:.*)answered in(?s:.*)desk/console")
        there.answer("Give the tools to opencode")
        there.answer("Go ahead")
        there.answer("Pre-approve")
        there.answer("whenever you log in", "n")
        here.expect(r"Paired with laptop(?s:.*)laptop/console")
        here.answer("whenever you log in")
        self.assertEqual((here.exit_status(), there.exit_status()), (0, 0))

        self.assertIn("agent-bridge send desk/console", there.screen)
        self.assertTrue((desk.account / ".config/systemd/user/agent-bridge.service").exists())
        self.assertTrue((laptop.account / ".config/opencode/plugins/txagentbridge.js").exists())
        self.assertFalse((laptop.account / ".config/systemd").exists())
        settings = laptop.call("network")["config"]
        self.assertEqual((settings["bind"], settings["followMoves"]), ("127.0.0.1", True))
        self.assertEqual(laptop.call("send", to="desk/console", body="hello")["state"], "delivered")

    def test_leaving_at_any_question_saves_nothing_and_yes_leaves_the_firewall_alone(self):
        lan = Lan(self)
        pc = FreshPc(self, lan.host("10.1.0.1/24").plug(lan, "10.9.0.1/24", "wg0"))
        require(shutil.which("nft"), "nftables")
        pc.host.run("nft", "table inet filter { chain input { type filter hook input priority 0; policy drop; }; }")
        rules = pc.host.run("nft", "list ruleset")
        script = [("Number", "1"), ("Name of", "desk"), ("Number or address", "1"), ("Announce", "y"), ("Save", "")]
        for reached, (question, _) in enumerate(script):
            terminal = pc.terminal("connect")
            for step in script[:reached]:
                terminal.answer(*step)
            terminal.expect(f"{question}.*: $")
            self.assertEqual(terminal.interrupt(), 1)
            self.assertIn("Stopped before pairing", terminal.screen)
            self.assertFalse(pc.home.config.exists())

        terminal = pc.terminal("connect", "--yes")
        terminal.answer("Number", "3")
        begin(terminal, "Create", "my desk")
        terminal.expect("The name must be")
        terminal.answer("Name of", "desk")
        terminal.answer("Number or address", "9")
        terminal.answer("Number or address", "10.1.0.2")
        terminal.answer("Number or address", "WG0")
        terminal.expect(r"Firewall:(?s:.*)sudo .* ?wg0(?s:.*)desk at 10\.9\.0\.1:48148(?s:.*)Waiting")
        self.assertEqual(terminal.interrupt(), 1)
        self.assertIn("The code still works for", terminal.screen)
        self.assertEqual(pc.host.run("nft", "list ruleset"), rules)
        saved = {"enabled": True, "name": "desk", "bind": "10.9.0.1", "port": 48148, "discovery": False}
        self.assertEqual(json.loads(pc.home.config.read_text())["network"], saved)

    def test_a_taken_port_a_typed_address_and_a_wrapped_long_code(self):
        host = Host(self)
        desk = BrokerProcess(self, "desk", prefix=host.prefix, port=48148).start()
        laptop = FreshPc(self, host)
        terminal = laptop.terminal("connect", "--yes", "--json")
        begin(terminal, "2", "laptop")
        terminal.expect("already in use")
        terminal.answer("Another TCP port", "70000")
        terminal.answer("Another TCP port", "48150")
        terminal.answer("Address of the other PC", "http://desk/")
        terminal.expect("not an address")
        terminal.answer("Address of the other PC", "127.0.0.1")
        terminal.expect("Code from.*: $")
        self.assertEqual(terminal.interrupt(), 1)
        self.assertEqual(paired_names(laptop), [])

        terminal = laptop.terminal("connect", "--json")
        begin(terminal, "2", "")
        terminal.answer("Address of the other PC", "127.0.0.1")
        terminal.answer("Code from", "\r".join(textwrap.wrap(desk.call("pair")["code"], 80)))
        result = json.loads(terminal.expect(r"(?ms)^\{$.*^\}$")[0])
        self.assertEqual(terminal.exit_status(), 0)
        self.assertEqual((result["name"], result["peers"][0]["name"]), ("desk", "desk/console"))
        self.assertEqual(paired_names(desk), ["laptop"])
