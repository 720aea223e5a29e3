from playwright.sync_api import expect

from tests.dashboard.browser import MARKUP, BrowserTestCase, card, open_tab, press
from tests.support.processes import paired_processes, scratch_folder


class MessagesTabTests(BrowserTestCase):
    def test_reading_and_writing_in_a_narrow_window(self):
        desk, laptop = paired_processes(self)
        codex = desk.client("codex-api", agent="codex")
        claude = laptop.client("claude-app", agent="claude")
        self.launch()
        page = self.sign_in(desk, width=340)
        self.assertNotIn("key=", page.url)
        open_tab(page, "Messages")
        expect(card(page, "Conversations")).to_contain_text("No messages yet")
        expect(card(page, "Online")).to_contain_text("claude-app")

        opening = claude.send("desk/codex-api", f"{MARKUP} \u202e {'long' * 100}", conversation="../a?b#c")
        card(page, "Conversations").get_by_role("button", name="laptop/claude-app").click()
        log = page.get_by_role("log")
        expect(log).to_contain_text(f"{MARKUP} \\u202e long")
        expect(log).to_contain_text("Delivered")
        self.assertEqual(page.locator("main img").count(), 0)
        self.assertLessEqual(page.evaluate("document.documentElement.scrollWidth"), 340)

        box = page.get_by_role("textbox", name="Message")
        box.press_sequentially("Ship today")
        for _ in "today":
            box.press("ArrowLeft")
        self.assertEqual([message["id"] for message in codex.inbox()], [opening["id"]])
        codex.mark_read([opening])
        codex.send("console", "May I ship?", conversation="../a?b#c")
        expect(log).to_contain_text("May I ship?")
        expect(log.get_by_text("Read", exact=True)).to_be_visible()
        page.keyboard.type("it ")
        page.keyboard.press("Control+Enter")
        expect(box).to_have_value("")
        (received,) = claude.inbox(wait=30)
        self.assertEqual(
            (received["from"]["name"], received["body"], received["conversationId"]),
            ("desk/console", "Ship it today", "../a?b#c"),
        )

        expect(page.get_by_role("link", name="Messages")).to_have_text("Messages1")
        press(page, "Mark as read")
        expect(page.get_by_role("link", name="Messages")).to_have_text("Messages")

        note = scratch_folder(self) / "note"
        note.write_bytes(bytes(2048))
        transfer = claude.send_files("desk/codex-api", note)
        card(page, "Conversations").get_by_role("button", name="Transfer completed: 2.0 KiB").click()
        expect(log).to_contain_text(f"Transfer completed: 2.0 KiB.\n{desk.home / 'inbox' / transfer['id']}")

        press(page, "Write to laptop/claude-app")
        laptop.kill()
        expect(card(page, "Online")).to_contain_text("Disconnected")
        page.keyboard.type("Never mind")
        press(page, "Send")
        press(log, "Withdraw")
        expect(log).to_contain_text("Cancelled")

        press(page, "New message")
        page.keyboard.type("nowhere/claude")
        page.keyboard.press("Tab")
        page.keyboard.type("Hello")
        press(page, "Send")
        expect(page.get_by_role("alert")).to_contain_text("nowhere")
        expect(box).to_have_value("Hello")
