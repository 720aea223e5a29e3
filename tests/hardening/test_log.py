import os
import stat

from twisted.logger import Logger
from twisted.trial.unittest import SynchronousTestCase

from agentbridge import limits
from agentbridge.logs import RotatedLog
from tests.support.means import windows_lacks
from tests.support.processes import scratch_folder


class LogTests(SynchronousTestCase):
    def setUp(self):
        self.folder = scratch_folder(self)
        self.path = self.folder / "agentbridge.log"
        self.log = Logger(observer=RotatedLog(self.path))

    def say(self, text):
        self.log.warn("{text}", text=text)

    def test_a_flood_leaves_only_the_newest_few_files(self):
        for number in range(400):
            self.say(f"<{number}>" + "é" * 8000)
        sizes = [path.stat().st_size for path in self.folder.iterdir()]
        self.assertEqual(len(sizes), limits.LOG_FILES + 1)
        self.assertLessEqual(max(sizes), limits.LOG_FILE_BYTES)
        self.assertIn(b"<399>", self.path.read_bytes())

    def test_one_huge_event_keeps_its_start_and_end(self):
        self.say("start" + "." * 2 * limits.LOG_FILE_BYTES + "end")
        self.assertRegex(self.path.read_text(), r"start[. ]{1,20000}end\n")

    def test_another_pcs_text_cannot_forge_a_line_or_drive_a_terminal(self):
        self.say("one\n2030-01-01 two\x1b[2J\ud800")
        self.assertEqual(self.path.read_text().splitlines()[1:], ["\t2030-01-01 two\\x1b[2J\\ud800"])

    def test_logging_goes_on_once_the_file_can_be_written_again(self):
        self.path.mkdir()
        self.say("lost")
        self.path.rmdir()
        self.say("kept")
        self.assertIn("kept", self.path.read_text())

    def test_it_is_private_whatever_the_umask(self):
        windows_lacks("file modes")
        self.addCleanup(os.umask, os.umask(0))
        self.say("hello")
        self.assertEqual(stat.S_IMODE(self.path.stat().st_mode), 0o600)
