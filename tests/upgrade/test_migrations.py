"""An upgrade of the database happens whole or not at all."""

import contextlib
import sqlite3
import subprocess
import sys

from agentbridge import database_file, limits
from tests.mail.disks import fill, mount_small_disk
from tests.support.brokers import BrokerCase
from tests.support.processes import scratch_folder

KILLED_MIDWAY = """
import os, pathlib, sqlite3, sys
from agentbridge import database_file

def connect(path, real=sqlite3.connect):
    db = real(path)
    db.execute("PRAGMA cache_size = 1")
    db.set_trace_callback(lambda statement: "user_version =" in statement and os._exit(9))
    return db

sqlite3.connect = connect
database_file.connect(pathlib.Path(sys.argv[1]))
"""


def write_format_1(path, bodies, waiting=1):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        first = database_file.MIGRATIONS[0].read_text(encoding="utf-8")
        db.executescript(f"PRAGMA journal_mode = WAL; {first}; PRAGMA user_version = 1")
        db.executemany(
            """INSERT INTO messages VALUES (NULL, hex(randomblob(16)), '', '', NULL, 'console', 'console', 'other',
            'console', 'console', 'talk', NULL, 0, 1, 1, 1, 0, 'stored', NULL, 1, 0, NULL, length(?1), ?1)""",
            [[body] for body in bodies],
        )
        db.execute("UPDATE messages SET waiting = ?", [waiting])


def shape_of(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return database_file.pragma(db, "user_version"), db.execute("SELECT sql FROM sqlite_master").fetchall()


class MigrationTests(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk = await self.pc("desk")
        await self.desk.stop()
        self.path = self.desk.home.database
        self.path.unlink()
        self.bodies = [f"message {number}" * 10 for number in range(500)]
        write_format_1(self.path, self.bodies)
        self.before = shape_of(self.path)

    def test_the_numbers_have_no_gap_and_no_twin(self):
        numbers = [int(path.name.partition("-")[0]) for path in database_file.MIGRATIONS]
        self.assertEqual(numbers, list(range(1, len(numbers) + 1)))

    def test_one_that_fails_undoes_those_before_it(self):
        broken = scratch_folder(self) / "99-broken.sql"
        broken.write_text("NOT SQL")
        self.patch(database_file, "MIGRATIONS", [*database_file.MIGRATIONS, broken])
        error = self.assertRaises(sqlite3.Error, database_file.connect, self.path)
        self.assertNotIn("disk", database_file.explain(self.path, error))
        self.assertEqual(shape_of(self.path), self.before)

    async def test_a_kill_midway(self):
        self.assertEqual(subprocess.run([sys.executable, "-c", KILLED_MIDWAY, self.path]).returncode, 9)
        self.assertEqual(shape_of(self.path), self.before)
        self.assertTrue(database_file.upgrade_mark(self.path).exists())
        self.assertEqual(await (await self.desk.start()).bodies(), self.bodies)
        self.assertFalse(database_file.upgrade_mark(self.path).exists())

    async def test_a_full_disk_puts_it_off_until_there_is_room(self):
        mount_small_disk(self, self.desk.home.path, 8)
        spare = self.desk.home.path / "spare"
        spare.write_bytes(bytes(64 * limits.KIB))
        hog = fill(self.desk.home.path)
        spare.unlink()
        await self.desk.start()
        self.assertIn("disk is full", (await self.desk.status())["problems"][0])
        await self.refused(self.desk.mail(), "disk is full")
        hog.unlink()
        self.assertEqual((await self.desk.bodies(), (await self.desk.status())["problems"]), (self.bodies, []))
