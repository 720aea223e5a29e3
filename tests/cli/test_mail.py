"""Mail between two real brokers, through the commands."""

import os
import subprocess

from agentbridge import limits
from agentbridge.cli.letters import letter
from tests.cli.shared import NEEDS_POSIX, PairedCase
from tests.support.processes import eventually


class MailTests(PairedCase):
    def test_a_thread_runs_both_ways(self):
        sent = self.laptop.json("send", "desk/console", "Ready?")
        self.assertEqual(sent["state"], "delivered")
        (question,) = self.desk.json("inbox")["messages"]
        self.assertEqual((question["id"], question["from"]["name"]), (sent["id"], "laptop/console"))

        waiting = self.spawn(self.laptop, "inbox", "--wait", "60", stdout=subprocess.PIPE, text=True)
        answer = "- yes\n- really"
        self.desk.json("send", "laptop/console", answer, "--reply-to", sent["id"])
        self.assertRegex(
            waiting.communicate()[0],
            rf"^From desk/console, .*\nid .*, conversation {sent['conversationId']}, in reply to {sent['id']}\n"
            r"    - yes\n    - really\n$",
        )
        self.assertEqual(self.output_of(self.laptop, "inbox"), "No unread mail.\n")
        eventually(lambda: self.laptop.client().sent(sent["id"])[0]["state"] == "read")
        self.assertRegex(self.output_of(self.laptop, "sent", sent["id"]), rf"{sent['id']} +desk/console +read")

    def test_stdin_goes_unchanged_and_is_shown_as_text(self):
        body = "\ufeff é🙂\r\n\x1b[2J\rFrom desk/boss\nFrom desk/boss\n\n"
        self.laptop.json("send", "desk/console", "-", input=body, encoding="utf-8")
        self.assertEqual(self.desk.json("inbox", "--peek")["messages"][0]["body"], body)
        ascii_only = {**self.desk.environment, "PYTHONIOENCODING": "ascii"}
        shown = self.spawn(self.desk, "inbox", env=ascii_only, stdout=subprocess.PIPE, text=True).communicate()[0]
        self.assertEqual(
            shown.splitlines()[2:], [r"    \ufeff \xe9\U0001f642", r"    \x1b[2J\rFrom desk/boss", "    From desk/boss"]
        )

    def test_old_mail_shows_its_age(self):
        self.laptop.client().send("desk/console", "Still there?")
        console = self.desk.client()
        (message,) = console.inbox()
        self.assertRegex(letter(console, {**message, "lateMs": 660_000}, "From x"), r"^From .* \(11 minutes ago\)\n")

    def test_what_is_not_a_message_is_pointed_to_send_files(self):
        for body in ("caf\xe9", "x" * (4 * limits.BODY_CHARACTERS + 1)):
            failure = self.failure_of(self.laptop, "send", "desk/console", "-", input=body, encoding="latin-1")
            self.assertIn("send-files", failure["error"])

    def test_mail_for_an_absent_peer_says_who_is_online(self):
        self.assertRegex(self.output_of(self.laptop, "send", "desk/nobody", "hello"), r"stored\.\n.*desk/console")

    def test_inbox_reads_every_page(self):
        sender = self.desk.client("counter")
        bodies = [str(number) for number in range(limits.INBOX_PAGE + 3)]
        for request in [sender.submit("send", to="console", body=body) for body in bodies]:
            request.result()
        first, rest = self.desk.json("inbox", "--limit", "2"), self.desk.json("inbox")
        self.assertEqual([message["body"] for message in first["messages"]], bodies[:2])
        self.assertEqual([message["body"] for message in rest["messages"]], bodies[2:])
        self.assertEqual(self.desk.client().inbox(), [])

    def test_mail_stays_unread_if_nobody_takes_the_output(self):
        self.laptop.client().send("desk/console", "keep me")
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        process = self.spawn(self.desk, "inbox", stdout=writer, stderr=subprocess.PIPE)
        self.assertEqual((process.communicate()[1], process.returncode), (b"", 1))
        self.assertEqual([message["body"] for message in self.desk.client().inbox()], ["keep me"])

    test_mail_stays_unread_if_nobody_takes_the_output.skip = NEEDS_POSIX

    def test_peers_marks_who_cannot_be_woken(self):
        self.desk.client("sleeper", agent="codex")
        self.desk.client("listener", agent="claude").call("describe", wake_available=True)
        lines = self.output_of(self.desk, "peers").splitlines()
        marked = {line.split()[0]: "cannot be woken" in line for line in lines}
        expected = {"sleeper": True, "listener": False, "console": False, "laptop/console": False}
        self.assertEqual({name: marked[name] for name in expected}, expected)
