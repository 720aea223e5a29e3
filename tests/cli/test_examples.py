"""The demo and the manual's examples, run as they are written."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

from twisted.trial.unittest import SynchronousTestCase

from agentbridge import config
from tests.cli.shared import PairedCase
from tests.support.processes import PATIENCE_SECONDS, scratch_folder

PROJECT = Path(__file__).parents[2]


def code_blocks(page):
    text = (PROJECT / "docs" / page).read_text(encoding="utf-8")
    return [textwrap.dedent(block) for block in re.findall(r"\.\. code:: \w+\n((?:\n|    .*\n)+)", text)]


class ExampleTests(SynchronousTestCase):
    def test_the_demo_brings_a_fix_home_and_moves_twisted_byte_for_byte(self):
        done = subprocess.run([sys.executable, PROJECT / "examples" / "demo.py"], capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(done.stdout, r"(?s)A test fails.*The tests pass.*both the fix and its own edit")
        self.assertRegex(done.stdout, r"All [\d,]{3,} files match, byte for byte")

    def test_the_sample_configuration_loads(self):
        path = scratch_folder(self) / "config.json"
        path.write_text(*code_blocks("configuration.rst"))
        self.assertEqual(config.load(path).wake.per_hour, 10)


class ClientPageTests(PairedCase):
    def setUp(self):
        super().setUp()
        self.message, self.peer, self.files, self.many = code_blocks("client.rst")

    def run_example(self, source):
        options = {"env": self.desk.environment, "cwd": self.folder, "timeout": PATIENCE_SECONDS}
        return subprocess.check_output([sys.executable, "-c", source], text=True, **options)

    def test_sending_a_message(self):
        self.assertEqual(self.run_example(self.message), "delivered\n")

    def test_being_a_peer(self):
        asker = self.laptop.client()
        question = asker.send("desk/word-counter", "one two three")
        asker.send("desk/word-counter", "stop")
        self.run_example(self.peer)
        self.assertEqual([message["body"] for message in asker.inbox(reply_to=question["id"])], ["3 words"])

    def test_sending_files(self):
        (self.folder / "reports").mkdir()
        (self.folder / "reports" / "today.txt").write_text("fine")
        self.assertEqual(self.run_example(self.files).splitlines()[-1], "completed 100%")

    def test_many_messages(self):
        self.assertEqual(self.run_example(self.many), "{'delivered'}\n")
        bodies = [message["body"] for message in self.laptop.client().inbox(sender="desk/console")]
        self.assertEqual([body for body in bodies if body.startswith("line")], [f"line {n}" for n in range(100)])
