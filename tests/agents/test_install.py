import codecs
import json
import os
import shlex
import sys
import tomllib
from pathlib import PureWindowsPath
from unittest import mock

from click.testing import CliRunner
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.agents.install import node_plugin_traces, registrations
from agentbridge.agents.install.claude import read_rule
from agentbridge.agents.install.codex import shell_command
from agentbridge.agents.install.jsonc import JsoncFile
from agentbridge.cli.main import agent_bridge
from agentbridge.home import Home
from tests.agents import stand_in
from tests.support.means import windows_lacks
from tests.support.processes import BrokerProcess, scratch_folder

CLAUDE = ".claude/settings.json"
CODEX = ".codex/config.toml"
OPENCODE = ".config/opencode/opencode.jsonc"
PLUGIN = ".config/opencode/plugins/txagentbridge/settings.json"
MAIL_TOOLS = ["peers", "inbox", "wait_for_message", "history", "network_status", "list_files", "send"]
OWN_HOOK = {"matcher": "Edit", "hooks": [{"type": "command", "command": "make format"}]}


class InstallCase(SynchronousTestCase):
    def setUp(self):
        windows_lacks("a POSIX shell")
        self.user = scratch_folder(self)
        self.bin = scratch_folder(self)
        self.put_on_path("claude", f'exec {shlex.join([sys.executable, stand_in.__file__])} "$@"')
        self.put_on_path("codex", "exit 1")
        self.put_on_path("opencode", "echo opencode v2.2.5")
        environment = mock.patch.dict(os.environ, {"HOME": str(self.user), "PATH": str(self.bin)}, clear=True)
        environment.start()
        self.addCleanup(environment.stop)

    def put_on_path(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def command(self, *arguments, answers="", status=0):
        result = CliRunner().invoke(agent_bridge, arguments, input=answers)
        self.assertEqual(result.exit_code, status, result.output)
        return result.stdout if "--json" in arguments else result.output

    def write(self, name, content):
        (self.user / name).parent.mkdir(parents=True, exist_ok=True)
        (self.user / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        text = (self.user / name).read_text()
        return tomllib.loads(text) if name.endswith(".toml") else json.loads(text)

    def files(self):
        return {str(path.relative_to(self.user)): path.read_bytes() for path in self.user.rglob("*") if path.is_file()}


class InstallTests(InstallCase):
    def test_plan(self):
        """A dry run names every client and what it lets mail do, and writes nothing."""
        plan = self.command("install", "--dry-run")
        for words in (
            "Claude Code:",
            "Codex:",
            "opencode:",
            "paired PCs will wake idle sessions",
            "move files will still ask",
        ):
            self.assertIn(words, plan)
        self.assertEqual(self.files(), {})

    def test_needs_a_yes(self):
        for answers in ("n\n", ""):
            self.assertIn("--yes", self.command("install", answers=answers, status=1))
        self.assertEqual(self.files(), {})

    def test_approves_only_the_mail_tools(self):
        output = self.command("install", "--yes")
        self.assert_approved(MAIL_TOOLS)
        self.assertIn("Codex runs new hooks only once you trust them", output)

    def test_pressing_enter_installs(self):
        self.command("install", answers="\n\n")
        self.assert_approved(MAIL_TOOLS)
        self.assertIn("--yes", self.command("uninstall", answers="\n", status=1))

    def test_approving_projects_lasts_until_uninstall(self):
        self.command("install", "--approve-projects", "--no-approve", status=2)
        for options in ([], ["--approve-projects"], []):
            self.command("install", "--yes", *options)
        self.assert_approved([*MAIL_TOOLS, "send_project", "apply_project"])
        self.command("uninstall", "--yes")
        self.assertEqual(list(self.files()), [".claude.json"])

    def assert_approved(self, tools):
        inbox = self.user / ".agent-bridge/inbox"
        rules = {f"Read(/{inbox}/**)", *(f"mcp__agent-bridge__{tool}" for tool in tools)}
        self.assertEqual(set(self.read(CLAUDE)["permissions"]["allow"]), rules)
        self.assertEqual(list(self.read(CODEX)["mcp_servers"]["agent-bridge"]["tools"]), tools)
        self.assertEqual((self.read(PLUGIN)["approved"], self.read(PLUGIN)["inbox"]), (tools, str(inbox)))

    def test_opencode_of_unknown_version_gets_no_tools(self):
        for version in ("3.0.1", "0.15.2", "nightly"):
            self.put_on_path("opencode", f"echo {version}")
            self.assertIn("only opencode 1 and 2", self.command("install", "opencode", "--yes", status=1))
        self.assertIn("opencode is left out", self.command("install", "--yes"))
        self.assertFalse((self.user / ".config").exists())

    def test_entry_that_would_work_without_the_plugin_goes(self):
        entry = {"agent-bridge": {"type": "local", "command": ["python", "-m", "agentbridge", "mcp"]}}
        for servers, left in [(entry, {}), ({"servers": entry}, {}), ({"servers": entry, "a": {}}, {"mcp": {"a": {}}})]:
            self.write(OPENCODE, json.dumps({"mcp": servers}))
            self.assertFalse(registrations()[2].complete)
            self.command("install", "opencode", "--yes")
            self.assertEqual(self.read(OPENCODE), left)
            self.assertTrue(registrations()[2].complete)

    def test_codex_ends_closed_conversations_unless_the_user_chose(self):
        self.write(CODEX, "[mcp_servers.docs]\ncommand = 'docs'\n")
        self.write(".codex/app-server-control/lock", "")
        self.assertIn("codex app-server daemon restart", self.command("install", "codex", "--yes"))
        self.assertEqual(self.read(CODEX)["thread_unload_delay_secs"], 0)
        self.write(CODEX, "thread_unload_delay_secs = 5\n")
        self.command("install", "codex", "--yes")
        self.command("uninstall", "--yes")
        self.assertEqual(self.read(CODEX), {"thread_unload_delay_secs": 5})

    def test_approval_is_a_question_of_its_own(self):
        self.command("install", "claude", answers="y\nn\n")
        self.assertEqual(list(self.read(CLAUDE)), ["hooks"])
        self.assertIn("already set up", self.command("install", "claude", "--yes", "--no-approve"))
        self.command("install", "claude", answers="y\n")
        self.assertEqual(list(self.read(CLAUDE)), ["hooks", "permissions"])

    def test_idempotent(self):
        self.command("install", "--yes")
        before = self.files()
        self.assertIs(json.loads(self.command("install", "--json"))["changed"], False)
        self.assertEqual(self.files(), before)

    def test_paths_are_absolute_and_quoted(self):
        home = str(self.user / "it's a $(home) & more")
        self.command("install", " Claude Code ", "codex", "--yes", "--home", home)
        server = self.read(".claude.json")["mcpServers"]["agent-bridge"]
        hook = shlex.split(self.read(".codex/hooks.json")["hooks"]["PostToolUse"][0]["hooks"][0]["command"])
        [handler] = self.read(CLAUDE)["hooks"]["Stop"][0]["hooks"]
        self.assertEqual([handler["command"], *handler["args"]], [*hook[:-2], "claude", home])
        self.assertEqual((server["args"][-1], hook[-1], hook[0]), (home, home, server["command"]))
        self.assertTrue(os.path.isabs(hook[0]) and os.access(hook[0], os.X_OK))

    def test_update_keeps_what_the_user_added(self):
        self.command("install", "claude", "codex", "--yes")
        state = self.read(".claude.json")
        state["mcpServers"]["agent-bridge"]["env"] = {"TZ": "UTC"}
        self.write(".claude.json", json.dumps(state))
        config = (self.user / CODEX).read_text().replace("env_vars = [", 'tool_timeout_sec = 99\nenv_vars = ["TZ", ')
        self.write(CODEX, config)
        self.command("install", "claude", "codex", "--yes", "--home", str(self.user / "moved"))
        claude = self.read(".claude.json")["mcpServers"]["agent-bridge"]
        codex = self.read(CODEX)["mcp_servers"]["agent-bridge"]
        self.assertEqual((claude["env"], claude["args"][-1]), ({"TZ": "UTC"}, str(self.user / "moved")))
        self.assertEqual(
            (codex["tool_timeout_sec"], codex["env_vars"][:3]), (99, ["TZ", "CODEX_HOME", "XDG_CONFIG_HOME"])
        )
        self.assertEqual(len(self.read(CLAUDE)["hooks"]["Stop"]), 1)

    def test_refuses_what_it_cannot_parse(self):
        """Not even the clients whose files are sound are changed."""
        for name, content, cause in [
            (CLAUDE, '{"hooks": ', "not valid JSON at line 1"),
            (CLAUDE, "[]", "one JSON object"),
            (CLAUDE, '{"hooks": {"Stop": {}}}', "hooks.Stop must be a list"),
            (CLAUDE, '{"permissions": []}', "permissions must be an object"),
            (CLAUDE, "{}".encode("utf-16"), "UTF-8"),
            (CODEX, "model = ", "not valid TOML"),
            (OPENCODE, '{\n/* open\n"a": 1}', "not valid JSON at line 2"),
        ]:
            self.write(name, content)
            output = self.command("install", "--yes", status=1)
            self.assertIn(f"{self.user / name}: ", output)
            self.assertIn(cause, output)
            self.assertEqual(list(self.files()), [name])
            (self.user / name).unlink()

    def test_leaves_a_strangers_server_alone(self):
        self.write(".claude.json", json.dumps({"mcpServers": {"agent-bridge": {"command": "node", "args": ["x.mjs"]}}}))
        before = self.files()
        self.assertIn("another MCP server named agent-bridge", self.command("install", "--yes", status=1))
        self.command("uninstall", "--yes")
        self.assertEqual(self.files(), before)

    def test_missing_clients(self):
        (self.bin / "codex").unlink()
        self.assertNotIn("Codex", self.command("install", "--dry-run"))
        self.assertIn("Not on PATH: codex.", self.command("install", "claude", "codex", status=1))

    def test_failing_client(self):
        self.put_on_path("claude", r"printf 'no such \033[2Jcommand' >&2; exit 3")
        self.assertIn(r"`claude mcp add-json` failed: no such \x1b[2Jcommand", self.command("install", "-y", status=1))


class UninstallTests(InstallCase):
    def test_restores_the_users_files(self):
        settings = {"model": "\u00e9", "hooks": {"PostToolUse": [OWN_HOOK]}, "permissions": {"allow": ["Bash(ls)"]}}
        text = json.dumps(settings, indent="\t", ensure_ascii=False) + "\n"
        self.write("dotfiles/claude.json", codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
        (self.user / "dotfiles/claude.json").chmod(0o640)
        (self.user / ".claude").mkdir()
        (self.user / CLAUDE).symlink_to(self.user / "dotfiles/claude.json")
        self.write(".claude.json", '{"mcpServers": {"docs": {"command": "docs"}}}')
        self.write(CODEX, '# Mine.\nmodel = "x"  # The best.\n\n[mcp_servers.docs]\ncommand = "docs"\n')
        self.write(OPENCODE, '{\n  // Mine.\n  "theme": "//dark",\n}\n')
        before = self.files()
        self.command("install", "--yes")
        self.assertEqual(json.loads((self.user / CLAUDE).read_bytes())["hooks"]["PostToolUse"][0], OWN_HOOK)
        self.command("uninstall", answers="y\n")
        after = self.files()
        self.assertEqual(after.pop(CODEX).strip(), before.pop(CODEX).strip())
        self.assertEqual(after, before)
        self.assertTrue((self.user / CLAUDE).is_symlink())
        self.assertEqual((self.user / CLAUDE).stat().st_mode & 0o777, 0o640)

    def test_says_what_remains(self):
        broker = BrokerProcess(self, "desk").start()
        home = ("--home", str(broker.home))
        self.command("install", "--yes", *home)
        output = self.command("uninstall", "claude", "opencode", "--yes", *home)
        for words in ("uninstall codex", f"stop --home {broker.home}", f"are in {broker.home}", "txagentbridge`"):
            self.assertIn(words, output)
        broker.kill()
        self.assertEqual(len(json.loads(self.command("uninstall", "--yes", "--json", *home))["remaining"]), 2)

    def test_after_the_clients_have_gone(self):
        self.command("install", "--yes")
        for path in self.bin.iterdir():
            path.unlink()
        self.command("uninstall", "--yes")
        self.assertNotRegex(b"".join(self.files().values()).decode(), "agent-?bridge")

    def test_cutting_from_commented_json(self):
        for text, expected in [
            ('{"mcp": {"a": 1, "x": {"k": "}"}}}', '{"mcp": {"a": 1 }}'),
            ('{"mcp": {"x": [1,], /* a, */ "a": 1}}', '{"mcp": { /* a, */ "a": 1}}'),
            ('{"x": 0, "mcp": {\n  "a": 1, // one\n  "x": 2\n}}', '{"x": 0, "mcp": {\n  "a": 1 // one\n}}'),
            ('// {\n{"mcp": {\n  "a": 1,\n  "x": 2,\n}}', '// {\n{"mcp": {\n  "a": 1,\n}}'),
        ]:
            self.write("file", text)
            JsoncFile(self.user / "file").remove("mcp", "x")
            self.assertEqual((self.user / "file").read_text(), expected)


class WindowsTests(SynchronousTestCase):
    def test_codex_hook_is_a_powershell_call(self):
        command = shell_command([r"C:\A B\python.exe", "-P", "C:\\it's $a & b\u2019s"], "win32")
        self.assertEqual(command, "& 'C:\\A B\\python.exe' '-P' 'C:\\it''s $a & b\u2019\u2019s'")

    def test_claude_code_reads_a_drive_as_a_folder(self):
        self.assertEqual(read_rule(PureWindowsPath(r"C:\Users\[a]\inbox")), r"Read(//c/Users/\[a\]/inbox/**)")


class DiagnosisTests(InstallCase):
    def standing(self):
        return {each.name: (each.found, each.registered, each.complete) for each in registrations()}

    def test_registrations(self):
        (self.bin / "opencode").unlink()
        self.assertEqual(self.standing()["claude"], (True, False, False))
        self.command("install", "--yes")
        expected = {"claude": (True, True, True), "codex": (True, True, False), "opencode": (False, False, False)}
        self.assertEqual(self.standing(), expected)
        (self.user / CLAUDE).unlink()
        self.assertEqual(self.standing()["claude"], (True, True, False))
        self.write(CLAUDE, "{")
        self.assertIn("not valid JSON", registrations()[0].detail)

    def test_node_plugin(self):
        self.write(CLAUDE, '{"enabledPlugins": {"agent-bridge@a": false, "my-agent-bridge@a": true}}')
        self.command("install", "opencode", "--yes")
        self.assertEqual(node_plugin_traces(Home()), [])
        self.write(CLAUDE, '{"enabledPlugins": {"agent-bridge@a": true}}')
        self.write(CODEX, '[plugins."agent-bridge@a"]\nenabled = true\n')
        self.write(".config/opencode/plugins/agent-bridge.js", "")
        self.write(".agent-bridge/dashboard-key", "")
        self.assertEqual(len(node_plugin_traces(Home())), 4)
        self.assertIn("Claude Code has the Node plugin agent-bridge@a", self.command("install", "--dry-run"))
