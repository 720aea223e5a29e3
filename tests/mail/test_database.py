"""Nothing is acknowledged that is not on disk, and a bad database says so."""

import contextlib
import shutil
import sqlite3
import subprocess
import threading

from agentbridge import limits
from tests.mail.disks import locked, sql
from tests.support.brokers import BrokerCase, later
from tests.support.means import windows_lacks
from tests.support.processes import delete_in_use
from tests.support.stranger import Stranger, new_id


class DurabilityTests(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.node = await self.pc("desk"), Stranger(self)
        self.wire = await self.node.dial(self.desk)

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
        self.assertEqual(
            await sql(self.desk, "PRAGMA journal_mode") + await sql(self.desk, "PRAGMA synchronous"), [("wal",), (2,)]
        )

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
        await sql(self.desk, "PRAGMA max_page_count = 1")
        await self.refused(self.desk.say("console", "x" * 100_000), "disk is full", "free space")
        asking = {"type": "send", "message": self.node.message("x" * 100_000)}
        error = (await self.wire.ask(asking))["error"]
        self.assertIn("cannot store anything", error)
        self.assertNotIn(str(self.desk.home.path), error)
        await sql(self.desk, "PRAGMA max_page_count = 100000")
        self.assertTrue((await self.wire.ask(asking))["delivered"])
        self.assertEqual(len(await self.desk.mail()), 1)

    async def test_mail_is_read_while_none_can_be_stored_and_the_fault_ends_by_itself(self):
        await self.desk.say("console", "before")
        with locked(self, self.desk):
            with self.slow_disk():
                writing, reading = later(self.desk.say("console", "during")), later(self.desk.bodies())
            await self.refused(writing, "database is locked")
            self.assertEqual(await reading, ["before"])
            self.assertEqual(len((await self.desk.status())["problems"]), 1)

        async def is_well():
            return not (await self.desk.status())["problems"]

        await self.until(is_well, step=limits.TICK_SECONDS)


class ReplacedTests(BrokerCase):
    """A home that is deleted or restored under its broker."""

    async def setUp(self):
        super().setUp()
        windows_lacks("a way to delete open files")
        self.desk = await self.pc("desk")
        self.home, self.backup = self.desk.home, self.desk.folder / "backup"
        await self.desk.say("console", "backed up")
        await self.desk.stop()
        shutil.copytree(self.home.path, self.backup)
        await self.desk.start()
        await self.desk.say("console", "x" * 200_000)
        await self.desk.restart()
        self.node = Stranger(self)
        self.wire = await self.node.dial(self.desk)
        await self.desk.say("console", "in the log")

    async def assert_noticed(self):
        self.assertIn("error", await self.wire.ask({"type": "send", "message": self.node.message()}))
        await self.refused(self.desk.say("console", "lost"), "deleted or replaced")
        self.assertTrue(self.desk.home_is_lost)

    async def assert_restored(self):
        await self.assert_noticed()
        await self.desk.restart()
        self.assertEqual(await self.desk.bodies(), ["backed up"])
        self.assertEqual(await sql(self.desk, "PRAGMA integrity_check"), [("ok",)])

    async def test_deleted(self):
        delete_in_use(self.home.path)
        await self.assert_noticed()

    async def test_an_idle_broker_notices_too(self):
        self.home.path.rename(self.desk.folder / "moved")
        await self.until(lambda: self.desk.home_is_lost, step=limits.TICK_SECONDS)

    async def test_restored_whole(self):
        delete_in_use(self.home.path)
        shutil.copytree(self.backup, self.home.path)
        await self.assert_restored()

    async def test_the_database_alone_is_moved_into_place(self):
        (self.backup / self.home.database.name).replace(self.home.database)
        await self.assert_restored()

    async def test_the_database_alone_is_copied_over(self):
        subprocess.run(["cp", self.backup / self.home.database.name, self.home.database], check=True)
        await self.assert_restored()

    async def test_the_database_may_be_a_link_to_another_disk(self):
        await self.desk.stop()
        self.home.database.symlink_to(self.home.database.rename(self.backup / "moved.db"))
        await self.desk.start()
        self.assertEqual((await self.desk.say("console", "still here"))["state"], "delivered")

    async def test_another_program_may_read_write_and_back_up(self):
        with contextlib.closing(sqlite3.connect(self.home.database)) as db:
            db.executescript("CREATE TABLE notes (x); PRAGMA wal_checkpoint(TRUNCATE)")
            db.execute("VACUUM INTO ?", [str(self.backup / "copy")])
        self.assertEqual((await self.desk.say("console", "still here"))["state"], "delivered")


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
