"""What all commands have in common."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from agentbridge import __version__
from agentbridge.cli.main import agent_bridge
from tests.cli.shared import CommandCase, PairedCase
from tests.support.means import require, windows_lacks
from tests.support.processes import COMMAND, BrokerProcess


class WithoutBrokerTests(CommandCase):
    def setUp(self):
        self.pc = BrokerProcess(self, "desk")

    def test_version(self):
        self.assertEqual(self.output_of(self.pc, "--version"), f"agent-bridge {__version__}\n")

    def test_help_and_manual_have_every_command(self):
        shown = self.output_of(self.pc, "--help")
        manual = (Path(__file__).parents[2] / "docs" / "commands.rst").read_text(encoding="utf-8")
        for name in agent_bridge.list_commands(None):
            self.assertRegex(shown, rf"\n  {name} +\w")
            self.assertRegex(manual, rf"``{name}[ `]")

    def test_a_mistyped_command_gets_a_suggestion(self):
        self.assertIn("Did you mean 'send-files'", self.failure_of(self.pc, "sendfiles", status=2)["error"])

    def test_help_is_a_command_too(self):
        self.assertIn("Setting up:", self.output_of(self.pc, "help"))
        self.assertIn("--reply-to", self.output_of(self.pc, "help", "send"))

    def test_slips_of_the_shell_are_explained(self):
        self.assertIn("quotes", self.failure_of(self.pc, "send", "console", "all", "done", status=2)["error"])
        self.assertIn("Put -- before", self.failure_of(self.pc, "send-files", "console", "-draft", status=2)["error"])

    def test_a_command_does_not_start_a_broker(self):
        self.assertIn("agent-bridge start", self.failure_of(self.pc, "peers")["error"])
        self.assertEqual([path.name for path in self.pc.home.iterdir()], ["config.json"])

    def test_an_empty_home_is_not_the_default_one(self):
        self.assertIn("--home", self.failure_of(self.pc, "stop", "--home", "", status=2)["error"])

    def test_a_deleted_current_folder_is_named(self):
        windows_lacks("a way to delete the current folder")
        gone = self.pc.home / "gone"
        gone.mkdir()
        self.pc.prefix = ["sh", "-c", 'rmdir "$PWD" && exec "$@"', "sh"]
        self.assertIn("has been deleted", self.failure_of(self.pc, "status", "--home", "here", cwd=gone)["error"])

    def test_shared_options_may_come_first(self):
        elsewhere = self.pc.home / "elsewhere"
        done = self.pc.run("--json", "--home", elsewhere, "Status")
        self.assertEqual(done.returncode, 1)
        self.assertEqual(json.loads(done.stdout)["home"], str(elsewhere))


class WithBrokerTests(PairedCase):
    def test_sending_a_file_loads_nothing_heavy(self):
        (self.folder / "note").write_text("hello")
        command = [sys.executable, "-X", "importtime", *COMMAND[1:], "send-files", "laptop/console", "note"]
        done = subprocess.run(command, env=self.desk.environment, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        self.assertIn("click", loaded)
        self.assertEqual(loaded & {"attrs", "cattrs", "filelock", "mcp", "psutil", "rich", "twisted"}, set())

    def test_bash_completes_commands_and_names(self):
        windows_lacks("bash")
        require(sys.platform == "linux" and shutil.which("bash"), "bash 4.4 or newer")
        script = self.output_of(self.desk, "completion", "bash")
        for words, expected in {"send-f": "send-files", "send lap": "laptop/console", "unlink l": "laptop"}.items():
            press_tab = f"""
                COMP_WORDS=(agent-bridge {words}) COMP_CWORD={len(words.split())}
                _agent_bridge_completion {Path(sys.executable).with_name("agent-bridge")}
                printf '%s\\n' "${{COMPREPLY[@]}}"
            """
            offered = subprocess.check_output(["bash", "-c", script + press_tab], env=self.desk.environment, text=True)
            self.assertIn(expected, offered.split())
