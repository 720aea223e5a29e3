"""A broker on a real Windows Python, paired with one on Linux. `make test-windows` runs this on the Linux side."""

import os
import subprocess
from pathlib import Path
from unittest import mock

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


class ProjectTests(MixedCase):
    def test_a_round_trip_where_windows_git_converts_line_ends(self):
        settings = "[user]\nname = Test\nemail = test@example.invalid\n"
        write_tree(self.folder, {"linux": settings.encode(), "windows": f"{settings}[core]\nautocrlf = true".encode()})
        self.enterContext(mock.patch.dict(os.environ, GIT_CONFIG_GLOBAL=str(self.folder / "linux")))
        self.windows.prefix = ["env", f"GIT_CONFIG_GLOBAL=Z:{self.folder / 'windows'}", *_WINDOWS_PYTHON]
        binary = b"\0one\r\ntwo\n\x1a"
        tree = {"src/Größe.py": b"one\ntwo\n", "run.sh": b"#!/bin/sh\n", "logo.bin": binary}
        here, there = write_tree(self.folder / "app", tree), self.folder / "copy"
        (here / "run.sh").chmod(0o755)
        for command in ("init", "add .", "commit -m first"):
            subprocess.run(["git", *command.split()], cwd=here, check=True, capture_output=True)
        write_tree(here, {"new.txt": b"not committed\n"})

        self.windows.json("apply", self.linux.json("send-project", "windows/console", here)["id"], f"Z:{there}")
        self.assertEqual((there / "src/Größe.py").read_bytes(), b"one\r\ntwo\r\n")
        self.assertEqual((there / "new.txt").read_bytes(), b"not committed\r\n")
        self.assertEqual((there / "logo.bin").read_bytes(), binary)

        write_tree(there, {"src/Größe.py": b"one\r\nfixed\r\n", "run.sh": b"#!/bin/sh\r\nexit\r\n"})
        applied = self.linux.json("apply", self.windows.json("send-project", "linux/console", cwd=there)["id"])
        self.assertEqual((applied["folder"], sorted(applied["changed"])), (str(here), ["run.sh", "src/Größe.py"]))
        self.assertEqual((here / "src/Größe.py").read_bytes(), b"one\nfixed\n")
        self.assertEqual((here / "run.sh").read_bytes(), b"#!/bin/sh\nexit\n")
        self.assertTrue(os.access(here / "run.sh", os.X_OK))
