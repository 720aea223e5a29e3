"""Hearing announcements, over unicast on loopback."""

import socket
import uuid

from twisted.internet import reactor
from twisted.internet.task import Clock, deferLater
from twisted.trial.unittest import TestCase

from agentbridge.network.discovery import BURST_DATAGRAMS, REST_SECONDS, Discovery
from agentbridge.runtime import Runtime
from agentbridge.wire import announcement
from agentbridge.wire.records import Identity
from agentbridge.wire.schema import structure


def identity(name):
    return {"id": str(uuid.uuid4()), "name": name, "fingerprint": "ab" * 32, "port": 48148}


class HearingTests(TestCase):
    timeout = 30

    def setUp(self):
        self.clock = Clock()
        self.own = identity("desk")
        self.discovery = Discovery(Runtime(reactor, self.clock, None), structure(self.own, Identity), lambda: None)
        self.port = reactor.listenUDP(0, self.discovery, interface="127.0.0.1")
        self.addCleanup(self.discovery.stop)
        self.sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.addCleanup(self.sender.close)
        self.sender.connect(("127.0.0.1", self.port.getHost().port))

    def names(self):
        return [hint["name"] for hint in self.discovery.discovered()]

    def hear(self, pc, host="127.0.0.1"):
        self.discovery.datagramReceived(announcement.encode(**pc), (host, 48149))

    async def until_heard(self, name):
        while name not in self.names():
            await deferLater(reactor, 0.005)

    async def test_the_host_is_the_source_whatever_the_datagram_claims(self):
        laptop = identity("laptop")
        self.clock.advance(7)
        self.sender.send(announcement.encode(**laptop)[:-1] + b',"host":"elsewhere"}')
        await self.until_heard("laptop")
        self.assertEqual(self.discovery.discovered(), [{**laptop, "host": "127.0.0.1", "seenAt": 7000}])

    async def test_own_invalid_and_oversized_datagrams_are_ignored(self):
        oversized = announcement.encode(**identity("large")).ljust(1025)
        for datagram in (announcement.encode(**self.own), b"", b"\xff{", oversized):
            self.sender.send(datagram)
        self.sender.send(announcement.encode(**identity("last")))
        await self.until_heard("last")
        self.assertEqual(self.names(), ["last"])

    def test_a_hint_lasts_twenty_seconds_from_when_it_was_last_heard(self):
        talkative = identity("talkative")
        self.hear(talkative)
        self.hear(identity("quiet"))
        self.clock.advance(19)
        self.hear(talkative)
        self.assertEqual(self.names(), ["quiet", "talkative"])
        self.clock.advance(1)
        self.assertEqual(self.names(), ["talkative"])

    def test_a_full_cache_updates_known_ids_and_drops_new_ones_until_there_is_room(self):
        first = identity("a")
        self.hear(first)
        for _ in range(200):
            self.hear(identity("crowd"))
        self.hear(first, host="127.0.0.2")
        self.assertEqual(len(self.names()), 128)
        self.assertEqual(self.discovery.discovered()[0]["host"], "127.0.0.2")
        self.clock.advance(20)
        self.hear(identity("late"))
        self.assertEqual(self.names(), ["late"])

    async def test_reading_rests_after_a_burst_even_of_empty_datagrams(self):
        for _ in range(BURST_DATAGRAMS - 2):
            self.discovery.datagramReceived(b"", ("127.0.0.1", 1))
        for datagram in (b"", b"", announcement.encode(**identity("behind"))):
            self.sender.send(datagram)
        while self.port in reactor.getReaders():
            await deferLater(reactor, 0.005)
        self.assertEqual(self.names(), [])
        self.clock.advance(REST_SECONDS)
        await self.until_heard("behind")

    async def test_stopping_during_a_rest_leaves_no_timer(self):
        for _ in range(BURST_DATAGRAMS):
            self.discovery.datagramReceived(b"", ("127.0.0.1", 1))
        await self.discovery.stop()
        self.assertEqual(self.clock.getDelayedCalls(), [])
        self.assertFalse(self.discovery.diagnostics()["listening"])
