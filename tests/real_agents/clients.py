"""The three CLIs, each in a scratch home whose only settings of its own point it at the scripted model."""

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

PACKAGES = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.4", "opencode-ai@1.19.5"]
PREFIX = Path(__file__).resolve().parents[2] / ".agents"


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


class Session:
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


class ClaudeCode(Session):
    """Headless, because its terminal interface does not start without Anthropic's servers."""

    kind = "claude"
    settings = (".claude.json", ".claude/settings.json")
    own_tool = ("Bash", {"command": "pwd"})

    def configure(self):
        self.account.environment |= {"ANTHROPIC_API_KEY": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def start(self, *options):
        self._output = self.account.home / f"claude-{id(self)}.out"
        streaming = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        with self._output.open("w") as output:
            self._process = subprocess.Popen(
                ["claude", "-p", *streaming, *options],
                env={**self.account.environment, "ANTHROPIC_BASE_URL": self.model.url},
                cwd=self.account.project,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        self.account.case.addCleanup(self.quit)

    def prompt(self, text):
        line = json.dumps({"type": "user", "message": {"role": "user", "content": text}})
        self._process.stdin.write(line.encode() + b"\n")
        self._process.stdin.flush()

    def with_all_tools(self, turn):
        """Claude Code keeps most tools behind a search."""
        names = sorted(set(re.findall(r"mcp__agent-bridge__\w+", turn.text)))
        turn.call("ToolSearch", {"query": f"select:{','.join(names)}"})
        return self.turn()

    def await_question(self):
        """With nobody to ask, it tells the model."""
        news = self.turn().news
        assert "permission" in news, news

    def screen(self):
        return self._output.read_text()[-3000:]

    def quit(self):
        self._process.terminate()
        self._process.communicate()


class TerminalSession(Session):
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

    def press(self, *keys):
        self.account.run(*self._tmux, "send-keys", *keys)

    def prompt(self, text):
        self.account.run(*self._tmux, "set-buffer", text, ";", "paste-buffer", "-p")
        self.await_screen(text)
        self.press("Enter")


class Codex(TerminalSession):
    kind = "codex"
    settings = (".codex/config.toml", ".codex/hooks.json")
    question = "Allow"
    own_tool = ("exec_command", {"cmd": "pwd"})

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
            self.press("Enter")
        self.await_screen("scripted default")

    def _has_chosen(self, answer):
        screen = self.screen()
        return f"\u203a {answer}" in screen or answer not in screen


class Opencode(TerminalSession):
    kind = "opencode"
    settings = (".config/opencode/opencode.json", ".config/opencode/plugins/txagentbridge.js")
    question = "Permission required"
    own_tool = ("bash", {"command": "pwd", "description": "Show the folder"})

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
