import re
import shutil

from playwright.sync_api import expect

from tests.dashboard.browser import MARKUP, BrowserTestCase, agree, card, press
from tests.support.namespaces import Lan
from tests.support.processes import BrokerProcess, eventually, scratch_folder


class NetworkTabTests(BrowserTestCase):
    def test_from_networking_off_to_paired_and_back(self):
        desk = BrokerProcess(self, "unnamed", enabled=False).start()
        laptop = BrokerProcess(self, "laptop").start()
        folder = scratch_folder(self) / MARKUP
        laptop.client("claude-app", agent="claude", cwd=folder)
        self.launch()
        here, there = self.sign_in(desk), self.sign_in(laptop)

        expect(card(here, "Paired PCs")).to_contain_text("Networking is off")
        name = here.get_by_label("Name")
        name.fill("my desk")
        press(here, "Turn on")
        expect(here.get_by_role("alert")).to_contain_text("name must be")
        name.fill("desk")
        name.press("Enter")
        press(here, "Create code")
        press(here, "Copy the code")
        expect(card(here, "Invite a PC")).to_contain_text(re.compile(r"expires in \d+:\d\d"))
        code = eventually(lambda: here.evaluate("navigator.clipboard.readText()"))
        self.assertRegex(code, r"^(\w{4}-){4}\w{4}$")

        there.get_by_label("Address", exact=True).fill(f"127.0.0.1:{desk.call('network')['port']}")
        there.get_by_label("Code", exact=True).fill(code[:-1])
        press(there, "Connect")
        expect(there.get_by_role("alert")).to_contain_text("code")
        there.get_by_label("Code", exact=True).press("End")
        there.keyboard.type(f"{code[-1]}\n")
        expect(card(there, "Connect with a code")).to_contain_text("Paired with desk")
        expect(card(here, "Invite a PC")).to_contain_text("laptop used the code")
        expect(here.locator("body")).not_to_contain_text(code)

        paired = card(here, "Paired PCs")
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
        self.assertEqual(desk.call("network")["paired"], [])
        expect(card(there, "Paired PCs")).to_contain_text("Last connected")
        expect(card(there, "Paired PCs")).to_contain_text("Last error")

        press(here, "Turn off")
        expect(paired).to_contain_text("Networking is off")
        desk.kill()
        expect(here.get_by_role("alert")).to_contain_text("not answering")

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
        press(paired, "Relink…")
        self.assertEqual(laptop.call("network")["paired"][0]["address"], "10.1.0.3:48148")
        agree(page, "Relink")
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
