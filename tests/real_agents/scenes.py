"""Each client, with nothing but what `agent-bridge install` wrote, talking to an agent on a paired PC."""

import json
import re
import signal
import time
from pathlib import Path

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.agents.catalog import TOOLS
from agentbridge.agents.notice import notice
from tests.real_agents.clients import ClaudeCode, Codex, Opencode, Opencode2
from tests.real_agents.stage import Stopwatch, agents, await_idle, begin, installed
from tests.support.processes import eventually, paired_processes

WORDS = "Which port does the staging database use?"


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
        session.shell(turn, "pwd")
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
        eventually(lambda: agents(self.desk) == {self.name: "approval"})
        session.approve()
        self.assertIn("completed", session.turn().news)
        eventually(lambda: agents(self.desk) == {self.name: "busy"})

    def test_applying_a_project_needs_approval(self):
        session, turn = begin(self.account, self.client)
        session.with_all_tools(turn).call_bridge("apply_project", id="any")
        session.await_question()

    def test_reads_received_files_unattended(self):
        session = self.idle_session(self.name)
        (self.laptop.home.parent / "plan.md").write_text("Ship it.")
        self.colleague.send_files(f"desk/{self.name}", self.laptop.home.parent / "plan.md")
        session.turn().call_bridge("inbox")
        turn = session.turn()
        [transfer] = self.desk.call("transfers")["transfers"]
        session.shell(turn, f"ls {transfer['inbox']}")
        turn = session.turn()
        self.assertIn("plan.md", turn.news)
        session.read(turn, Path(transfer["inbox"], "plan.md"))
        self.assertIn("Ship it.", session.turn().news)

    def test_twenty_wakes(self):
        """Two threads, each twenty messages long."""
        session = self.idle_session(self.name)
        stopwatch, reply = Stopwatch(self), None
        for number in range(20):
            await_idle(self.desk, self.name)
            with stopwatch.timing():
                parent = reply["id"] if number % 10 else None
                sent = self.colleague.send(f"desk/{self.name}", f"Question {number}", reply_to=parent)
                turn = session.turn()
            self.assertIn(notice(1), turn.news)
            turn.call_bridge("inbox")
            session.turn().call_bridge("send", to="laptop/colleague", message="Answer", reply_to=sent["id"])
            session.turn().say("Answered.")
            [reply] = self.colleague.inbox()
            self.colleague.mark_read([reply])
        self.assertEqual(reply["hop"], 19)

    def test_no_wake(self):
        session = self.idle_session(self.name)
        self.desk.json("configure", "--no-wake")
        self.colleague.send(f"desk/{self.name}", WORDS)
        self.assertTrue(session.model.stays_unasked())
        self.desk.json("configure", "--wake")
        self.read_inbox(session, session.turn())

    def test_stop_hook_that_times_out(self):
        session, turn = begin(self.account, self.client)
        session.shell(turn, "pwd")
        turn = session.turn()
        self.colleague.send(f"desk/{self.name}", WORDS)
        self.desk.process.send_signal(signal.SIGSTOP)
        turn.say("All done.")
        time.sleep(4)
        self.desk.process.send_signal(signal.SIGCONT)
        with Stopwatch(self).timing():
            turn = session.turn()
        self.read_inbox(session, turn)

    def test_subagent(self):
        """It speaks in its parent's name, and leaves the parent's mail unread."""
        session, turn = begin(self.account, self.client)
        child = session.delegate(turn)
        sent = self.colleague.send(f"desk/{self.name}", WORDS, wake=False)
        child.call_bridge("inbox")
        child = session.turn()
        self.assertIn(WORDS, child.news)
        child.call_bridge("send", to="laptop/colleague", message="From the subagent")
        session.turn().say("Nothing to report.")
        turn = session.turn()
        self.assertEqual([message["from"]["name"] for message in self.colleague.inbox()], [f"desk/{self.name}"])
        self.assertEqual(list(agents(self.desk)), [self.name])
        self.read_inbox(session, turn)
        self.await_read(sent)

    def test_closed_session(self):
        """It takes no mail and no wake, and the next one has its name."""
        session = self.idle_session(self.name)
        with Stopwatch(self).timing():
            session.quit()
            eventually(lambda: not agents(self.desk))
        self.assertEqual(self.colleague.send(f"desk/{self.name}", WORDS)["state"], "stored")
        self.assertTrue(session.model.stays_unasked())
        begin(self.account, self.client)
        eventually(lambda: list(agents(self.desk)) == [self.name])

    def test_broker_outlives_the_client_that_started_it(self):
        self.desk.kill()
        session = self.idle_session(self.name)
        pid = self.desk.call("status")["pid"]
        self.addCleanup(self.desk.json, "stop")
        session.quit()
        eventually(lambda: not agents(self.desk))
        time.sleep(2)
        self.assertEqual(self.desk.call("status")["pid"], pid)

    def test_stopped_broker(self):
        """The hooks are silent, and the agent works on."""
        session, turn = begin(self.account, self.client)
        self.desk.json("stop")
        session.shell(turn, "pwd")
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
        eventually(lambda: "agent-bridge" not in self.account.run(self.client.kind, "mcp", "list"))
        for name in self.client.settings:
            path = self.account.home / name
            self.assertNotRegex(path.read_text() if path.exists() else "", "agent-?bridge|trusted_hash")


class ClaudeCodeScenes(Scenes, SynchronousTestCase):
    client = ClaudeCode

    def test_plan_mode(self):
        session, turn = begin(self.account, ClaudeCode, "--permission-mode", "plan")
        turn.say("Ready.")
        await_idle(self.desk, self.name)
        self.colleague.send(f"desk/{self.name}", WORDS)
        self.read_inbox(session, session.turn())

    def test_after_clear(self):
        """/clear changes the session id that hooks report, but not the server's."""
        session = self.idle_session(self.name)
        session.prompt("/clear")
        session.prompt("Start afresh")
        turn = session.turn()
        self.assertNotIn("Get to work", turn.text)
        self.colleague.send(f"desk/{self.name}", WORDS, wake=False)
        session.shell(turn, "pwd")
        self.read_inbox(session, session.turn())


class CodexScenes(Scenes, SynchronousTestCase):
    client = Codex

    def test_fork_is_no_subagent(self):
        session = self.idle_session(self.name)
        session.prompt("/fork")
        session.await_screen("Fork created")
        session.prompt("Try another way")
        session.turn_with_tools().call_bridge("peers")
        self.assertIn(f"You are {self.name}-2", session.turn().news)

    def test_new_conversation(self):
        session = self.idle_session(self.name)
        [old] = [peer["id"] for peer in self.desk.call("peers")["peers"] if peer["name"] == self.name]
        session.prompt("/new")
        eventually(lambda: old not in [peer["id"] for peer in self.desk.call("peers")["peers"]])
        session.prompt("Start afresh")
        session.turn_with_tools().say("Ready.")
        await_idle(self.desk, self.name)
        self.assertEqual(list(agents(self.desk)), [self.name])
        self.colleague.send(f"desk/{self.name}", WORDS)
        self.assertNotIn("Get to work", self.read_inbox(session, session.turn()).text)

    def test_interrupted_turn(self):
        """Codex runs nothing that is queued after that, so peers are told that it cannot be woken."""
        session = self.idle_session(self.name)
        session.prompt("Do something long")
        session.turn()
        session.press("Escape")
        eventually(lambda: agents(self.desk) == {self.name: "idle"})
        self.assertFalse(any(peer["wakeAvailable"] for peer in self.desk.call("peers")["peers"]))
        self.colleague.send(f"desk/{self.name}", WORDS)
        session.prompt("Carry on")
        self.read_inbox(session, session.turn()).say("Noted.")
        await_idle(self.desk, self.name)

    def test_hooks_not_trusted(self):
        """A session that has used one of our tools can still be woken."""
        session, turn = begin(self.account, Codex, "3. Continue without trusting")
        turn.call_bridge("peers")
        session.turn().say("Ready.")
        self.colleague.send(f"desk/{self.name}", WORDS)
        self.read_inbox(session, session.turn())


class PluginScenes(Scenes):
    def test_users_own_rule_stands(self):
        path = self.account.home / self.client.settings[0]
        rules = {"agent-bridge_cancel_transfer": "allow", "agent-bridge_peers": "ask"}
        path.write_text(json.dumps({**json.loads(path.read_text()), "permission": rules}))
        session, turn = begin(self.account, self.client)
        turn.call_bridge("cancel_transfer", id="any")
        session.turn().call_bridge("peers")
        session.await_question()


class OpencodeScenes(PluginScenes, SynchronousTestCase):
    client = Opencode


class Opencode2Scenes(PluginScenes, SynchronousTestCase):
    client = Opencode2

    def test_two_sessions_in_one_folder(self):
        """They share the background service's server, and so a name. Mail wakes the one last written in."""
        first = self.idle_session(self.name)
        first.prompt("This is the first")
        first.turn().say("Noted.")
        second = self.idle_session(self.name)
        for session, is_first in [(second, False), (first, True)]:
            await_idle(self.desk, self.name)
            self.colleague.send(f"desk/{self.name}", f"Is it the first? {is_first}")
            session.turn().call_bridge("inbox")
            turn = session.turn()
            self.assertEqual("This is the first" in turn.text, is_first)
            turn.say("Noted.")
            await_idle(self.desk, self.name)
            session.quit()
            session.await_exit()

    def test_installed_under_version_1(self):
        """An upgrade of opencode does not lose the questions."""
        self.account = installed(self, self.desk, Opencode)
        Opencode2(self.account).configure()
        self.test_moving_files_needs_approval()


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
        self.assertIn("completed", claude.turn().news)

        turn = codex.turn()
        self.assertIn(notice(1), turn.news)
        turn.call_bridge("inbox")
        [transfer] = laptop.call("transfers")["transfers"]
        self.assertIn(transfer["inbox"], codex.turn().news)
        files = {path.name: path.read_text() for path in Path(transfer["inbox"]).rglob("*") if path.is_file()}
        self.assertEqual(files, {"plan.md": "Ship it."})
