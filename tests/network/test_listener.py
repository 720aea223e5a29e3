"""The port that other PCs dial: changing it, waiting for its address, and a clock that is set back."""

import glob
import socket

from twisted.trial.unittest import SynchronousTestCase

from tests.support.brokers import BrokerCase
from tests.support.means import require, windows_lacks
from tests.support.namespaces import Lan
from tests.support.processes import BrokerProcess, eventually, scratch_folder

# Set aside for documentation, so no machine has it. It is only ever bound, never dialled.
ABSENT = "192.0.2.1"


class ChangeTests(BrokerCase):
    async def test_a_reload_keeps_the_link(self):
        desk, laptop = await self.paired()
        await desk.configure({"outboxSeconds": 60}, wake=False)
        self.assertEqual((await laptop.say("desk/console", "one"))["state"], "delivered")

    async def test_a_working_listener_is_not_given_up_for_one_that_fails(self):
        desk, laptop = await self.paired()
        saved = desk.home.config.read_bytes()
        await self.refused(desk.configure({"port": laptop.port}), "Nothing was changed", "already in use")
        await self.refused(desk.configure({"bind": ABSENT}, wake=False), f"does not have the address {ABSENT}")
        self.assertEqual(desk.home.config.read_bytes(), saved)
        self.assertEqual((await laptop.say("desk/console", "one"))["state"], "delivered")
        await (await self.pc("newcomer")).link_to(desk)

    async def test_nor_for_an_edit_by_hand(self):
        desk, laptop = await self.paired()
        desk.home.config.write_text(desk.home.config.read_text().replace("127.0.0.1", ABSENT))
        await self.refused(desk.configure({}), "listens as before")
        status = await desk.network()
        self.assertEqual((status["enabled"], status["config"]["bind"]), (True, "127.0.0.1"))
        self.assertTrue(await laptop.connected("desk"))

    async def test_with_no_listener_at_stake_a_failing_setting_is_saved(self):
        desk = await self.pc("desk", enabled=False)
        with socket.create_server(("127.0.0.1", 0)) as holder:
            port = holder.getsockname()[1]
            await self.refused(desk.configure({"enabled": True, "port": port}), "are saved", "already in use")
        self.assertEqual((await desk.configure({}))["port"], port)

    async def test_only_those_who_dial_in_are_cut_off(self):
        desk, laptop = await self.paired()
        for changes, names in [
            ({"port": 1}, ["laptop"]),
            ({"port": 0}, ["laptop"]),
            ({"bind": ABSENT}, ["laptop"]),
            ({"enabled": False}, ["laptop"]),
            ({"bind": "0.0.0.0"}, []),
            ({"port": desk.port, "bulk": False}, []),
        ]:
            self.assertEqual((await desk.review_settings(changes))["cutOff"], names, changes)
            self.assertEqual(await laptop.review_settings(changes), {"cutOff": []})
        self.assertIn("agent-bridge relink desk", (await desk.review_settings({"port": 1}))["warning"])
        self.assertEqual((await desk.network())["config"]["port"], desk.port)

    async def test_the_firewall_is_not_called_open_on_loopback(self):
        status = (await (await self.pc("desk")).firewall())["status"]
        self.assertEqual(status["state"], "unknown")
        self.assertIn("listens only on 127.0.0.1", status["detail"])


class MissingAddressTests(BrokerCase):
    async def test_it_dials_meanwhile_and_other_settings_can_be_changed(self):
        desk, laptop = await self.paired()
        await laptop.stop()
        laptop.home.config.write_text(laptop.home.config.read_text().replace("127.0.0.1", ABSENT))
        await laptop.start()
        await self.reconnected(laptop, desk)
        status = await laptop.configure({}, wake=False)
        self.assertEqual((status["enabled"], status["wake"]["enabled"]), (False, False))
        self.assertIn(f"does not have the address {ABSENT}", status["error"])
        self.assertTrue(await laptop.connected("desk"))
        await self.refused(laptop.pair(), "cannot dial it")

    def test_it_listens_once_the_address_is_there_and_may_then_widen(self):
        lan = Lan(self)
        there, here = lan.host("10.1.0.1/24"), lan.host("10.1.0.2/24")
        desk = BrokerProcess(self, "desk", prefix=there.prefix, bind="10.1.0.9", port=48148).start()
        laptop = BrokerProcess(self, "laptop", prefix=here.prefix).start()
        self.assertIn("10.1.0.9", desk.call("network")["error"])
        there.ip("address add 10.1.0.9/24 dev eth0")
        eventually(lambda: desk.call("network")["enabled"])
        self.assertEqual(desk.call("status")["problems"], [])
        laptop.link_to(desk, "10.1.0.9")

        rival = BrokerProcess(self, "rival", prefix=there.prefix, port=48148).start()
        self.assertIn("already in use", desk.run("configure", "--bind", "0.0.0.0").stderr)
        self.assertEqual(desk.call("network")["port"], 48148)
        rival.kill()
        self.assertTrue(desk.call("configure", changes={"bind": "0.0.0.0"})["enabled"])
        eventually(lambda: desk.call("network")["paired"][0]["connected"])
        self.assertEqual(desk.call("review_settings", changes={"bind": "10.1.0.9"})["cutOff"], [])
        self.assertEqual(desk.call("review_settings", changes={"bind": "10.1.0.1"})["cutOff"], ["laptop"])


class WallClockTests(SynchronousTestCase):
    def test_a_real_broker_redials_after_its_clock_is_set_back(self):
        windows_lacks("LD_PRELOAD")
        library = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
        require(library, "libfaketime")
        offset = scratch_folder(self) / "offset"
        offset.write_text("+0")
        faking = [f"LD_PRELOAD={library[0]}", f"FAKETIME_TIMESTAMP_FILE={offset}", "FAKETIME_NO_CACHE=1"]
        # As when a real clock is set, the monotonic one and the times of files stay as they are.
        faking += ["FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1"]
        desk = BrokerProcess(self, "desk").start()
        laptop = BrokerProcess(self, "laptop", prefix=["env", *faking]).start()
        laptop.link_to(desk)

        def pairing():
            return laptop.call("network")["paired"][0]

        before = pairing()["lastConnectedAt"]
        offset.write_text("-1h")
        desk.call("configure", changes={"enabled": False})
        eventually(lambda: not pairing()["connected"])
        desk.call("configure", changes={"enabled": True})
        eventually(lambda: pairing()["connected"])
        self.assertLess(pairing()["lastConnectedAt"], before - 3000_000)
