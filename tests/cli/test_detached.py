"""A broker that is started from inside a coding client: by its server, which is then ended, or in its sandbox."""

import json
import os
import subprocess
import sys

import psutil

from agentbridge.home import Home
from tests.cli.test_lifecycle import LifecycleCase
from tests.support.means import ON_WINDOWS

_SERVER = """
import sys
from agentbridge.home import Home
from agentbridge.launch import connect_or_start
sys.stdin.readline()
print(connect_or_start(Home()).call("status")["pid"], flush=True)
sys.stdin.read()
"""

# Refuses what a client's sandbox refuses by default: to write a file, and to connect.
_SANDBOXED = """
import errno, os, sys
def refuse(event, arguments):
    if event == "socket.connect":
        raise PermissionError(errno.EPERM, "Operation not permitted")
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and {read_only}:
        raise OSError(errno.EROFS, "Read-only file system")
sys.addaudithook(refuse)
import agentbridge.__main__
"""


class QuittingTests(LifecycleCase):
    def test_the_broker_outlives_a_client_that_ends_all_that_it_started(self):
        pc = self.broker()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", _SERVER], env=pc.environment, **pipes) as server:
            job = _confine(server) if ON_WINDOWS else None
            server.stdin.write(b"\n")
            server.stdin.flush()
            pid = int(server.stdout.readline())
            # As opencode does.
            for descendant in psutil.Process(server.pid).children(recursive=True):
                descendant.kill()
            if job:
                job.Close()
        self.assertEqual(pc.call("status")["pid"], pid)


def _confine(process):
    """Put `process` in a job as Codex does: one that nothing may leave, and that ends its members when closed."""
    import win32job

    job = win32job.CreateJobObject(None, "")
    limits = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
    limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
    win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, limits)
    win32job.AssignProcessToJobObject(job, int(process._handle))
    return job


class SandboxTests(LifecycleCase):
    def advice(self, pc, command, *, read_only):
        program = [sys.executable, "-B", "-c", _SANDBOXED.format(read_only=read_only), command, "--json"]
        done = subprocess.run(program, env=pc.environment, capture_output=True)
        self.assertEqual(done.returncode, 1)
        document = json.loads(done.stdout)
        (text,) = [check["detail"] for check in document["checks"]] if command == "doctor" else [document["error"]]
        return text

    def test_the_sandbox_is_named_whether_or_not_a_broker_runs(self):
        pc = self.broker()
        for command in ("start", "doctor"):
            self.assertIn("in no sandbox", self.advice(pc, command, read_only=True))
        self.assertEqual(os.listdir(pc.home), ["config.json"])
        pc.start()
        as_peers_does = self.advice(pc, "peers", read_only=False)
        for command in ("start", "doctor", "stop"):
            self.assertEqual(self.advice(pc, command, read_only=False), as_peers_does)
        self.assertFalse(Home(pc.home).stopped.exists())
