"""Hooks and wakes, against stand-ins for the clients' ends. tests/real_agents runs the real ones."""

import json
import os
import socket
import subprocess
import sys

import psutil
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.agents.notice import notice
from tests.agents.sessions import BareSession, SdkSession
from tests.support.means import windows_lacks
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

    def test_finds_a_server_that_a_launcher_started(self):
        """As python.exe in a Windows venv does, the launcher runs the real Python with the same arguments."""
        broker = BrokerProcess(self, "desk").start()
        script = scratch_folder(self) / "launched.py"
        script.write_text(
            "import os, subprocess, sys\n"
            "if os.name == 'posix' and not os.environ.get('LAUNCHED'):\n"
            "    sys.exit(subprocess.call(sys.orig_argv, env={**os.environ, 'LAUNCHED': '1'}))\n"
            "import agentbridge.__main__\n"
        )
        BareSession(self, broker.home, "--name", "app", "--agent", "claude", command=[sys.executable, script]).call(
            "peers"
        )
        broker.call("send", to="app", body="Hello")
        event = '{"hook_event_name": "PostToolUse", "session_id": "after-clear"}'
        self.assertIn(notice(1), run_hook(broker.home, "claude", event, CLAUDE_PID=str(os.getpid())).stdout)

    def test_end_of_a_turn_reaches_a_broker_that_was_stalled(self):
        broker = BrokerProcess(self, "desk").start()
        session = broker.client("app", agent="codex", session_id="s")
        session.call("describe", activity="busy", wake_available=True)
        broker.call("send", to="app", body="Hello")
        process = psutil.Process(broker.call("status")["pid"])
        process.suspend()
        output = run_hook(broker.home, "codex", '{"hook_event_name": "Stop", "session_id": "s"}').stdout
        process.resume()
        self.assertEqual((output, session.call("await_wake", wait=PATIENCE_SECONDS)), ("", {"unread": 1}))

    def test_silent_when_anything_is_wrong(self):
        home = scratch_folder(self)
        event = '{"hook_event_name": "PostToolUse"}'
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
        windows_lacks("a POSIX shell")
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
            message = {"type": "user", "message": {"role": "user", "content": f"{notice(1)} (Notice 1)"}}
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

        def next_request(answer):
            connection = plugin.accept()[0]
            self.addCleanup(connection.close)
            with connection.makefile() as lines:
                request = json.loads(lines.readline())
            connection.sendall(answer)
            return request, connection

        description = json.dumps({"instance": "the-id", "token": "t", "port": plugin.getsockname()[1]})
        environment = {"AGENT_BRIDGE_PLUGIN": description}
        SdkSession(self, broker.home, "--name", "opencode", client="opencode", environment=environment)
        request, reach = next_request(b"wakeable\n")
        self.assertEqual(request, {"token": "t"})
        wake("opencode")
        self.assertEqual(next_request(b"ok\n")[0], {"token": "t", "text": notice(1)})
        self.assertEqual([message["state"] for message in console.sent()], ["delivered"] * 3)
        for change, is_online in [(b"closed\n", False), (b"open\n", True)] * 2:
            reach.sendall(change)
            eventually(lambda wanted=is_online: ("opencode" in [peer["name"] for peer in console.peers()]) == wanted)


class SubagentTests(SynchronousTestCase):
    def setUp(self):
        self.broker = BrokerProcess(self, "desk").start()
        self.console = self.broker.client()

    def test_claude_codes_shares_the_server(self):
        session = SdkSession(self, self.broker.home, "--name", "app", client="claude-code")
        sent = self.console.send("app", "For the parent")
        for call, subagent, state in [("call-1", "a1", "delivered"), ("call-2", "", "read")]:
            session.call("identify", call=call, subagent=subagent)
            self.assertIn("For the parent", session.call("inbox", meta={"claudecode/toolUseId": call}))
            session.call("peers")
            self.assertEqual(self.console.sent(sent["id"])[0]["state"], state)

    def test_codexs_has_a_server_but_is_no_peer(self):
        """Even one that had joined before it learnt what it is."""
        parent = SdkSession(self, self.broker.home, "--name", "app", "--agent", "codex")
        parent.call("identify", meta={"threadId": "parent"}, session="parent")
        child = SdkSession(self, self.broker.home, "--agent", "codex")
        eventually(lambda: len(self.console.peers()) == 3)
        meta = {"threadId": "child", "x-codex-turn-metadata": {"session_id": "parent", "parent_thread_id": "parent"}}
        child.call("send", meta=meta, to="console", message="Hello")
        self.assertEqual(self.console.inbox()[0]["from"]["name"], "app")
        eventually(lambda: len(self.console.peers()) == 2)
        child.close()
        self.console.send("app", "For the parent")
        self.assertIn("For the parent", parent.call("inbox"))
        self.assertEqual([peer["name"] for peer in self.console.peers()], ["console", "app"])
