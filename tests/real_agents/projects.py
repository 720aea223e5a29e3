"""An agent on one PC hands a project to an idle agent on another, and gets a fix back. Nobody presses a key."""

import re

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.agents.notice import notice
from tests.real_agents.clients import ClaudeCode, Codex, Opencode, Opencode2
from tests.real_agents.stage import Stopwatch, await_idle, begin, installed
from tests.support.processes import paired_processes

TASK = "Run the tests and fix what fails"
GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]


class Party:
    """A session that is idle between its turns, with each of its waits timed."""

    def __init__(self, case, broker, client, stopwatch):
        self.account = installed(case, broker, client, "--approve-projects")
        self._broker, self._stopwatch, self._name = broker, stopwatch, f"{client.kind}-app"
        self.address = f"{broker.name}/{self._name}"
        self._session, turn = begin(self.account, client)
        self._turn = self._session.with_all_tools(turn)

    def use(self, tool, **arguments):
        self._turn.call_bridge(tool, **arguments)
        return self._next()

    def read(self, path):
        self._session.read(self._turn, path)
        return self._next()

    def rest(self):
        self._turn.say("Waiting.")
        await_idle(self._broker, self._name)

    def wake_to(self, sender, tool, **arguments):
        """Have `sender` call its tool and end its turn, and return the mail that this wakes us to."""
        with self._stopwatch.timing():
            sender.use(tool, to=self.address, **arguments)
            news = self._next()
        assert notice(1) in news, news
        sender.rest()
        return self.use("inbox")

    def _next(self):
        with self._stopwatch.timing():
            self._turn = self._session.turn()
        return self._turn.news


def message_id(mail):
    return re.search(r'<peer-message-\w+ [^>]*\bid="(.+?)"', mail)[1]


def transfer_id(mail):
    """From the call that the notice spells out."""
    return re.search(r"apply_project.*?([0-9a-f-]{36})", mail)[1]


class HandoverScenes(SynchronousTestCase):
    def hand_over(self, from_client, to_client):
        desk, laptop = paired_processes(self)
        stopwatch = Stopwatch(self)
        fixer, author = Party(self, desk, to_client, stopwatch), Party(self, laptop, from_client, stopwatch)
        fixer.rest()
        author.account.write("app/add.sh", "echo $(($1 - $2))\n")
        author.account.write("app/test.sh", '#!/bin/sh\ncd "$(dirname "$0")" && test "$(sh add.sh 2 3)" = 5\n')
        (author.account.project / "test.sh").chmod(0o755)
        for command in (["init"], ["add", "add.sh"], ["commit", "-m", "Add numbers"]):
            author.account.run(*GIT, *command)

        mail = fixer.wake_to(author, "send_project", message=TASK)
        self.assertIn(TASK, mail)
        project = transfer_id(mail)
        [diff] = desk.home.glob("inbox/**/*.diff")
        self.assertIn("add.sh", fixer.read(diff))
        for number in range(3):
            mail = author.wake_to(fixer, "send", message=f"Question {number}", reply_to=message_id(mail))
            self.assertIn(f"Question {number}", mail)
            mail = fixer.wake_to(author, "send", message=f"Answer {number}", reply_to=message_id(mail))
            self.assertIn(f"Answer {number}", mail)

        checkout = fixer.account.project / "checkout"
        self.assertIn(str(checkout), fixer.use("apply_project", id=project, into="checkout"))
        self.assertEqual(fixer.account.run("git", "-C", checkout, "log", "--format=%s"), "Add numbers\n")
        self.assertRaises(AssertionError, fixer.account.run, checkout / "test.sh")
        fixer.account.write("app/checkout/add.sh", "echo $(($1 + $2))\n")

        mail = author.wake_to(fixer, "send_project", path="checkout", message="One fix")
        self.assertIn("One fix", mail)
        self.assertIn("add.sh", author.use("apply_project", id=transfer_id(mail)))
        author.account.run(author.account.project / "test.sh")
        self.assertEqual(author.account.run("git", "status", "--short"), " M add.sh\n?? test.sh\n")

    def test_claude_code_to_codex(self):
        self.hand_over(ClaudeCode, Codex)

    def test_codex_to_claude_code(self):
        self.hand_over(Codex, ClaudeCode)

    def test_opencode_1_to_2(self):
        self.hand_over(Opencode, Opencode2)

    def test_opencode_2_to_1(self):
        self.hand_over(Opencode2, Opencode)
