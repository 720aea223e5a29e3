"""A first pairing is broken off at each of its steps, and must still end well without an unlink."""

import json
from collections import Counter

from agentbridge.errors import BridgeError
from agentbridge.network.keyfile import KeyStore
from agentbridge.network.link import Link
from agentbridge.wire import codes
from tests.support.brokers import BrokerCase
from tests.support.stranger import Stranger

EVENTS = {"desk": ("hello", "saving", "saved", "admission"), "laptop": ("hello", "saving", "saved")}
# There is one round with the code, and one with the key that replaces it.
STEPS = [(side, event, round) for round in (1, 2) for side, events in EVENTS.items() for event in events]


class Fuse:
    """From the step `at` on, the PC whose step it is can neither save nor speak, as if it had died there."""

    def __init__(self, case, pcs, at):
        self.at = at
        self.dead = None
        self.passed = Counter()
        save, send = KeyStore.save, Link.send

        def fused_save(store, keys):
            side = next(pc.name for pc in pcs if pc.home is store.home)
            if self._survives(side, "saving"):
                saved = save(store, keys)
                if self._survives(side, "saved"):
                    return saved
            raise BridgeError("The power failed.")

        def fused_send(link, record, attachment=()):
            event = record["type"].removeprefix("agentbridge-")
            if event not in ("hello", "admission") or self._survives(record.get("name", "desk"), event):
                send(link, record, attachment)
            else:
                link.close("the power failed")

        case.patch(KeyStore, "save", fused_save)
        case.patch(Link, "send", fused_send)

    def mend(self):
        self.at = self.dead = None

    def _survives(self, side, event):
        self.passed[side, event] += 1
        if (side, event, self.passed[side, event]) == self.at:
            self.dead = side
        return self.dead != side


class InterruptionTests(BrokerCase):
    async def begin(self, at):
        self.desk, self.laptop = await self.pc("desk"), await self.pc("laptop")
        self.invitation = await self.desk.pair()
        self.fuse = Fuse(self, [self.desk, self.laptop], at)

    async def interrupt(self, kind, at):
        await self.begin(at)
        problem = await self.refused(self.laptop.link(self.desk.address, self.invitation[kind]))
        self.assertEqual(self.fuse.dead, at[0])
        casualty = getattr(self, at[0])
        await casualty.stop()
        self.fuse.mend()
        await casualty.start()
        return problem

    async def recover(self, kind):
        if self.laptop.keys()["pairs"]:
            await self.reconnected(self.laptop, self.desk)
        else:
            await self.laptop.link(self.desk.address, self.invitation[kind])
        await self.assert_finished()

    async def assert_finished(self):
        self.assertEqual((await self.laptop.say("desk/console", "hello"))["state"], "delivered")
        (here,), (there,) = self.laptop.keys()["pairs"], self.desk.keys()["pairs"]
        self.assertEqual(here["key"], there["key"])
        self.assertEqual({"pendingKey", "codeDigest"} & {*here, *there}, set())
        for kind in ("code", "shortCode"):
            key = codes.read_code(self.invitation[kind]).key
            self.assertFalse(await (await Stranger(self).connect(self.desk, key)).shaken())

    async def test_no_step_is_left_out(self):
        await self.begin(at=None)
        await self.laptop.link(self.desk.address, self.invitation["code"])
        taken = {(*event, round + 1) for event, times in self.fuse.passed.items() for round in range(times)}
        self.assertEqual(taken, set(STEPS))

    async def test_retrying_at_once_works_when_the_code_is_already_erased(self):
        problem = await self.interrupt("shortCode", ("desk", "admission", 2))
        self.assertIn("finishes by itself", problem)
        await self.laptop.link(self.desk.address, self.invitation["shortCode"])
        await self.assert_finished()

    async def test_retrying_works_when_the_saved_key_was_superseded(self):
        await self.interrupt("code", ("desk", "hello", 2))
        impostor = Stranger(self, capabilities=["agentbridge-admission-v1"])
        wire = await impostor.connect(self.desk, codes.read_code(self.invitation["code"]).key)
        wire.send(impostor.hello(**(await self.laptop.network())["identity"]))
        self.assertNotEqual((await wire.next("agentbridge-admission"))["key"], self.laptop.keys()["pairs"][0]["key"])
        await self.laptop.link(self.desk.address, self.invitation["code"])
        await self.assert_finished()

    async def test_a_new_code_works_too(self):
        await self.interrupt("code", ("desk", "hello", 2))
        await self.laptop.link_to(self.desk, kind="shortCode")
        await self.assert_finished()

    async def test_the_code_stays_spent_for_everyone_else(self):
        await self.interrupt("shortCode", ("laptop", "saving", 1))
        self.assertIn("did not finish", (await self.desk.pairing("laptop"))["lastError"])
        other = Stranger(self, capabilities=["agentbridge-admission-v1"])
        wire = await other.connect(self.desk, codes.read_code(self.invitation["shortCode"]).key)
        wire.send(other.hello())
        await wire.hung_up()
        self.assertEqual(wire.got("agentbridge-admission"), [{"type": "agentbridge-admission", "refusal": "used"}])

    async def test_the_code_does_not_become_the_key_for_one_who_declines_to_replace_it(self):
        await self.interrupt("shortCode", ("laptop", "saving", 1))
        impostor = Stranger(self)
        wire = await impostor.connect(self.desk, codes.read_code(self.invitation["shortCode"]).key)
        wire.send(impostor.hello(**(await self.laptop.network())["identity"]))
        with self.assertRaises(ConnectionError):
            await wire.sync()

    async def test_the_code_still_ends_after_ten_minutes(self):
        await self.interrupt("shortCode", ("laptop", "saving", 1))
        self.clock.advance(601)
        for kind in ("code", "shortCode"):
            await self.refused(self.laptop.link(self.desk.address, self.invitation[kind]), "has expired")
        key = codes.read_code(self.invitation["shortCode"]).key
        await self.until(lambda: key not in self.desk.home.keys.read_text(), step=2)
        await self.laptop.link_to(self.desk)
        await self.assert_finished()

    async def test_a_pc_that_got_its_key_in_time_finishes_later(self):
        await self.interrupt("code", ("desk", "hello", 2))
        await self.laptop.stop()
        self.clock.advance(3600)
        await self.laptop.start()
        await self.recover("code")

    async def assert_withdrawn(self):
        await self.refused(self.laptop.link(self.desk.address, self.invitation["code"]), "was revoked")
        self.assertEqual((self.desk.keys()["pairs"], self.desk.keys()["invitations"]), ([], []))

    async def test_revoking_the_code_ends_the_pairing_that_it_began(self):
        await self.interrupt("code", ("laptop", "saving", 1))
        await self.desk.revoke()
        await self.assert_withdrawn()

    async def test_unlinking_ends_the_code_too(self):
        await self.interrupt("code", ("laptop", "saving", 1))
        await self.desk.unlink("laptop")
        await self.assert_withdrawn()

    async def test_a_code_of_unknown_age_has_ended(self):
        """Format 1 first kept the code as the pairing's key, with no word of when it was made."""
        await self.interrupt("code", ("laptop", "saving", 1))
        keys = {**self.desk.keys(), "invitations": []}
        del keys["pairs"][0]["invitation"]
        self.desk.home.keys.write_text(json.dumps(keys))
        await self.desk.restart()
        await self.refused(self.laptop.link(self.desk.address, self.invitation["code"]), "does not know that code")


def _test_at(kind, step):
    async def test(self):
        await self.interrupt(kind, step)
        await self.recover(kind)

    return test


for _kind in ("code", "shortCode"):
    for _step in STEPS:
        setattr(InterruptionTests, "test_{}_at_{}_{}_{}".format(_kind, *_step), _test_at(_kind, _step))
