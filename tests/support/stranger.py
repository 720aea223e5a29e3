"""Another PC, played by a test: it speaks TLS-PSK and raw records, as a Node broker would or as nobody should.

node = Stranger(self)                  # in a BrokerCase
wire = await node.dial(desk)           # or: await node.be_dialled(desk)
result = await wire.ask({"type": "send", "message": node.message("hi")})
wire.answer(await wire.next("send"), delivered=True)
"""

import json
import time
import uuid

from twisted.internet import reactor
from twisted.internet.defer import Deferred, DeferredList, DeferredQueue
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.protocol import Factory

from agentbridge.network.psk import TlsSession
from agentbridge.network.tls import SecureProtocol
from agentbridge.wire import codes, framing
from agentbridge.wire.records import Identity


def new_id():
    return str(uuid.uuid4())


def peer(name, agent="codex", **fields):
    """An entry of a snapshot."""
    process = {"cwd": "/work/app", "pid": 7, "agentPid": None, "sessionId": None, "startedAt": 1, "autoWake": False}
    return {"id": f"id-of-{name}", "name": name, "agent": agent, **process, **fields}


class Wire(SecureProtocol):
    """One connection. It answers `echo` by itself while `echoing`, and stops reading between `hold` and `release`."""

    def __init__(self, session):
        super().__init__(session)
        self.echoing = True
        # Every record that came, and the latest snapshot among them, by name.
        self.records = []
        self.peers = {}
        self._untaken = []
        self._deframer = framing.Deframer()
        self._deframer.binary = True
        self._waiting = []

    def send(self, record, attachment=()):
        """`record` may also be bytes, which go out as they are."""
        if attachment:
            self.write(framing.encode(record, attachment))
        else:
            self.write([record if isinstance(record, bytes) else json.dumps(record).encode() + b"\n"])

    def answer(self, request, **fields):
        self.send({"type": "result", "rid": request["rid"], **fields})

    async def ask(self, request):
        """Send `request` with a fresh rid, and return its result."""
        rid = new_id()
        self.send({**request, "rid": rid})
        return await self.next("result", lambda result: result["rid"] == rid)

    async def sync(self):
        """Return once the broker has read all that was sent, and what it wrote before that has come."""
        await self.ask({"type": "echo"})

    async def next(self, record_type, wanted=lambda record: True):
        """Take the oldest such record. A binary frame's bytes are under `attachment`."""

        def find():
            return next((each for each in self._untaken if each["type"] == record_type and wanted(each)), None)

        await self._until(find)
        if (record := find()) is None:
            raise ConnectionError(f"no {record_type} came, because {self.ended}")
        self._untaken.remove(record)
        return record

    def got(self, record_type):
        return [record for record in self.records if record["type"] == record_type]

    async def shaken(self):
        """Whether the handshake succeeds."""
        await self._until(lambda: self.key)
        return self.key is not None

    async def hung_up(self):
        await self._until(lambda: False)

    def hang_up(self):
        self.close("the test hung up")

    def secured(self):
        self._wake()

    def plaintext_received(self, data):
        self._deframer.feed(data)
        while frame := self._deframer.next():
            record = {**frame.record, "attachment": bytes(frame.attachment)} if frame.attachment else frame.record
            self.records.append(record)
            self._untaken.append(record)
            if record["type"] in ("hello", "peers"):
                self.peers = {each["name"]: each for each in record["peers"]}
            elif record["type"] == "echo" and self.echoing:
                self.answer(record, delivered=True)
            self._wake()

    def closed(self, reason):
        self._wake()

    async def _until(self, probe):
        while not probe() and not self.ended:
            self._waiting.append(Deferred())
            await self._waiting[-1]

    def _wake(self):
        waiting, self._waiting = self._waiting, []
        for waiter in waiting:
            waiter.callback(None)


class Stranger:
    """`hello` holds fields that replace those of a plain Node broker's hello, such as `capabilities`."""

    def __init__(self, case, name="node", **hello):
        self.name = name
        self.identity = Identity(new_id(), name, codes.digest_of(codes.new_key()))
        self.id = self.identity.id
        self.peers = [peer("codex-app")]
        # The pairing key, once there is one.
        self.key = None
        self.address = None
        self._hello = hello
        self._wires = []
        self._callers = DeferredQueue()
        self._port = None
        case.addCleanup(self._close)

    def hello(self, **changes):
        who = {"id": self.id, "name": self.name, "fingerprint": self.identity.fingerprint}
        abilities = {"echo": True, "receipts": True}
        return {"type": "hello", "v": 1, **who, "peers": self.peers, **abilities, **self._hello, **changes}

    @property
    def sender(self):
        """Its first peer, as the `from` of a request."""
        return {field: self.peers[0][field] for field in ("id", "name", "agent")}

    def message(self, body="hello", recipient="console", **changes):
        route = {"id": new_id(), "from": self.sender, "to": f"desk/{recipient}", "recipient": recipient}
        thread = {"conversationId": new_id(), "replyTo": None, "hop": 0}
        return {**route, **thread, "body": body, "createdAt": time.time() * 1000, "readAt": None, **changes}

    async def connect(self, pc, key=None):
        """A connection to `pc.port` whose handshake has ended, well or badly. Nothing has been said on it."""
        wire = self._new_wire(TlsSession.initiator(key or self.key))
        await connectProtocol(TCP4ClientEndpoint(reactor, "127.0.0.1", pc.port), wire)
        await wire.shaken()
        return wire

    async def take_code(self, pc):
        self.key = codes.read_code((await pc.pair())["code"]).key

    async def dial(self, pc, **hello):
        """A link that `pc` has accepted. The first dial pairs."""
        if self.key is None:
            await self.take_code(pc)
        wire = await self.connect(pc)
        wire.send(self.hello(**hello))
        await wire.sync()
        return wire

    def invite(self):
        """Listen at `address`, and return a long code."""
        self.key = self.key or codes.new_key()
        if self._port is None:
            factory = Factory.forProtocol(self._answer_call)
            factory.noisy = False
            self._port = reactor.listenTCP(0, factory, interface="127.0.0.1")
            self.address = f"127.0.0.1:{self._port.getHost().port}"
        return codes.long_code(self.identity, self.key)

    async def accept(self):
        """The next connection to `address`, once its handshake has ended. Nothing has been said on it."""
        wire = await self._callers.get()
        await wire.shaken()
        return wire

    async def be_dialled(self, pc, **hello):
        """Have `pc` pair with a code of ours, and return the link."""
        code = self.invite()
        linking = Deferred.fromCoroutine(pc.link(self.address, code))
        wire = await self.accept()
        wire.send(self.hello(**hello))
        await linking
        return wire

    def _answer_call(self):
        wire = self._new_wire(TlsSession.acceptor(lambda _identity: self.key))
        self._callers.put(wire)
        return wire

    def _new_wire(self, session):
        self._wires.append(Wire(session))
        return self._wires[-1]

    def _close(self):
        closing = [wire.disconnected for wire in self._wires if wire.transport is not None]
        for wire in self._wires:
            wire.hang_up()
        return DeferredList([*closing, self._port.stopListening()] if self._port else closing)
