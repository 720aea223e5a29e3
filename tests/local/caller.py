"""A client of the local socket that says exactly what a test tells it to, to a broker in the test's own process."""

import itertools
import json

from twisted.internet import reactor
from twisted.internet.defer import Deferred, DeferredQueue
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.protocols.basic import LineOnlyReceiver

from agentbridge import handshake, limits
from agentbridge.local.server import LocalServer
from tests.support.brokers import BrokerCase, later


class Caller(LineOnlyReceiver):
    delimiter = b"\n"
    MAX_LENGTH = limits.LOCAL_LINE_BYTES

    def __init__(self):
        self.gone = Deferred()
        self._heard = DeferredQueue()
        self._numbers = itertools.count(1)

    def lineReceived(self, line):
        self._heard.put(json.loads(line))

    def connectionLost(self, reason):
        self._heard.put(None)
        self.gone.callback(None)

    def say(self, document):
        self.sendLine(document if isinstance(document, bytes) else json.dumps(document).encode())

    async def hear(self):
        """The next line, or None if the broker has hung up."""
        return None if self.gone.called and not self._heard.pending else await self._heard.get()

    def submit(self, op, **args):
        number = next(self._numbers)
        self.say({"id": number, "op": op, "args": args})
        return number

    async def call(self, op, **args):
        self.submit(op, **args)
        return await self.hear()

    def hang_up(self):
        self.transport.abortConnection()
        return self.gone


class LocalCase(BrokerCase):
    """The local socket as Windows has it, on loopback TCP, before a broker whose networking is off."""

    async def setUp(self):
        super().setUp()
        self.desk = await self.pc("desk", enabled=False)
        self.server = LocalServer(self.desk.broker, over_tcp=True)
        await self.server.start()
        self.addCleanup(lambda: later(self.server.stop()))
        endpoint = json.loads(self.desk.home.endpoint.read_bytes())
        self.address, self.token = endpoint["address"], endpoint["token"]
        self._callers = set()
        self.addCleanup(lambda: later(self._hang_up()))

    async def connect(self):
        caller = await connectProtocol(TCP4ClientEndpoint(reactor, *self.address), Caller())
        self._callers.add(caller)
        caller.gone.addCallback(lambda _: self._callers.remove(caller))
        return caller

    async def challenged(self):
        """A caller that has yet to prove itself, and the broker's greeting."""
        caller = await self.connect()
        caller.say({"challenge": "ours"})
        return caller, await caller.hear()

    async def caller(self):
        caller, greeting = await self.challenged()
        caller.say({"proof": handshake.proof(self.token, "client", greeting["challenge"])})
        return caller

    async def _hang_up(self):
        for caller in list(self._callers):
            await caller.hang_up()
