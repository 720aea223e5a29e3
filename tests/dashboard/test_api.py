import json
import socket
import sys
from unittest import mock

from twisted.internet.defer import Deferred

from agentbridge.dashboard.screening import WITHHELD
from agentbridge.errors import BridgeError
from tests.dashboard.visitor import UNKNOWN_ID, DashboardCase


class NetworkTests(DashboardCase):
    async def test_configuring_keeps_what_is_left_out(self):
        desk = await self.pc("desk", enabled=False, maxTransferBytes=5)
        visitor = self.visit(desk)
        before = await visitor.get("/api/network")
        self.assertEqual(
            set(before), {"enabled", "config", "discovered", "paired", "addresses", "wake", "invitations", "refused"}
        )
        await self.assert_error(visitor.request("POST", "/api/network/pair"), 409, "Networking is off")

        after = await visitor.post("/api/network/configure", confirm=True, enabled=True)
        self.assertEqual(after["config"], {**before["config"], "enabled": True})
        self.assertEqual((after["enabled"], after["identity"]["name"]), (True, "desk"))
        self.assertNotIn("confirm", json.loads(desk.home.config.read_text())["network"])
        self.assertEqual(await visitor.post("/api/network/configure", confirm=True, **after["config"]), after)

    async def test_a_failed_reload_leaves_the_settings_saved(self):
        visitor = self.visit(await self.pc("desk", enabled=False))
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = taken.getsockname()[1]
            asking = visitor.request("POST", "/api/network/configure", {"confirm": True, "enabled": True, "port": port})
            await self.assert_error(asking, 409, "already in use")
            status = await visitor.get("/api/network")
        self.assertEqual((status["enabled"], status["config"]["port"]), (False, port))
        self.assertTrue((await visitor.post("/api/network/configure", confirm=True, port=0))["enabled"])

    async def test_wrong_fields_give_400_and_change_nothing(self):
        desk = await self.pc("desk")
        visitor = self.visit(desk)
        saved = desk.home.config.read_bytes()
        for action, body, words in [
            ("configure", {"enabled": False}, "confirm"),
            ("configure", {"confirm": 1}, "confirm"),
            ("configure", {"confirm": True, "port": "80"}, "port"),
            ("configure", {"confirm": True, "name": None}, "name"),
            ("configure", {"confirm": True, "enabeld": False}, "enabled, name"),
            ("configure", {"confirm": True, "wake": "no"}, "wake"),
            ("review", {"port": -1}, "port"),
            ("revoke", {"id": ""}, "id"),
            ("pair", [], "object"),
            ("pair", b"{", "not valid JSON"),
            ("pair", b"\xff", "not valid JSON"),
            ("pair", b"[" * 100_000, "not valid JSON"),
            ("link", {"address": desk.address}, "code is missing"),
            ("relink", {"id": UNKNOWN_ID, "address": 5}, "address"),
            ("unlink", {"id": "laptop"}, "UUID"),
            ("verify", None, "id is missing"),
            ("firewall", {"apply": True}, "confirm"),
        ]:
            await self.assert_error(visitor.request("POST", f"/api/network/{action}", body), 400, words)
        self.assertEqual(desk.home.config.read_bytes(), saved)

    async def test_refusals_give_409(self):
        visitor = self.visit(await self.pc("desk"))
        code = (await visitor.post("/api/network/pair"))["code"]
        for action, body, words in [
            ("link", {"address": "127.0.0.1:99999", "code": code}, "port"),
            ("link", {"address": "127.0.0.1:port", "code": code}, "address"),
            ("unlink", {"id": UNKNOWN_ID}, "No paired PC"),
            ("verify", {"id": UNKNOWN_ID}, "No paired PC"),
            ("relink", {"id": UNKNOWN_ID, "address": "127.0.0.1"}, "No paired PC"),
        ]:
            await self.assert_error(visitor.request("POST", f"/api/network/{action}", body), 409, words)

    async def test_a_refusal_that_quotes_a_code_is_withheld(self):
        visitor = self.visit(await self.pc("desk"))
        code = (await visitor.post("/api/network/pair"))["shortCode"].replace("-", " ")
        await self.assert_error(visitor.request("POST", "/api/network/firewall", {"interface": code}), 409, WITHHELD)

    async def test_refusals_with_long_names_and_paths_come_through(self):
        name = "Alexandras-MacBook-Pro-2"
        desk, laptop = await self.pc(name), await self.pc("laptop")
        await laptop.link_to(desk)
        visitor = self.visit(laptop)
        again = {"address": desk.address, "code": (await desk.pair())["code"]}
        await self.assert_error(visitor.request("POST", "/api/network/link", again), 409, name)
        laptop.home.config.write_text('{"network": {"enabled": true,}}')
        asking = visitor.request("POST", "/api/network/configure", {"confirm": True})
        await self.assert_error(asking, 409, f"{laptop.home.config} is not valid JSON at line 1")

    async def test_the_life_of_a_pairing(self):
        desk, laptop = await self.pc("desk"), await self.pc("laptop")
        here, there = self.visit(laptop), self.visit(desk)
        await desk.session("claude-app")
        codes = await there.post("/api/network/pair")
        self.assertEqual(codes["expiresAt"], self.runtime.now() + 600_000)
        status = await there.get("/api/network")
        self.assertNotIn(codes["code"], str(status))
        self.assertNotIn(codes["shortCode"], str(status))

        identity = await here.post("/api/network/link", address=desk.address, code=codes["code"])
        self.assertEqual(identity, status["identity"])
        checked = await here.post("/api/network/verify", id=identity["id"])
        self.assertIn("desk/claude-app", [peer["name"] for peer in checked["peers"]])
        self.assertIn("desk/claude-app", [peer["name"] for peer in (await here.get("/api/peers"))["peers"]])
        (paired,) = (await here.get("/api/network"))["paired"]
        self.assertEqual(
            paired["health"], {"lastVerifiedAt": self.runtime.now(), "roundTripMs": checked["roundTripMs"]}
        )

        moved = await there.post("/api/network/configure", confirm=True, port=0)
        address = f"127.0.0.1:{moved['port']}"
        self.assertEqual(await here.post("/api/network/relink", id=identity["id"], address=address), identity)
        self.assertEqual((await laptop.pairing("desk"))["address"], address)
        self.assertEqual(await here.post("/api/network/unlink", id=identity["id"]), {"removed": True})
        self.assertIsNone(await laptop.pairing("desk"))

    async def test_an_action_outlives_a_browser_that_leaves(self):
        desk = await self.pc("desk")
        visitor = self.visit(desk)
        held, configure = Deferred(), desk.configure

        async def slow_configure(*changes):
            await held
            return await configure(*changes)

        with mock.patch.object(desk.pairings, "configure", side_effect=slow_configure) as spy:
            connection = visitor.connect()
            self.addCleanup(connection.close)
            headers = {"cookie": f"ab_ui={visitor.secret}", "x-agent-bridge": "1"}
            connection.request("POST", "/api/network/configure", '{"confirm": true, "outboxSeconds": 7}', headers)
            await self.until(lambda: spy.called)
        await self.dashboard.stop()
        held.callback(None)
        # Changes are saved in turn, so this one returns after the page's.
        self.assertEqual((await desk.configure({}))["config"]["outboxSeconds"], 7)

    async def test_reviewing_the_firewall(self):
        review = await self.visit(await self.pc("desk")).post("/api/network/firewall")
        self.assertEqual(set(review["plan"]), {"platform", "commands", "explanation"})
        self.assertEqual(review["plan"]["platform"], sys.platform)
        self.assertEqual(review["status"]["state"], "unknown")

    async def test_confirmed_rules_are_for_the_port_in_use(self):
        desk = await self.pc("desk")
        with mock.patch(
            "agentbridge.system.firewall.for_listener", lambda _, *given, change: {"given": [*given, change]}
        ):
            answer = await self.visit(desk).post("/api/network/firewall", apply=True, confirm=True, interface="wg0")
        self.assertEqual(answer, {"given": [desk.port, "wg0", True]})


class TransferTests(DashboardCase):
    async def test_history_and_cancelling_work_with_networking_off(self):
        desk, laptop = await self.paired()
        visitor = self.visit(laptop)
        (laptop.folder / "small").write_text("hello")
        with (laptop.folder / "large").open("wb") as large:
            large.truncate(2**30)
        done = await laptop.send_files(laptop.console, "desk/console", ["small"], str(laptop.folder))
        await laptop.transfer(done["id"], 30)
        self.clock.advance(0.01)
        unfinished = await laptop.send_files(laptop.console, "desk/console", ["large"], str(laptop.folder))
        await laptop.configure({"enabled": False})

        for id, cancelled in [(unfinished["id"], True), (unfinished["id"], True), (done["id"], False)]:
            answer = await visitor.request("POST", f"/api/transfers/{id}/cancel")
            self.assertEqual((answer.status, answer.json), (200, {"id": id, "cancelled": cancelled}))
        newest, oldest = (await visitor.get("/api/transfers"))["transfers"]
        self.assertEqual((newest["id"], newest["status"]), (unfinished["id"], "cancelled"))
        self.assertEqual((oldest["peer"], oldest["bytes"], oldest["percent"]), ("desk/console", 5, 100))
        received = (await self.visit(desk).get("/api/transfers"))["transfers"]
        self.assertIn(str(desk.home.inbox / done["id"]), [each["inbox"] for each in received])

    async def test_bad_and_unknown_ids(self):
        visitor = self.visit(await self.pc("desk"))
        for id, status in [("nonsense", 400), (UNKNOWN_ID.replace("1", "A"), 400), (UNKNOWN_ID, 404)]:
            await self.assert_error(visitor.request("POST", f"/api/transfers/{id}/cancel"), status)

    async def test_a_failing_broker_gives_503(self):
        desk = await self.pc("desk")
        visitor = self.visit(desk)
        with mock.patch.object(desk.files, "cancel_transfer", side_effect=BridgeError("The disk is full.")):
            await self.assert_error(visitor.request("POST", f"/api/transfers/{UNKNOWN_ID}/cancel"), 503, "disk is full")
        with mock.patch.object(desk.files, "transfers", side_effect=ZeroDivisionError):
            await self.assert_error(visitor.request("GET", "/api/transfers"), 503, "agentbridge.log")
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)
