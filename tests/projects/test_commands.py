"""The two commands, as a person runs them."""

import os

from tests.projects.support import Folder, ProjectCase
from tests.support.means import windows_lacks
from tests.upgrade.released import ReleasedBroker


class CommandTests(ProjectCase):
    def test_there_and_back(self):
        here = self.repository().edit(1, "laptop").write({".env": "A=1", ".envrc": "use nix"})
        sent = self.laptop.json("send-project", "desk/console", "-m", "Run the tests", cwd=here.path)
        self.assertEqual((sent["status"], sent["leftOut"]), ("completed", [".env (may hold a secret)"]))
        self.assertEqual(sent["paths"], [str(here.path)])
        (notice,) = self.desk.json("inbox", "--wait", "30")["messages"]
        for part in ("Run the tests", "2 files (1 edited, 1 new)", ".envrc", f"apply {sent['id']}"):
            self.assertIn(part, notice["body"])
        shown = self.output_of(self.desk, "apply", sent["id"], self.there.path)
        self.assertRegex(shown, r"(?s)Changed 4 files.*Tools act on \.envrc.*Left out.*\.env ")
        shown = self.output_of(self.desk, "send-project", "laptop/console", self.there.edit(5, "desk").path)
        self.assertIn("1 file (1 edited)", shown)
        command = shown.split("`agent-bridge ")[1].split("`")[0].split()
        here.edit(5, "clash")
        self.assertEqual(self.failure_of(self.laptop, *command, cwd=self.folder)["conflicts"], ["poem.txt"])
        here.edit(5, "line 5")
        applied = self.laptop.json(*command, cwd=self.folder)
        self.assertEqual((applied["folder"], applied["changed"]), (str(here.path), ["poem.txt"]))

    def test_a_pc_with_the_first_release_applies_it_after_upgrading(self):
        old = ReleasedBroker(self, "old").start()
        old.link_to(self.laptop)
        self.addCleanup(self.laptop.call, "unlink", pc="old")
        copy = Folder(self.folder / "old", old)
        sent = self.send(self.repository(), copy)
        self.assertIn("0.2 or newer", sent["notes"][0])
        old.upgrade().start()
        self.apply(sent, copy)
        self.assertEqual(copy.files(), self.here.files())

    def test_without_git(self):
        self.repository()
        os.environ["PATH"] = str(self.folder)
        self.assertIn(
            "needs git", self.failure_of(self.laptop, "send-project", "desk/console", self.here.path)["error"]
        )

    def test_with_a_git_that_is_too_old(self):
        windows_lacks("a POSIX shell")
        self.repository()
        (self.folder / "git").write_text("#!/bin/sh\necho git version 2.34.1\n")
        (self.folder / "git").chmod(0o755)
        os.environ["PATH"] = str(self.folder)
        error = self.failure_of(self.laptop, "send-project", "desk/console", self.here.path)["error"]
        self.assertRegex(error, r"needs git 2\.38.*2\.34\.1")
