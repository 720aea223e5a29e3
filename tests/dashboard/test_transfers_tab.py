import contextlib
import socket
import subprocess
import threading
import time

from playwright.sync_api import expect

from tests.dashboard.browser import MARKUP, BrowserTestCase, agree, card, open_tab, press
from tests.support.processes import BrokerProcess, scratch_folder


class SlowLink:
    """A relay of about 10 MiB/s at most, so that a large transfer stays in progress."""

    def __init__(self, case, port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        case.addCleanup(self._listener.close)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._relay, args=[port], daemon=True).start()

    def _relay(self, port):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with source, contextlib.suppress(OSError):
            while data := source.recv(64 * 1024):
                time.sleep(0.006)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


class TransfersTabTests(BrowserTestCase):
    def test_watching_and_cancelling(self):
        desk, laptop = BrokerProcess(self, "desk").start(), BrokerProcess(self, "laptop").start()
        self.launch()
        sender = laptop.client("claude-app", agent="claude")
        laptop.link_to(desk, SlowLink(self, desk.port).address)
        page = self.sign_in(desk)
        open_tab(page, "Transfers")
        expect(page.get_by_role("main")).to_contain_text("No transfers yet")

        folder = scratch_folder(self)
        (folder / "notes.txt").write_text("hello")
        (folder / MARKUP).write_text("no portable name")
        local = desk.client("codex-api", agent="codex")
        thinned = local.send_files("laptop/claude-app", [folder], skip_unsafe=True, message=f"See {MARKUP}")
        self.assertEqual(local.transfer(thinned["id"], wait=30)["status"], "completed")
        refused = local.fetch_files("laptop/claude-app", ["absent.csv"])
        self.assertEqual(local.transfer(refused["id"], wait=30)["status"], "failed")
        with (folder / "large.bin").open("wb") as large:
            large.truncate(2**30)
        running = sender.send_files("desk/console", [folder / "large.bin"])

        finished = card(page, "Finished")
        failed, sent = (finished.locator(".rows > li").filter(has_text=word) for word in ("Failed", "Completed"))
        expect(failed.get_by_role("heading")).to_have_text("absent.csv")
        expect(failed).not_to_contain_text(str(desk.home / "inbox"))
        expect(sent.get_by_role("heading")).to_have_text(folder.name)
        expect(sent).to_contain_text("from codex-api to laptop/claude-app")
        expect(sent.get_by_role("blockquote")).to_have_text(f"See {MARKUP}")
        left_out = sent.get_by_role("group").filter(has_text="Left out")
        left_out.get_by_text("Left out").click()
        expect(left_out.get_by_role("listitem")).to_contain_text(MARKUP)
        self.assertEqual(page.locator("main img").count(), 0)

        active = card(page, "In progress")
        expect(active).to_contain_text("from laptop/claude-app to console")
        expect(active).to_contain_text("MiB of 1.0 GiB")
        expect(active).to_contain_text("iB/s")
        expect(active).to_contain_text(" left")
        expect(active.get_by_role("progressbar")).not_to_have_attribute("value", "0")
        press(active, "Cancel…")
        expect(page.get_by_role("dialog")).to_contain_text("Cancel large.bin?")
        agree(page, "Cancel transfer")
        expect(active).to_be_hidden()
        expect(finished).to_contain_text("Cancelled")
        expect(left_out).to_have_attribute("open", "")
        self.assertEqual(sender.transfer(running["id"], wait=30)["status"], "cancelled")

        project = scratch_folder(self) / "app"
        subprocess.run(["git", "init", "--quiet", project], check=True)
        (project / "main.py").write_text("first")
        laptop.json("send-project", "desk/console", project)
        (project / "main.py").write_text("second")
        update = laptop.json("send-project", "desk/console", project, "-m", "Try it there")
        newest = finished.locator(".rows > li").filter(has_text="Try it there")
        expect(newest.get_by_role("heading")).to_have_text("Project app")
        expect(newest.get_by_role("group")).to_contain_text("main.py")
        expect(newest).to_contain_text(f"agent-bridge apply {update['id']} --home {desk.home}")

        # A notice with a note is mail. The bare ones are listed apart.
        open_tab(page, "Messages")
        listed = card(page, "Conversations")
        expect(listed.get_by_role("listitem")).to_contain_text(["Completed: Project app · Try it there"])
        expect(listed).not_to_contain_text("large.bin")
        listed.get_by_role("button", name="Files").click()
        listed.get_by_role("button", name="Cancelled: large.bin").click()
        expect(page.get_by_role("log")).to_contain_text("of 1.0 GiB")
        expect(page.get_by_role("main")).not_to_contain_text("files: ")
