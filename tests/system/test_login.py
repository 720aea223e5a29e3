import json
import os
import plistlib
import shutil
import subprocess
import sys
from unittest import mock

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.system.login import login_item
from tests.support.means import require, windows_lacks
from tests.support.processes import COMMAND, scratch_folder
from tests.system.stand_ins import stand_in


class LoginCase(SynchronousTestCase):
    def setUp(self):
        self.account = scratch_folder(self)
        # Offline, systemctl edits links and talks to no manager.
        settings = {"HOME": str(self.account), "XDG_CONFIG_HOME": str(self.account / ".config"), "SYSTEMD_OFFLINE": "1"}
        self.enterContext(mock.patch.dict(os.environ, settings, USERPROFILE=str(self.account)))
        self.home = Home(self.account / 'it\'s "$HOME" %h <é> \\')

    def files(self):
        return sorted(path.name for path in self.account.rglob("*") if not path.is_dir())


class SystemdTests(LoginCase):
    def setUp(self):
        windows_lacks("systemd")
        super().setUp()

    def service(self, *arguments):
        require(shutil.which("systemctl"), "systemd")
        command = [*COMMAND, "service", *arguments, "--json", "--home", self.home.path]
        return json.loads(subprocess.check_output(command))

    def test_install_enables_the_unit_and_uninstall_leaves_nothing(self):
        plan = self.service("install", "--dry-run")
        self.assertEqual(self.files(), [])
        self.service("install")
        (link,) = self.account.glob(".config/systemd/user/default.target.wants/*")
        self.assertEqual(link.read_text(), plan["definition"])
        self.assertFalse(self.service("uninstall", "--dry-run")["removed"])
        self.assertTrue(self.service("uninstall")["removed"])
        self.assertEqual(self.files(), [])
        self.assertFalse(self.service("uninstall")["removed"])

    def test_systemd_reads_an_odd_home_as_one_argument(self):
        require(shutil.which("systemd-analyze"), "systemd")
        unit = self.account / "odd.service"
        unit.write_text(login_item(Home('/odd "a" %h\nExecStart=/é'), "linux").definition)
        environment = {**os.environ, "SYSTEMD_LOG_LEVEL": "debug"}
        done = subprocess.run(["systemd-analyze", "verify", unit], env=environment, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0)
        (line,) = [line for line in done.stdout.splitlines() if "Command Line:" in line]
        self.assertIn(r'-P -m agentbridge run --home "/odd \"a\" %h\nExecStart=/é"', line)

    def test_a_refusal_leaves_no_unit_and_names_another_way(self):
        tools = scratch_folder(self)
        stand_in(tools, "systemctl", {})
        os.environ["PATH"] = str(tools)
        error = self.assertRaises(BridgeError, login_item(self.home, "linux").install)
        self.assertIn("agentbridge start --home", str(error))
        self.assertEqual(self.files(), [])

    def test_each_home_has_its_own_unit(self):
        self.assertEqual(login_item(Home("~/.agent-bridge"), "linux").path.name, "agent-bridge.service")
        self.assertNotEqual(login_item(self.home, "linux").path, login_item(Home("~/other"), "linux").path)


class LaunchdTests(LoginCase):
    def test_install_and_uninstall(self):
        agent = login_item(self.home, "darwin")
        agent.install()
        (path,) = self.account.glob("Library/LaunchAgents/*.plist")
        job = plistlib.loads(path.read_bytes())
        command = [sys.executable, "-P", "-m", "agentbridge", "run", "--home", str(self.home.path), "--unless-running"]
        self.assertEqual((job["Label"], job["ProgramArguments"], job["RunAtLoad"]), (path.stem, command, True))
        agent.uninstall()
        self.assertFalse(agent.is_installed())


class LogonTaskTests(LoginCase):
    def test_the_home_stays_one_argument(self):
        script = login_item(Home("~/Jo's $PC"), "win32").definition
        self.assertIn(f'''start --home "{self.account}{os.sep}Jo''s $PC"\'\n''', script)

    def test_a_path_that_windows_would_expand_is_refused(self):
        error = self.assertRaises(BridgeError, login_item(Home("~/%TEMP%"), "win32").install)
        self.assertIn("another --home", str(error))
