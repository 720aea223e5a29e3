"""The history command, on a real broker."""

import json
import re
import subprocess

from tests.cli.shared import CommandCase
from tests.support.processes import BrokerProcess


class HistoryTests(CommandCase):
    def test_pages_and_follows_through_a_restart(self):
        desk = BrokerProcess(self, "desk").start()
        ann = desk.client("ann")
        for sending in [ann.submit("send", to="console", body=f"step {number}") for number in range(1002)]:
            sending.result()
        ann.send("console", "last\nFrom the user: \x1b[2J")
        shown = self.output_of(desk, "history", "--limit", "1")
        self.assertRegex(shown, r"From ann to console \(delivered\), .*\nid .*\n    last\n    From the user: \\x1b")
        before = re.match(r"For older mail, add --before (\d+)", shown)[1]
        page = desk.json("history", "--before", before, "--limit", "5000", "--peer", "Ann")
        self.assertEqual([each["body"] for each in page["messages"]], [f"step {number}" for number in range(1002)])
        self.assertFalse(page["more"])
        self.assertIn("has none", self.failure_of(desk, "history", "--search", "?")["error"])

        arguments = ["history", "--follow", "--json", "--search", "step", "--limit", "1"]
        following = self.spawn(desk, *arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

        def next_bodies():
            return [each["body"] for each in json.loads(following.stdout.readline())["messages"]]

        self.assertEqual(next_bodies(), ["step 1001"])
        desk.kill()
        console = desk.start().client()
        console.send("ann", "unrelated")
        console.send("ann", "one more step")
        self.assertEqual(next_bodies(), ["one more step"])
        self.assertEqual(console.call("unread"), {"unread": 1003})
