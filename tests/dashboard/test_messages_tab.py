import signal

from playwright.sync_api import expect

from tests.dashboard.browser import MARKUP, BrowserTestCase, card, open_tab, press
from tests.support.means import windows_lacks
from tests.support.processes import BrokerProcess, paired_processes


def write(page, text):
    page.keyboard.type(text)
    page.keyboard.press("Control+Enter")


class MessagesTabTests(BrowserTestCase):
    def test_reading_and_writing_in_a_narrow_window(self):
        desk, laptop = paired_processes(self)
        codex = desk.client("codex-api", agent="codex")
        claude = laptop.client("claude-app", agent="claude")
        self.launch()
        page = self.sign_in(desk, width=340)
        open_tab(page, "Messages")
        expect(card(page, "Conversations")).to_contain_text("No messages yet")
        expect(card(page, "Online")).to_contain_text("claude-app")

        code = f"  {MARKUP}\n```\n{'wide' * 100}"
        body = f"{MARKUP} \u202e {'long' * 100}\n````html\n{code}\n````\nDone."
        opening = claude.send("desk/codex-api", body, conversation="../a?b#c")
        card(page, "Conversations").get_by_role("button", name="laptop/claude-app").click()
        log, box = page.get_by_role("log"), page.get_by_role("textbox", name="Message")
        expect(log).to_contain_text(f"{MARKUP} \\u202e long")
        expect(log).to_contain_text("Delivered")
        self.assertEqual(log.locator("pre code").text_content(), code)
        self.assertEqual(page.locator("main img").count(), 0)
        self.assertLessEqual(page.evaluate("document.documentElement.scrollWidth"), 340)

        # The recipient stays as it is when somebody else writes, though nothing is typed yet.
        box.focus()
        self.assertEqual([message["id"] for message in codex.inbox()], [opening["id"]])
        codex.mark_read([opening])
        codex.send("console", "May I ship?", conversation="../a?b#c")
        expect(log).to_contain_text("May I ship?")
        expect(log.get_by_text("Read", exact=True)).to_be_visible()
        page.keyboard.type("Ship it")
        page.reload()
        expect(log).to_contain_text("May I ship?")
        box.press("End")
        write(page, " today")
        expect(box).to_have_value("")
        (received,) = claude.inbox(wait=30)
        self.assertEqual(
            (received["from"]["name"], received["body"], received["conversationId"]),
            ("desk/console", "Ship it today", "../a?b#c"),
        )

        expect(page).to_have_title("(1) Messages · desk · agent-bridge")
        press(page, "Mark as read")
        expect(page).to_have_title("Messages · desk · agent-bridge")
        claude.close()
        expect(log).to_contain_text("laptop/claude-app is not online")

        press(page, "Back")
        press(page, "New message")
        page.keyboard.type("nowhere/claude")
        page.keyboard.press("Tab")
        write(page, "Hello")
        expect(page.get_by_role("alert")).to_contain_text("nowhere")
        expect(box).to_have_value("Hello")
        page.get_by_label("To", exact=True).fill("codex-apo")
        expect(page.get_by_role("alert")).to_be_hidden()
        press(page, "Send")
        expect(log).to_contain_text("Did you mean codex-api?")
        press(log, "Withdraw")
        expect(log).to_contain_text("Cancelled")

    def test_a_sleeping_pc_and_an_answer_that_is_lost(self):
        windows_lacks("signals")
        desk, laptop = paired_processes(self)
        codex = desk.client("codex-api", agent="codex")
        self.launch()
        page = self.sign_in(desk)
        open_tab(page, "Messages")
        log = page.get_by_role("log")

        press(page, "Write to codex-api")
        page.route("**/api/mail/conversation?*", lambda route: route.abort())
        page.route("**/api/mail/send", lambda route: (route.fetch(), route.abort()))
        write(page, "Only once")
        expect(page.get_by_role("alert").filter(has_text="Only once")).to_contain_text("answer did not come")
        page.unroute("**/api/mail/send")
        page.reload()
        with page.expect_response("**/api/mail/send"):
            press(page, "Try again")
        page.unroute("**/api/mail/conversation?*")
        expect(log).to_contain_text("Only once")
        self.assertEqual([message["body"] for message in codex.inbox()], ["Only once"])

        press(page, "Write to laptop/console")
        laptop.process.send_signal(signal.SIGSTOP)
        write(page, "First")
        write(page, "Second")
        expect(log.get_by_text("Queued")).to_have_count(2)
        laptop.process.send_signal(signal.SIGCONT)
        expect(log.get_by_text("Delivered")).to_have_count(2)
        self.assertEqual([message["body"] for message in laptop.call("inbox")["messages"]], ["First", "Second"])

        laptop.kill()
        expect(card(page, "Online")).to_contain_text("Disconnected")
        codex.mark_read(codex.inbox())
        withdrawn = codex.send("laptop/console", "Never mind")
        card(page, "Conversations").get_by_role("button", name="Never mind").click()
        press(log, "Withdraw")
        expect(log).to_contain_text("Cancelled")
        (notice,) = codex.inbox(wait=30)
        self.assertIn(withdrawn["id"], notice["body"])

    def test_finding_old_mail_by_keyboard(self):
        desk = BrokerProcess(self, "desk").start()
        codex = desk.client("codex-api", agent="codex")
        for number in range(210):
            codex.send("console", "the needle" if number == 3 else f"line {number}.", conversation="long")
        for number in range(55):
            codex.send("console", f"topic {number}.")
        self.launch()
        page = self.sign_in(desk)
        open_tab(page, "Messages")
        listed, log = card(page, "Conversations"), page.get_by_role("log")
        expect(page).to_have_title("(265) Messages · desk · agent-bridge")

        press(listed, "Older")
        listed.get_by_role("button", name="210 messages").click()
        expect(log).to_contain_text("line 209.")
        press(log, "Earlier messages")
        expect(log).to_contain_text("line 109.")
        press(log, "Earlier messages")
        expect(log).to_contain_text("line 0.")
        expect(log.get_by_role("button", name="Earlier messages")).to_be_hidden()
        press(log, "Newest messages")
        expect(log.get_by_text("line 209.")).to_be_in_viewport()

        page.keyboard.type("/needle\n")
        expect(listed.get_by_role("listitem")).to_have_count(1)
        page.keyboard.press("Escape")
        page.keyboard.press("Enter")
        expect(log.get_by_text("the needle")).to_be_in_viewport()
        write(page, "Found it")
        expect(log.get_by_text("Found it")).to_be_in_viewport()
        self.assertEqual([message["conversationId"] for message in codex.inbox(wait=30)], ["long"])

        page.get_by_role("searchbox").fill("")
        expect(listed).to_contain_text("topic 54.")
        page.keyboard.press("Escape")
        page.keyboard.type("jj")
        expect(log).to_contain_text("topic 53.")
        press(listed, "Mark all read")
        expect(page).to_have_title("Messages · desk · agent-bridge")
