"""Starting and stopping real brokers, by our commands and by Twisted's."""

import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
from filelock import FileLock
from twisted.application.reactors import getReactorTypes

from agentbridge import __version__, launch
from agentbridge.cli.lifecycle import twistd_options
from agentbridge.client import Client
from agentbridge.database_file import upgrade_mark
from agentbridge.errors import BridgeError, NotRunning
from agentbridge.home import Home
from agentbridge.launch import await_exit, is_locked
from tests.cli.shared import NEEDS_POSIX, CommandCase, PairedCase
from tests.support.processes import PATIENCE_SECONDS, BrokerProcess, eventually


def status_of(pc):
    with contextlib.suppress(NotRunning):
        return pc.call("status")


class LifecycleCase(CommandCase):
    def broker(self, **network):
        pc = BrokerProcess(self, "desk", **network)
        self.addCleanup(self.end_detached, pc)
        return pc

    def end_detached(self, pc):
        if not pc.process and (status := status_of(pc)):
            psutil.Process(status["pid"]).kill()
            await_exit(Home(pc.home), status["pid"])


class StartStopTests(LifecycleCase):
    def test_racing_starts_share_a_broker_and_stop_waits_for_it(self):
        pc = self.broker()
        # Too long for the path of a UNIX socket.
        pc.home = pc.home.rename(pc.home.with_name("long name é " * 12 + "home"))
        starts = [self.spawn(pc, "start", "--json", stdout=subprocess.PIPE) for _ in range(2)]
        first, second = (json.loads(start.communicate()[0]) for start in starts)
        running = {"running": True, "pid": first["pid"], "version": __version__, "home": str(pc.home), "problems": []}
        self.assertEqual([first, second, pc.json("status")], [running] * 3)

        self.assertFalse(pc.json("stop")["running"])
        self.assertFalse(is_locked(Home(pc.home)))
        self.assertTrue(Home(pc.home).stopped.exists())
        self.assertFalse(self.failure_of(pc, "status")["running"])
        self.assertIn("No broker is running", self.output_of(pc, "stop"))

    def test_restart_starts_a_stopped_broker_and_replaces_a_running_one(self):
        pc = self.broker()
        first = pc.json("restart")
        pc.call("send", to="console", body="kept")
        second = pc.json("restart")
        self.assertEqual(second, pc.json("status"))
        self.assertNotEqual(first["pid"], second["pid"])
        self.assertEqual(pc.client().inbox()[0]["body"], "kept")
        self.assertFalse(Home(pc.home).stopped.exists())

    def test_start_needs_no_stdout_as_the_logon_task_has_none(self):
        pc = self.broker()
        windowless = "import sys; sys.stdin = sys.stdout = sys.stderr = None; import agentbridge.__main__"
        self.assertEqual(subprocess.call([sys.executable, "-c", windowless, "start"], env=pc.environment), 0)
        self.assertTrue(pc.call("status")["running"])

    def test_a_broker_that_ends_as_it_starts_is_quoted(self):
        pc = self.broker()
        Home(pc.home).stopped.mkdir()
        self.assertRegex(self.failure_of(pc, "start")["error"], "^The broker could not start.*agentbridge.stopped")

    def test_an_upgrade_is_waited_for_however_long_it_takes(self):
        home = Home(self.broker().home)
        self.patch(launch, "_START_SECONDS", 2)
        ticks, mark = itertools.count(), upgrade_mark(home.database)
        # Each look at the clock is half a second, and the upgrade hangs once a minute has gone.
        clock = SimpleNamespace(
            monotonic=lambda: next(ticks) / 2, sleep=lambda _: next(ticks) > 120 and mark.unlink(True)
        )
        self.patch(launch, "time", clock)
        mark.touch()
        with FileLock(home.lock):
            self.assertIn("did not answer", str(self.assertRaises(BridgeError, launch.connect_or_start, home)))
        self.assertFalse(mark.exists())

    def test_macos_is_given_a_reactor_that_twistd_knows(self):
        (choice,) = set(twistd_options("darwin")) - set(twistd_options("linux"))
        self.assertEqual(choice, "--reactor=kqueue")
        self.assertIn("kqueue", [reactor.shortName for reactor in getReactorTypes()])

    def test_a_home_that_cannot_be_made(self):
        pc = self.broker()
        error = self.failure_of(pc, "start", "--home", pc.home / "config.json" / "home")["error"]
        self.assertIn("Choose another --home", error)

    def test_each_fault_is_one_problem_and_the_broker_stays_up(self):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = taken.getsockname()[1]
            pc = self.broker(port=port)
            good = (pc.home / "config.json").read_text()
            (pc.home / "config.json").write_text("{oops")
            (problem,) = pc.json("start")["problems"]
            self.assertIn("config.json is not valid JSON at line 1", problem)
            self.assertIn(problem, self.failure_of(pc, "configure", "--enable")["error"])
            self.assertEqual((pc.home / "config.json").read_text(), "{oops")

            (pc.home / "config.json").write_text(good)
            self.assertIn(str(port), self.failure_of(pc, "configure")["error"])
            (problem,) = pc.json("status")["problems"]
            self.assertIn(str(port), problem)
            self.assertIn(problem, self.output_of(pc, "network"))
        self.assertEqual(pc.json("configure")["port"], port)
        self.assertEqual(pc.call("status")["problems"], [])


class PosixTests(LifecycleCase):
    skip = NEEDS_POSIX

    def twisted(self, pc, script, *options):
        command = [Path(sys.executable).with_name(script), *options, "agentbridge", "--home", pc.home]
        return subprocess.Popen(command, cwd=pc.home.parent, umask=0o022, stdout=subprocess.DEVNULL)

    def assert_ends_cleanly_on_sigterm(self, pc):
        status = eventually(lambda: status_of(pc))
        self.assertEqual(status["problems"], [])
        home = Home(pc.home)
        for secret in (home.endpoint, home.keys, home.database, home.log):
            self.assertEqual(secret.stat().st_mode & 0o077, 0, secret)
        psutil.Process(status["pid"]).terminate()
        await_exit(home, status["pid"])
        self.assertFalse(home.endpoint.exists())
        self.assertNotIn("Traceback", home.log.read_text())

    def test_twistd_in_the_foreground(self):
        pc = self.broker()
        pc.process = self.twisted(pc, "twistd", "--nodaemon")
        self.assert_ends_cleanly_on_sigterm(pc)

    def test_twistd_as_a_daemon(self):
        pc = self.broker()
        self.assertEqual(self.twisted(pc, "twistd").wait(PATIENCE_SECONDS), 0)
        self.assert_ends_cleanly_on_sigterm(pc)

    def test_twist(self):
        pc = self.broker()
        pc.process = self.twisted(pc, "twist")
        self.assert_ends_cleanly_on_sigterm(pc)

    def test_keys_that_others_can_read_keep_networking_off(self):
        pc = self.broker().start()
        pc.process.terminate()
        self.assertEqual(pc.process.wait(PATIENCE_SECONDS), -signal.SIGTERM)
        Home(pc.home).keys.chmod(0o644)
        pc.start()
        self.assertIn("chmod 600", self.output_of(pc, "status"))
        self.assertFalse(pc.call("network")["enabled"])


class RunningTests(PairedCase):
    def test_a_second_broker_is_refused_in_one_message(self):
        done = self.desk.run("run", cwd=self.folder)
        self.assertEqual(done.returncode, 1)
        self.assertIn("already", done.stderr)
        self.assertNotIn("Traceback", done.stdout + done.stderr)
        self.assertEqual(self.desk.call("status")["pid"], self.desk.process.pid)
        self.assertEqual(os.listdir(self.folder), [])

    def test_under_a_supervisor_a_second_broker_is_no_failure(self):
        self.assertIn("already running", self.output_of(self.desk, "run", "--unless-running"))

    def test_a_wrong_token_gets_nothing(self):
        endpoint = json.loads(Home(self.desk.home).endpoint.read_bytes())
        Home(self.folder).endpoint.write_text(json.dumps({**endpoint, "token": "guess"}))
        self.assertIn("token", str(self.assertRaises(NotRunning, Client, self.folder)))

    def test_a_broker_of_another_version_is_reported(self):
        newer = "import agentbridge; agentbridge.__version__ = '99'; import agentbridge.__main__"
        shown = subprocess.check_output([sys.executable, "-c", newer, "status"], env=self.desk.environment, text=True)
        self.assertIn(f"The broker is version {__version__}, but this command is 99.", shown)

    def test_the_dashboard_link(self):
        self.assertRegex(self.output_of(self.desk, "dashboard", "--url"), r"^http://127\.0\.0\.1:\d+/\?t=\S+\n$")
