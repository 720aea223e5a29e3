"""A home that is deleted under a running transfer stays deleted."""

from agentbridge import limits
from tests.support.means import windows_lacks
from tests.support.processes import delete_in_use
from tests.transfer.support import Gate, TransferCase


class LostHomeTests(TransferCase):
    async def delete_midway(self, pc):
        windows_lacks("a way to delete open files")
        gate = Gate(self)
        await self.halfway(await self.send())
        delete_in_use(pc.home.path)
        await self.until(lambda: pc.home_is_lost, step=limits.TICK_SECONDS)
        gate.open()
        await pc.stop()
        self.assertEqual(list(pc.folder.rglob("*")), [])

    async def test_at_the_sender(self):
        await self.delete_midway(self.laptop)

    async def test_at_the_receiver(self):
        await self.delete_midway(self.desk)
