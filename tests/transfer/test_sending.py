"""Whole transfers between two PCs, their limits and their notices."""

import shutil
import threading

from twisted.internet.defer import Deferred

from agentbridge import limits
from agentbridge.transfer.dialects.bulk import _pages
from agentbridge.transfer.engine.reader import Reader
from agentbridge.transfer.engine.space import Space
from agentbridge.transfer.engine.staging import Staging
from agentbridge.transfer.faults import Fault
from agentbridge.wire.files import Fetch
from agentbridge.wire.framing import encode
from tests.support.means import ON_WINDOWS, windows_lacks
from tests.transfer.support import Gate, TransferCase, files_in, in_both_dialects, noise, read_tree, write_tree


class Sending:
    async def test_a_folder_arrives_whole_and_private(self):
        id = await self.send()
        await self.arrives(id)
        modes = {path.stat().st_mode & 0o777 for path in self.inbox(id).rglob("*")}
        if not ON_WINDOWS:
            self.assertEqual(modes, {0o600, 0o700})
        size = sum(len(content or b"") for content in self.tree.values())
        totals = {"bytes": size, "totalBytes": size, "files": 5, "totalFiles": 5, "percent": 100}
        for pc, peer in [(self.laptop, "desk/console"), (self.desk, "laptop/console")]:
            progress = await self.progress(pc, id)
            self.assertEqual(progress, progress | totals | {"peer": peer})

    async def test_each_end_gets_one_outcome_and_only_the_newest_progress(self):
        gate = Gate(self)
        id = await self.send()
        self.clock.advance(1)
        safe = await self.halfway(id)
        self.clock.advance(1)
        (progress,) = (await self.laptop.inbox(self.laptop.console))["messages"]
        self.assertEqual((progress["conversationId"], progress["quiet"]), (f"files-progress-{id}", True))
        self.assertIn(f"· {safe} / ", progress["body"])
        gate.open()
        await self.arrives(id)
        (received,) = (await self.desk.inbox(self.desk.console))["messages"]
        self.assertEqual((received["conversationId"], received["from"]["name"]), (id, "laptop/console"))
        self.assertTrue(received["body"].endswith(f"completed · {id} · {self.inbox(id)}"))
        await self.laptop.restart()
        self.clock.advance(1)
        self.assertEqual(len((await self.laptop.inbox(self.laptop.console))["messages"]), 1)

    async def test_a_script_may_leave_as_soon_as_it_has_asked(self):
        script = await self.laptop.session("script")
        id = await self.send(session=script)
        self.laptop.leave(script)
        await self.arrives(id)

    async def test_each_side_enforces_its_own_size_limit(self):
        for pc, words in [(self.desk, "desk says: transfer exceeds size limit"), (self.laptop, "at most 1,000")]:
            await pc.configure({"maxTransferBytes": 1000})
            id = await self.send()
            await self.fails(id, words, "maxTransferBytes")
            self.assertFalse(self.inbox(id).exists())

    async def test_a_file_damaged_on_disk_is_never_published(self):
        gate = Gate(self)
        id = await self.send()
        await self.halfway(id)
        (part,) = (self.desk.home.transfers / id).glob("*.part")
        with part.open("r+b") as file:
            file.write(b"damage")
        gate.open()
        await self.fails(id, "big.bin did not match its checksum", pc=self.desk)
        await self.fails(id, "file checksum mismatch")
        self.assertEqual(files_in(self.inbox(id)), ["app/a-note.txt"])

    async def test_a_file_in_the_inbox_is_never_overwritten(self):
        gate = Gate(self)
        id = await self.send()
        await self.halfway(id)
        (self.inbox(id) / "app/big.bin").write_bytes(b"mine")
        gate.open()
        await self.fails(id, "already exists")
        self.assertEqual((self.inbox(id) / "app/big.bin").read_bytes(), b"mine")

    async def test_a_link_in_the_inbox_is_not_followed(self):
        gate = Gate(self)
        id = await self.send()
        await self.halfway(id)
        elsewhere = write_tree(self.desk.folder, {"elsewhere": None}) / "elsewhere"
        (self.inbox(id) / "app/nested").rmdir()
        (self.inbox(id) / "app/nested").symlink_to(elsewhere)
        gate.open()
        error = await self.fails(id)
        self.assertEqual(read_tree(elsewhere), {})
        self.assertNotIn(str(self.desk.folder), error)

    async def test_a_stuck_disk_stops_the_reading_of_sources(self):
        with (self.source / "huge").open("wb") as file:
            file.truncate(200 * limits.MIB)
        unstick, write, read, taken = threading.Event(), Staging.write, Reader.read, []
        self.addCleanup(unstick.set)
        self.patch(Staging, "write", lambda *args: unstick.wait() and write(*args))
        self.patch(Reader, "read", lambda reader, most: taken.append(most) or read(reader, most))
        id = await self.send("huge")
        await self.until(lambda: sum(taken) >= 2 * limits.MIB)
        for _ in range(20):
            await self.laptop.verify("desk")
        self.assertLess(sum(taken), 8 * limits.MIB)
        self.assertEqual((await self.progress(self.laptop, id))["bytes"], 0)
        unstick.set()
        await self.laptop.cancel(id)

    async def test_a_fifth_waits_at_the_sender(self):
        gate = Gate(self)
        ids = [await self.send() for _ in range(5)]
        for id in ids[:4]:
            await self.reaches(self.laptop, id, "running")
        fifth = await self.progress(self.laptop, ids[4])
        self.assertEqual((fifth["status"], fifth["waitingFor"]), ("queued", "one of the transfers here to end"))
        await self.laptop.cancel(ids.pop(0))
        gate.open()
        for id in ids:
            await self.arrives(id, step=0.01)

    async def test_four_each_way_do_not_deadlock(self):
        gate = Gate(self)
        out = [await self.send() for _ in range(4)]
        back = [await self.send(to="laptop/console", sender=self.desk) for _ in range(4)]
        gate.open()
        for id in out + back:
            await self.reaches(self.laptop, id, "completed", step=0.02)

    async def test_a_sender_that_goes_quiet_gives_up_its_slot_and_can_come_back(self):
        gate = Gate(self)
        id = await self.send()
        await self.halfway(id)
        for _ in range(limits.IDLE_TRANSFER_SECONDS):
            self.clock.advance(1)
            await self.laptop.verify("desk")
        self.assertEqual((await self.progress(self.desk, id))["status"], "paused")
        service = self.desk.transfer_service
        self.assertEqual((len(service.slots), service.space.reserved), (0, {}))
        gate.open()
        await self.arrives(id)

    async def test_a_quiet_one_too_many_is_closed_and_offered_again(self):
        gate = Gate(self)
        self.patch(limits, "ACTIVE_TRANSFERS", 2)
        ids = [await self.send(), await self.send()]
        for id in ids:
            await self.halfway(id)
        self.patch(limits, "ACTIVE_TRANSFERS", 1)
        for _ in range(limits.IDLE_TRANSFER_SECONDS):
            self.clock.advance(1)
            await self.laptop.verify("desk")
        recover, reopened = Staging.recover, []
        self.patch(Staging, "recover", lambda staging: reopened.append(staging) or recover(staging))
        self.patch(limits, "ACTIVE_TRANSFERS", 2)
        gate.open()
        for id in ids:
            await self.arrives(id, step=0.02)
        self.assertEqual(len(reopened), 1)


SendingBulkTests, SendingStreamTests = in_both_dialects(Sending)


class NodeRulesTests(TransferCase):
    network = (("bulk", False),)

    async def test_the_recipient_must_be_online(self):
        await self.refused(self.send(to="desk/nobody"), "desk/nobody is not online", "desk/console")

    async def test_all_transfers_together_stay_within_what_a_node_broker_queues(self):
        write_tree(self.source, {f"many/{number}": b"x" for number in range(100)})
        unstick, write, channel = threading.Event(), Staging.write, self.laptop.transfer_service.channel
        self.addCleanup(unstick.set)
        self.patch(Staging, "write", lambda *args: unstick.wait() and write(*args))
        for _ in range(4):
            await self.reaches(self.laptop, await self.send("many"), "running")
        self.desk.transfer_service.channel.serve("fetch", Fetch, lambda *_: Deferred())
        for _ in range(20):
            await self.laptop.fetch_files(self.laptop.console, "desk/console", ["anything"])
        self.assertEqual(channel.open_requests, 64)


class BoundsTests(TransferCase):
    async def test_only_the_bulk_dialect_takes_more_than_4096_entries_and_16_levels(self):
        deep = "/".join(["many", *"d" * 40])
        tree = {f"many/{number}": noise(number % 50) for number in range(4200)} | {f"{deep}/leaf": b"deep"}
        write_tree(self.source, tree)
        expected = {path: content for path, content in read_tree(self.source).items() if path.startswith("many")}
        await self.arrives(await self.send("many"), expected)
        await self.desk.configure({"bulk": False})
        await self.reconnected(self.laptop, self.desk)
        await self.fails(await self.send("many"), "at most 4,096 files and folders")

    async def test_unfinished_transfers_are_bounded_for_each_pc(self):
        self.patch(limits, "UNFINISHED_TRANSFERS_PER_PC", 2)
        Gate(self)
        await self.send()
        await self.send()
        await self.refused(self.send(), "2 transfers with that PC are unfinished")

    async def test_space_that_is_promised_to_one_transfer_is_not_given_to_another(self):
        windows_lacks("a truncate that leaves a hole, and would fill the disk")
        Gate(self)
        free = shutil.disk_usage(self.source).free
        for pc in self.desk, self.laptop:
            await pc.configure({"maxTransferBytes": 2 * free})
        with (self.source / "sparse").open("wb") as file:
            file.truncate(free * 2 // 3)
        await self.reaches(self.desk, await self.send("sparse"), "running")
        await self.fails(await self.send("sparse"), "insufficient free disk space")

    async def test_a_transfer_that_no_longer_fits_fails_alone(self):
        space, free = Space(self.source), shutil.disk_usage(self.source).free
        space.reserved |= {"elder": free // 2, "newcomer": 2 * free}
        space.require(0, "elder")
        self.assertRaises(Fault, space.require, 0, "newcomer")

    async def test_a_page_of_wide_characters_fits_in_a_record(self):
        paths = ["🙂" * 500] * 5000
        pages = [encode({"paths": paths[start:end]})[0] for start, end in _pages(paths)]
        self.assertLess(max(map(len, pages)), limits.RECORD_BYTES * 3 // 4)
        self.assertEqual(sum(page.decode().count("🙂") for page in pages), 500 * 5000)

    async def test_history_is_readable_with_networking_off(self):
        id = await self.send()
        await self.arrives(id)
        await self.desk.configure({"enabled": False})
        await self.desk.restart()
        self.assertEqual((await self.progress(self.desk, id))["status"], "completed")

    async def test_a_twentieth_of_the_disk_stays_free_within_bounds(self):
        floors = [limits.free_space_floor(gib * limits.GIB) for gib in (1, 20, 500)]
        self.assertEqual(floors, [64 * limits.MIB, limits.GIB, 2 * limits.GIB])
