"""One link's life: the hello, what ends it, its limits, and noticing that it has died."""

import shutil
from unittest.mock import ANY

from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.protocol import Protocol

from agentbridge import limits
from agentbridge.errors import NoAnswer
from tests.support.brokers import BrokerCase, later
from tests.support.stranger import Stranger, new_id, peer


class Idler(Protocol):
    def connectionLost(self, reason):
        self.connected = False


class LinkCase(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.node = await self.pc("desk"), Stranger(self)

    def link(self):
        return self.desk._network.switchboard.links[self.node.id]


class HelloTests(LinkCase):
    async def test_a_node_broker_hears_only_its_own_protocol(self):
        wire = await self.node.dial(self.desk, leftover="dropped")
        (hello,) = wire.got("hello")
        self.assertEqual({key: hello[key] for key in ("id", "name", "fingerprint")}, await self.identity())
        self.assertEqual((hello["v"], hello["echo"], hello["receipts"]), (1, True, True))
        self.assertLessEqual(len(hello["capabilities"]), 8)
        self.assertEqual([record["type"] for record in wire.records], ["hello", "result"])
        pinned = {"id": self.node.id, "name": "node", "fingerprint": self.node.identity.fingerprint}
        self.assertEqual(self.desk.keys()["pairs"], [{**pinned, "key": self.node.key, "invitation": ANY}])

    async def identity(self):
        return (await self.desk.network())["identity"]

    async def test_a_paired_key_admits_only_the_pinned_identity(self):
        await self.node.dial(self.desk)
        before = self.desk.keys()
        for change in [{"id": new_id()}, {"name": "Node"}, {"fingerprint": "00" * 32}]:
            wire = await self.node.connect(self.desk)
            wire.send(self.node.hello(**change))
            wire.send({"type": "send", "rid": new_id(), "message": self.node.message()})
            await wire.hung_up()
        self.assertEqual((self.desk.keys(), await self.desk.bodies()), (before, []))

    async def test_a_bad_opening_pairs_nobody(self):
        await self.node.take_code(self.desk)
        own = await self.identity()
        for opening in [
            {"type": "echo", "rid": new_id()},
            self.node.hello(v=2),
            self.node.hello(id=own["id"]),
            self.node.hello(name="desk"),
            self.node.hello(capabilities=list("123456789")),
            self.node.hello(peers=[peer("twice"), peer("twice", id="other")]),
        ]:
            wire = await self.node.connect(self.desk)
            wire.send(opening)
            await wire.hung_up()
            self.assertEqual(self.desk.keys()["pairs"], [], opening)

    async def test_a_hello_has_five_seconds(self):
        await self.node.take_code(self.desk)
        prompt, tardy = await self.node.connect(self.desk), await self.node.connect(self.desk)
        await prompt.next("hello")
        await tardy.next("hello")
        self.clock.advance(4.9)
        prompt.send(self.node.hello())
        await prompt.sync()
        self.clock.advance(0.2)
        await tardy.hung_up()
        await prompt.sync()
        self.assertTrue(await self.desk.connected("node"))


class RecordTests(LinkCase):
    async def test_whatever_breaks_a_schema_ends_the_link(self):
        def send(**changes):
            return {"type": "send", "rid": new_id(), "message": self.node.message(**changes)}

        for record in [
            *(b"\n", b"{\n", b"[]\n", b"\xff\n", b"\0\0\0\0\2\0\0\0\0{}\n", b"x" * (limits.RECORD_BYTES + 1)),
            b'{"type":' + b"[" * 1000 + b"]" * 1000 + b"}\n",
            *({}, {"type": "remote-job"}, self.node.hello(), {"type": "echo", "rid": "1"}),
            {"type": "agentbridge-admission"},
            {"type": "peers", "peers": [peer(f"p{number}") for number in range(257)]},
            *(send(body=""), send(body="x" * 200_001), send(hop=101), send(readAt=1), send(recipient="a/b")),
        ]:
            wire = await self.node.dial(self.desk)
            wire.send(record)
            wire.send(send())
            await wire.hung_up()
            self.assertIn("broke the protocol", (await self.desk.pairing("node"))["lastError"])
        self.assertEqual(await self.desk.bodies(), [])

    async def test_what_is_just_within_the_limits_is_taken(self):
        wire = await self.node.dial(self.desk)
        wire.send({"type": "peers", "peers": [*self.node.peers, *(peer(f"p{n}", "muse") for n in range(255))]})
        wire.send({"type": "result", "rid": new_id(), "delivered": True})
        message = self.node.message("\N{GRINNING FACE}" * 1000 + "x" * 198_999 + "\ud83d", hop=100, later=True)
        self.assertTrue((await wire.ask({"type": "send", "message": message}))["delivered"])
        start = f'{{"type":"echo","rid":"{new_id()}","padding":"'.encode()
        wire.send(start.ljust(limits.RECORD_BYTES - 2, b"x") + b'"}\n')
        await wire.next("result")
        self.assertEqual(await self.desk.bodies(), [message["body"][:-1] + "\ufffd"])
        self.assertEqual(len((await self.desk.verify("node"))["peers"]), 256)

    async def test_sixty_four_requests_are_open_at_most_and_a_timeout_leaves_the_link_up(self):
        wire = await self.node.dial(self.desk)
        wire.echoing = False
        requests = [self.link().request({"type": "echo"}) for _ in range(65)]
        await wire.sync()
        self.assertEqual(len(wire.got("echo")), 64)
        self.clock.advance(5)
        for request in requests:
            await self.refused(request, kind=NoAnswer)
        wire.echoing = True
        self.assertIn("roundTripMs", await self.desk.verify("node"))

    async def test_a_pc_that_reads_slowly_loses_nothing_and_one_that_stops_loses_the_link(self):
        def write(count):
            for number in range(count):
                link.send({"type": "padding", "number": number, "text": "x" * limits.MIB})

        wire, link = await self.node.dial(self.desk), self.link()
        write(4)
        await wire.sync()
        self.assertEqual([record["number"] for record in wire.got("padding")], [0, 1, 2, 3])
        wire.hold("asleep")
        write(2 * limits.UNSENT_LINK_BYTES // limits.MIB)
        self.assertIn("stopped reading", (await self.desk.pairing("node"))["lastError"])


class CrowdTests(LinkCase):
    async def test_unfinished_handshakes_do_not_crowd_out_a_link(self):
        self.patch(limits, "UNFINISHED_HANDSHAKES", 4)
        wire = await self.node.dial(self.desk)
        idlers = [await self.idler() for _ in range(20)]
        await self.until(lambda: sum(not each.connected for each in idlers) == 16)
        await (await self.pc("laptop")).link_to(self.desk)
        await wire.sync()
        self.clock.advance(5)
        await self.until(lambda: not any(each.connected for each in idlers))

    async def idler(self):
        return await connectProtocol(TCP4ClientEndpoint(self.runtime.reactor, "127.0.0.1", self.desk.port), Idler())

    async def test_sixteen_pcs_link_and_a_seventeenth_is_refused(self):
        for number in range(16):
            await Stranger(self, f"pc{number}").dial(self.desk)
        self.assertEqual([each["connected"] for each in (await self.desk.network())["paired"]], [True] * 16)
        code = self.node.invite()
        await self.refused(self.desk.link(self.node.address, code), "already has 16 pairings")


class LivenessTests(LinkCase):
    async def test_an_idle_link_stays_up_on_echoes_alone(self):
        wire = await self.node.dial(self.desk)
        for _ in range(30):
            self.clock.advance(2)
            await self.until(lambda: not self.link()._requests)
        self.assertGreater(len(wire.got("echo")), 5)
        self.assertTrue(await self.desk.connected("node"))

    async def test_a_broker_without_echo_is_kept_but_cannot_be_verified(self):
        wire = await self.node.dial(self.desk, echo=False)
        self.clock.pump([2] * 30)
        await self.refused(self.desk.verify("node"), "too old", "Update")
        newcomer = await self.node.connect(self.desk)
        newcomer.send(self.node.hello(echo=False))
        await newcomer.hung_up()
        await wire.sync()
        self.assertEqual((len(wire.got("peers")), wire.got("echo")), (30, []))
        self.assertNotIn("duplicate", await self.desk.pairing("node"))

    async def test_waking_from_sleep_does_not_end_a_link(self):
        wire = await self.node.dial(self.desk)
        self.clock.advance(8 * 3600)
        await wire.sync()
        self.assertTrue(await self.desk.connected("node"))

    async def test_verify_records_health_or_says_that_no_answer_came(self):
        wire = await self.node.dial(self.desk)
        verified = await self.desk.verify("NODE")
        self.assertEqual([each["name"] for each in verified["peers"]], ["node/codex-app"])
        health = {"lastVerifiedAt": self.runtime.now(), "roundTripMs": verified["roundTripMs"]}
        self.assertEqual((await self.desk.pairing("node"))["health"], health)
        wire.echoing = False
        verifying = later(self.desk.verify(self.node.id))
        self.clock.advance(5)
        await self.refused(verifying, "node did not answer")

    async def test_a_silent_old_link_gives_way_to_a_new_one(self):
        old = await self.node.dial(self.desk)
        old.echoing = False
        dialling = later(self.node.dial(self.desk))
        await old.next("echo")
        self.clock.advance(2)
        await dialling
        await old.hung_up()
        status = await self.desk.pairing("node")
        self.assertEqual((status["connected"], status.get("duplicate")), (True, None))

    async def test_unlink_turns_away_a_newcomer_that_waits_on_the_old_link(self):
        old = await self.node.dial(self.desk)
        old.echoing = False
        newcomer = await self.node.connect(self.desk)
        newcomer.send(self.node.hello())
        await old.next("echo")
        await self.desk.unlink("node")
        self.assertEqual(self.desk._network.switchboard.links, {})
        await newcomer.hung_up()

    async def test_a_node_acceptor_that_hangs_up_is_explained(self):
        (await self.node.be_dialled(self.desk)).hang_up()
        await self.last_error(self.desk, "node", "The link ended")
        self.clock.advance(2)
        wire = await self.node.accept()
        wire.echoing = False
        wire.send(self.node.hello())
        await wire.next("echo")
        wire.hang_up()
        await self.last_error(self.desk, "node", "a copy of this one's home")


class TwoBrokerTests(BrokerCase):
    async def test_a_dead_link_is_noticed_and_replaced(self):
        desk, laptop, proxy = await self.paired_through_proxy()
        proxy.connections[-1].freeze()
        self.clock.pump([2] * 7)
        self.assertTrue(await laptop.connected("desk"))
        self.clock.advance(2)
        self.assertIn("stopped answering", (await desk.pairing("laptop"))["lastError"])
        self.assertFalse(await laptop.connected("desk"))
        await self.reconnected(laptop, desk)
        self.assertEqual((await laptop.say("desk/console", "back"))["state"], "delivered")

    async def test_a_copied_home_is_reported_and_does_not_take_the_link(self):
        desk, laptop = await self.paired()
        link = desk._network.switchboard.links[laptop.keys()["identity"]["id"]]
        copy = await self.pc("laptop", enabled=False)
        shutil.copytree(laptop.home.network, copy.home.network, dirs_exist_ok=True)
        await copy.configure({"enabled": True})
        await self.last_error(copy, "desk", "home was probably copied")
        for status, connected in [(await desk.pairing("laptop"), True), (await copy.pairing("desk"), False)]:
            self.assertEqual((status["duplicate"], status["connected"]), (True, connected))
            self.assertIn("copied", status["lastError"])
        self.assertIsNone(link.ended)
        await copy.stop()
        self.clock.advance(31)
        self.assertEqual({"duplicate", "lastError"} & set(await desk.pairing("laptop")), set())

    async def test_unlink_turns_away_a_connection_that_had_already_shaken_hands(self):
        desk, node = await self.pc("desk"), Stranger(self)
        await node.dial(desk)
        wire = await node.connect(desk)
        await wire.next("hello")
        await desk.unlink("node")
        wire.send(node.hello())
        await wire.hung_up()
        self.assertEqual(desk.keys()["pairs"], [])
