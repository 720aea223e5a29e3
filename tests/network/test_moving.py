"""PCs that go away, come back, or turn up at another address."""

import socket

from agentbridge.errors import BridgeError, NotFound
from tests.network.logged import watch_log
from tests.support.brokers import BrokerCase, later
from tests.support.means import require
from tests.support.namespaces import Lan
from tests.support.processes import BrokerProcess, eventually
from tests.support.proxy import Proxy
from tests.support.stranger import Stranger


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


class RedialTests(BrokerCase):
    async def test_status_tells_why_and_since_when_and_the_time_outlives_a_restart(self):
        desk, laptop = await self.paired()
        self.clock.advance(1)
        left = self.runtime.now()
        await desk.stop()
        await self.until(lambda: not laptop._network.switchboard.links)
        await self.last_error(laptop, "desk", f"Nothing is listening at {desk.address}")
        await self.refused(laptop.verify("desk"), "desk is not connected", "Nothing is listening")
        await laptop.configure({"enabled": False})
        await laptop.restart()
        self.assertEqual((await laptop.pairing("desk"))["lastConnectedAt"], left)
        await laptop.configure({"enabled": True})
        await desk.start()
        await self.reconnected(laptop, desk)
        status = await laptop.pairing("desk")
        self.assertEqual((status["lastConnectedAt"], status.get("lastError")), (self.runtime.now(), None))

    async def test_an_outage_is_logged_once_however_long_it_lasts(self):
        desk, laptop = await self.paired()
        await desk.stop()
        await self.last_error(laptop, "desk", "Nothing is listening")
        lines = watch_log(self)
        for _ in range(10):
            self.clock.advance(2)
            await self.until(lambda: laptop.idle)
        self.assertEqual(lines, [])
        await desk.start()
        await self.reconnected(laptop, desk)
        self.clock.advance(2)
        self.assertEqual(lines.count("desk: Connected."), 1)

    async def test_a_link_that_drops_at_once_each_time_is_logged_once(self):
        desk, node = await self.pc("desk"), Stranger(self)
        await node.take_code(desk)
        lines = watch_log(self)
        for _ in range(5):
            (await node.dial(desk)).hang_up()
            await self.until(lambda: desk.idle)
            self.clock.advance(2)
        await node.dial(desk)
        self.clock.advance(2)
        self.assertEqual([line[:11] for line in lines if "node" in line], ["node: Conne", "node: The l", "node: Conne"])

    async def test_stopping_does_not_wait_for_a_dial(self):
        desk, laptop, proxy = await self.paired_through_proxy()
        proxy.cut()
        await self.parted(desk, laptop)
        proxy.stall()
        self.clock.advance(2)
        await self.until(lambda: len(proxy.connections) == 3)
        await laptop.stop()
        await desk.stop()
        self.assertEqual(self.clock.getDelayedCalls(), [])


class AddressTests(BrokerCase):
    async def test_a_host_name_is_looked_up_at_each_dial(self):
        lookups = []

        def counted(host, port, _family, *rest):
            lookups.append(host)
            return socket.getaddrinfo(host, port, socket.AF_INET, *rest)

        desk, laptop = await self.pc("desk"), await self.pc("laptop")
        self.resolve_with(counted)
        await laptop.link_to(desk, f"LocalHost:{desk.port}")
        self.assertEqual(laptop.keys()["pairs"][0]["host"], "localhost")
        lookups.clear()
        await laptop.restart()
        await self.reconnected(laptop, desk)
        self.assertIn("localhost", lookups)

    async def test_a_name_that_does_not_resolve(self):
        def unknown(*_):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

        desk, laptop = await self.pc("desk"), await self.pc("laptop")
        self.resolve_with(unknown)
        await self.refused(laptop.link_to(desk, f"localhost:{desk.port}"), "Cannot find a host called localhost")

    async def test_ipv6(self):
        require(has_ipv6(), "IPv6 on loopback")
        desk, laptop = await self.pc("desk", bind="::1"), await self.pc("laptop")
        await laptop.link_to(desk, f"[::1]:{desk.port}")
        await laptop.restart()
        await self.reconnected(laptop, desk)
        self.assertEqual((await laptop.pairing("desk"))["address"], f"[::1]:{desk.port}")

    def test_a_link_local_address_keeps_its_zone(self):
        require(has_ipv6(), "IPv6")
        lan = Lan(self)
        there, here = lan.host("fe80::2/64"), lan.host("fe80::3/64")
        desk = BrokerProcess(self, "desk", prefix=there.prefix, bind="::").start()
        laptop = BrokerProcess(self, "laptop", prefix=here.prefix).start()
        for host in (there, here):
            eventually(lambda host=host: "fe80::" in host.ip("address show dev eth0 -tentative"))
        for address in ("fe80::2", "fe80::2%absent"):
            self.assertIn("percent sign", str(self.assertRaises(BridgeError, laptop.link_to, desk, address)))
        here.ip("address add 10.1.0.2/24 dev eth0")
        self.assertIn("is this PC", str(self.assertRaises(BridgeError, laptop.link_to, desk, "10.1.0.2")))
        self.assertEqual(laptop.link_to(desk, f"[fe80::2%eth0]:{desk.port}")["name"], "desk")


class RelinkTests(BrokerCase):
    async def test_moves_a_live_link_and_keeps_the_key(self):
        desk, laptop, proxy = await self.paired_through_proxy()
        key = laptop.keys()["pairs"][0]["key"]
        self.assertEqual(await laptop.relink("desk", desk.address), (await desk.network())["identity"])
        await self.until(lambda: proxy.connections[-1].ended)
        self.assertEqual((await laptop.say("desk/console", "moved"))["state"], "delivered")
        (saved,) = laptop.keys()["pairs"]
        self.assertEqual((saved["port"], saved["key"]), (desk.port, key))
        self.assertNotIn("duplicate", await desk.pairing("laptop"))

    async def test_sends_the_mail_that_queued_up(self):
        desk, laptop, proxy = await self.paired_through_proxy()
        proxy.close()
        await self.parted(desk, laptop)
        await laptop.say("desk/console", "waited")
        await laptop.relink("desk", desk.address)
        self.assertEqual(await self.until(desk.bodies), ["waited"])

    async def test_an_unproven_address_changes_nothing(self):
        desk, laptop = await self.paired()
        other, gone, before = await self.pc("other"), Proxy(self, desk.port), laptop.keys()
        gone.close()
        await self.refused(laptop.relink("desk", other.address), "does not know the key of desk")
        await self.refused(laptop.relink("desk", gone.address), "Nothing is listening")
        await self.refused(laptop.relink("desk", laptop.address), "is this PC")
        thief = Stranger(self, "desk")
        thief.key = before["pairs"][0]["key"]
        thief.invite()
        relinking = later(laptop.relink("desk", thief.address))
        (await thief.accept()).send(thief.hello())
        await self.refused(relinking, "not the name and identity of desk")
        self.assertEqual((laptop.keys(), await laptop.connected("desk")), (before, True))

    async def test_on_the_listening_side_it_says_where_to_run_it(self):
        desk, laptop = await self.paired()
        await self.refused(desk.relink("laptop", laptop.address), "On laptop, run `agent-bridge relink desk ADDRESS`")
        await self.refused(laptop.relink("dsek", desk.address), "The paired PCs are: desk", kind=NotFound)

    async def test_a_node_brokers_code_works_again_at_a_new_address(self):
        laptop, node, moved = await self.pc("laptop"), Stranger(self), Stranger(self)
        (await node.be_dialled(laptop)).hang_up()
        moved.identity, moved.id, moved.key = node.identity, node.id, node.key
        code = moved.invite()
        linking = later(laptop.link(moved.address, code))
        for _probe_then_link in range(2):
            (await moved.accept()).send(moved.hello())
        await linking
        status = await laptop.pairing("node")
        self.assertEqual((status["address"], status["connected"]), (moved.address, True))
