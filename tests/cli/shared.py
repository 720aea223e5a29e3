"""One pair of brokers for all the tests that leave it as they found it, and ways to drive a command by hand."""

import atexit
import functools
import json
import os
import select
import subprocess
import types

from twisted.trial.unittest import SynchronousTestCase

from tests.support.means import ON_WINDOWS
from tests.support.processes import COMMAND, PATIENCE_SECONDS, paired_processes, scratch_folder

NEEDS_POSIX = "Windows lacks POSIX signals, terminals and file modes" if ON_WINDOWS else None


@functools.cache
def _shared_pair():
    return paired_processes(types.SimpleNamespace(addCleanup=atexit.register))


class CommandCase(SynchronousTestCase):
    def failure_of(self, pc, *arguments, status=1, **options):
        """Run a command that must fail cleanly, and return its JSON."""
        done = pc.run(*arguments, "--json", **options)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.assertNotIn("Traceback", done.stderr)
        self.assertNotIn("bug in agent-bridge", done.stderr)
        document = json.loads(done.stdout)
        self.assertIn(document["error"], done.stderr)
        return document

    def output_of(self, pc, *arguments, **options):
        """Run a command that must succeed, and return what it shows to a person."""
        done = pc.run(*arguments, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def spawn(self, pc, *arguments, **options):
        """Begin a command that is ended with the test, if not before."""
        process = subprocess.Popen([*COMMAND, *map(str, arguments)], **{"env": pc.environment, **options})
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process


class PairedCase(CommandCase):
    """`desk` and `laptop` are linked, and neither console has unread mail."""

    def setUp(self):
        self.desk, self.laptop = _shared_pair()
        self.folder = scratch_folder(self)
        for pc in (self.desk, self.laptop):
            # Connections close with the test; the processes outlive it.
            pc.case = self
            console = pc.client()
            while page := console.inbox():
                console.mark_read(page)


class Terminal:
    """A command on a pseudo-terminal."""

    def __init__(self, case, pc, *arguments):
        self._master, slave = os.openpty()
        case.addCleanup(os.close, self._master)
        environment = {**pc.environment, "TERM": "xterm", "COLUMNS": "100"}
        self.process = case.spawn(pc, *arguments, env=environment, stdin=slave, stdout=slave, stderr=slave)
        case.addCleanup(os.close, slave)
        self.screen = b""

    def type(self, text):
        os.write(self._master, text.encode())

    def expect(self, text):
        while text.encode() not in self.screen:
            readable, _, _ = select.select([self._master], [], [], PATIENCE_SECONDS)
            assert readable, f"{text!r} is not in {self.screen!r}"
            self.screen += os.read(self._master, 65536)
