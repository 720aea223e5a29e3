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
        self.assertEqual(delivery, delivery | {"inbox": str(inbox), "files": 1, "bytes": MIB, "names": ["app"]})
        self.assertEqual((delivery["from"], delivery["paths"]), ("console", [str(self.desk.folder / "app")]))
        self.assertEqual(read_tree(inbox), tree)
        (notice,) = await self.desk.mail(self.reader)
        self.assertEqual((notice["from"]["name"], notice["body"].endswith(str(inbox))), ("console", True))

    async def test_a_project_may_be_larger_and_waits_with_its_note_for_a_session_that_has_left(self):
        desk = await self.pc("desk", enabled=False)
        desk.leave(await desk.session("reader"))
        pack = write_tree(desk.home.path / "projects/outgoing/one", {"snapshot": noise(2 * MIB)})
        options = {"message": "Try it", "project": {"name": "app", "summary": "1 file"}}
        delivery = await desk.send_files(desk.console, "reader", ["snapshot"], str(pack), **options)
        self.assertEqual(read_tree(delivery["inbox"]), {"snapshot": noise(2 * MIB)})
        self.assertTrue((await desk.bodies(await desk.session("reader")))[0].endswith("\n\nTry it"))
        self.assertFalse(pack.exists())

    async def test_one_byte_or_one_entry_too_many_is_refused_with_nothing_left_behind(self):
        for tree in [{"app/big": noise(MIB + 1)}, {f"app/{number}": b"" for number in range(128)}]:
            await self.refused(self.deliver(tree), "at most 1 MiB in 128", "send it their path")
            self.assertFalse(self.desk.home.inbox.exists())
