"""An apply that is cut short is finished or taken back by the next run."""

import os
import shutil
import signal
import subprocess
import sys
from unittest import mock

from agentbridge.errors import BridgeError
from agentbridge.projects.worktree import Worktree
from tests.projects.support import POEM, ProjectCase
from tests.support.means import windows_lacks

# Stands in for git, and kills the command that ran it at the Nth call.
KILLER = """#!/bin/sh
echo >> {counter}
if [ $(wc -l < {counter}) = {call} ]; then kill -9 $PPID; fi
exec {git} "$@"
"""


class Killed(BaseException):
    pass


class InterruptionTests(ProjectCase):
    def cut_short(self):
        """One file is written, one half written, one removed but not yet written, and one not reached."""
        names = ("done", "half", "missing", "unreached")
        self.carry(self.repository(**dict.fromkeys(names, POEM)), self.there)
        self.before = self.there.files()
        for name in names:
            self.here.edit(1, "laptop", name)
        sent = self.send(self.here.commit(), self.there)

        def switch(*_):
            self.there.write({"done": self.here.read("done"), "half": self.here.read("half")[:20], "missing": None})
            raise Killed

        with mock.patch.object(Worktree, "switch", switch), self.assertRaises(Killed):
            self.apply(sent, self.there)
        return sent

    def test_the_next_apply_finishes_and_keeps_edits_made_meanwhile(self):
        sent = self.cut_short()
        for folder in (self.here, self.there):
            folder.edit(20, "meanwhile", "done").edit(20, "meanwhile", "unreached")
        applied = self.apply(sent, self.there)
        self.assertEqual((applied["changed"], applied["written"]), (["done", "half", "missing", "unreached"], True))
        self.assert_alike()
        self.assertEqual(self.there.view(), self.here.view())

    def test_a_send_finishes_it_first(self):
        self.cut_short()
        self.assertEqual(self.carry(self.there, self.here)["changed"], [])
        self.assert_alike()

    def test_undo_takes_it_back(self):
        sent = self.cut_short()
        self.apply(sent, self.there, undo=True)
        self.assertEqual(self.there.files(), self.before)
        self.apply(sent, self.there)
        self.assert_alike()

    def test_an_edit_in_the_moment_before_writing_is_not_overwritten(self):
        self.carry(self.repository(), self.there)
        sent, switch = self.send(self.here.edit(1, "laptop"), self.there), Worktree.switch

        def late(*arguments):
            self.there.edit(20, "just now")
            switch(*arguments)

        with mock.patch.object(Worktree, "switch", late):
            self.assertIn("Nothing was changed", str(self.assertRaises(BridgeError, self.apply, sent, self.there)))
        self.apply(sent, self.there)
        self.assertRegex(self.there.read("poem.txt"), "(?s)laptop.*just now")

    def test_a_real_kill_while_a_checkout_is_made(self):
        windows_lacks("a POSIX shell")
        sent = self.send(self.repository().edit(1, "uncommitted"), self.there)
        killer, counter = self.folder / "bin" / "git", self.folder / "calls"
        killer.parent.mkdir()
        environment = {**self.desk.environment, "PATH": f"{killer.parent}{os.pathsep}{os.environ['PATH']}"}
        # Each run starts from what the last one left, and gets further.
        for call in range(3, sys.maxsize, 4):
            counter.write_text("")
            killer.write_text(KILLER.format(counter=counter, call=call, git=shutil.which("git")))
            killer.chmod(0o755)
            status = self.spawn(
                self.desk, "apply", sent["id"], self.there.path, "--json", env=environment, stdout=subprocess.DEVNULL
            ).wait()
            if status != -signal.SIGKILL:
                break
        self.assertEqual((status, call > 15), (0, True))
        self.assertEqual(self.there.view(), self.here.view())
