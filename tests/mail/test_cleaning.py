"""Freeing the space of old mail."""

import os

from agentbridge import database_file, limits
from agentbridge.mail.sql import cleaning
from tests.mail.disks import fill, mount_small_disk, sql
from tests.support.brokers import BrokerCase, later
from tests.support.stranger import Stranger
from tests.upgrade.test_migrations import write_format_1

DAY = 24 * 3600


def text(size):
    return os.urandom(size // 2).hex()


class CleaningTests(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk = await self.pc("desk")
        self.path = self.desk.home.database

    async def read_long_ago(self, bodies):
        sent = [await each for each in [later(self.desk.say("console", body)) for body in bodies]]
        await self.desk.mark_read(self.desk.console, [each["id"] for each in sent])
        await self.desk.history(self.desk.console)
        await self.desk.say("console", "old and unread")
        self.clock.advance(31 * DAY)
        await self.desk.unread(self.desk.console)

    async def assert_sound(self):
        self.assertEqual(await sql(self.desk, "PRAGMA integrity_check"), [("ok",)])
        await self.desk.say("console", "new")
        self.assertEqual(await self.desk.bodies(), ["old and unread", "new"])
        self.assertEqual(await sql(self.desk, "SELECT count FROM backlog"), [(2,), (2,)])

    async def test_frees_only_old_mail_that_is_done_with_and_still_knows_its_ids(self):
        node = Stranger(self)
        wire, old = await node.dial(self.desk), node.message("secret " * 20_000)
        await wire.ask({"type": "send", "message": old})
        await self.desk.mark_read(self.desk.console, [old["id"]])
        read_today = await self.desk.say("console", "old, and read today")
        await self.read_long_ago([])
        await self.desk.mark_read(self.desk.console, [read_today["id"]])

        for apply in (False, True):
            self.assertEqual((await self.desk.clean(apply=apply))["messages"], {"count": 1, "bytes": 140_000})

        self.assertEqual((await self.desk.clean())["messages"], {"count": 0, "bytes": 0})
        self.assertNotIn("error", await wire.ask({"type": "send", "message": old}))
        await self.desk.say("console", "reply", reply_to=old["id"])
        self.assertEqual(await self.desk.bodies(), ["old and unread", "reply"])
        # Reading its files would cost this process SQLite's locks on them.
        await self.desk.stop()
        self.assertNotIn(b"secret", b"".join(path.read_bytes() for path in self.desk.home.path.glob("*.db*")))

    async def test_the_file_shrinks_in_steps_and_mail_goes_on_between_them(self):
        self.patch(cleaning, "_QUICK_REWRITE_BYTES", 0)
        self.patch(cleaning, "_STEP_MESSAGES", 32)
        await self.read_long_ago([text(3000) for _ in range(300)])
        before = database_file.size_of(self.path)
        cleaned = later(self.desk.clean(apply=True))
        while not await sql(self.desk, "SELECT 1 FROM messages WHERE body IS NULL"):
            self.assertNoResult(cleaned)
        await self.desk.unread(self.desk.console)
        self.assertNoResult(cleaned)
        self.assertEqual((await cleaned)["messages"], {"count": 300, "bytes": 900_000})
        self.assertLess(database_file.size_of(self.path), min(before / 4, 500_000))
        await self.assert_sound()

    async def on_a_full_disk(self, clean):
        await self.desk.stop()
        mount_small_disk(self, self.desk.home.path, 48)
        await self.desk.start()
        await self.read_long_ago([text(20_000) for _ in range(150)])
        self.assertEqual(await clean(), {"count": 150, "bytes": 3_000_000})
        self.assertLess(self.path.stat().st_size, limits.MIB)
        await self.assert_sound()

    async def test_on_a_full_disk_with_a_broker(self):
        async def clean():
            fill(self.desk.home.path)
            return (await self.desk.clean(apply=True))["messages"]

        await self.on_a_full_disk(clean)

    async def test_on_a_disk_that_fills_just_after_a_young_database_has_grown(self):
        await self.desk.stop()
        mount_small_disk(self, self.desk.home.path, 48)
        await self.desk.start()
        for _ in range(8):
            await self.desk.say("console", text(100_000))
        await self.desk.mark_all_read(self.desk.console)
        fill(self.desk.home.path)
        self.wall_step += 1
        cleaned = await self.desk.clean(older_than_days=0, apply=True)
        self.assertEqual(cleaned["messages"], {"count": 8, "bytes": 800_000})

    async def test_on_a_full_disk_with_no_broker(self):
        async def clean():
            await self.desk.stop()
            fill(self.desk.home.path)
            results = [cleaning.without_broker(self.path, self.runtime.now(), None, apply=x) for x in (False, True)]
            await self.desk.start()
            self.assertEqual(*results)
            return results[0]

        await self.on_a_full_disk(clean)

    async def test_a_large_file_of_format_1_keeps_its_size_until_no_broker_runs(self):
        self.patch(cleaning, "_QUICK_REWRITE_BYTES", 0)
        await self.desk.stop()
        self.path.unlink()
        write_format_1(self.path, [text(3000) for _ in range(300)], waiting=0)
        await self.desk.start()
        self.assertGreater((await self.desk.clean(apply=True))["messages"]["unusedBytes"], 900_000)
        await self.desk.stop()
        cleaning.without_broker(self.path, 0, None, apply=True)
        self.assertLess(self.path.stat().st_size, 300_000)

    async def test_a_file_of_format_1_has_no_reserve_and_needs_little_room(self):
        await self.desk.stop()
        for path in self.desk.home.path.glob("agentbridge.[dr]*"):
            path.unlink()
        write_format_1(self.path, [text(100_000) for _ in range(100)], waiting=0)
        mount_small_disk(self, self.desk.home.path, 16)
        hog = fill(self.desk.home.path)
        os.truncate(hog, hog.stat().st_size - limits.MIB)
        result = cleaning.without_broker(self.path, self.runtime.now(), None, apply=True)
        self.assertEqual(result, {"count": 100, "bytes": 10_000_000})
        self.assertLess(self.path.stat().st_size, 300_000)

    async def test_a_database_that_cannot_be_used_does_not_keep_files_from_going(self):
        await self.desk.stop()
        self.path.write_bytes(b"something else" * 100)
        self.assertIn("is damaged", cleaning.without_broker(self.path, 0, None, apply=True)["error"])
        result = await (await self.desk.start()).clean(inbox=True, apply=True)
        self.assertEqual(("is damaged" in result["messages"]["error"], result["inbox"]["count"]), (True, 0))
