"""Listing another PC's files over a real link."""

from tests.support.brokers import BrokerCase
from tests.support.processes import scratch_folder
from tests.transfer.support import write_tree


class ListingTests(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.shared = write_tree(scratch_folder(self), {"app/a": b"12", "app/b": b"", "client/c": b""})
        self.desk, self.laptop = await self.paired(fetchRoots=[str(self.shared)])

    def ask(self, source, path=None, **paging):
        return self.desk.list_files(self.desk.console, source, path, **paging)

    async def test_the_roots_and_then_pages_from_a_sessions_folder(self):
        (root,) = (await self.ask("laptop/console"))["entries"]
        self.assertEqual((root["path"], root["kind"]), (str(self.shared), "directory"))
        await self.laptop.session("author", cwd=self.shared / "app")
        await self.until(lambda: self.desk.sees("laptop/author"))
        first = await self.ask("Laptop/Author", "*", limit=1)
        second = await self.ask("laptop/author", "*", limit=1, after=first["next"])
        found = [(entry["path"], entry["size"]) for entry in first["entries"] + second["entries"]]
        self.assertEqual(found, [(str(self.shared / "app/a"), 2), (str(self.shared / "app/b"), 0)])
        self.assertNotIn("next", second)

    async def test_a_private_session_neither_lists_nor_is_listed_from(self):
        for pc in self.desk, self.laptop:
            await pc.configure({"privateFolders": [str(self.shared / "client")]})
            hidden = await pc.session("hidden", cwd=self.shared / "client")
        await self.refused(self.ask("laptop/hidden", "../app"), "laptop/hidden is not online")
        await self.refused(self.laptop.list_files(hidden, "desk/console"), "private folder")
        self.assertEqual(len((await self.ask("laptop/console", str(self.shared)))["entries"]), 1)

    async def test_refusals_say_why(self):
        await self.refused(self.ask("console"), "on this PC")
        await self.refused(self.ask("laptop/console", "x" * 2000), "too long")
        await self.refused(self.ask("laptop/console", str(self.shared.parent)), "outside allowed fetch roots")
        await self.laptop.configure({"fetchRoots": []})
        await self.refused(self.ask("laptop/console"), "fetch is disabled")
        await self.laptop.stop()
        await self.until(lambda: self.desk.idle)
        await self.refused(self.ask("laptop/console"), "not connected")
