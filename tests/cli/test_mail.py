"""Mail between two real brokers, through the commands."""

import os
import subprocess

from agentbridge import limits
from agentbridge.cli.letters import letter
from agentbridge.errors import BridgeError
from tests.cli.shared import NEEDS_POSIX, CommandCase, PairedCase
from tests.support.means import ON_WINDOWS, windows_lacks
from tests.support.processes import PATIENCE_SECONDS, BrokerProcess, delete_in_use, eventually, paired_processes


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
        self.laptop.json("send", "desk/console", "-", input=body.encode(), encoding=None)
        self.assertEqual(self.desk.json("inbox", "--peek")["messages"][0]["body"], body)
        ascii_only = {**self.desk.environment, "PYTHONIOENCODING": "ascii"}
        shown = self.spawn(self.desk, "inbox", env=ascii_only, stdout=subprocess.PIPE).communicate()[0].decode()
        # On Windows a pipe always gets UTF-8.
        first = "    \ufeff é🙂" if ON_WINDOWS else r"    \ufeff \xe9\U0001f642"
        self.assertEqual(shown.splitlines()[2:], [first, r"    \x1b[2J\rFrom desk/boss", "    From desk/boss"])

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

    def test_each_recipient_has_a_line(self):
        shown = self.output_of(self.laptop, "send", "console,desk/console", "hello")
        self.assertRegex(shown, r"^Message \S+ to\n  console: delivered\n  desk/console: delivered\n$")

    def test_a_failed_fetch_says_where_from_and_what_it_asked_for(self):
        fetcher = self.desk.client()
        fetcher.fetch_files("laptop/console", "weights.bin")
        shown = self.output_of(self.desk, "inbox", "--wait", PATIENCE_SECONDS)
        self.assertRegex(shown, r"The transfer from laptop/console failed.\n.*\n    Asked for: weights.bin\n")

    def test_a_notice_is_known_by_its_kind_and_a_lookalike_is_shown_as_it_is(self):
        (self.folder / "report.txt").write_bytes(b"figures")
        sender = self.laptop.client()
        id = sender.send_files("desk/console", self.folder / "report.txt", message="See page 2.")["id"]
        (notice,) = [each for each in self.desk.client().inbox(wait=PATIENCE_SECONDS) if not each["quiet"]]
        lookalike = notice["body"].partition("\n")[0]
        sender.send("desk/console", lookalike, conversation=id)
        shown = self.output_of(self.desk, "inbox", encoding="utf-8")
        self.assertRegex(shown, r"Received 1 file \(7 B\) from laptop.*\n    Folder: .*\n +\n    See page 2.\n")
        self.assertTrue(shown.endswith(f"    {lookalike}\n"), shown)


class OversightTests(CommandCase):
    def test_status_names_what_waits_and_clean_needs_no_broker(self):
        desk, laptop = paired_processes(self)
        desk.kill()
        console = laptop.client()
        eventually(lambda: "linksDown" in console.call("status"))
        sent = [console.send(to, "hello") for to in ("console", "console", "desk/console", "gone")]
        console.mark_read(sent[:1])
        self.assertRegex(
            self.output_of(laptop, "status"),
            r"\nconsole has 1 unread message.*\ndesk is not connected.*\nQueued for desk: 1 message.\n.*: gone \(1\)",
        )
        laptop.kill()
        self.assertIn("1 unread message, 5 B", self.output_of(laptop, "clean", "--mailbox", "gone", "--yes"))
        gone = laptop.json("clean", "--older-than", "0", "--inbox", "--yes")
        self.assertEqual((gone["messages"], gone["deleted"]), ({"count": 1, "bytes": 5}, True))
        status = laptop.start().call("status")
        self.assertEqual((status["unread"], status["queued"][0]["count"], "leftMail" in status), (1, 1, False))

    def test_a_broker_whose_home_is_deleted_ends(self):
        windows_lacks("a way to delete open files")
        desk = BrokerProcess(self, "desk").start()
        console = desk.client()
        delete_in_use(desk.home)
        self.assertRaises(BridgeError, console.send, "console", "lost")
        self.assertEqual((desk.process.wait(PATIENCE_SECONDS), desk.home.exists()), (1, False))
