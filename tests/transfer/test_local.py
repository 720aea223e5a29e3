"""Delivery to a peer on the same PC."""

from agentbridge.limits import MIB
from tests.support.brokers import BrokerCase
from tests.transfer.support import noise, read_tree, write_tree


class LocalDeliveryTests(BrokerCase):
    async def deliver(self, tree):
        self.desk = await self.pc("desk", enabled=False)
        self.reader = await self.desk.session("reader")
        source = write_tree(self.desk.folder, tree)
        return await self.desk.send_files(self.desk.console, "reader", ["app"], str(source))

    async def test_the_files_and_the_notice_are_there_on_return(self):
        tree = {"app": None, "app/empty": None, "app/full": noise(MIB)}
        delivery = await self.deliver(tree)
        inbox = self.desk.home.inbox / delivery["id"]
        self.assertEqual(delivery, {"id": delivery["id"], "inbox": str(inbox), "files": 1, "bytes": MIB})
        self.assertEqual(read_tree(inbox), tree)
        (notice,) = await self.desk.mail(self.reader)
        self.assertEqual((notice["from"]["name"], notice["body"].endswith(str(inbox))), ("console", True))

    async def test_one_byte_or_one_entry_too_many_is_refused_with_nothing_left_behind(self):
        for tree in [{"app/big": noise(MIB + 1)}, {f"app/{number}": b"" for number in range(128)}]:
            await self.refused(self.deliver(tree), "at most 1 MiB in 128", "send it their path")
            self.assertFalse(self.desk.home.inbox.exists())
