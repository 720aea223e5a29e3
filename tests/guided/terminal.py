"""A person at a real terminal, on a PC where agent-bridge has never run."""

import contextlib
import os
import re
import select
import shutil
import subprocess
import sys
import time

import psutil

from agentbridge.client import Client
from agentbridge.errors import NotRunning
from agentbridge.home import Home
from agentbridge.launch import is_locked
from tests.support.means import require, windows_lacks
from tests.support.processes import COMMAND, PATIENCE_SECONDS, eventually, scratch_folder


class FreshPc:
    """An empty account on `host`, with no coding agent on its PATH."""

    def __init__(self, case, host):
        self.case = case
        self.host = host
        self.account = scratch_folder(case)
        self.home = Home(self.account / ".agent-bridge")
        self.bin = self.account / "bin"
        self.bin.mkdir()
        self.environment = {"HOME": str(self.account), "PATH": str(self.bin), "LANG": "C.UTF-8", "TERM": "xterm"}
        self.prefix = [shutil.which(host.prefix[0]), *host.prefix[1:]]
        case.addCleanup(self._stop_broker)

    def call(self, operation, **arguments):
        with Client(self.home) as client:
            return client.call(operation, **arguments)

    def terminal(self, *arguments):
        return Terminal(self.case, [*self.prefix, *COMMAND, *arguments], self.environment)

    def _stop_broker(self):
        with contextlib.suppress(NotRunning):
            self.call("stop")
            eventually(lambda: not is_locked(self.home))


class Terminal:
    def __init__(self, case, command, environment):
        windows_lacks("pseudo-terminals")
        require(sys.platform == "linux", "a Linux pseudo-terminal")
        self._keyboard, device = os.openpty()
        # As the controlling terminal, it turns Ctrl-C into a signal.
        self._process = subprocess.Popen(
            [shutil.which("env"), "--default-signal=INT", shutil.which("setsid"), "--ctty", *command],
            env=environment,
            stdin=device,
            stdout=device,
            stderr=device,
        )
        os.close(device)
        self.screen = ""
        self._seen = 0
        case.addCleanup(self._close)

    def expect(self, pattern):
        """The first match after the previous one."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (match := re.compile(pattern).search(self.screen, self._seen)):
            assert self._read(deadline), f"never saw {pattern!r} in:\n{self.screen}"
        self._seen = match.end()
        return match

    def answer(self, question, reply=""):
        self.expect(f"{question}[^\n]*: $")
        self.type(reply + "\r")

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def interrupt(self):
        # Python overlooks a signal that lands between showing a prompt and reading, which no person is fast enough for.
        program = psutil.Process(self._process.pid)
        eventually(lambda: program.status() == psutil.STATUS_SLEEPING)
        self.type("\x03")
        return self.exit_status()

    def exit_status(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._read(deadline):
            pass
        assert time.monotonic() < deadline, f"still running after:\n{self.screen}"
        assert "Traceback" not in self.screen and "a bug" not in self.screen, self.screen
        return self._process.wait()

    def _read(self, deadline):
        # Reading fails once the program has closed its end.
        with contextlib.suppress(OSError):
            if select.select([self._keyboard], [], [], max(0, deadline - time.monotonic()))[0]:
                self.screen += os.read(self._keyboard, 65536).decode(errors="replace").replace("\r\n", "\n")
                return True
        return False

    def _close(self):
        self._process.kill()
        self._process.wait()
        os.close(self._keyboard)
