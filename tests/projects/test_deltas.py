"""Only changes travel, whatever has become of earlier sends."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from agentbridge.errors import BridgeError, NotConnected
from agentbridge.home import Home
from agentbridge.projects import cleaning
from agentbridge.projects.store import remove
from tests.projects.support import Folder, ProjectCase
from tests.support.processes import PATIENCE_SECONDS, BrokerProcess, eventually

BULK = 100_000


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class DeltaTests(ProjectCase):
    def setUp(self):
        super().setUp()
        self.repository(**{"bulk.bin": random.Random(1).randbytes(BULK)}).edit(0, "first")
        self.first = self.send(self.here, self.there)

    def small(self, source, target):
        sent = self.send(source, target)
        self.assertLess(sent["bytes"], 4000)
        return sent

    def inbox(self, sent):
        return self.desk.home / "inbox" / sent["id"]

    def test_in_both_directions_and_after_commits_and_gc(self):
        self.apply(self.first, self.there)
        self.apply(self.small(self.there.edit(20, "desk"), self.here), self.here)
        for folder in (self.here.commit(), self.there):
            folder.git("reflog", "expire", "--expire=now", "--all")
            folder.git("gc", "-q", "--prune=now")
        self.apply(self.small(self.here.edit(1, "laptop"), self.there), self.there)
        self.assert_alike()

    def test_skipped_sends_and_their_diffs(self):
        sends = [self.small(self.here.edit(line, f"edit {line}"), self.there) for line in (5, 15, 25)]
        diff = (self.inbox(sends[1]) / "changes.diff").read_text()
        self.assertEqual([line for line in diff.splitlines() if "edit " in line], ["+edit 15"])
        self.apply(sends[-1], self.there)
        self.assert_alike()

    def test_a_send_that_was_deleted_unapplied_is_not_built_on(self):
        remove(self.inbox(self.first))
        self.carry(self.here.edit(1, "second"), self.there)
        self.assert_alike()

    def test_if_it_is_deleted_later_the_sender_is_asked_and_its_next_send_works(self):
        second = self.small(self.here.edit(1, "second"), self.there)
        remove(self.inbox(self.first))
        self.assertIn("has been asked", str(self.assertRaises(BridgeError, self.apply, second, self.there)))
        (request,) = self.client(self.laptop).inbox(sender="desk/console", wait=30)
        self.assertIn("send the project again", request["body"])
        self.carry(self.here, self.there)
        self.assert_alike()

    def test_cleaning_the_inbox_first_stores_what_newer_sends_need(self):
        second = self.small(self.here.edit(1, "second"), self.there)
        cleaning.clean(Home(self.desk.home), self.inbox(second).stat().st_mtime * 1000 - 1, True, True)
        remove(self.inbox(self.first))
        self.apply(second, self.there)
        self.assert_alike()

    def test_either_pc_loses_its_records(self):
        self.apply(self.first, self.there)
        for loser in (self.desk, self.laptop):
            for line, source, target in ((0, self.here, self.there), (20, self.there, self.here)):
                self.forget(loser)
                self.carry(source.edit(line, f"after {loser.name} forgot"), target)
                self.assert_alike()
            self.carry(self.here, self.there)

    def test_the_recipient_loses_its_folder(self):
        self.apply(self.first, self.there)
        remove(self.there.path)
        self.apply(self.small(self.here.edit(1, "second"), self.there), self.there)
        self.assertEqual(self.there.view(), self.here.view())

    def test_clean_deletes_a_store_and_the_folder_goes_on(self):
        self.apply(self.first, self.there)
        home, soon = Home(self.desk.home), time.time() * 1000 + 1000
        self.assertEqual(cleaning.clean(home, soon - 86_400_000, True, False), {"count": 0, "bytes": 0})
        due = cleaning.clean(home, soon, False, False)
        self.assertEqual((due["count"], due["bytes"] > BULK), (1, True))
        self.assertEqual(cleaning.clean(home, soon, True, False), due)
        self.assertLess(size_of(self.desk.home / "projects"), 2000)
        self.carry(self.here.edit(0, "second"), self.there.edit(20, "desk"))
        self.assertRegex(self.there.read("poem.txt"), "(?s)second.*desk")

    def test_both_pcs_clean_everything_and_a_plain_folder_still_merges(self):
        here, there = (Folder(self.folder / pc.name / "plain", pc) for pc in (self.laptop, self.desk))
        self.carry(here.write({name: name for name in "abcd"}), there)
        for pc in (self.laptop, self.desk):
            pc.json("clean", "--older-than", "0", "--inbox", "--yes")
            self.assertLess(size_of(pc.home / "projects"), 4000)
        sent = self.send(here.write({"a": "laptop", "c": None, "d": "laptop"}), there)
        applied = self.apply(sent, there.write({"b": "desk", "d": "desk"}), merge=True)
        self.assertEqual(applied["conflicts"], ["d"])
        self.assertEqual(there.write({"d": None}).files(), {"a": b"laptop", "b": b"desk"})

    def test_sends_to_a_pc_that_is_away_queue_and_build_on_none_that_is_cancelled(self):
        pc = BrokerProcess(self, "server").start()
        pc.link_to(self.laptop)
        away, client = Folder(self.folder / "server", pc), self.client(self.laptop)
        self.addCleanup(client.call, "unlink", pc="server")
        self.send(self.here, away)
        pc.kill()
        eventually(lambda: "server/console" not in [peer["name"] for peer in client.peers()])
        self.assertRaises(NotConnected, client.send_project, "server/console", self.here.path, queue=False)
        client.cancel(client.send_project("server/console", self.here.write({"oops": "secret"}).path)["id"])
        queued = client.send_project("server/console", self.here.write({"oops": None}).edit(1, "second").path)
        pc.start()
        self.assertLess(client.transfer(queued["id"], wait=PATIENCE_SECONDS)["bytes"], 4000)
        self.apply(queued, away)
        self.assertEqual(away.files(), self.here.files())
        eventually(lambda: not list(Home(self.laptop.home).outgoing_packs.iterdir()))

    def test_sends_that_crossed_still_merge_when_their_base_is_long_past(self):
        self.enterContext(mock.patch.multiple(cleaning, _RECENT_SENDS=1, _MOST_PACKS=0))
        self.apply(self.first, self.there)
        self.carry(self.there.edit(20, "desk 1"), self.here)
        back, out = self.send(self.there.edit(20, "desk 2"), self.here), self.send(self.here.edit(0, "2"), self.there)
        self.apply(back, self.here)
        self.apply(out, self.there)
        self.carry(self.here.edit(0, "laptop 3"), self.there.edit(20, "desk 3"))
        self.assertRegex(self.there.read("poem.txt"), "(?s)laptop 3.*desk 3")

    def test_two_sessions_send_at_once(self):
        with ThreadPoolExecutor() as pool:
            sends = list(pool.map(self.send, [self.here.edit(1, "second")] * 2, [self.there] * 2))
            list(pool.map(self.apply, sends, [self.there] * 2))
        self.assert_alike()

    def test_three_pcs(self):
        pc = BrokerProcess(self, "server").start()
        for other in (self.desk, self.laptop):
            pc.link_to(other)
            self.addCleanup(other.call, "unlink", pc="server")
        third = Folder(self.folder / "server", pc)
        self.apply(self.first, self.there)
        self.carry(self.there.edit(10, "desk"), third)
        self.apply(self.small(third.edit(20, "server"), self.here), self.here.edit(0, "second"))
        self.apply(self.small(self.here, self.there), self.there.edit(10, "desk again"))
        self.apply(self.small(self.there, third), third.edit(20, "server again"))
        self.assertRegex(third.read("poem.txt"), "(?s)second.*desk again.*server again")

    def test_old_versions_do_not_pile_up(self):
        self.enterContext(mock.patch.multiple(cleaning, _RECENT_SENDS=1, _SLACK_BYTES=0))
        self.enterContext(mock.patch("agentbridge.projects.applying.UNDOABLE", 1))
        sends = []
        for round in range(16):
            source, target = (self.there, self.here) if round % 2 else (self.here, self.there)
            sent = self.send(source.write({"bulk.bin": random.Random(round).randbytes(BULK)}), target)
            self.apply(sent, target)
            sends.append(sent)
        self.assertEqual(self.apply(sends[2], self.there)["changed"], [])
        self.assert_alike()
        for pc in (self.desk, self.laptop):
            self.assertLess(size_of(pc.home / "projects" / "stores"), 11 * BULK)
        self.assertEqual(self.apply(sent, target, undo=True)["changed"], ["bulk.bin"])
