"""Freeing the disk of old transfers, and starting with many of them."""

import os
import time

from agentbridge import limits
from agentbridge.transfer import cleaning
from agentbridge.transfer.statefiles import StateFiles
from tests.transfer.support import Gate, TransferCase, read_tree, write_tree


class CleaningTests(TransferCase):
    async def test_it_spares_live_transfers_and_the_inbox_unless_asked(self):
        done = await self.send()
        await self.arrives(done)
        Gate(self)
        live = await self.send()
        await self.halfway(live)
        self.wall_step += 3600
        self.assertEqual((await self.desk.clean(0))["transfers"]["count"], 1)
        self.assertEqual(len((await self.desk.transfers())["transfers"]), 2)
        await self.desk.clean(0, apply=True)
        self.assertEqual({path.stem for path in self.desk.home.transfers.iterdir()}, {live})
        self.assertEqual([each["id"] for each in (await self.desk.transfers())["transfers"]], [live])
        self.assertEqual(read_tree(self.inbox(done)), self.tree)
        await self.desk.clean(0, inbox=True, apply=True)
        self.assertEqual([path.name for path in self.desk.home.inbox.iterdir()], [live])

    async def test_an_old_folder_with_anything_new_in_it_stays(self):
        self.wall_step = -3600
        untouched, added_to, copied_over = ids = [await self.send() for _ in range(3)]
        for id in ids:
            await self.arrives(id)
        await self.desk.stop()
        marker = self.source / "marker"
        marker.touch()
        began = marker.stat().st_mtime
        # The disk's clock moves in steps.
        await self.until(lambda: marker.touch() or marker.stat().st_mtime > began + 0.005)
        write_tree(self.inbox(added_to), {"app/nested/results.csv": b"made today"})
        overwritten = self.inbox(copied_over) / "app/a-note.txt"
        if os.name == "nt":
            # Windows keeps no time of last change, only one of making.
            overwritten.unlink()
        overwritten.write_bytes(b"copied today, with an old time")
        os.utime(overwritten, (time.time() - 7200,) * 2)
        cleaned = cleaning.clean(self.desk.home, 1000 * began + 2, inbox=True, apply=True)
        self.assertEqual((cleaned["transfers"]["count"], cleaned["inbox"]["count"]), (3, 1))
        self.assertEqual([self.inbox(id).exists() for id in (untouched, added_to, copied_over)], [False, True, True])

    async def test_a_start_reads_only_the_newest_and_the_rest_are_found_when_asked_for(self):
        self.patch(limits, "HISTORY_SHOWN", 2)
        ids = []
        for _ in range(5):
            ids.append(await self.send("app/a-note.txt"))
            await self.arrives(ids[-1], {"a-note.txt": b"first\n"})
        read, seen = StateFiles.read, []
        self.patch(StateFiles, "read", lambda files, id: seen.append(id) or read(files, id))
        await self.desk.restart()
        self.assertEqual(seen, ids[-2:])
        self.assertEqual((await self.desk.transfer(ids[0].upper()))["status"], "completed")
