"""A broker on a real Windows Python, paired with one on Linux. `make test-windows` runs this on the Linux side."""

from pathlib import Path

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.limits import MIB
from tests.support.processes import BrokerProcess, eventually, scratch_folder
from tests.support.proxy import Proxy
from tests.transfer.support import awkward_tree, noise, read_tree, write_tree

# In place of this Python, which comes first in every command.
_WINDOWS_PYTHON = ["sh", "-c", r'shift && exec wine "C:\python\python.exe" "$@"', "sh"]


def seen_from_linux(path):
    """Wine shows the whole of Linux as drive Z."""
    assert path.startswith("Z:\\"), path
    return Path(path[2:].replace("\\", "/"))


class MixedCase(SynchronousTestCase):
    def setUp(self):
        self.folder = scratch_folder(self)
        self.linux = BrokerProcess(self, "linux").start()
        self.windows = BrokerProcess(self, "windows", prefix=_WINDOWS_PYTHON, fetchRoots=[f"Z:{self.folder}"]).start()
        self.assertEqual(seen_from_linux(self.windows.call("status")["home"]), self.windows.home)
        self.proxy = Proxy(self, self.windows.port)
        self.linux.link_to(self.windows, self.proxy.address)


class MailAndFilesTests(MixedCase):
    def test_mail_both_ways_keeps_text_that_no_code_page_holds(self):
        text = "Grüße 日本語 🙂 *.log %PATH%"
        self.assertEqual(self.linux.json("send", "windows/console", text)["state"], "delivered")
        self.assertIn(text, self.windows.run("inbox").stdout)
        self.assertEqual(self.windows.json("send", "linux/console", text)["state"], "delivered")
        self.assertEqual([message["body"] for message in self.linux.json("inbox")["messages"]], [text])

    def test_a_folder_goes_there_and_back_unchanged(self):
        deep = "app/" + "/".join(["a-long-name" * 5] * 5)
        write_tree(self.folder, {**awkward_tree(), "app/last-byte.bin": b"one\r\ntwo\n\x1a", f"{deep}/far.txt": b"far"})
        tree = read_tree(self.folder)
        there = (
            self.windows.home / "inbox" / self.linux.json("send-files", "windows/console", self.folder / "app")["id"]
        )
        self.assertEqual(read_tree(there), tree)
        back = self.windows.json("send-files", "linux/console", "app", cwd=there)
        self.assertEqual(read_tree(self.linux.home / "inbox" / back["id"]), tree)
        fetched = self.linux.json("fetch-files", "windows/console", f"Z:{self.folder}\\app")
        self.assertEqual(read_tree(fetched["inbox"]), tree)

    def test_a_transfer_resumes_after_the_windows_broker_is_killed(self):
        content = noise(96 * MIB)
        write_tree(self.folder, {"big.bin": content})
        self.proxy.cut_after(64 * MIB, stay_down=True)
        id = self.linux.json("send-files", "windows/console", self.folder / "big.bin", "--no-wait")["id"]
        eventually(lambda: not self.proxy.accepting)
        eventually(lambda: self.windows.call("transfer", id=id)["status"] == "paused")
        kept = self.windows.call("transfer", id=id)["bytes"]
        self.assertGreater(kept, 0)
        self.windows.kill()
        self.windows.start()
        before, self.proxy.accepting = self.proxy.passed(), True
        self.assertEqual(self.linux.call("transfer", id=id, wait=120)["status"], "completed")
        self.assertTrue((self.windows.home / "inbox" / id / "big.bin").read_bytes() == content)
        self.assertLess(self.proxy.passed() - before, len(content) - kept + MIB)
