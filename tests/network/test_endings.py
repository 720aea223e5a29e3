"""Codes that run out or are revoked, pairings that are refused, and unlinking."""

import os

from agentbridge.wire import codes
from tests.network.logged import watch_log
from tests.support.brokers import BrokerCase
from tests.support.stranger import Stranger


class CodeTests(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.laptop = await self.pc("desk"), await self.pc("laptop")
        self.invitation = await self.desk.pair()

    async def listed(self):
        return [each["id"] for each in (await self.desk.network())["invitations"]]

    async def assert_expired(self):
        self.assertEqual(await self.listed(), [])
        await self.refused(self.laptop.link(self.desk.address, self.invitation["code"]), "has expired")

    async def test_the_list_has_the_live_ones_and_no_secret(self):
        second, third = await self.desk.pair(), await self.desk.pair()
        self.assertEqual(await self.listed(), [each["id"] for each in (self.invitation, second, third)])
        shown = str(await self.desk.network())
        for kind in ("code", "shortCode"):
            self.assertNotIn(second[kind], shown)
            self.assertNotIn(codes.read_code(second[kind]).key[:12], shown)
        self.assertEqual([await self.desk.revoke(second["id"]) for _ in range(2)], [{"revoked": 1}, {"revoked": 0}])
        await self.laptop.link(self.desk.address, third["shortCode"])
        self.assertEqual((await self.desk.pairing("laptop"))["invitation"], third["id"])
        self.assertEqual(await self.listed(), [self.invitation["id"]])
        self.assertEqual(await self.desk.revoke(), {"revoked": 1})
        self.assertEqual((await self.listed(), await self.desk.connected("laptop")), ([], True))

    async def test_one_can_be_revoked_while_networking_is_off(self):
        await self.desk.configure({"enabled": False})
        self.assertEqual(await self.desk.revoke(), {"revoked": 1})

    async def test_setting_the_clock_back_gains_no_time(self):
        self.wall_step -= 3600
        await self.desk.configure({})
        self.clock.advance(599)
        self.assertEqual(len(await self.listed()), 1)
        self.clock.advance(1)
        await self.assert_expired()

    async def test_nor_does_doing_so_while_no_broker_runs(self):
        await self.desk.stop()
        self.wall_step -= 3600
        await self.desk.start()
        await self.assert_expired()

    async def test_nor_does_sleep_and_what_has_expired_leaves_the_disk(self):
        self.wall_step += 601
        await self.assert_expired()
        await self.until(lambda: not self.desk.keys()["invitations"], step=2)
        self.wall_step = 0
        await self.desk.restart()
        await self.assert_expired()


class RefusalTests(BrokerCase):
    async def test_a_node_broker_that_is_turned_down_leaves_one_trace_until_it_gets_in(self):
        desk, _ = await self.paired()
        node, lines = Stranger(self, "laptop"), watch_log(self)
        await node.take_code(desk)
        for _ in range(3):
            wire = await node.connect(desk)
            wire.send(node.hello())
            await wire.hung_up()
        (trace,) = (await desk.network())["refused"]
        self.assertEqual((trace["name"], trace["host"], trace["at"]), ("laptop", "127.0.0.1", self.runtime.now()))
        self.assertIn("Another PC called laptop is already paired", trace["reason"])
        self.assertEqual(len([line for line in lines if trace["reason"] in line]), 1)
        await desk.unlink("laptop")
        await node.dial(desk)
        self.assertEqual((await desk.network())["refused"], [])

    async def test_an_unknown_key_is_news_only_while_a_code_is_out_and_is_told_nothing(self):
        desk, stranger = await self.pc("desk"), Stranger(self)
        await stranger.connect(desk, codes.new_key())
        self.assertEqual((await desk.network())["refused"], [])
        await desk.pair()
        for _ in range(3):
            self.assertIsNone((await stranger.connect(desk, codes.new_key())).rejected_as)
        self.assertEqual(len((await desk.network())["refused"]), 1)
        self.clock.advance(3600)
        self.assertEqual((await desk.network())["refused"], [])


class UnlinkTests(BrokerCase):
    async def told(self, pc, by):
        async def knows():
            return (await pc.pairing(by)).get("unlinked")

        await self.until(knows)

    async def test_either_side_tells_the_other_which_says_so_and_drops_the_key(self):
        for order in (1, -1):
            one, other = (await self.paired())[::order]
            key = one.keys()["pairs"][0]["key"]
            self.assertEqual(await one.unlink(other.name), {"removed": True})
            await self.told(other, one.name)
            await other.restart()
            self.assertIn(f"{one.name} has unlinked this PC", (await other.pairing(one.name))["lastError"])
            await self.refused(other.say(f"{one.name}/console", "hello"), f"{one.name} has unlinked this PC")
            self.assertNotIn(key, one.home.keys.read_text() + other.home.keys.read_text())
            self.assertEqual(await other.unlink(one.name), {"removed": True})
            for pc in (one, other):
                self.assertEqual((await pc.network())["paired"], [])
            await self.refused(one.unlink(other.name), "No paired PC is called")

    async def test_pairing_again_needs_no_second_unlink_and_the_name_is_free(self):
        desk, laptop = await self.paired()
        await desk.unlink("laptop")
        await self.told(laptop, "desk")
        await laptop.configure({"name": "renamed"})
        await laptop.link_to(desk)
        self.assertEqual([pc["connected"] for pc in (await laptop.network())["paired"]], [True])

    async def test_the_word_gets_through_a_link_that_is_full_both_ways(self):
        desk, laptop, proxy = await self.paired_through_proxy()
        proxy.stall()
        for pc in (desk, laptop):
            (link,) = pc._network.switchboard.links.values()
            for _ in range(8):
                link.send({"type": "peers", "peers": [], "padding": os.urandom(500_000).hex()})
            self.assertTrue(link.congested)
        await desk.unlink("laptop")
        self.assertEqual((await desk.network())["paired"], [])
        proxy.resume()
        await self.told(laptop, "desk")
        await self.until(lambda: proxy.connections[-1].ended, step=1)

    async def test_stopping_does_not_wait_for_a_pc_that_never_reads_it(self):
        desk, laptop, proxy = await self.paired_through_proxy()
        proxy.stall()
        await desk.unlink("laptop")
        await desk.stop()
        await laptop.stop()
        self.assertEqual(self.clock.getDelayedCalls(), [])

    async def test_a_pc_that_was_away_hears_when_it_dials_but_keeps_its_key_on_that_word_alone(self):
        desk, laptop = await self.paired()
        await laptop.stop()
        await desk.unlink("laptop")
        await laptop.start()
        await self.last_error(laptop, "desk", "desk has unlinked this PC")
        self.assertEqual(len(laptop.keys()["pairs"]), 1)

    async def test_a_node_broker_is_told_nothing(self):
        desk = await self.pc("desk")
        wire = await Stranger(self).dial(desk)
        await desk.unlink("node")
        await wire.hung_up()
        self.assertEqual(wire.got("agentbridge-unlinked"), [])
