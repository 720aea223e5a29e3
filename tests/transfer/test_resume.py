"""Transfers that outlive their link, their broker or their session, and transfers that are ended."""

import shutil

from agentbridge.limits import CHUNK_BYTES
from tests.transfer.support import Gate, files_in, in_both_dialects, read_tree


class Resume:
    async def interrupted(self, **options):
        """A transfer that is part done, and held there."""
        self.gate = Gate(self)
        self.transfer = await self.send(**options)
        self.safe = await self.halfway(self.transfer)
        self.written = self.count_written()

    async def resumes(self, sent_again=0, tree=None):
        self.gate.open()
        await self.reconnected(self.laptop, self.desk)
        await self.arrives(self.transfer, tree)
        size = sum(len(content or b"") for content in self.tree.values())
        self.assertEqual(sum(self.written), size - self.safe + sent_again)

    def part(self):
        (part,) = (self.desk.home.transfers / self.transfer).glob("*.part")
        return part

    async def test_after_a_drop_nothing_acknowledged_is_sent_again(self):
        await self.interrupted()
        self.cut_link()
        self.assertEqual((await self.progress(self.desk, self.transfer))["waitingFor"], "laptop to connect")
        await self.resumes()

    async def test_after_both_brokers_restart(self):
        await self.interrupted()
        await self.desk.restart()
        await self.laptop.restart()
        await self.resumes()

    async def test_a_damaged_chunk_and_all_after_it_are_sent_again(self):
        await self.interrupted()
        await self.desk.stop()
        with self.part().open("r+b") as file:
            file.seek(-1, 2)
            file.write(b"damage, and a tail that was never acknowledged")
        await self.desk.start()
        await self.resumes(sent_again=CHUNK_BYTES)

    async def test_a_backup_by_hard_links_is_not_taken_for_publication(self):
        await self.interrupted()
        self.cut_link()
        (self.desk.folder / "backup").hardlink_to(self.part())
        await self.resumes()

    async def test_a_lost_last_answer_is_made_good_though_the_recipient_has_left(self):
        recipient = await self.desk.session("reader")
        await self.until(lambda: self.laptop.sees("desk/reader"))

        async def cut_and_leave(_):
            self.cut_link()
            self.desk.leave(recipient)

        self.desk._transfers._shop.ledger.on_end.append(cut_and_leave)
        id = await self.send(to="desk/reader")
        await self.reaches(self.laptop, id, "paused")
        await self.reconnected(self.laptop, self.desk)
        await self.arrives(id)

    async def test_a_lost_journal_costs_only_time(self):
        await self.interrupted()
        await self.desk.stop()
        (self.desk.home.transfers / self.transfer / "journal").write_bytes(b"\0" * 101)
        await self.desk.start()
        await self.resumes(sent_again=self.safe)

    async def test_published_files_may_have_been_moved_away(self):
        await self.interrupted()
        self.cut_link()
        shutil.move(self.inbox(self.transfer), self.desk.folder / "taken")
        await self.resumes(tree={path: data for path, data in self.tree.items() if path != "app/a-note.txt"})

    async def test_it_goes_on_in_the_other_dialect(self):
        await self.interrupted()
        for pc in self.desk, self.laptop:
            await pc.configure({"bulk": not dict(self.network)["bulk"]})
        await self.resumes(sent_again=self.safe - len(self.tree["app/a-note.txt"]))

    async def test_a_changed_source_fails_it_by_name(self):
        await self.interrupted()
        await self.laptop.stop()
        (self.source / "app/big.bin").write_bytes(self.tree["app/big.bin"][::-1])
        self.gate.open()
        await self.laptop.start()
        await self.fails(self.transfer, f"{self.source}/app/big.bin changed")
        self.assertNotIn(str(self.source), await self.fails(self.transfer, "app/big.bin", pc=self.desk))
        self.assertEqual(files_in(self.inbox(self.transfer)), ["app/a-note.txt"])

    async def test_it_waits_for_sessions_of_the_same_name_and_kind(self):
        sender, recipient = await self.laptop.session("author"), await self.desk.session("reader")
        await self.until(lambda: self.laptop.sees("desk/reader"))
        await self.interrupted(session=sender, to="desk/reader")
        self.laptop.leave(sender)
        self.desk.leave(recipient)
        self.cut_link()
        self.gate.open()
        await self.reconnected(self.laptop, self.desk)
        for pc, name, address in [(self.desk, "reader", "desk/reader"), (self.laptop, "author", "author")]:
            namesake = await pc.session(name, agent="codex")
            await self.laptop.verify("desk")
            self.clock.advance(1)
            self.assertEqual(
                (await self.progress(self.laptop, self.transfer))["waitingFor"], f"{address} to come online"
            )
            pc.leave(namesake)
            await pc.session(name)
        await self.laptop.verify("desk")
        self.clock.advance(1)
        await self.resumes()

    async def ends_as_cancelled(self):
        for pc in self.desk, self.laptop:
            await self.reaches(pc, self.transfer, "cancelled")
            self.assertEqual(await pc.cancel(self.transfer), {"id": self.transfer, "cancelled": True})
            await self.until(lambda pc=pc: not pc._transfers._shop.ledger._slots)
        self.assertEqual(files_in(self.inbox(self.transfer)), ["app/a-note.txt"])
        self.assertTrue(self.part().exists())

    async def test_the_sender_cancels(self):
        await self.interrupted()
        await self.laptop.cancel(f" {self.transfer.upper()} ")
        await self.ends_as_cancelled()

    async def test_a_cancel_is_kept_while_networking_is_off_and_across_a_restart(self):
        await self.interrupted()
        await self.desk.configure({"enabled": False})
        await self.desk.cancel(self.transfer)
        await self.desk.restart()
        await self.desk.configure({"enabled": True})
        await self.reconnected(self.laptop, self.desk)
        await self.ends_as_cancelled()

    async def test_a_finished_transfer_cannot_be_cancelled(self):
        id = await self.send()
        await self.arrives(id)
        self.assertFalse((await self.laptop.cancel(id))["cancelled"])
        self.assertEqual(read_tree(self.inbox(id)), self.tree)

    async def test_unlinking_ends_it(self):
        await self.interrupted()
        await self.desk.unlink("laptop")
        await self.laptop.unlink("desk")
        await self.fails(self.transfer, "laptop was unlinked", pc=self.desk)
        await self.fails(self.transfer, "desk was unlinked")


ResumeBulkTests, ResumeStreamTests = in_both_dialects(Resume)
