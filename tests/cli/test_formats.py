from twisted.trial.unittest import SynchronousTestCase

from agentbridge import limits
from agentbridge.cli import formats


class FormatTests(SynchronousTestCase):
    def test_sizes(self):
        shown = [formats.size(amount) for amount in (0, 1023, 1536, 8 * limits.GIB, 2**41)]
        self.assertEqual(shown, ["0 B", "1023 B", "1.5 KiB", "8.0 GiB", "2.0 TiB"])

    def test_durations(self):
        shown = [formats.duration(1000 * seconds) for seconds in (-5, 1, 90, 599, 3 * 3600, 4 * 86400)]
        self.assertEqual(shown, ["0 seconds", "1 second", "90 seconds", "10 minutes", "3 hours", "4 days"])

    def test_any_time_that_the_wire_allows_can_be_shown(self):
        self.assertRegex(formats.moment(limits.SAFE_INTEGER), r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$")

    def test_a_table_keeps_cells_on_their_line_and_drops_empty_columns(self):
        lines = formats.table(("A", "B", "C"), [("one\ntwo", "", 1), ("x", "", "\x1b[2J")])
        self.assertEqual(lines, ["A         C", "one\\ntwo  1", "x         \\x1b[2J"])
