"""Real brokers inside the test's own process: real TLS over loopback, SQLite and disks, on a clock that tests move."""

import json
import time

from twisted.internet import reactor
from twisted.internet._resolver import GAIResolver
from twisted.internet.defer import Deferred, maybeDeferred
from twisted.internet.task import Clock, deferLater
from twisted.python.threadpool import ThreadPool
from twisted.trial.unittest import TestCase

from agentbridge.broker import Broker
from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.runtime import Runtime
from agentbridge.system.sharing import patiently
from tests.support.processes import PATIENCE_SECONDS, scratch_folder
from tests.support.proxy import Proxy


def later(coroutine):
    """Start `coroutine` now, to be awaited afterwards."""
    return Deferred.fromCoroutine(coroutine)


class Pc:
    """A home and its broker, which can be restarted. Whatever else is asked of it goes to the broker."""

    def __init__(self, case, name, settings, network):
        self.name = name
        self.folder = scratch_folder(case)
        self.home = Home(self.folder / "home")
        self.home.path.mkdir(mode=0o700)
        self.runtime = case.runtime
        self.broker = None
        network = {"enabled": True, "name": name, "bind": "127.0.0.1", "port": 0, **network}
        self.home.config.write_text(json.dumps({"network": network, "dashboardPort": 0, **settings}))
        case.addCleanup(lambda: later(self.stop()))

    def __getattr__(self, name):
        if name in ("join", "leave"):
            return getattr(self.broker.sessions, name)
        return self.broker.operations.get(name) or getattr(self.broker, name)

    async def start(self):
        """Start, or start again on the same port."""
        self.broker = Broker(self.home, self.runtime, on_stop=lambda: None)
        await self.broker.start()
        status = await self.network()
        self.port = status.get("port")
        self.address = f"127.0.0.1:{self.port}"
        if self.port and not status["config"]["port"]:
            await self.configure({"port": self.port})
        return self

    async def stop(self):
        broker, self.broker = self.broker, None
        if broker:
            await broker.close()

    async def restart(self):
        await self.stop()
        await self.start()

    async def link_to(self, acceptor, address=None, kind="code"):
        return await self.link(address or acceptor.address, (await acceptor.pair())[kind])

    async def session(self, name=None, agent="claude", cwd="/work/app", **details):
        return await self.join(str(cwd), 1, name=name, agent=agent, **details)

    async def pairing(self, name):
        return next((each for each in (await self.network())["paired"] if each["name"] == name), None)

    async def connected(self, name):
        return (await self.pairing(name) or {}).get("connected", False)

    async def sees(self, name):
        return any(peer["name"] == name for peer in (await self.peers())["peers"])

    @property
    def idle(self):
        """Whether it has no connection and is making none."""
        return not self._network.switchboard._connections and not self._network._dialler._turns._locks

    def keys(self):
        """keys.json as it is on disk."""
        return json.loads(patiently(self.home.keys.read_bytes))

    async def mail(self, session=None, **filters):
        """Unread mail that is not quiet, which stays unread."""
        messages = (await self.inbox(session or self.broker.console, **filters))["messages"]
        return [message for message in messages if not message["quiet"]]

    async def bodies(self, session=None):
        return [message["body"] for message in await self.mail(session)]

    async def say(self, to, body, session=None, **options):
        return await self.send(session or self.broker.console, to, body, **options)

    async def state(self, id):
        return (await self.sent(self.broker.console, id))["messages"][0]["state"]


class BrokerCase(TestCase):
    timeout = 4 * PATIENCE_SECONDS

    def setUp(self):
        self.clock = Clock()
        self.clock.advance(time.time())
        threads = ThreadPool(0, 16)
        threads.start()
        self.addCleanup(threads.stop)
        # Lets the reactor finish closing sockets before trial looks for leftovers.
        self.addCleanup(self.pause)
        # How far the wall clock has been set, or the PC has slept, without any timer noticing.
        self.wall_step = 0
        self.runtime = Runtime(reactor, self.clock, threads, lambda: self.clock.seconds() + self.wall_step)

    def pause(self):
        return deferLater(reactor, 0.002)

    def resolve_with(self, getaddrinfo):
        """Have host names looked up by `getaddrinfo`, so that no test asks the real network."""
        resolver = GAIResolver(reactor, lambda: self.runtime.threads, getaddrinfo)
        self.addCleanup(reactor.installNameResolver, reactor.installNameResolver(resolver))

    async def pc(self, name, settings=None, **network):
        return await Pc(self, name, settings or {}, network).start()

    async def paired(self, **network):
        """`desk`, which listens, and `laptop`, which dials it."""
        desk, laptop = await self.pc("desk", **network), await self.pc("laptop", **network)
        await laptop.link_to(desk)
        return desk, laptop

    async def paired_through_proxy(self, record=False, **network):
        desk, laptop = await self.pc("desk", **network), await self.pc("laptop", **network)
        proxy = Proxy(self, desk.port, record=record)
        await laptop.link_to(desk, proxy.address)
        return desk, laptop, proxy

    async def until(self, probe, step=0):
        """The first truthy value of `probe`, which may be async. The clock moves by `step` between looks."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := await maybeDeferred(probe)):
            self.assertLess(time.monotonic(), deadline, f"waited in vain for {probe}")
            self.clock.advance(step)
            await self.pause()
        return value

    async def parted(self, one, other):
        """Until neither takes the other for connected. Time stands still, so nobody redials."""

        async def both_know():
            return not (await one.connected(other.name) or await other.connected(one.name))

        await self.until(both_know)

    async def reconnected(self, dialler, acceptor):
        """Time moves only while nothing is on its way, so no timeout can strike a slow machine."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (await dialler.connected(acceptor.name) and await acceptor.connected(dialler.name)):
            self.assertLess(time.monotonic(), deadline, await dialler.pairing(acceptor.name))
            if dialler.idle:
                self.clock.advance(2)
            await self.pause()

    async def last_error(self, pc, other, words):
        """Let `pc` redial until its error about `other` holds `words`."""

        async def error():
            was_idle = pc.idle
            text = (await pc.pairing(other)).get("lastError", "")
            if words not in text and was_idle:
                self.clock.advance(2)
            return words in text and text

        return await self.until(error)

    async def refused(self, work, *words, kind=BridgeError):
        with self.assertRaises(kind) as caught:
            await work
        for word in words:
            self.assertIn(word, str(caught.exception))
        return str(caught.exception)
