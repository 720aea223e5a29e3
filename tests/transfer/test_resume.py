"""Transfers that outlive their link, their broker or their session, and transfers that are ended."""

import errno
import shutil

from agentbridge.limits import CHUNK_BYTES
from agentbridge.transfer import manifests
from agentbridge.transfer.engine import reader
from agentbridge.transfer.engine.staging import Staging
from agentbridge.transfer.statefiles import StateFiles
from tests.transfer.support import Gate, files_in, in_both_dialects, read_tree


def failing_once(work, error):
    errors = [error]

    def flawed(*arguments):
        if errors:
            raise errors.pop()
        return work(*arguments)

    return flawed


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

        write = StateFiles.write

        def cut_and_leave(files, transfer):
            write(files, transfer)
            if (transfer.direction, transfer.status) == ("receive", "completed"):
                self.runtime.reactor.callFromThread(self.cut_link)
                self.runtime.reactor.callFromThread(self.desk.leave, recipient)

        self.patch(StateFiles, "write", cut_and_leave)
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
        await self.fails(self.transfer, f"{self.source / 'app/big.bin'} changed")
        self.assertNotIn(str(self.source), await self.fails(self.transfer, "app/big.bin", pc=self.desk))
        self.assertEqual(files_in(self.inbox(self.transfer)), ["app/a-note.txt"])

    async def test_it_goes_on_though_the_script_that_sent_it_has_exited(self):
        script = await self.laptop.session("script")
        await self.interrupted(session=script)
        self.laptop.leave(script)
        self.cut_link()
        await self.resumes()

    async def test_its_progress_is_true_after_a_restart(self):
        await self.interrupted()
        state = self.desk.home.transfers / f"{self.transfer}.json"
        before_a_crash = state.read_bytes()
        for pc in self.desk, self.laptop:
            await pc.stop()
        state.write_bytes(before_a_crash)
        for pc, other in [(self.desk, "laptop"), (self.laptop, "desk")]:
            await pc.start()
            progress = await pc.transfer(self.transfer)
            expected = {"status": "paused", "bytes": self.safe, "files": 1, "waitingFor": f"{other} to connect"}
            self.assertEqual(progress, progress | expected)
            await pc.stop()

    async def test_a_moment_without_descriptors_at_either_end_only_pauses_it(self):
        await self.interrupted()
        for owner, name in [(reader, "open_to_read"), (Staging, "commit")]:
            self.patch(owner, name, failing_once(getattr(owner, name), OSError(errno.EMFILE, "Too many open files")))
        self.gate.open()
        await self.arrives(self.transfer, step=0.02)

    async def test_so_does_one_while_a_fetch_is_being_asked_for_and_offered(self):
        await self.laptop.configure({"fetchRoots": [str(self.source)]})
        id = (await self.desk.fetch_files(self.desk.console, "laptop/console", [str(self.source / "app")]))["id"]
        for owner, name in [(StateFiles, "write"), (manifests, "write")]:
            self.patch(owner, name, failing_once(getattr(owner, name), OSError(errno.EMFILE, "Too many open files")))
        await self.arrives(id, step=0.02)

    async def ends_as_cancelled(self):
        for pc in self.desk, self.laptop:
            await self.reaches(pc, self.transfer, "cancelled")
            self.assertEqual(await pc.cancel(self.transfer), {"id": self.transfer, "cancelled": True})
            await self.until(lambda pc=pc: not pc.transfer_service.slots)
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
