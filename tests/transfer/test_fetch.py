"""Asking another PC for files, which it gives only from folders that its owner has opened."""

from tests.transfer.support import Gate, files_in, in_both_dialects, write_tree

FORBIDDEN = "fetch is disabled or path is outside allowed fetch roots"


class Fetch:
    async def fetch(self, *paths, source="laptop/console", roots=("app",)):
        await self.laptop.configure({"fetchRoots": [str(self.source / root) for root in roots]})
        return (await self.desk.fetch_files(self.desk.console, source, list(map(str, paths))))["id"]

    async def test_a_path_may_be_relative_to_the_source_session(self):
        await self.laptop.session("author", cwd=self.source)
        await self.until(lambda: self.desk.sees("laptop/author"))
        await self.arrives(await self.fetch("./app/", source="laptop/author"))

    async def test_it_costs_the_source_nothing_whatever_comes_of_it(self):
        await self.arrives(await self.fetch(self.source / "app"))
        id = await self.fetch(self.source / "app/absent")
        await self.fails(id, pc=self.desk)
        await self.fails(id)
        self.assertEqual((await self.laptop.inbox(self.laptop.console))["messages"], [])
        failed = await self.desk.transfer(id)
        self.assertEqual((failed["names"], "inbox" in failed), (["absent"], False))

    async def test_it_is_off_by_default(self):
        await self.fails(await self.fetch(self.source / "app", roots=()), FORBIDDEN, "fetchRoots", pc=self.desk)

    async def test_the_answer_outside_the_roots_says_nothing_of_what_exists(self):
        write_tree(self.source, {"app-private/secret": b"x"})
        paths = ["app-private/secret", "app-private/absent", "app/../app-private/secret", "nowhere/at/all"]
        errors = {
            await self.fails(await self.fetch(f"{self.source}/{path}"), FORBIDDEN, pc=self.desk) for path in paths
        }
        errors.add(await self.fails(await self.fetch("app"), pc=self.desk))
        self.assertEqual(len(errors), 1)

    async def test_links_are_refused_without_naming_a_local_path(self):
        write_tree(self.source, {"private/secret": b"x"})
        (self.source / "app/door").symlink_to(self.source / "private")
        for path in ["app/door/secret", "app/door/absent", "app/door", "app", "app/absent"]:
            id = await self.fetch(self.source / path)
            self.assertNotIn(str(self.source), await self.fails(id, pc=self.desk))
            self.assertFalse(self.inbox(id).exists())

    async def test_swapping_a_folder_for_a_link_midway_gains_nothing(self):
        gate = Gate(self)
        id = await self.fetch(self.source / "app")
        await self.halfway(id)
        # The very same files, so that only the link can give it away.
        (self.source / "app/nested").rename(self.source / "outside")
        (self.source / "app/nested").symlink_to(self.source / "outside")
        gate.open()
        await self.fails(id, "cannot read app/nested/", pc=self.desk)
        self.assertEqual([path for path in files_in(self.inbox(id)) if "nested" in path], [])

    async def test_the_requesters_own_limit_is_not_blamed_on_the_source(self):
        await self.desk.configure({"maxTransferBytes": 1000})
        await self.fails(await self.fetch(self.source / "app"), "this PC moves at most 1,000", pc=self.desk)

    async def test_it_resumes(self):
        gate = Gate(self)
        id = await self.fetch(self.source / "app")
        await self.halfway(id)
        await self.laptop.stop()
        await self.desk.restart()
        gate.open()
        await self.laptop.start()
        await self.arrives(id)

    async def test_removing_the_root_stops_it(self):
        gate = Gate(self)
        id = await self.fetch(self.source / "app")
        await self.halfway(id)
        await self.laptop.configure({"fetchRoots": []})
        gate.open()
        await self.fails(id, FORBIDDEN, pc=self.desk)
        self.assertEqual(files_in(self.inbox(id)), ["app/a-note.txt"])

    async def test_making_a_folder_in_it_private_stops_it(self):
        gate = Gate(self)
        id = await self.fetch(self.source / "app")
        await self.halfway(id)
        await self.laptop.configure({"privateFolders": [str(self.source / "app/nested")]})
        gate.open()
        await self.fails(id, FORBIDDEN, pc=self.desk)
        self.assertEqual(files_in(self.inbox(id)), ["app/a-note.txt"])

    async def test_the_requester_cancels(self):
        Gate(self)
        id = await self.fetch(self.source / "app")
        await self.halfway(id)
        await self.desk.cancel(id)
        await self.reaches(self.laptop, id, "cancelled")

    async def test_the_brokers_own_secrets_are_never_served(self):
        home = self.laptop.home
        (self.source / "app/innocent").hardlink_to(home.keys)
        for path in [home.keys, home.database, home.path, home.network, self.source / "app/innocent"]:
            id = await self.fetch(path, roots=["/"])
            await self.fails(id, "the broker's own private files", pc=self.desk)
            self.assertFalse(self.inbox(id).exists())


FetchBulkTests, FetchStreamTests = in_both_dialects(Fetch)
