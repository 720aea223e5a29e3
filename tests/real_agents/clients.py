"""The CLIs, each in a scratch home whose only settings of its own point it at the scripted model."""

import contextlib
import json
import os
import queue
import re
import shutil
import socket
import subprocess
from pathlib import Path

import psutil

from tests.real_agents.model import PATIENCE_SECONDS, ScriptedModel
from tests.support.processes import COMMAND, eventually, scratch_folder

PREFIX = Path(__file__).resolve().parents[2] / ".agents"
# By folder, since both versions of opencode have the same command.
PACKAGES = {
    PREFIX: ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.4", "opencode-ai@1.19.5"],
    PREFIX / "opencode2": ["@opencode/cli@2.2.5"],
}


class Account:
    """A user's home, with a project in it, on the PC that `broker` serves."""

    def __init__(self, case, broker):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these through `make test-agents`"
        self.case = case
        self.broker = broker
        self.home = scratch_folder(case)
        self.model = ScriptedModel(case)
        case.addCleanup(self._end_processes)
        self.project = self.home / "app"
        self.project.mkdir()
        (self.home / "tmp").mkdir()
        path = [PREFIX / "node_modules" / ".bin", Path(shutil.which("node")).parent, "/usr/bin", "/bin"]
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "PATH": os.pathsep.join(map(str, path)),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
        }

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def run(self, *command):
        done = subprocess.run(command, env=self.environment, cwd=self.project, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def bridge(self, *arguments):
        return json.loads(self.run(*COMMAND, *arguments, "--home", self.broker.home, "--json"))

    def _end_processes(self):
        """We are process 1 of our namespace, so even a client's detached background server is our child."""
        ours = [child for child in psutil.Process().children(recursive=True) if self._owns(child)]
        for child in ours:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()

    def _owns(self, process):
        with contextlib.suppress(psutil.Error):
            return process.environ().get("HOME") == str(self.home)


class Agent:
    """A running agent. `turn` is the next thing that it asks of its model."""

    def __init__(self, account):
        self.account = account
        self.model = account.model

    def turn(self):
        try:
            return self.model.next_turn()
        except queue.Empty:
            raise AssertionError(f"The model was not asked. The client shows:\n{self.screen()}") from None

    def with_all_tools(self, turn):
        return turn

    def shell(self, turn, command):
        tool, key, others = self.shell_tool
        turn.call(tool, {key: command, **others})

    def read(self, turn, path):
        tool, key = self.read_tool
        turn.call(tool, {key: str(path)})

    def delegate(self, turn):
        """Start a subagent, and return its first turn that offers our tools."""
        tool, others = self.subagent_tool
        turn.call(tool, {"description": "Help", "prompt": "Look at the mail", **others})
        return self.turn_with_tools()

    def turn_with_tools(self):
        """A client does not hold a first turn for a server that is slow to start."""
        for _ in range(100):
            turn = self.turn()
            if turn.bridge_tools:
                return turn
            self.shell(turn, "pwd")
        raise AssertionError("The tools never appeared.")


class ClaudeCode(Agent):
    """Headless, because its terminal interface does not start without Anthropic's servers."""

    kind = "claude"
    settings = (".claude.json", ".claude/settings.json")
    shell_tool = ("Bash", "command", {})
    read_tool = ("Read", "file_path")
    subagent_tool = ("Agent", {"subagent_type": "general-purpose", "run_in_background": False})

    def configure(self):
        self.account.environment |= {"ANTHROPIC_API_KEY": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def start(self, *options):
        self._output = self.account.home / f"claude-{id(self)}.out"
        streaming = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        with self._output.open("w") as output:
            self._process = subprocess.Popen(
                ["claude", "-p", *streaming, "--permission-prompt-tool", "stdio", *options],
                env={**self.account.environment, "ANTHROPIC_BASE_URL": self.model.url},
                cwd=self.account.project,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        self.account.case.addCleanup(self.quit)

    def prompt(self, text):
        self._write({"type": "user", "message": {"role": "user", "content": text}})

    def _write(self, message):
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def with_all_tools(self, turn):
        """Claude Code keeps most tools behind a search."""
        names = sorted(set(re.findall(r"mcp__agent-bridge__\w+", turn.text)))
        turn.call("ToolSearch", {"query": f"select:{','.join(names)}"})
        return self.turn()

    def await_question(self):
        def questions():
            return [line for line in self._output.read_text().split("\n")[:-1] if '"can_use_tool"' in line]

        self._question = json.loads(eventually(questions, PATIENCE_SECONDS)[-1])

    def approve(self):
        verdict = {"behavior": "allow", "updatedInput": self._question["request"]["input"]}
        response = {"subtype": "success", "request_id": self._question["request_id"], "response": verdict}
        self._write({"type": "control_response", "response": response})

    def screen(self):
        return self._output.read_text()[-3000:]

    def quit(self):
        if self._process.poll() is None:
            self._process.terminate()
            self._process.communicate()


class TerminalAgent(Agent):
    def open(self, *command):
        self._tmux = ["tmux", "-S", self.account.home / f"tmux-{id(self)}"]
        self.account.run(*self._tmux, "new-session", "-d", "-x", "160", "-y", "50", *command)

    def screen(self):
        return self.account.run(*self._tmux, "capture-pane", "-p")

    def await_screen(self, text):
        try:
            eventually(lambda: text in self.screen(), PATIENCE_SECONDS)
        except AssertionError:
            raise AssertionError(f"{text!r} is not on the screen:\n{self.screen()}") from None

    def await_question(self):
        self.await_screen(self.question)

    def await_exit(self):
        eventually(lambda: subprocess.run([*self._tmux, "has-session"], capture_output=True).returncode)

    def approve(self):
        self.press("Enter")

    def press(self, *keys):
        self.account.run(*self._tmux, "send-keys", *keys)

    def prompt(self, text):
        self.account.run(*self._tmux, "set-buffer", text, ";", "paste-buffer", "-p")
        self.await_screen(text)
        self.press("Enter")


class Codex(TerminalAgent):
    kind = "codex"
    settings = (".codex/config.toml", ".codex/hooks.json")
    question = "Allow"
    shell_tool = ("exec_command", "cmd", {})

    def configure(self):
        self.account.write(
            ".codex/config.toml",
            f"""\
model = "scripted"
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
wire_api = "responses"

[projects."{self.account.project}"]
trust_level = "trusted"
""",
        )

    def start(self, answer="2. Trust all and continue"):
        """Trusting the hooks is the one step that `install` leaves to the user."""
        trusted = "trusted_hash" in (self.account.home / ".codex/config.toml").read_text()
        self.open("codex")
        if not trusted:
            self.await_screen(answer)
            eventually(lambda: self.press(answer[0]) or self._has_chosen(answer))
            if answer in self.screen():
                self.press("Enter")
        self.await_screen("scripted default")
        # A key too many has gone to the prompt.
        self.press("C-u")

    def read(self, turn, path):
        self.shell(turn, f"cat {path}")

    def delegate(self, turn):
        """The subagent runs beside its parent, which is made to wait for it as the other clients do."""
        turn.call("spawn_agent", {"message": "Look at the mail"}, namespace="multi_agent_v1")
        child, parent = sorted([self.turn(), self.turn()], key=lambda each: "agent_id" in each.news)
        targets = re.findall(r'"agent_id":"(.+?)"', parent.news)
        parent.call("wait_agent", {"targets": targets}, namespace="multi_agent_v1")
        self.shell(child, "pwd")
        return self.turn_with_tools()

    def quit(self):
        self.prompt("/quit")

    def _has_chosen(self, answer):
        screen = self.screen()
        return f"\u203a {answer}" in screen or answer not in screen


class Opencode(TerminalAgent):
    kind = "opencode"
    settings = (".config/opencode/opencode.json", ".config/opencode/plugins/txagentbridge/settings.json")
    question = "Permission required"
    shell_tool = ("bash", "command", {"description": "A command"})
    read_tool = ("read", "filePath")
    subagent_tool = ("task", {"subagent_type": "general"})

    def configure(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "none"},
            "models": {"scripted": {}},
        }
        settings = {"provider": {"scripted": provider}, "model": "scripted/scripted"}
        self.account.write(".config/opencode/opencode.json", json.dumps(settings))
        # Once it has a plugin, opencode spends over a minute trying to download its kit for plugin authors.
        self.account.environment |= {"npm_config_offline": "true", "OPENCODE_DISABLE_MODELS_FETCH": "1"}

    def start(self):
        self.open("opencode")
        self.await_screen("Ask anything")

    def quit(self):
        self.press("C-c")


class Opencode2(Opencode):
    shell_tool = ("shell", "command", {})
    read_tool = ("read", "path")
    subagent_tool = ("subagent", {"agent": "general"})

    def configure(self):
        super().configure()
        folder = PREFIX / "opencode2" / "node_modules" / ".bin"
        self.account.environment["PATH"] = f"{folder}{os.pathsep}{self.account.environment['PATH']}"

    def start(self):
        """It ignores Enter until it has its models."""
        super().start()
        self.await_screen("1 MCP")
        self.await_screen("scripted")
