"""Sources that are written to while they are being sent."""

import os

from agentbridge.limits import MIB
from agentbridge.transfer.engine import inventory
from tests.transfer.support import Gate, TransferCase, files_in, noise, write_tree


class ChangingSourceTests(TransferCase):
    async def halfway_through_big(self):
        self.gate = Gate(self)
        self.big = self.source / "app/big.bin"
        id = await self.send()
        await self.halfway(id)
        return id

    async def test_an_overwrite_that_keeps_size_and_time_never_arrives_torn(self):
        id = await self.halfway_through_big()
        facts = self.big.stat()
        with self.big.open("r+b") as file:
            for place in MIB // 8, 2 * MIB:
                file.seek(place)
                file.write(b"new")
        os.utime(self.big, ns=(facts.st_atime_ns, facts.st_mtime_ns))
        self.gate.open()
        await self.fails(id, "big.bin changed")
        self.assertEqual(files_in(self.inbox(id)), ["app/a-note.txt"])

    async def test_files_that_grow_go_as_they_stood_whether_begun_or_not(self):
        id = await self.halfway_through_big()
        for name in "big.bin", "empty.txt", "nested/one-chunk.bin":
            with (self.source / "app" / name).open("ab") as file:
                file.write(b"another line\n")
        self.gate.open()
        await self.arrives(id)

    async def test_a_file_that_was_rewritten_longer_is_not_sent_cut_short(self):
        id = await self.halfway_through_big()
        (self.source / "app/empty.txt").write_bytes(b"a first line")
        (self.source / "app/nested/one-chunk.bin").write_bytes(noise(MIB))
        self.gate.open()
        await self.fails(id, "one-chunk.bin changed")

    async def test_a_touch_fails_nothing_even_without_a_sample(self):
        self.patch(inventory, "_SAMPLED_FILES", 0)
        id = await self.halfway_through_big()
        os.utime(self.big, (1, 1))
        self.gate.open()
        await self.arrives(id)

    async def test_a_file_saved_again_with_the_same_content_goes(self):
        id = await self.halfway_through_big()
        write_tree(self.source, {"copy": self.tree["app/big.bin"]})
        os.replace(self.source / "copy", self.big)
        self.gate.open()
        await self.arrives(id)

    async def test_a_file_that_has_arrived_may_be_deleted_before_a_resume(self):
        id = await self.halfway_through_big()
        self.cut_link()
        (self.source / "app/a-note.txt").unlink()
        self.gate.open()
        await self.reconnected(self.laptop, self.desk)
        await self.arrives(id)

    async def test_times_travel(self):
        times = {"app/a-note.txt": 1_700_000_000_123_456_000, "app/big.bin": 10**18, "app/empty.txt": 2 * 10**18}
        for path, time in times.items():
            os.utime(self.source / path, ns=(time, time))
        id = await self.send()
        await self.arrives(id)
        self.assertEqual({path: (self.inbox(id) / path).stat().st_mtime_ns for path in times}, times)
