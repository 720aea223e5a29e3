"""The one way of running git."""

import os
import shutil

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import BridgeError
from agentbridge.system.git import Git, GitFailed
from tests.support.means import require
from tests.support.processes import scratch_folder


class GitTests(SynchronousTestCase):
    def setUp(self):
        require(shutil.which("git"), "git")
        self.folder = scratch_folder(self)
        Git().run("init", cwd=self.folder)

    def test_bytes_go_in_and_come_out_unchanged(self):
        name = Git().output("hash-object", "-w", "--stdin", cwd=self.folder, stdin=b"\xff\r\n\0\x1a").decode().strip()
        self.assertEqual(Git().output("cat-file", "blob", name, cwd=self.folder), b"\xff\r\n\0\x1a")

    def test_a_repository_in_the_environment_counts_only_if_it_is_passed(self):
        other = {"GIT_DIR": str(self.folder / "other")}
        Git().run("init", "--bare", other["GIT_DIR"])
        ask = ["rev-parse", "--is-bare-repository"]
        self.assertEqual(Git({**os.environ, **other}).output(*ask, cwd=self.folder), b"false\n")
        self.assertEqual(Git().output(*ask, cwd=self.folder, environment=other), b"true\n")

    def test_a_repository_cannot_name_a_monitor_to_run(self):
        Git().run("config", "core.fsmonitor", "echo > ran #", cwd=self.folder)
        (self.folder / "file").touch()
        Git().run("add", "file", cwd=self.folder)
        self.assertEqual(Git().output("ls-files", "-co", cwd=self.folder), b"file\n")

    def test_a_failure_has_gits_words(self):
        failure = self.assertRaises(GitFailed, Git().run, "status", cwd=self.folder / "absent")
        self.assertRegex(str(failure), "^git failed: cannot change to .*absent")
        self.assertEqual(Git().run("config", "no.such", cwd=self.folder, statuses=(0, 1)).returncode, 1)

    def test_a_git_that_is_missing_or_old_is_named(self):
        self.assertIn("not on PATH", str(self.assertRaises(BridgeError, Git, {"PATH": str(self.folder)})))
        Git().require(2, 0)
        self.assertRegex(str(self.assertRaises(BridgeError, Git().require, 99, 1)), "git 99.1 or newer.*git version")
