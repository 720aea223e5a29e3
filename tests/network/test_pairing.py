"""Making a pairing, and each way in which `link` can fail."""

import errno
import os
import socket

from twisted.internet import error
from twisted.internet.defer import fail
from twisted.internet.endpoints import TCP4ClientEndpoint
from twisted.logger import formatEvent, globalLogPublisher

from agentbridge.errors import InvalidInput
from agentbridge.wire import codes
from agentbridge.wire.records import ADMISSION
from tests.support.brokers import BrokerCase, later
from tests.support.proxy import Proxy
from tests.support.stranger import Stranger


class PairingTests(BrokerCase):
    async def pair_by(self, kind):
        desk, laptop = await self.pc("desk"), await self.pc("laptop")
        events = []
        globalLogPublisher.addObserver(events.append)
        self.addCleanup(globalLogPublisher.removeObserver, events.append)
        invitation = await desk.pair()
        self.assertEqual(invitation["expiresAt"], self.runtime.now() + 600_000)

        self.assertEqual(await laptop.link(desk.address, invitation[kind]), (await desk.network())["identity"])

        self.assertEqual((await desk.connected("laptop"), await laptop.connected("desk")), (True, True))
        (here,), (there,) = laptop.keys()["pairs"], desk.keys()["pairs"]
        self.assertEqual(here["key"], there["key"])
        self.assertEqual((here["host"], here["port"], there.get("host")), ("127.0.0.1", desk.port, None))
        shown = str([await desk.network(), await laptop.network(), *map(formatEvent, events)])
        self.assertNotIn(here["key"], shown + repr(desk._network.keyring._store))
        impostor = Stranger(self)
        for code in (invitation["code"], invitation["shortCode"]):
            key = codes.read_code(code).key
            self.assertNotIn(key, desk.home.keys.read_text() + laptop.home.keys.read_text() + shown)
            self.assertFalse(await (await impostor.connect(desk, key)).shaken())

    async def test_a_used_long_code_is_worthless(self):
        await self.pair_by("code")

    async def test_a_used_short_code_is_worthless(self):
        await self.pair_by("shortCode")

    async def test_one_code_pairs_one_pc_when_two_race(self):
        desk, one, two = [await self.pc(name) for name in ("desk", "one", "two")]
        invitation = await desk.pair()
        attempts = [later(one.link(desk.address, invitation["code"]))]
        attempts += [later(two.link(desk.address, invitation["shortCode"]))]
        won = [await attempt.addCallbacks(bool, lambda _: False) for attempt in attempts]
        self.assertEqual(sorted(won), [False, True])
        self.assertEqual([each["name"] for each in desk.keys()["pairs"]], ["one" if won[0] else "two"])

    async def test_a_code_outlives_a_restart_but_not_ten_minutes(self):
        desk, early, late = [await self.pc(name) for name in ("desk", "early", "late")]
        first, second = await desk.pair(), await desk.pair()
        await desk.restart()
        self.clock.advance(599)
        await early.link(desk.address, first["shortCode"])
        self.clock.advance(1.01)
        for kind in ("code", "shortCode"):
            await self.refused(late.link(desk.address, second[kind]), "has expired")

    async def test_a_code_that_expires_before_the_hello_is_refused(self):
        desk, node = await self.pc("desk"), Stranger(self)
        await node.take_code(desk)
        self.clock.advance(598)
        wire = await node.connect(desk)
        await wire.next("hello")
        self.clock.advance(3)
        wire.send(node.hello())
        await wire.hung_up()
        self.assertEqual(desk.keys()["pairs"], [])

    async def test_codes_and_pairings_are_sixteen_together(self):
        desk, _ = await self.paired()
        for _ in range(15):
            await desk.pair()
        await self.refused(desk.pair(), "limited to 16")
        self.clock.advance(601)
        await desk.pair()
        self.assertEqual(len(desk.keys()["invitations"]), 1)

    async def test_nothing_pairs_while_networking_is_off(self):
        desk = await self.pc("desk", enabled=False)
        await self.refused(desk.pair(), "Networking is off")
        await self.refused(desk.link("127.0.0.1:1", codes.new_short_code()), "Networking is off")
        self.assertFalse(desk.home.keys.exists())


class ShortCodeTests(BrokerCase):
    async def dial_with_short_code(self, laptop, other):
        code = codes.new_short_code()
        other.key = codes.read_code(code).key
        other.invite()
        linking = later(laptop.link(other.address, code))
        wire = await other.accept()
        wire.send(other.hello())
        await wire.hung_up()
        self.assertEqual(wire.records, [])
        return linking

    async def test_no_hello_goes_to_one_who_would_overwrite_a_pairing(self):
        desk, laptop = await self.paired()
        before = laptop.keys()
        for claim, words in [
            ({"id": desk.keys()["identity"]["id"]}, "already paired"),
            ({"name": "desk"}, "Another PC called desk"),
            ({"name": "laptop"}, "Both PCs are called laptop"),
            ({"id": before["identity"]["id"]}, "this PC's own"),
        ]:
            other = Stranger(self, capabilities=[ADMISSION])
            other.id, other.name = claim.get("id", other.id), claim.get("name", other.name)
            await self.refused(await self.dial_with_short_code(laptop, other), words)
        self.assertEqual(laptop.keys(), before)

    async def test_is_not_used_with_a_node_acceptor(self):
        linking = await self.dial_with_short_code(await self.pc("laptop"), Stranger(self))
        await self.refused(linking, "Use the long code")

    async def test_is_not_taken_from_a_node_initiator(self):
        desk, node = await self.pc("desk"), Stranger(self)
        wire = await node.connect(desk, codes.read_code((await desk.pair())["shortCode"]).key)
        wire.send(node.hello())
        await wire.hung_up()
        self.assertEqual(desk.keys()["pairs"], [])

    async def test_never_stays_the_key(self):
        laptop, other, code = await self.pc("laptop"), Stranger(self, capabilities=[ADMISSION]), codes.new_short_code()
        other.key = codes.read_code(code).key
        other.invite()
        linking = later(laptop.link(other.address, code))
        wire = await other.accept()
        wire.send(other.hello())
        wire.send({"type": "agentbridge-admission"})
        await self.refused(linking, "did not replace the code")
        self.assertEqual(laptop.keys()["pairs"], [])


class FailedLinkTests(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.laptop = await self.pc("desk"), await self.pc("laptop")
        self.invitation = await self.desk.pair()
        self.code = self.invitation["code"]

    async def fails(self, linking, *words, **kind):
        text = await self.refused(linking, *words, **kind)
        self.assertEqual(self.laptop.keys()["pairs"], [])
        self.assertNotRegex(text, "[A-Za-z0-9_-]{24}")

    async def test_nothing_listening(self):
        await self.desk.stop()
        await self.fails(self.laptop.link(self.desk.address, self.code), f"Nothing is listening at {self.desk.address}")

    async def test_no_answer(self):
        proxy = Proxy(self, self.desk.port)
        proxy.stall()
        linking = later(self.laptop.link(proxy.address, self.code))
        await self.until(lambda: linking.called, step=1)
        await self.fails(linking, "No answer from", proxy.address)

    async def test_no_route_is_named(self):
        """Loopback always has a route, so the system's answer is supplied."""
        unreachable = error.getConnectError((errno.EHOSTUNREACH, os.strerror(errno.EHOSTUNREACH)))
        self.patch(TCP4ClientEndpoint, "connect", lambda *_: fail(unreachable))
        await self.fails(self.laptop.link(self.desk.address, self.code), "No answer from", "no route to host")

    async def test_another_service(self):
        def serve():
            with listener.accept()[0] as caller:
                caller.recv(4096)
                caller.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        with socket.create_server(("127.0.0.1", 0)) as listener:
            served = self.runtime.in_thread(serve)
            address = f"127.0.0.1:{listener.getsockname()[1]}"
            await self.fails(self.laptop.link(address, self.code), "No answer from a broker", "address and port")
            await served

    async def test_wrong_code(self):
        await self.fails(self.laptop.link(self.desk.address, codes.new_short_code()), "wrong, expired or already used")

    async def test_a_dead_code_is_told_why_even_after_a_restart(self):
        revoked, first = await self.desk.pair(), await self.pc("first")
        await self.desk.revoke(revoked["id"])
        await first.link(self.desk.address, self.code)
        await self.desk.restart()
        for kind in ("code", "shortCode"):
            await self.fails(self.laptop.link(self.desk.address, self.invitation[kind]), "has already been used")
            await self.fails(self.laptop.link(self.desk.address, revoked[kind]), "was revoked")

    async def test_a_good_code_at_the_wrong_pc_makes_the_address_a_suspect(self):
        other = await self.pc("other")
        await self.fails(self.laptop.link(other.address, self.code), other.address, "it is not desk")
        await self.fails(self.laptop.link(other.address, self.invitation["shortCode"]), "not the PC that made")
        await self.laptop.link_to(other)
        await self.refused(self.laptop.link(other.address, self.code), "is other, but the code is from desk")

    async def test_a_good_code_at_this_pc_by_any_road(self):
        for address in (self.laptop.address, f"localhost:{self.laptop.port}", Proxy(self, self.laptop.port).address):
            for kind in ("code", "shortCode"):
                await self.fails(self.laptop.link(address, self.invitation[kind]), f"{address} is this PC")
        self.assertEqual((await self.laptop.network())["refused"], [])

    async def test_a_typo_is_caught_before_dialling(self):
        proxy = Proxy(self, self.desk.port)
        code = self.invitation["shortCode"]
        await self.fails(self.laptop.link(proxy.address, "XY"[code[0] == "X"] + code[1:]), "typo", kind=InvalidInput)
        await self.laptop.link(proxy.address, code)
        self.assertEqual(len(proxy.connections), 2, "one with the code, and one with the new key")

    async def test_a_code_given_as_the_address_is_not_looked_up(self):
        lookups = []
        self.resolve_with(lambda host, *_: lookups.append(host) or [])
        code = self.invitation["shortCode"]
        await self.fails(self.laptop.link(code, code), "not an address", kind=InvalidInput)
        self.assertEqual(lookups, [])

    async def test_own_code(self):
        own = await self.laptop.pair()
        await self.fails(self.laptop.link(self.desk.address, own["code"]), "this PC's own")
        for pc in (self.laptop, self.desk):
            await self.fails(self.laptop.link(pc.address, own["shortCode"]), "this PC's own")

    async def test_same_name(self):
        await self.laptop.configure({"name": "desk"})
        for kind in ("code", "shortCode"):
            await self.fails(self.laptop.link(self.desk.address, self.invitation[kind]), "Both PCs are called desk")

    async def test_name_already_paired_there(self):
        await Stranger(self, "laptop").dial(self.desk)
        await self.fails(self.laptop.link(self.desk.address, self.code), "Another PC called laptop is already paired")
        await self.desk.unlink("laptop")
        self.assertEqual((await self.laptop.link(self.desk.address, self.code))["name"], "desk")

    async def test_name_already_paired_here(self):
        await Stranger(self, "desk").dial(self.laptop)
        await self.refused(self.laptop.link(self.desk.address, self.code), "agent-bridge unlink desk")
        self.assertEqual(self.desk.keys()["pairs"], [])

    async def test_unlinked_here_but_not_there(self):
        await self.laptop.link_to(self.desk)
        await self.refused(self.laptop.link(self.desk.address, self.code), "desk is already paired")
        await self.desk.stop()
        await self.until(lambda: not self.laptop._network.switchboard.links)
        await self.laptop.unlink("desk")
        await self.desk.start()
        await self.fails(self.laptop.link(self.desk.address, self.code), "`agent-bridge unlink laptop` there")

    async def test_the_other_pc_cannot_save(self):
        self.desk.home.keys.write_text(self.desk.home.keys.read_text() + "\n")
        await self.fails(self.laptop.link(self.desk.address, self.code), "desk cannot save its keys")

    async def test_the_key_without_the_identity(self):
        node = Stranger(self)
        code = node.invite()
        linking = later(self.laptop.link(node.address, code))
        (await node.accept()).send(node.hello(fingerprint="00" * 32))
        await self.fails(linking, "not the name and identity of node")

    async def test_turned_down_by_a_node_broker(self):
        node = Stranger(self)
        code = node.invite()
        linking = later(self.laptop.link(node.address, code))
        wire = await node.accept()
        wire.echoing = False
        wire.send(node.hello())
        await wire.next("echo")
        wire.hang_up()
        await self.fails(linking, "node turned this PC down")
