"""Files between two real brokers, through the commands."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from unittest import mock

from agentbridge import limits
from tests.cli.shared import NEEDS_POSIX, CommandCase, PairedCase, Terminal
from tests.support.processes import PATIENCE_SECONDS, eventually, paired_processes, scratch_folder


def write_tree(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def read_tree(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


class FileTests(PairedCase):
    def received(self, id):
        return read_tree(self.desk.client().transfer(id, wait=PATIENCE_SECONDS)["inbox"])

    def test_a_source_tree_without_what_is_ignored(self):
        kept = {"app/.gitignore": b"build/\n", "app/src/é.py": b"pass\n", "app/empty": b""}
        write_tree(self.folder, {**kept, "app/build/out": b"1", "app/.git/HEAD": b"2", "app/run.log": b"3"})
        options = ["--gitignore", "--exclude", "*.log"]
        final = self.laptop.json("send-files", "desk/console", ".", *options, cwd=self.folder / "app")
        self.assertEqual((final["status"], final["files"]), ("completed", 3))
        self.assertEqual(self.received(final["id"]), kept)
        self.assertRegex(
            self.output_of(self.desk, "transfers"),
            rf"{final['id']} +laptop/console +console +completed.*\n.*\n  Holds: app\n  Left out:",
        )
        self.assertIn("too late", self.output_of(self.laptop, "cancel", final["id"]))

    def test_a_link_refuses_the_transfer_unless_it_is_skipped(self):
        write_tree(self.folder, {"app/real": b"1"})
        (self.folder / "app" / "shortcut").symlink_to("real")
        refused = self.laptop.run("send-files", "desk/console", self.folder / "app")
        self.assertEqual(refused.returncode, 1)
        self.assertRegex(refused.stderr, "shortcut.*skip.unsafe")
        shown = self.output_of(self.laptop, "send-files", "desk/console", self.folder / "app", "--skip-unsafe")
        self.assertRegex(shown, r"^Sent 1 file \(1 B\) to desk/console\.\n(.*\n)*Left out: .*shortcut")

    test_a_link_refuses_the_transfer_unless_it_is_skipped.skip = NEEDS_POSIX

    def test_a_peer_on_this_pc_gets_a_copy(self):
        write_tree(self.folder, {"note": b"hello"})
        self.desk.client("neighbour")
        copied = self.desk.json("send-files", "neighbour", self.folder / "note")
        self.assertEqual(read_tree(copied["inbox"]), {"note": b"hello"})

    def test_notices_are_shown_in_plain_words(self):
        write_tree(self.folder, {"note": bytes(2048)})
        sender, receiver = self.laptop.client(), self.desk.client()
        for name in ("absent", "note"):
            id = sender.send_files("desk/console", self.folder / name)["id"]
            sender.transfer(id, wait=PATIENCE_SECONDS)
        (notice,) = receiver.inbox(wait=PATIENCE_SECONDS, conversation=id)
        sender.send("desk/console", f"{notice['body']}\nDid you get it?", conversation=id)

        shown = self.output_of(self.laptop, "inbox")
        self.assertIn("    The transfer to desk/console failed.\n    Cannot read ", shown)
        self.assertIn("    Sent 1 file (2.0 KiB) to desk/console.\n", shown)
        shown = self.output_of(self.desk, "inbox")
        inbox = self.desk.home / "inbox" / id
        self.assertIn(f"    Received 1 file (2.0 KiB) from laptop/console.\n    Folder: {inbox}\n\n", shown)
        self.assertIn(f"    {notice['body']}\n    Did you get it?\n", shown)

    def test_a_note_and_the_paths_taken_are_shown_at_both_ends(self):
        write_tree(self.folder, {"one/v.js": b"1", "two/v.js": b"2"})
        arguments = ["desk/console", "one/v.js", "two/v.js", "-m", "Which?\x1b[2J", "--exclude", "a,b"]
        shown = self.output_of(self.laptop, "send-files", *arguments, cwd=self.folder)
        self.assertIn(f"Source:\n  {self.folder / 'one/v.js'}\n  {self.folder / 'two/v.js'}\n", shown)
        rest = "Note: Which?\\x1b[2J\n", "Left out: --exclude matched nothing: a,b"
        self.assertIn("".join(rest), shown)
        self.assertIn("  ".join(["Holds:\n", "  one\n", "  two\n", *rest]), self.output_of(self.desk, "transfers"))

    def test_the_callers_git_settings_count_and_not_the_brokers(self):
        write_tree(self.folder, {"app/a": b"1", "app/.envrc": b"secret", "settings/git/ignore": b".envrc"})
        sending = ["send-files", "desk/console", self.folder / "app", "--gitignore"]
        with mock.patch.dict(os.environ, XDG_CONFIG_HOME=str(self.folder / "settings"), GIT_CONFIG_GLOBAL=os.devnull):
            self.assertEqual(self.received(self.laptop.json(*sending)["id"]), {"app/a": b"1"})
        with mock.patch.dict(os.environ, PATH=str(self.folder)):
            self.assertIn("needs git", self.failure_of(self.laptop, *sending)["error"])

    def test_wildcards_are_expanded_only_where_no_shell_does_it(self):
        write_tree(self.folder, {"[a].log": b"1", "[a]b.log": b"2", "a.log": b"3"})
        sending = ["send-files", "desk/console", "[a]*.log"]
        if os.name == "nt":
            self.assertEqual(self.laptop.json(*sending, cwd=self.folder)["names"], ["[a].log", "[a]b.log"])
        else:
            self.assertIn("Check the path", self.failure_of(self.laptop, *sending, cwd=self.folder)["error"])

    def test_listing_and_fetching_part_of_a_folder(self):
        write_tree(self.folder, {"runs/1.pt": bytes(2048), "runs/2.tmp": b""})
        self.addCleanup(self.laptop.call, "configure", changes={"fetchRoots": []})
        self.laptop.call("configure", changes={"fetchRoots": [str(self.folder)]})
        shown = self.output_of(self.desk, "list-files", "laptop/console", self.folder / "**/*.pt")
        self.assertRegex(shown, rf"PATH\nfile +2.0 KiB +[-\d]+ [:\d]+ +{re.escape(str(self.folder / 'runs/1.pt'))}\n$")
        final = self.desk.json("fetch-files", "laptop/console", self.folder / "runs", "--exclude", "*.tmp")
        self.assertEqual(
            (list(read_tree(final["inbox"])), final["skipped"]), (["runs/1.pt"], ["by --exclude: runs/2.tmp"])
        )

    def test_the_order_of_scp_is_corrected(self):
        write_tree(self.folder, {"note": b"hello"})
        failure = self.failure_of(self.laptop, "send-files", "note", "desk/console", cwd=self.folder)
        self.assertIn("The peer comes first", failure["error"])

    def test_a_fetch_from_console_needs_absolute_paths(self):
        self.assertIn("absolute paths", self.laptop.run("fetch-files", "desk/console", "~/note").stderr)

    def test_no_wait(self):
        write_tree(self.folder, {"note": b"hello"})
        started = self.laptop.json("send-files", "desk/console", self.folder / "note", "--no-wait")
        self.assertEqual(started["status"], "queued")
        self.assertEqual(self.laptop.client().transfer(started["id"], wait=PATIENCE_SECONDS)["status"], "completed")

    def test_fetching_needs_a_root(self):
        write_tree(self.folder, {"note": b"hello"})
        fetch = ["fetch-files", "laptop/console", self.folder / "note"]
        refused = self.desk.run(*fetch, "--json")
        self.assertEqual((refused.returncode, json.loads(refused.stdout)["status"]), (1, "failed"))
        self.addCleanup(self.laptop.call, "configure", changes={"fetchRoots": []})
        self.laptop.json("configure", "--fetch-root", self.folder)
        self.assertEqual(read_tree(self.desk.json(*fetch)["inbox"]), {"note": b"hello"})

    def test_clean_asks_first_and_spares_the_inbox_unless_told(self):
        write_tree(self.folder, {"note": b"hello"})
        inbox = self.desk.home / "inbox" / self.laptop.json("send-files", "desk/console", self.folder / "note")["id"]
        eventually(self.desk.client().inbox)
        self.assertIn("Nothing older than 30 days", self.output_of(self.desk, "clean"))
        everything = ["clean", "--older-than", "0"]
        self.assertFalse(self.desk.json(*everything, "--inbox", input="n\n")["deleted"])
        self.desk.json(*everything, "--yes")
        self.assertTrue(inbox.exists())
        self.assertTrue(self.desk.json(*everything, "--inbox", input="y\n")["deleted"])
        self.assertFalse(inbox.exists())
        self.assertNotEqual(self.desk.client().inbox(), [])


class InterruptionTests(CommandCase):
    skip = NEEDS_POSIX

    def test_a_transfer_outlives_the_command_and_both_brokers(self):
        desk, laptop = paired_processes(self)
        source = scratch_folder(self) / "data"
        source.write_bytes(os.urandom(2 * limits.MIB))
        # A frozen receiver holds both transfers open for as long as the test needs.
        desk.process.send_signal(signal.SIGSTOP)

        terminal = Terminal(self, laptop, "send-files", "desk/console", source)
        terminal.expect(" left")
        meter = re.sub(r"\x1b\[[?\d;]*[a-zA-Z]", "", terminal.screen.decode(errors="ignore")).splitlines()[1]
        self.assertIn("B/s", meter)
        self.assertLess(len(meter + "^C"), 100)
        terminal.process.send_signal(signal.SIGINT)
        (abandoned,) = laptop.client().transfers()
        terminal.expect(f"goes on in the background. To end it, run `agent-bridge cancel {abandoned['id']}`")
        self.assertEqual(terminal.process.wait(PATIENCE_SECONDS), 1)
        self.assertEqual(laptop.json("cancel", abandoned["id"]), {"id": abandoned["id"], "cancelled": True})

        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        waiting = self.spawn(laptop, "send-files", "desk/console", source, "--json", **pipes)
        eventually(lambda: len(laptop.call("transfers")["transfers"]) == 2)
        desk.kill()
        self.assertIn("waiting for", waiting.stderr.readline())
        self.assertIn("\n  Waiting for ", self.output_of(laptop, "transfers"))
        self.assertIn("add --no-wait", self.failure_of(laptop, "send-files", "desk/console", source)["error"])
        queued = laptop.json("send-files", "desk/console", source, "--no-wait")
        laptop.kill()
        self.assertIn("Paused: waiting for the broker to start again.\n", waiting.stderr)
        desk.start()
        laptop.start()
        final = json.loads(waiting.communicate(timeout=PATIENCE_SECONDS)[0])
        self.assertEqual((waiting.returncode, final["status"]), (0, "completed"))
        self.assertEqual(read_tree(desk.home / "inbox" / final["id"]), {"data": source.read_bytes()})
        self.assertEqual(laptop.client().transfer(queued["id"], wait=PATIENCE_SECONDS)["status"], "completed")
