import re
import shutil
import socket

from playwright.sync_api import expect

from tests.dashboard.browser import MARKUP, BrowserTestCase, agree, card, press
from tests.support.namespaces import Lan
from tests.support.processes import BrokerProcess, eventually, paired_processes, scratch_folder


def double_click(place, name):
    place.get_by_role("button", name=name, exact=True).dblclick(delay=100)


class NetworkTabTests(BrowserTestCase):
    def test_from_networking_off_to_paired_and_back(self):
        desk = BrokerProcess(self, "unnamed", enabled=False).start()
        laptop = BrokerProcess(self, "laptop").start()
        folder = scratch_folder(self) / MARKUP
        laptop.client("claude-app", agent="claude", cwd=folder)
        self.launch()
        here, there = self.sign_in(desk), self.sign_in(laptop)

        paired, invite = card(here, "Paired PCs"), card(here, "Invite a PC")
        expect(paired).to_contain_text("Networking is off")
        name = here.get_by_label("Name")
        name.fill("my desk")
        name.press("Enter")
        expect(here.get_by_role("alert")).to_contain_text("name must be")
        name.fill("desk")
        expect(here.get_by_role("alert")).to_be_hidden()
        double_click(here, "Turn on")

        press(invite, "Create code")
        expect(invite).to_contain_text(re.compile(r"expires in \d+:\d\d"))
        revoked = invite.locator(".short-code code").text_content()
        desk.call("revoke")
        expect(invite).to_contain_text("no longer works")
        press(invite, "Create code")
        press(invite, "Copy the code")
        code = eventually(lambda: here.evaluate("navigator.clipboard.readText()"))
        self.assertRegex(code, r"^(\w{4}-){4}\w{4}$")
        desk.call("pair")
        press(invite.locator(".offer").filter(has_text="An unused code"), "Revoke")
        expect(invite).not_to_contain_text("An unused code")
        self.assertEqual(len(desk.call("network")["invitations"]), 1)

        # Another PC pairs by another code, which leaves the one on the page unused.
        address = f"127.0.0.1:{desk.call('network')['port']}"
        name.fill("unsaved")
        BrokerProcess(self, "spare").start().link_to(desk, address)
        expect(paired).to_contain_text("spare")
        expect(invite).to_contain_text(code)
        expect(name).to_have_value("desk")
        desk.call("unlink", pc="spare")

        there.get_by_label("Address", exact=True).fill(address)
        there.get_by_label("Code", exact=True).fill(revoked)
        there.keyboard.press("Enter")
        expect(there.get_by_role("alert")).to_be_visible()
        expect(invite.get_by_role("group").filter(has_text="turned down")).to_contain_text("A PC at 127.0.0.1")
        there.get_by_label("Code", exact=True).fill(code[:-1])
        press(there, "Connect")
        expect(there.get_by_role("alert")).to_contain_text("typo")
        there.get_by_label("Code", exact=True).press("End")
        there.keyboard.type(f"{code[-1]}\n")
        expect(card(there, "Connect with a code")).to_contain_text("Paired with desk")
        expect(invite).to_contain_text("laptop used the code")
        expect(here.locator("body")).not_to_contain_text(code)

        expect(paired.get_by_role("listitem").filter(has_text="claude-app").last).to_contain_text(str(folder))
        press(paired, "Check")
        expect(paired).to_contain_text("Round trip")

        twin = BrokerProcess(self, "laptop")
        shutil.copytree(laptop.home / "network", twin.home / "network")
        twin.start()
        expect(paired.get_by_role("alert")).to_contain_text("Duplicate identity")
        twin.kill()

        press(paired, "Unlink…")
        here.keyboard.press("Enter")
        expect(here.get_by_role("dialog")).to_be_hidden()
        expect(paired.get_by_role("button", name="Unlink…")).to_be_focused()
        self.assertEqual(len(desk.call("network")["paired"]), 1)
        press(paired, "Unlink…")
        agree(here, "Unlink")
        expect(paired).to_contain_text("No paired PCs yet")
        expect(card(there, "Paired PCs").get_by_role("status")).to_contain_text(re.compile("desk .*unlinked"))
        press(there, "Remove")
        expect(card(there, "Paired PCs")).to_contain_text("No paired PCs yet")

        press(here, "Turn off")
        expect(paired).to_contain_text("Networking is off")

    def test_changing_settings_and_typing_a_new_address(self):
        desk, laptop = paired_processes(self)
        self.launch()
        here, there = self.sign_in(desk), self.sign_in(laptop)
        own, sharing = card(here, "This PC"), card(here, "Files and agents")

        expect(own.get_by_role("button")).to_have_text(["Turn off"])
        press(here, "Check firewall")
        expect(card(here, "Firewall")).to_contain_text("listens only on 127.0.0.1")
        expect(here.get_by_text("Allowed", exact=True)).to_be_hidden()

        shared, private = scratch_folder(self), scratch_folder(self)
        here.get_by_label("Fetch roots").fill("relative")
        press(sharing, "Save")
        expect(sharing.get_by_role("alert")).to_contain_text("absolute")
        here.get_by_label("Fetch roots").fill(f" {shared} \n\n")
        here.get_by_label("Private folders").fill(str(private))
        here.get_by_label("Largest transfer").fill("0.5")
        here.get_by_label("Wake idle agents").uncheck()
        double_click(sharing, "Save")
        expect(sharing.get_by_role("button")).to_have_count(0)
        status = desk.call("network")
        saved = [status["config"][key] for key in ("fetchRoots", "privateFolders", "maxTransferBytes", "enabled")]
        self.assertEqual((saved, status["wake"]["enabled"]), ([[str(shared)], [str(private)], 2**29, True], False))

        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = taken.getsockname()[1]
            here.get_by_label("Port").fill(str(port))
            double_click(own, "Save")
            expect(here.get_by_role("dialog")).to_contain_text("laptop")
            agree(here, "Save")
            expect(own.get_by_role("alert")).to_contain_text("listens as before")
            self.assertEqual(desk.call("network")["port"], desk.port)
        press(own, "Save")
        agree(here, "Save")
        expect(own).to_contain_text(f"Listening on port{port}")

        paired = card(there, "Paired PCs")
        expect(paired).to_contain_text("Disconnected")
        press(paired, "Change address…")
        there.keyboard.press("Enter")
        expect(paired.get_by_role("alert")).to_contain_text("Nothing is listening")
        there.get_by_label("New address").fill(f"127.0.0.1:{port}")
        press(paired, "Relink")
        expect(paired.get_by_text("Connected", exact=True)).to_be_visible()
        expect(there.get_by_label("New address")).to_be_hidden()

    def test_a_discovered_pc_is_paired_and_followed_when_it_moves(self):
        lan = Lan(self)
        settings = {"bind": "0.0.0.0", "discovery": True, "port": 48148}
        laptop = BrokerProcess(self, "laptop", prefix=lan.host("10.1.0.2/24").prefix, **settings).start()
        desk = BrokerProcess(self, "desk", prefix=lan.host("10.1.0.3/24").prefix, **settings).start()
        self.launch(laptop.prefix)
        page = self.sign_in(laptop)

        press(page, "Use desk")
        page.keyboard.type(desk.call("pair")["shortCode"].lower() + "\n")
        paired = card(page, "Paired PCs")
        expect(paired).to_contain_text("10.1.0.3:48148")

        desk.call("configure", changes={"port": 48150})
        expect(paired).to_contain_text("Unverified A PC that claims to be desk is at 10.1.0.3:48150")
        press(paired, "Use this address…")
        self.assertEqual(laptop.call("network")["paired"][0]["address"], "10.1.0.3:48148")
        press(paired, "Relink")
        expect(paired.get_by_text("Connected", exact=True)).to_be_visible()
        self.assertEqual(laptop.call("network")["paired"][0]["address"], "10.1.0.3:48150")

        press(page, "Check firewall")
        expect(card(page, "Firewall").locator(".badge")).to_contain_text("llowed")
        self.add_rules_as_on_windows(page)

    def add_rules_as_on_windows(self, page):
        """Only Windows offers this step, so its answers are made up here."""
        asked = []

        def answer(route):
            asked.append(route.request.post_data_json)
            plan = {"platform": "win32", "commands": ["New-NetFirewallRule"], "explanation": "One rule."}
            state = "allowed" if asked[-1].get("apply") else "unknown"
            route.fulfill(json={"plan": plan, "status": {"state": state, "detail": f"It is {state}."}})

        page.route("**/api/network/firewall", answer)
        press(page, "Check firewall")
        press(page, "Add rules…")
        self.assertEqual(asked, [{}])
        agree(page, "Add rules")
        expect(card(page, "Firewall")).to_contain_text("It is allowed.")
        self.assertEqual(asked, [{}, {"apply": True, "confirm": True}])
