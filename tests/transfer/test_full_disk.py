"""A disk that really fills."""

import contextlib
import subprocess

from agentbridge import limits
from agentbridge.transfer.engine.space import Space
from tests.support.means import require, windows_lacks
from tests.transfer.support import Gate, TransferCase, files_in


class FullDiskTests(TransferCase):
    async def setUp(self):
        windows_lacks("tmpfs")
        await super().setUp()
        await self.desk.stop()
        home = self.desk.home.path
        kept = home.rename(self.desk.folder / "kept")
        home.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", home]
        require(not subprocess.run(mount, capture_output=True).returncode, "to mount a tmpfs")
        self.addCleanup(subprocess.run, ["umount", "--lazy", home], check=True)
        subprocess.run(["cp", "-a", f"{kept}/.", home], check=True)
        await self.desk.start()
        await self.reconnected(self.laptop, self.desk)

    async def fills_midway(self, *words):
        self.patch(limits, "free_space_floor", lambda _: 0)
        gate = Gate(self)
        id = await self.send()
        await self.halfway(id)
        hog = self.desk.home.path / "hog"
        with contextlib.suppress(OSError):
            hog.write_bytes(bytes(8 * limits.MIB))
        gate.open()
        self.assertNotIn(str(self.desk.home.path), await self.fails(id, *words))
        await self.fails(id, "Free some space", pc=self.desk)
        self.assertEqual(files_in(self.inbox(id)), ["app/a-note.txt"])
        self.assertEqual((await self.laptop.say("desk/console", "still there?"))["state"], "delivered")
        hog.unlink()
        await self.arrives(await self.send())

    async def test_an_offer_that_would_break_the_floor_is_refused(self):
        id = await self.send()
        await self.fails(id, "insufficient free disk space", "Free some space there")
        self.assertFalse(self.inbox(id).exists())

    async def test_space_is_checked_before_each_write(self):
        await self.fills_midway("insufficient free disk space")

    async def test_a_write_that_finds_the_disk_full(self):
        self.patch(Space, "require", lambda *_: None)
        await self.fills_midway("ENOSPC")
