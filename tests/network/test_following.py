"""Finding a paired PC that has moved, among announcements that anyone can forge."""

from ipaddress import IPv4Interface

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.network import discovery
from agentbridge.network.discovery import Discovery
from agentbridge.system.interfaces import Interface
from agentbridge.wire import announcement
from tests.support.brokers import BrokerCase
from tests.support.namespaces import Lan
from tests.support.processes import BrokerProcess, eventually
from tests.support.proxy import Proxy
from tests.support.stranger import new_id


class FollowingTests(BrokerCase):
    async def setUp(self):
        """`laptop` dials `desk` at an address that is gone. Announcements are handed over, and none is sent."""
        super().setUp()
        self.patch(Discovery, "start", lambda _: None)
        self.patch(Discovery, "_pause_reading", lambda _: None)
        self.desk, self.laptop, self.old = await self.paired_through_proxy(discovery=True, followMoves=True)
        self.identity = (await self.desk.network())["identity"]
        self.old.close()
        await self.parted(self.desk, self.laptop)

    def announce(self, port, host="127.0.0.1", **changes):
        datagram = announcement.encode(**{**self.identity, "port": port, **changes})
        self.laptop._network._discovery.datagramReceived(datagram, (host, 48149))

    async def tick(self):
        self.clock.advance(2)
        dialler = self.laptop._network._dialler
        await self.until(lambda: not (dialler._following._locks or dialler._turns._locks))

    async def address(self):
        return (await self.laptop.pairing("desk"))["address"]

    async def test_unless_asked_it_only_gives_the_remedy(self):
        await self.laptop.configure({"followMoves": False})
        new = Proxy(self, self.desk.port)
        self.announce(new.port)
        await self.tick()
        status, remedy = await self.laptop.pairing("desk"), f"agent-bridge relink desk {new.address}"
        self.assertEqual((status["address"], status["heardAt"], new.connections), (self.old.address, new.address, []))
        self.assertIn(remedy, status["remedy"])
        await self.refused(self.laptop.verify("desk"), remedy)
        self.clock.advance(20)
        self.assertNotIn("remedy", await self.laptop.pairing("desk"))

    async def test_an_address_without_the_key_is_never_saved_and_seldom_dialled(self):
        impostor = Proxy(self, (await self.pc("impostor")).port)
        for _ in range(10):
            for _ in range(20):
                self.announce(impostor.port)
            await self.tick()
        self.assertEqual((await self.address(), len(impostor.connections)), (self.old.address, 2))

    async def test_one_noisy_host_delays_an_unvouched_address_by_two_turns(self):
        for _ in range(3):
            for port in range(1, 200):
                self.announce(port, "127.0.0.2")
                self.announce(port, "127.0.0.2", id=new_id())
            self.announce(self.desk.port)
            await self.tick()
        self.assertEqual((await self.address(), await self.laptop.connected("desk")), (self.desk.address, True))

    async def test_a_vouched_address_goes_first_however_many_hosts_claim_the_pc(self):
        sent = []
        self.patch(discovery, "_send", lambda datagram, *_: sent.append(datagram))
        await self.desk._network._discovery._visit(Interface("lo", IPv4Interface("127.0.0.1/8"), "lan"))
        vouchers = announcement.decode(sent[0]).vouchers
        for host in range(2, 200):
            self.announce(self.desk.port, f"127.0.0.{host}", vouchers=vouchers)
        self.announce(self.desk.port, vouchers=vouchers)
        self.assertEqual((await self.laptop.pairing("desk"))["heardAt"], self.desk.address)
        await self.tick()
        self.assertEqual((await self.address(), await self.laptop.connected("desk")), (self.desk.address, True))

    async def test_a_saved_address_that_works_is_kept(self):
        await self.laptop.relink("desk", f"localhost:{self.desk.port}")
        await self.desk.restart()
        await self.parted(self.desk, self.laptop)
        self.announce(self.desk.port)
        await self.tick()
        await self.reconnected(self.laptop, self.desk)
        self.assertEqual(await self.address(), f"localhost:{self.desk.port}")


class LanTests(SynchronousTestCase):
    def test_mail_finds_a_pc_whose_address_has_changed(self):
        lan = Lan(self)
        there, here = lan.host("10.1.0.1/24"), lan.host("10.1.0.2/24")
        desk = BrokerProcess(self, "desk", prefix=there.prefix, bind="0.0.0.0", discovery=True).start()
        laptop = BrokerProcess(self, "laptop", prefix=here.prefix, discovery=True, followMoves=True).start()
        laptop.link_to(desk, f"10.1.0.1:{desk.port}")
        desk.kill()
        there.ip("address delete 10.1.0.1/24 dev eth0", "address add 10.1.0.7/24 dev eth0")
        # The old address goes to a PC with no broker, which refuses a dial at once.
        lan.host("10.1.0.1/24")
        here.ip("neighbour flush all")
        laptop.call("send", to="desk/console", body="still there?")
        desk.start()
        self.assertEqual(eventually(lambda: desk.call("inbox")["messages"])[0]["body"], "still there?")
        self.assertEqual(laptop.call("network")["paired"][0]["address"], f"10.1.0.7:{desk.port}")
