"""Each client, with nothing but what `agent-bridge install` wrote, talking to an agent on a paired PC."""

import json
import re
from pathlib import Path

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.agents.catalog import TOOLS
from agentbridge.agents.notice import notice
from tests.real_agents.clients import Account, ClaudeCode, Codex, Opencode
from tests.support.processes import eventually, paired_processes

WORDS = "Which port does the staging database use?"


def installed(case, broker, client):
    account = Account(case, broker)
    client(account).configure()
    account.bridge("install", client.kind, "--yes")
    return account


def begin(account, client, *options):
    """A new session, and its first request to the model that offers our tools."""
    session = client(account)
    session.start(*options)
    session.prompt("Get to work")
    # A client does not hold its first turn for a server that is slow to start.
    for _ in range(100):
        turn = session.turn()
        if turn.bridge_tools:
            return session, turn
        turn.call(*client.own_tool)
    raise AssertionError("The tools never appeared.")


def await_idle(broker, name):
    def is_idle(peer):
        return peer["name"] == name and peer.get("activity") == "idle" and peer["wakeAvailable"]

    eventually(lambda: any(map(is_idle, broker.call("peers")["peers"])))


class Scenes:
    def setUp(self):
        self.desk, self.laptop = paired_processes(self)
        self.colleague = self.laptop.client("colleague", agent="codex")
        self.account = installed(self, self.desk, self.client)
        self.name = f"{self.client.kind}-app"

    def idle_session(self, name):
        session, turn = begin(self.account, self.client)
        turn.say("Ready.")
        await_idle(self.desk, name)
        return session

    def read_inbox(self, session, turn):
        """Answer the notice in `turn`, which must not hold the peer's words."""
        self.assertIn(notice(1), turn.news)
        self.assertNotIn(WORDS, turn.text)
        turn.call_bridge("inbox")
        turn = session.turn()
        self.assertIn(WORDS, turn.news)
        self.assertNotIn(WORDS, turn.outside_results)
        return turn

    def await_read(self, sent):
        eventually(lambda: self.colleague.sent(sent["id"])[0]["state"] == "read")

    def test_lists_and_sends(self):
        session, turn = begin(self.account, self.client)
        turn = session.with_all_tools(turn)
        self.assertEqual(set(turn.bridge_tools), set(TOOLS))
        turn.call_bridge("peers")
        turn = session.turn()
        self.assertIn("laptop/colleague", turn.news)
        turn.call_bridge("send", to="laptop/colleague", message="Hello from the desk")
        self.assertIn("is delivered", session.turn().news)
        [message] = self.colleague.inbox()
        self.assertEqual((message["from"]["name"], message["body"]), (f"desk/{self.name}", "Hello from the desk"))

    def test_busy(self):
        """Mail that comes during a turn is announced after the very next tool call, built in or MCP."""
        session, turn = begin(self.account, self.client)
        sent = self.colleague.send(f"desk/{self.name}", WORDS, wake=False)
        turn.call(*self.client.own_tool)
        turn = self.read_inbox(session, session.turn())
        self.await_read(sent)
        self.colleague.send(f"desk/{self.name}", "One more thing")
        turn.call_bridge("peers")
        self.assertIn(notice(1), session.turn().news)

    def test_mail_after_the_last_tool_call(self):
        session, turn = begin(self.account, self.client)
        sent = self.colleague.send(f"desk/{self.name}", WORDS)
        turn.say("All done.")
        self.read_inbox(session, session.turn())
        self.await_read(sent)

    def test_idle(self):
        """An idle session is woken, and answers with nobody there to approve anything."""
        session = self.idle_session(self.name)
        sent = self.colleague.send(f"desk/{self.name}", WORDS)
        turn = self.read_inbox(session, session.turn())
        turn.call_bridge("send", to="laptop/colleague", message="5433", reply_to=sent["id"])
        [reply] = self.colleague.inbox(wait=30)
        self.assertEqual((reply["body"], reply["replyTo"], reply["hop"]), ("5433", sent["id"], 1))

    def test_mail_that_wakes_nobody_is_announced_at_the_next_prompt(self):
        session = self.idle_session(self.name)
        self.colleague.send(f"desk/{self.name}", WORDS, wake=False)
        session.prompt("Carry on")
        turn = session.turn()
        self.assertIn("Carry on", turn.news)
        self.read_inbox(session, turn)

    def test_two_sessions_in_one_folder(self):
        sessions = {name: self.idle_session(name) for name in (self.name, f"{self.name}-2")}
        for name, session in reversed(sessions.items()):
            self.colleague.send(f"desk/{name}", f"{WORDS} Asked of {name}.")
            turn = self.read_inbox(session, session.turn())
            self.assertEqual(re.findall(r"Asked of (\S+)\.", turn.text), [name])
            turn.say("Noted.")

    def test_longest_message(self):
        """No page is cut by the client."""
        lines = [f"{number:06} {'x' * 92}" for number in range(2000)]
        session, turn = begin(self.account, self.client)
        sent = self.colleague.send(f"desk/{self.name}", "\n".join(lines), wake=False)
        received, arguments = "", "{}"
        while arguments:
            turn.call_bridge("inbox", **json.loads(arguments))
            turn = session.turn()
            received += re.search(r"<(peer-message-\w+) .*>\n([\s\S]*)\n</\1>", turn.news)[2]
            arguments = "".join(re.findall(r"call `inbox` with (\{.*\})", turn.news))
        self.assertEqual(received.split("\n"), lines)
        self.await_read(sent)

    def test_moving_files_needs_approval(self):
        (self.account.project / "secret.txt").write_text("secret")
        session, turn = begin(self.account, self.client)
        session.with_all_tools(turn).call_bridge("send_files", to="laptop/colleague", paths=["secret.txt"])
        session.await_question()
        self.assertEqual(self.desk.call("transfers"), {"transfers": []})

    def test_stopped_broker(self):
        """The hooks are silent, and the agent works on."""
        session, turn = begin(self.account, self.client)
        self.desk.json("stop")
        turn.call(*self.client.own_tool)
        turn = session.turn()
        self.assertIn(str(self.account.project), turn.news)
        self.assertNotIn("agent-bridge", turn.news)
        turn.call_bridge("peers")
        self.assertIn("agent-bridge start", session.turn().news)

    def test_uninstall(self):
        self.idle_session(self.name)
        again = self.account.bridge("install", self.client.kind, "--yes")
        self.assertEqual((again["changed"], again["yourSteps"]), (False, []))
        self.account.bridge("uninstall", "--yes")
        self.assertNotIn("agent-bridge", self.account.run(self.client.kind, "mcp", "list"))
        for name in self.client.settings:
            path = self.account.home / name
            self.assertNotRegex(path.read_text() if path.exists() else "", "agent-?bridge|trusted_hash")


class ClaudeCodeScenes(Scenes, SynchronousTestCase):
    client = ClaudeCode

    def test_after_clear(self):
        """/clear changes the session id that hooks report, but not the server's."""
        session = self.idle_session(self.name)
        session.prompt("/clear")
        session.prompt("Start afresh")
        turn = session.turn()
        self.assertNotIn("Get to work", turn.text)
        self.colleague.send(f"desk/{self.name}", WORDS, wake=False)
        turn.call(*self.client.own_tool)
        self.read_inbox(session, session.turn())


class CodexScenes(Scenes, SynchronousTestCase):
    client = Codex

    def test_hooks_not_trusted(self):
        """A session that has used one of our tools can still be woken."""
        session, turn = begin(self.account, Codex, "3. Continue without trusting")
        turn.call_bridge("peers")
        session.turn().say("Ready.")
        self.colleague.send(f"desk/{self.name}", WORDS)
        self.read_inbox(session, session.turn())


class OpencodeScenes(Scenes, SynchronousTestCase):
    client = Opencode


class FolderScene(SynchronousTestCase):
    def test_claude_code_sends_a_folder_to_codex(self):
        desk, laptop = paired_processes(self)
        codex, turn = begin(installed(self, laptop, Codex), Codex)
        turn.say("Ready.")
        await_idle(laptop, "codex-app")
        # This stands for the user's yes, since a headless session cannot ask.
        allowed = ["--allowedTools", "mcp__agent-bridge__send_files"]
        claude, turn = begin(installed(self, desk, ClaudeCode), ClaudeCode, *allowed)
        claude.account.write("app/report/notes/plan.md", "Ship it.")
        claude.account.write("app/report/debug.log", "Noise.")
        turn = claude.with_all_tools(turn)
        turn.call_bridge("send_files", to="laptop/codex-app", paths=["report"], exclude=["*.log"])
        self.assertIn('"status": "queued"', claude.turn().news)

        turn = codex.turn()
        self.assertIn(notice(1), turn.news)
        turn.call_bridge("inbox")
        [transfer] = laptop.call("transfers")["transfers"]
        self.assertIn(transfer["inbox"], codex.turn().news)
        files = {path.name: path.read_text() for path in Path(transfer["inbox"]).rglob("*") if path.is_file()}
        self.assertEqual(files, {"plan.md": "Ship it."})
