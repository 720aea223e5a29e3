"""keys.json: a Node broker's, a changed one, a damaged one, and the name that it pins."""

import json
import stat

from agentbridge.wire import codes
from agentbridge.wire.records import ADMISSION
from tests.support.brokers import BrokerCase, later
from tests.support.means import windows_lacks
from tests.support.stranger import Stranger, new_id


def write_keys(pc, document):
    pc.home.network.mkdir(mode=0o700, exist_ok=True)
    pc.home.keys.write_text(json.dumps(document))
    pc.home.keys.chmod(0o600)


def node_keys(identity, *pairs, invitations=()):
    return {"identity": identity, "invitations": list(invitations), "pairs": list(pairs)}


def new_identity():
    return {"id": new_id(), "key": codes.new_key()}


def pair_entry(identity, name, key, **more):
    return {"id": identity["id"], "name": name, "fingerprint": codes.digest_of(identity["key"]), "key": key, **more}


class NodeHomeTests(BrokerCase):
    async def take_over(self, name, keys):
        pc = await self.pc(name, enabled=False)
        write_keys(pc, keys)
        await pc.configure({"enabled": True})
        await pc.restart()
        return pc

    async def test_pairings_and_codes_carry_over(self):
        own, node, invited = new_identity(), Stranger(self), Stranger(self, "invited")
        node.key, invited.key = codes.new_key(), codes.new_key()
        invitation = {"key": invited.key, "expiresAt": self.runtime.now() + 1000}
        keys = node_keys(own, {**node.hello(), "key": node.key}, invitations=[invitation])
        desk = await self.take_over("desk", {**keys, "later": [1]})

        (hello,) = (await node.dial(desk)).got("hello")
        await invited.dial(desk)

        self.assertEqual((hello["id"], hello["fingerprint"]), (own["id"], codes.digest_of(own["key"])))
        saved = desk.keys()
        self.assertEqual((saved["identity"], saved["later"]), (own, [1]))
        self.assertEqual([each["key"] for each in saved["pairs"]], [node.key, invited.key])

    async def test_the_code_is_replaced_once_both_homes_are_ours(self):
        one, other, key = new_identity(), new_identity(), codes.new_key()
        desk = await self.take_over("desk", node_keys(one, pair_entry(other, "laptop", key)))
        dialled = pair_entry(one, "desk", key, host="127.0.0.1", port=desk.port)
        laptop = await self.take_over("laptop", node_keys(other, dialled))
        await self.reconnected(laptop, desk)
        self.assertNotIn(key, desk.home.keys.read_text() + laptop.home.keys.read_text())

    async def test_a_pairing_survives_a_node_broker_saving_the_file(self):
        desk, laptop = await self.paired()
        await desk.stop()
        keys = desk.keys()
        known_to_node = {field: keys["pairs"][0][field] for field in ("id", "name", "fingerprint", "key")}
        write_keys(desk, node_keys(keys["identity"], known_to_node))
        await desk.start()
        await self.reconnected(laptop, desk)
        self.assertEqual(desk.keys()["pairs"][0]["key"], laptop.keys()["pairs"][0]["key"])

    async def test_an_acceptor_cannot_keep_us_replacing_keys(self):
        laptop, other = await self.pc("laptop"), Stranger(self, capabilities=[ADMISSION])
        code = other.invite()
        linking = later(laptop.link(other.address, code))
        for _ in range(2):
            wire = await other.accept()
            other.key = codes.new_key()
            wire.send(other.hello())
            wire.send({"type": "agentbridge-admission", "key": other.key})
        await self.refused(linking, "wants to replace a key that is new")


class KeyFileTests(BrokerCase):
    async def test_is_private_and_unsafe_modes_stop_only_networking(self):
        windows_lacks("file modes")
        desk = await self.pc("desk")
        for path, mode in [(desk.home.keys, 0o600), (desk.home.network, 0o700)]:
            self.assertEqual(stat.S_IMODE(path.stat().st_mode), mode)
            path.chmod(mode | 0o040)
            await desk.restart()
            status = await desk.network()
            self.assertFalse(status["enabled"])
            self.assertIn(f"chmod {mode:o} {path}", status["error"])
            self.assertEqual((await desk.say("console", "still here"))["state"], "delivered")
            path.chmod(mode)
            self.assertTrue((await desk.configure({}))["enabled"])

    async def test_a_changed_file_is_never_overwritten_and_configure_loads_it(self):
        desk, laptop = await self.paired()
        write_keys(desk, {**desk.keys(), "pairs": []})
        theirs = desk.home.keys.read_bytes()
        await self.refused(desk.pair(), "Another program has changed", "agent-bridge configure")
        await self.refused(desk.unlink("laptop"), "Another program has changed")
        self.assertEqual(desk.home.keys.read_bytes(), theirs)
        await desk.configure({})
        await self.parted(desk, laptop)
        self.assertIn("code", await desk.pair())

    async def test_a_pc_connects_while_the_file_cannot_be_saved(self):
        desk, laptop = await self.paired()
        await desk.pair()
        await laptop.stop()
        write_keys(desk, desk.keys())
        self.clock.advance(601)
        await laptop.start()
        await self.until(lambda: desk.connected("laptop"))

    async def test_a_link_ends_when_a_reload_brings_another_key(self):
        desk, laptop = await self.paired()
        keys = desk.keys()
        keys["pairs"][0]["key"] = codes.new_key()
        write_keys(desk, keys)
        await desk.configure({})
        self.assertIn("key was removed", (await desk.pairing("laptop"))["lastError"])
        await self.parted(desk, laptop)

    async def test_an_identity_is_on_disk_before_it_is_shown(self):
        desk = await self.pc("desk")
        desk.home.keys.unlink()
        self.assertEqual((await desk.configure({}))["identity"]["id"], desk.keys()["identity"]["id"])

    async def test_an_unusable_file_is_left_alone_and_costs_no_mail(self):
        desk, laptop = await self.paired()
        await desk.stop()
        await self.until(lambda: not laptop._network.switchboard.links)
        queued = await laptop.say("desk/console", "later")
        keys, key = laptop.keys(), laptop.keys()["pairs"][0]["key"]
        for content, words in [
            (json.dumps(keys)[:-20], "is damaged"),
            (json.dumps(keys).replace(key, key + "0"), "pairs.key must be"),
            (json.dumps({**keys, "agentbridgeFormat": 2}), "newer agent-bridge"),
        ]:
            laptop.home.keys.write_text(content)
            await laptop.restart()
            self.clock.advance(2)
            self.assertNotIn(key, await self.refused(laptop.pair(), words))
            self.assertEqual(laptop.home.keys.read_text(), content)
            self.assertEqual(await laptop.state(queued["id"]), "queued")


class RenameTests(BrokerCase):
    async def test_is_refused_until_the_last_unlink(self):
        desk, _ = await self.paired()
        await self.refused(desk.configure({"name": "tower"}), "Unlink them before you rename")
        self.assertTrue(await desk.connected("laptop"))
        await desk.configure({"enabled": False})
        await self.refused(desk.configure({"name": "tower"}), "Unlink them before you rename")
        await desk.unlink("laptop")
        self.assertEqual((await desk.configure({"name": "tower", "enabled": True}))["identity"]["name"], "tower")

    async def test_by_hand_stops_networking_and_the_advice_undoes_it(self):
        desk, laptop = await self.paired()
        desk.home.config.write_text(desk.home.config.read_text().replace('"desk"', '"tower"'))
        await desk.restart()
        self.assertIn("agent-bridge configure --name desk", (await desk.network())["error"])
        await desk.configure({"name": "desk"})
        await self.reconnected(laptop, desk)

    async def test_voids_the_codes_that_bear_the_old_name(self):
        desk, laptop = await self.pc("desk"), await self.pc("laptop")
        code = (await desk.pair())["code"]
        await desk.configure({"name": "tower"})
        await self.refused(laptop.link(desk.address, code), "Make a new one")
        self.assertEqual(desk.keys()["pairs"], [])
