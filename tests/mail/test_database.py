"""Nothing is acknowledged that is not on disk, and a bad database says so."""

import contextlib
import sqlite3
import threading

from agentbridge import limits
from tests.support.brokers import BrokerCase, later
from tests.support.stranger import Stranger, new_id


class DurabilityTests(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.node = await self.pc("desk"), Stranger(self)
        self.wire = await self.node.dial(self.desk)

    def sql(self, statement):
        return self.desk._database.run(lambda db: db.execute(statement).fetchall())

    @contextlib.contextmanager
    def slow_disk(self):
        """No later job commits until this ends."""
        done = threading.Event()
        self.desk._database.run(lambda _: done.wait())
        try:
            yield
        finally:
            done.set()

    async def test_commits_are_synced(self):
        self.assertEqual(await self.sql("PRAGMA journal_mode") + await self.sql("PRAGMA synchronous"), [("wal",), (2,)])

    async def test_nobody_hears_of_a_message_before_the_commit(self):
        rid = new_id()
        with self.slow_disk():
            sending = later(self.desk.say("node/codex-app", "out"))
            self.wire.send({"type": "send", "rid": rid, "message": self.node.message("in")})
            await self.wire.sync()
            self.assertNotIn(rid, [each["rid"] for each in self.wire.got("result")])
            self.assertEqual(self.wire.got("send"), [])
        self.assertEqual((await self.wire.next("result"))["rid"], rid)
        record = await self.wire.next("send")
        with self.slow_disk():
            self.wire.answer(record, error="no")
            await self.wire.sync()
            self.assertNoResult(sending)
        await self.refused(sending, "refused")

    async def test_a_pc_that_outruns_the_disk_is_made_to_wait_and_loses_nothing(self):
        self.patch(limits, "UNANSWERED_BYTES", limits.MIB)
        link = self.desk._network.switchboard.links[self.node.id]
        bodies = [f"{number} \N{GRINNING FACE}" + "x" * 20_000 for number in range(40)]
        with self.slow_disk():
            for body in bodies:
                self.wire.send({"type": "send", "rid": new_id(), "message": self.node.message(body)})
            # They are 800 kB on the wire, and four times that in memory.
            await self.until(lambda: "unanswered" in link._holds)
        for _ in bodies:
            await self.wire.next("result")
        self.assertEqual(await self.desk.bodies(), bodies)

    async def test_a_full_disk_refuses_mail_and_gives_no_path_away(self):
        await self.sql("PRAGMA max_page_count = 1")
        await self.refused(self.desk.say("console", "x" * 100_000), "disk is full", "free space")
        asking = {"type": "send", "message": self.node.message("x" * 100_000)}
        error = (await self.wire.ask(asking))["error"]
        self.assertIn("cannot store anything", error)
        self.assertNotIn(str(self.desk.home.path), error)
        await self.sql("PRAGMA max_page_count = 100000")
        self.assertTrue((await self.wire.ask(asking))["delivered"])
        self.assertEqual(len(await self.desk.mail()), 1)


class DamageTests(BrokerCase):
    async def restarted_with(self, change):
        desk = await self.pc("desk")
        await desk.say("console", "private words")
        await desk.stop()
        change(desk.home.database)
        return await desk.start()

    async def assert_stops_only_mail(self, desk, words):
        self.assertNotIn("private", await self.refused(desk.mail(), words))
        before = desk.home.database.read_bytes()
        await self.refused(desk.say("console", "more"), words)
        (problem,) = (await desk.status())["problems"]
        self.assertIn(words, problem)
        self.assertRegex((await desk.session()).name, "^claude-app-[0-9a-f]{4}$")
        await Stranger(self).dial(desk)
        await desk.stop()
        self.assertEqual(desk.home.database.read_bytes(), before)

    async def test_not_a_database(self):
        desk = await self.restarted_with(lambda path: path.write_bytes(b"something else" * 100))
        await self.assert_stops_only_mail(desk, "is damaged")

    async def test_damage_that_shows_only_on_reading(self):
        desk = await self.restarted_with(
            lambda path: path.write_bytes(path.read_bytes().replace(b"words", b"\xff" * 5))
        )
        await self.assert_stops_only_mail(desk, "is damaged")

    async def test_a_newer_format(self):
        def upgrade(path):
            with contextlib.closing(sqlite3.connect(path)) as db:
                db.execute("PRAGMA user_version = 99")

        await self.assert_stops_only_mail(await self.restarted_with(upgrade), "newer agent-bridge")
