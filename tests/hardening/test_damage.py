"""A file that is damaged or newer is named in a message and left as it is, and what does not need it goes on."""

import contextlib
import json
import sqlite3

from agentbridge.errors import BridgeError
from agentbridge.wire import records
from tests.fuzz import scripts
from tests.support.brokers import BrokerCase
from tests.support.stranger import Stranger, new_id

PAGE_BYTES = 4096


def newer(content):
    return json.dumps({**json.loads(content), "agentbridgeFormat": 1000}).encode()


def spoilt(content):
    """What crashes, disks and editors leave of a JSON file."""
    return [b"", content[: len(content) // 2], bytes(len(content)), b"[]", content.replace(b'"id"', b'"di"')]


class DamageCase(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk = await self.pc("desk")
        self.node = Stranger(self, capabilities=[records.STREAM])
        self.wire = await self.node.dial(self.desk)

    async def restart_with(self, path, content):
        await self.desk.stop()
        path.write_bytes(content)
        await self.desk.start()

    async def assert_reported(self, path, words):
        (problem,) = (await self.desk.status())["problems"]
        self.assertIn(str(path), problem)
        self.assertIn(words, problem)

    async def assert_untouched(self, path, content):
        self.clock.advance(2)
        await self.desk.stop()
        self.assertTrue(path.read_bytes() == content, f"{path.name} was changed")

    async def assert_local_mail_works(self):
        body = new_id()
        await self.desk.say("console", body)
        self.assertIn(body, await self.desk.bodies())

    async def ask(self, step):
        """The payload of the response to a file request."""
        self.wire.send(step[0])
        rid = step[0]["payload"]["rid"]
        return (await self.wire.next("file-stream", lambda record: record["payload"]["rid"] == rid))["payload"]

    async def assert_files_arrive(self):
        self.wire = await self.node.dial(self.desk)
        id = [await self.ask(step) for step in scripts.stream(self.node)][-1]["id"]
        self.assertEqual((self.desk.home.inbox / id / "top/a").read_bytes(), scripts.CONTENT)


class KeysTests(DamageCase):
    async def check(self, content, words):
        desk, path = self.desk, self.desk.home.keys
        await self.restart_with(path, content)
        await self.assert_reported(path, words)
        self.assertFalse((await desk.network())["enabled"])
        for attempt in (desk.pair(), desk.unlink("node"), desk.configure({}), desk.say("node/codex-app", "hello")):
            await self.refused(attempt, str(path))
        await self.assert_local_mail_works()
        await self.assert_untouched(path, content)

    async def test_damaged(self):
        for content in spoilt(self.desk.home.keys.read_bytes()):
            await self.check(content, "is damaged")

    async def test_newer(self):
        await self.check(newer(self.desk.home.keys.read_bytes()), "newer agent-bridge")

    async def test_queued_mail_outlasts_the_damage(self):
        desk, sound = self.desk, self.desk.home.keys.read_bytes()
        await desk.restart()
        await desk.say("node/codex-app", "queued")
        await self.restart_with(desk.home.keys, b"")
        self.clock.advance(2)
        await self.assert_local_mail_works()
        desk.home.keys.write_bytes(sound)
        desk.port = (await desk.configure({}))["port"]
        wire = await self.node.dial(desk)
        self.assertEqual((await wire.next("send"))["message"]["body"], "queued")


class DatabaseTests(DamageCase):
    async def setUp(self):
        await super().setUp()
        self.path = self.desk.home.database
        for _ in range(20):
            await self.desk.say("console", "a" * 10_000)
        await self.desk.stop()
        self.sound = self.path.read_bytes()

    async def check(self, content, words):
        desk = self.desk
        await self.restart_with(self.path, content)
        await self.refused(desk.inbox(desk.console), str(self.path), words)
        await self.assert_reported(self.path, words)
        await self.refused(desk.say("console", "hello"), str(self.path))
        self.assertTrue(await desk.sees((await desk.session()).name))
        await self.assert_files_arrive()
        # The sender must not take its message for stored, nor learn where our files are.
        result = await self.wire.ask({"type": "send", "message": self.node.message()})
        self.assertNotIn(str(self.path.parent), result["error"])
        await self.assert_untouched(self.path, content)

    async def test_a_damaged_header(self):
        await self.check(b"\xff" * 100 + self.sound[100:], "is damaged")

    async def test_cut_short(self):
        await self.check(self.sound[: 20 * PAGE_BYTES], "is damaged")

    async def test_damaged_pages_in_the_middle(self):
        start, end = 25 * PAGE_BYTES, 35 * PAGE_BYTES
        await self.check(self.sound[:start] + b"\xff" * (end - start) + self.sound[end:], "is damaged")

    async def test_newer(self):
        with contextlib.closing(sqlite3.connect(self.path)) as database:
            database.execute("PRAGMA user_version = 1000")
        await self.check(self.path.read_bytes(), "newer agent-bridge")


class TransferTests(DamageCase):
    async def setUp(self):
        await super().setUp()
        self.offer, self.chunk, *self.ending = scripts.stream(self.node)
        self.transfer_id = (await self.ask(self.offer))["id"]
        await self.ask(self.chunk)
        await self.desk.stop()
        self.state = self.desk.home.transfers / f"{self.transfer_id}.json"
        self.folder = self.desk.home.transfers / self.transfer_id

    async def check_state(self, content, words):
        await self.restart_with(self.state, content)
        await self.assert_reported(self.state, words)
        await self.assert_files_arrive()
        self.assertEqual((await self.ask(self.offer))["error"], "transfer failed")
        await self.ask(scripts.file_request(self.transfer_id, "cancel"))
        self.clock.advance(1)
        await self.desk.clean(older_than_days=0, inbox=True, apply=True)
        await self.assert_untouched(self.state, content)
        self.assertEqual((self.folder / "1.part").read_bytes(), scripts.CONTENT)

    async def test_damaged_state(self):
        for content in spoilt(self.state.read_bytes()):
            await self.check_state(content, "is damaged")

    async def test_an_unfinished_send_to_no_pc(self):
        state = {**json.loads(self.state.read_bytes()), "direction": "send", "selection": {"paths": ["/gone"]}}
        del state["pc"]
        await self.check_state(json.dumps(state).encode(), "is damaged")

    async def test_newer_state(self):
        await self.check_state(newer(self.state.read_bytes()), "newer agent-bridge")

    async def test_a_damaged_manifest_fails_that_transfer(self):
        path = self.folder / "manifest"
        content = path.read_bytes().replace(b"top/a", b"top/b")
        await self.restart_with(path, content)
        await self.assert_files_arrive()
        self.assertNotIn(str(self.folder), (await self.ask(self.offer))["error"])
        progress = await self.desk.transfer(self.transfer_id)
        self.assertEqual(progress["status"], "failed")
        self.assertIn(f"{path} is missing or damaged", progress["error"])
        await self.assert_untouched(path, content)

    async def test_a_damaged_journal_only_has_the_data_sent_again(self):
        await self.restart_with(self.folder / "journal", b"\xff" * 60)
        self.wire = await self.node.dial(self.desk)
        self.assertEqual((await self.ask(self.offer))["data"]["offsets"], [0, 0])
        for step in [self.chunk, *self.ending]:
            await self.ask(step)
        self.assertEqual((self.desk.home.inbox / self.transfer_id / "top/a").read_bytes(), scripts.CONTENT)


class NodeHomeTests(DamageCase):
    async def test_files_that_are_not_ours_are_left_alone(self):
        desk, id = self.desk, new_id()
        names = ["bridge.db", "bridge.db-wal", "token", "dashboard-key", "broker.log", f"inbox/{id}/received.txt"]
        theirs = dict.fromkeys([*names, f"network/transfers/{id}/0.part"], b"theirs")
        theirs[f"network/transfers/{id}.json"] = json.dumps({"id": id, "status": "completed"}).encode()
        await desk.stop()
        for name, content in theirs.items():
            (desk.home.path / name).parent.mkdir(parents=True, exist_ok=True)
            (desk.home.path / name).write_bytes(content)
        await desk.start()
        self.assertEqual((await desk.status())["problems"], [])
        await self.assert_files_arrive()
        bundle = scripts.bundle(self.node)[0][0]
        self.assertIn("error", await self.wire.ask({**bundle, "transfer": {**bundle["transfer"], "id": id}}))
        await self.refused(desk.cancel(id), kind=BridgeError)
        self.clock.advance(1)
        await desk.clean(older_than_days=0, inbox=True, apply=True)
        await desk.stop()
        self.assertEqual({name: (desk.home.path / name).read_bytes() for name in theirs}, theirs)
