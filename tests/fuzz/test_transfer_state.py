"""What is stored about transfers, mutated while the broker is stopped."""

import json

from agentbridge.errors import BridgeError
from agentbridge.transfer import manifests
from agentbridge.wire import records
from tests.fuzz import scripts
from tests.fuzz.campaign import SECONDS, Campaign
from tests.fuzz.mutation import confine, dump, mutate_bytes, mutate_value
from tests.support.brokers import BrokerCase
from tests.support.stranger import Stranger, new_id

FILES_AT_ONCE = 8


class StateFuzz(BrokerCase):
    timeout = BrokerCase.timeout + SECONDS

    async def setUp(self):
        """Leaves one unfinished transfer of each kind: a send, a fetch and a receipt."""
        super().setUp()
        self.desk = desk = await self.pc("desk")
        self.files = desk.folder / "files"
        self.files.mkdir()
        (self.files / "a.txt").write_text("content")
        self.node = Stranger(self, capabilities=[records.STREAM])
        wire = await self.node.dial(desk)
        self.sending = (await desk.send_files(desk.console, "node/codex-app", ["a.txt"], str(self.files)))["id"]
        await desk.fetch_files(desk.console, "node/codex-app", ["theirs"])
        wire.send(scripts.stream(self.node)[0][0])
        await wire.next("file-stream", lambda record: record["payload"].get("op") == "offer")
        await wire.next("file-stream", lambda record: record["payload"]["kind"] == "response")
        await desk.stop()

    def take_states(self):
        states = []
        for path in self.desk.home.transfers.glob("*.json"):
            states.append(json.loads(path.read_bytes()))
            path.unlink()
        states.sort(key=lambda state: (state["direction"], state["reach"] != "nothing"))
        states[-1]["selection"]["paths"] = ["a.txt"]
        states.append({**states[-1], "reach": "nothing"})
        states += [{**state, "status": "failed", "owed": ["notice", "farewell", "note"]} for state in states]
        format_1 = {"agentbridgeFormat": 1, "listed": True, "noticeDue": True, "totalBytes": 7, "skipped": ["link"]}
        return states + [{**state, **format_1} for state in states[:4]]

    def mutated(self, random, state):
        state = mutate_value(random, state)
        if isinstance(state, dict) and isinstance(selection := state.get("selection"), dict):
            selection["paths"] = confine(selection.get("paths"), self.files)
        return dump(state)

    async def test_state_files(self):
        desk, states = self.desk, self.take_states()
        campaign = Campaign(self, 5)
        for random in campaign:
            ids = [new_id() for _ in range(FILES_AT_ONCE)]
            contents = {id: self.mutated(random, {**random.choice(states), "id": id}) for id in ids}
            for id, content in contents.items():
                (desk.home.transfers / f"{id}.json").write_bytes(content)
            with campaign.trying(contents):
                await desk.start()
                wire = await self.node.dial(desk)
                self.clock.advance(1)
                await wire.sync()
                loaded = {each["id"] for each in (await desk.transfers())["transfers"]}
                for id in loaded:
                    await desk.cancel(id)
                await desk.clean(inbox=True, apply=True, older_than_days=0)
                await desk.stop()
                for id, content in contents.items():
                    path = desk.home.transfers / f"{id}.json"
                    campaign.note("taken" if id in loaded else "refused")
                    self.assertTrue(id in loaded or path.read_bytes() == content, id)
                    path.unlink(missing_ok=True)

    async def test_manifest_files(self):
        folder = self.desk.home.transfers / self.sending
        inventory, path = manifests.read(folder), folder / "manifest"
        valid = path.read_bytes()
        campaign = Campaign(self, 200)
        for random in campaign:
            content = mutate_bytes(random, valid)
            path.write_bytes(content)
            with campaign.trying(content):
                try:
                    self.assertEqual(manifests.read(folder), inventory)
                    campaign.note("unharmed")
                except BridgeError as error:
                    self.assertIn(str(path), str(error))
                    campaign.note("refused")
