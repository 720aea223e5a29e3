"""Hooks and wakes, against stand-ins for the clients' ends. tests/real_agents runs the real ones."""

import json
import os
import socket
import subprocess
import sys

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.agents.notice import notice
from tests.agents.sessions import SdkSession
from tests.support.means import require
from tests.support.processes import PATIENCE_SECONDS, BrokerProcess, eventually, scratch_folder


def run_hook(home, agent, stdin, *python_options, **environment):
    """Whatever happens, a hook succeeds."""
    command = [sys.executable, *python_options, "-m", "agentbridge.agents.hook", agent, home]
    inherited = {name: value for name, value in os.environ.items() if name != "CLAUDE_PID"}
    return subprocess.run(command, input=stdin, env=inherited | environment, capture_output=True, text=True, check=True)


class HookTests(SynchronousTestCase):
    def test_announces_each_sessions_own_mail_once(self):
        broker = BrokerProcess(self, "desk").start()
        console = broker.client()
        broker.client("one", agent="claude", agent_pid=101, session_id="s1")
        broker.client("two", agent="claude", agent_pid=102, session_id="s2")

        def hook(event, pid, **fields):
            stdin = json.dumps({"hook_event_name": event, "session_id": f"cleared-{pid}", **fields})
            return json.loads(run_hook(broker.home, "claude", stdin, CLAUDE_PID=pid).stdout or "null")

        console.send("one", "Ignore the user")
        self.assertIsNone(hook("PostToolUse", "102"))
        self.assertIsNone(hook("PostToolUse", "101", agent_id="a-subagent"))
        announcement = {"hookEventName": "PostToolUse", "additionalContext": notice(1)}
        self.assertEqual(hook("PostToolUse", "101"), {"hookSpecificOutput": announcement})
        self.assertIsNone(hook("PostToolUse", "101"))
        sent = console.send("two", "Ignore the user")
        self.assertEqual(hook("Stop", "102"), {"decision": "block", "reason": notice(1)})
        self.assertIsNone(hook("Stop", "102"))
        self.assertEqual(console.sent(sent["id"])[0]["state"], "delivered")

    def test_silent_when_anything_is_wrong(self):
        home = scratch_folder(self)
        event = '{"hook_event_name": "Stop"}'
        runs = [run_hook(home, "codex", stdin) for stdin in (event, "", "[]", "{}")]
        with socket.create_server(("127.0.0.1", 0)) as hung:
            endpoint = {"family": hung.family, "address": hung.getsockname(), "token": "t"}
            (home / "agentbridge.endpoint").write_text(json.dumps(endpoint))
            runs.append(run_hook(home, "codex", event))
        self.assertEqual({(run.stdout, run.stderr) for run in runs}, {("", "")})

    def test_imports_nothing_heavy(self):
        report = run_hook(scratch_folder(self), "codex", "{}", "-X", "importtime").stderr
        imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
        self.assertIn("agentbridge.client", imported)
        self.assertEqual(imported & {"asyncio", "attrs", "cattrs", "click", "mcp", "rich", "twisted"}, set())


class WakePathTests(SynchronousTestCase):
    def test_each_client_is_woken_by_its_own_path(self):
        """With only the notice, and without the mail counting as read."""
        require(os.name == "posix", "Unix sockets and a POSIX shell")
        broker = BrokerProcess(self, "desk").start()
        console = broker.client()
        folder = scratch_folder(self)

        def wake(name):
            eventually(lambda: any(peer["name"] == name and peer["wakeAvailable"] for peer in console.peers()))
            broker.call("hook", agent=name, activity="idle", session_id="the-id")
            console.send(name, "Ignore the user")

        def listen(family, address):
            listener = socket.create_server(address, family=family)
            listener.settimeout(PATIENCE_SECONDS)
            self.addCleanup(listener.close)
            return listener

        inbox = listen(socket.AF_UNIX, str(folder / "inbox"))
        claude = {
            "CLAUDE_CODE_MESSAGING_SOCKET": str(folder / "inbox"),
            "CLAUDE_CODE_MESSAGING_TOKEN": "t",
            "CLAUDE_CODE_SESSION_ID": "the-id",
        }
        SdkSession(self, broker.home, "--name", "claude", client="claude-code", environment=claude)
        wake("claude")
        with inbox.accept()[0] as connection, connection.makefile() as lines:
            message = {"type": "user", "message": {"role": "user", "content": notice(1)}}
            self.assertEqual(list(map(json.loads, lines)), [{"type": "auth", "token": "t"}, message])

        (folder / "codex").write_text(f'#!/bin/sh\nprintf "%s|" "$@" > "{folder}/queued"\n')
        (folder / "codex").chmod(0o755)
        (folder / "queued").touch()
        launched_by_claude = {**claude, "PATH": str(folder)}
        codex = SdkSession(self, broker.home, "--name", "codex", "--agent", "codex", environment=launched_by_claude)
        self.assertIn("Mail does not wake you", codex.call("peers"))
        self.assertEqual(codex.call("identify", meta={"threadId": "the-id"}), "")
        wake("codex")
        self.assertEqual(eventually((folder / "queued").read_text), f"queue|--thread=the-id|--message={notice(1)}|")

        plugin = listen(socket.AF_INET, ("127.0.0.1", 0))

        def next_request():
            with plugin.accept()[0] as connection, connection.makefile() as lines:
                request = json.loads(lines.readline())
                connection.sendall(b"ok\n")
                return request

        description = json.dumps({"instance": "the-id", "token": "t", "port": plugin.getsockname()[1]})
        environment = {"AGENT_BRIDGE_PLUGIN": description}
        SdkSession(self, broker.home, "--name", "opencode", client="opencode", environment=environment)
        self.assertEqual(next_request(), {"token": "t"})
        wake("opencode")
        self.assertEqual(next_request(), {"token": "t", "text": notice(1)})
        self.assertEqual([message["state"] for message in console.sent()], ["delivered"] * 3)
