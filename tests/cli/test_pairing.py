"""Settings and pairings, through the commands."""

import json
import textwrap

from twisted.trial.unittest import SynchronousTestCase

from agentbridge import limits
from agentbridge.cli import network
from tests.cli.shared import NEEDS_POSIX, CommandCase, PairedCase, Terminal
from tests.support.processes import BrokerProcess, eventually, scratch_folder


class ConfigureTests(CommandCase):
    def test_saves_without_a_broker(self):
        pc, shared = BrokerProcess(self, "desk"), scratch_folder(self)
        home = pc.home / "new"
        options = ["--enable", "--name", " study ", "--max-transfer-bytes", "20 gib", "--fetch-root", "."]
        shown = pc.json("configure", "--home", home, *options, cwd=shared)
        saved = {"enabled": True, "name": "study", "maxTransferBytes": 20 * limits.GIB, "fetchRoots": [str(shared)]}
        self.assertEqual(json.loads((home / "config.json").read_text()), {"network": saved})
        self.assertEqual((shown["enabled"], shown["config"]), (False, shown["config"] | saved))
        self.assertEqual([path.name for path in home.iterdir()], ["config.json"])
        self.assertEqual(pc.json("configure", "--home", home, "--no-fetch")["config"]["fetchRoots"], [])
        self.assertIn("the defaults apply", self.output_of(pc, "configure", "--home", pc.home / "absent"))

    def test_waking_private_folders_and_following_moves(self):
        pc, private = BrokerProcess(self, "desk"), scratch_folder(self)
        self.assertFalse(pc.json("configure", "--no-wake")["wake"]["enabled"])
        pc.start()
        shown = self.output_of(pc, "configure", "--wake", "--follow-moves", "--private-folder", private)
        self.assertRegex(shown, r"(?s)Follow moves +on, but idle.*Waking +on")
        self.assertIn(str(private), shown)
        saved = json.loads((pc.home / "config.json").read_bytes())
        self.assertEqual((saved["wake"], saved["network"]["followMoves"]), ({"enabled": True}, True))
        self.assertEqual(pc.json("configure", "--no-private-folders")["config"]["privateFolders"], [])

    def test_bad_values_name_their_option(self):
        pc = BrokerProcess(self, "desk")
        for option, value in {"--port": "99999", "--max-transfer-bytes": "lots", "--fetch-root": "nowhere"}.items():
            self.assertIn(option, self.failure_of(pc, "configure", option, value, status=2)["error"])


class DuplicateTests(SynchronousTestCase):
    def test_the_advice_is_given_once(self):
        pc = {"name": "desk", "id": "1", "connected": False, "duplicate": True, "lastError": "A home was copied."}
        self.assertEqual(network._paired({"paired": [pc]})[3:], [f"  {network.DUPLICATE}"])


class LifeOfAPairingTests(CommandCase):
    skip = NEEDS_POSIX

    def test_link_move_and_unlink(self):
        desk, laptop = BrokerProcess(self, "desk").start(), BrokerProcess(self, "laptop").start()
        address = f"127.0.0.1:{desk.port}"

        invitation = self.output_of(desk, "pair")
        self.assertIn(f"agent-bridge link {address}", invitation)
        groups = invitation.splitlines()[0].removeprefix("Pairing code: ").lower().split("-")
        identity = desk.call("network")["identity"]
        self.assertEqual(laptop.json("pair", *groups, address), identity)
        self.assertRegex(self.output_of(laptop, "network"), rf"desk +connected +{address} +{identity['id']}")
        self.assertRegex(self.output_of(laptop, "verify", "Desk"), r"(?s)answered in [\d.]+ ms.*desk/console")
        self.assertIn("Unlink", self.failure_of(desk, "configure", "--name", "study")["error"])

        terminal = Terminal(self, desk, "configure", "--port", "0")
        terminal.expect("cuts off the PCs that dial this one: laptop")
        terminal.type("\n")
        terminal.expect("Nothing was changed")

        desk.kill()
        self.assertIn("Unlink", self.failure_of(desk, "configure", "--name", "study")["error"])
        self.assertEqual([pc["name"] for pc in desk.json("configure", "--port", "0")["paired"]], ["laptop"])
        eventually(lambda: laptop.call("network")["paired"][0].get("lastError"))
        self.assertRegex(self.output_of(laptop, "network"), r"desk +down, last connected .*\n  Last error: ")
        address = f"127.0.0.1:{desk.start().port}"
        self.assertEqual(laptop.json("relink", "desk", address), identity)

        for paste in (self.paste_on_a_terminal, self.paste_into_a_pipe):
            self.assertEqual(laptop.json("unlink", "desk"), {"removed": True})
            eventually(lambda: "laptop has unlinked this PC" in self.output_of(desk, "network"))
            paste(laptop, address, textwrap.wrap(desk.call("pair")["code"], 80, break_on_hyphens=False))
            self.assertTrue(laptop.call("network")["paired"][0]["connected"])

    def paste_on_a_terminal(self, pc, address, lines):
        terminal = Terminal(self, pc, "link", address)
        terminal.expect("Code from the other PC")
        terminal.type("\n".join(lines) + "\n")
        terminal.expect("Paired with desk")

    def paste_into_a_pipe(self, pc, address, lines):
        pc.json("link", address, "-", input='\ufeff"' + "\r\n".join(lines) + '"\r\n')


class MistakeTests(PairedCase):
    def test_no_code(self):
        self.assertIn("agent-bridge pair", self.failure_of(self.laptop, "link", "127.0.0.1")["error"])

    def test_a_code_in_the_wrong_place_is_not_repeated(self):
        code = self.desk.call("pair")["shortCode"]
        self.assertNotIn(code, self.failure_of(self.laptop, "pair", code, status=2)["error"])
        for words in ([code], ["127.0.0.1", self.desk.port, code]):
            error = self.failure_of(self.laptop, "link", *words, status=2)["error"]
            self.assertIn("ADDRESS", error)
            self.assertNotIn(code, error)

    def test_code_and_address_may_be_swapped(self):
        groups = self.desk.call("pair")["shortCode"].split("-")
        # It can tell that the address is its own only by dialling it.
        address = f"127.0.0.1:{self.laptop.port}"
        for words in (["link", *groups, address], ["pair", address, *groups]):
            self.assertIn("is this PC", self.failure_of(self.laptop, *words)["error"])

    def test_the_whole_line_that_shows_a_code_may_be_pasted(self):
        line = self.output_of(self.desk, "pair").splitlines()[0]
        failure = self.failure_of(self.laptop, "link", f"127.0.0.1:{self.laptop.port}", input=line)
        self.assertIn("is this PC", failure["error"])

    def test_a_code_that_got_out_is_listed_and_revoked(self):
        invitation = self.desk.call("pair")
        shown = self.output_of(self.desk, "network")
        self.assertIn(invitation["id"], shown)
        self.assertNotIn(invitation["shortCode"], shown)
        self.assertGreaterEqual(self.desk.json("pair", "--revoke")["revoked"], 1)
        self.assertEqual(self.desk.call("network")["invitations"], [])

    def test_an_unknown_pc(self):
        self.assertIn("nowhere", self.failure_of(self.laptop, "verify", "nowhere")["error"])
