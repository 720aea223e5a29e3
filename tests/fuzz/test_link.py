"""Mutated records through a live link. The broker answers each request or hangs up, and goes on working."""

import contextlib
import json

from twisted.internet.defer import CancelledError

from agentbridge.client import FINAL_STATUSES
from agentbridge.errors import BridgeError, NotFound, ProtocolError
from agentbridge.wire import framing, records
from tests.fuzz import scripts
from tests.fuzz.campaign import SECONDS, Campaign
from tests.fuzz.mutation import dump, mutate_bytes, mutate_json, mutate_value
from tests.support.brokers import BrokerCase, later
from tests.support.processes import scratch_folder
from tests.support.stranger import Stranger

PLAIN = [records.STREAM, records.STREAM_WINDOW, records.RECIPIENT_RECEIPTS, records.MAIL]


def on_the_wire(text, attachment=b""):
    return (
        b"\0" + len(text).to_bytes(4) + len(attachment).to_bytes(4) + text + attachment if attachment else text + b"\n"
    )


def rid_of(record):
    payload = record["payload"] if record.get("type") == "file-stream" else record
    return payload["rid"]


def owed_an_answer(text):
    """The rid of a request, as far as one can be made out."""
    with contextlib.suppress(ProtocolError, KeyError, TypeError):
        record = framing.parse(text)
        if record["type"] in ("echo", "send", "receipt", "files") or record["payload"]["kind"] == "request":
            return rid_of(record)
    return None


class LinkFuzz(BrokerCase):
    timeout = BrokerCase.timeout + SECONDS

    async def setUp(self):
        super().setUp()
        self.shared = scratch_folder(self)
        (self.shared / "a.txt").write_bytes(scripts.CONTENT)
        self.desk = await self.pc("desk", fetchRoots=[str(self.shared)])
        self.source = await self.desk.session("source", cwd=self.shared)
        self.node = Stranger(self, capabilities=[*PLAIN, records.BULK, scripts.FEATURES])
        self.wire = await self.node.dial(self.desk)

    async def hang_up(self):
        self.wire.hang_up()

        async def gone():
            return not await self.desk.connected("node")

        await self.until(gone)

    async def exchange(self, steps):
        """Whether the link is still up once every request has its answer."""
        steps = [*steps, (dump(scripts.request("echo")[0]), b"")]
        self.wire.records.clear()
        self.wire.send(b"".join(on_the_wire(*step) for step in steps))
        owed = [rid for text, _ in steps if (rid := owed_an_answer(text))]

        def settled():
            streamed = [each for each in self.wire.got("file-stream") if each["payload"]["kind"] == "response"]
            answered = [rid_of(each) for each in self.wire.got("result") + streamed]
            return self.wire.ended or all(owed.count(rid) <= answered.count(rid) for rid in owed)

        await self.until(settled)
        return not self.wire.ended

    async def recover(self):
        """Look at what the round left behind, as a person would, and make room for the next."""
        desk = self.desk
        self.clock.advance(1)
        if self.wire.ended:
            await self.hang_up()
            self.wire = await self.node.dial(desk)
        transfers, unread = (await desk.transfers())["transfers"], await desk.inbox(desk.console)
        json.dumps([transfers, unread, await desk.peers(), await desk.network()], allow_nan=False)
        await desk.mark_read(desk.console, [message["id"] for message in unread["messages"]])
        steps = [
            scripts.file_request(each["id"], "cancel") for each in transfers if each["status"] not in FINAL_STATUSES
        ]
        steps.append(({"type": "peers", "peers": self.node.peers}, b""))
        self.assertTrue(await self.exchange([(dump(record), b"") for record, _ in steps]), self.wire.ended)

    async def fuzz_requests(self, *conversations):
        campaign = Campaign(self, 15)
        for random in campaign:
            script = random.choice(conversations)(self.node)
            steps = [(dump(record), attachment) for record, attachment in script]
            at = random.randrange(len(steps))
            record, attachment = script[at]
            if random.random() < 0.2:
                misplaced = steps[at] if random.random() < 0.5 else steps.pop(at)
                steps.insert(random.randint(0, len(steps)), misplaced)
            elif attachment and random.random() < 0.7:
                steps[at] = (dump(record), mutate_bytes(random, attachment))
            else:
                steps[at] = (mutate_json(random, record), attachment)
            with campaign.trying(steps):
                # A sender waits for the answer to an offer, but a hostile one need not.
                for burst in [steps] if random.random() < 0.2 else [[step] for step in steps]:
                    alive = await self.exchange(burst)
                campaign.note("answered" if alive else "hung up")
                await self.recover()

    async def test_mail(self):
        await self.fuzz_requests(scripts.mail)

    async def test_streamed_files(self):
        await self.fuzz_requests(scripts.stream, scripts.stream, scripts.endings)

    async def test_bulk_files(self):
        await self.fuzz_requests(scripts.bulk, scripts.compressed)

    async def test_bundles_and_fetches(self):
        await self.fuzz_requests(scripts.bundle, scripts.fetch)

    async def test_the_scripts_are_valid(self):
        for conversation in (
            scripts.mail,
            scripts.bundle,
            scripts.stream,
            scripts.bulk,
            scripts.compressed,
            scripts.endings,
            scripts.fetch,
        ):
            for record, attachment in conversation(self.node):
                self.assertTrue(await self.exchange([(dump(record), attachment)]), record)
                self.assertNotIn('"error"', json.dumps(self.wire.records, default=len))

    async def test_hello(self):
        campaign = Campaign(self, 15)
        for random in campaign:
            hello = mutate_json(random, self.node.hello(additionalCapabilities=["more"]))
            with campaign.trying(hello):
                await self.hang_up()
                self.wire = await self.node.connect(self.desk)
                campaign.note("admitted" if await self.exchange([(hello, b"")]) else "hung up")
                self.assertEqual([each["id"] for each in (await self.desk.network())["paired"]], [self.node.id])

    async def test_greetings_to_a_dialler(self):
        """Pairing takes two connections: the first is given a key, and the second is admitted with it."""
        inviter = Stranger(self, "inviter", capabilities=[records.ADMISSION])
        code = inviter.invite()

        async def greet(lines):
            for pair in (lines[:2], lines[2:]):
                (await inviter.accept()).send(b"".join(map(on_the_wire, pair)))

        campaign = Campaign(self, 15)
        for random in campaign:
            admission = {"type": "agentbridge-admission"}
            verdict = random.choice([{}, {}, {}, {"refusal": "duplicate"}])
            script = [inviter.hello(), {**admission, "key": inviter.key}, inviter.hello(), {**admission, **verdict}]
            lines, at = list(map(dump, script)), random.randrange(len(script))
            lines[at] = mutate_json(random, script[at])
            with campaign.trying(lines):
                greeting = later(greet(lines)).addErrback(lambda failure: failure.trap(CancelledError))
                try:
                    self.assertEqual((await self.desk.link(inviter.address, code))["id"], inviter.id)
                    campaign.note("linked")
                except BridgeError:
                    campaign.note("refused")
                greeting.cancel()
                with contextlib.suppress(NotFound):
                    await self.desk.unlink(inviter.id)

    async def test_answers(self):
        """Each mutated answer is followed by the right one, so whatever the broker asked for comes to an end."""
        campaign = Campaign(self, 10)
        for random in campaign:
            given = []
            with campaign.trying(given):
                await self.hang_up()
                self.wire = await self.node.dial(
                    self.desk, capabilities=random.choice([[], PLAIN, [*PLAIN, records.BULK]])
                )
                asking = later(self.ask_for_things())
                while not (asking.called or self.wire.ended):
                    requests, self.wire.records = self.wire.records, []
                    for answer in filter(None, map(right_answer, requests)):
                        if random.random() < 0.3:
                            given.append(dump(mutate_value(random, answer)))
                            self.wire.send(
                                on_the_wire(given[-1], random.choice([b"", b"", b"", b"\1", b"\2", b"\0\1"]))
                            )
                        self.wire.send(answer)
                    await self.until(lambda asking=asking: self.wire.records or asking.called or self.wire.ended)
                campaign.note(await asking)

    async def ask_for_things(self):
        desk = self.desk
        try:
            await desk.verify("node")
            await desk.state((await desk.say("node/codex-app", "hello"))["id"])
            id = (await desk.send_files(self.source, "node/codex-app", ["a.txt"], str(self.shared)))["id"]
        except BridgeError:
            return "refused"

        async def over():
            progress = await desk.transfer(id)
            is_over = progress["status"] in FINAL_STATUSES or progress.get("waitingFor") not in (None, "node to answer")
            return is_over and progress["status"]

        status = await self.until(over)
        await desk.cancel(id)
        return status


def right_answer(record):
    if record["type"] in ("send", "receipt", "files"):
        delivery = {"id": record["rid"], "inbox": "/inbox", "files": 1, "bytes": 1}
        return {
            "type": "result",
            "rid": record["rid"],
            "delivered": True,
            "readAt": 1,
            "transfer": delivery,
            "error": "",
        }
    if record["type"] == "file-stream" and record["payload"]["kind"] == "request":
        bulk = record["payload"]["op"] == "agentbridge-offer"
        data = {"status": "running", **({"entries": [0], "offsets": [0]} if bulk else {"offsets": [0]})}
        response = {"kind": "response", "id": record["payload"]["id"], "rid": rid_of(record), "data": data, "error": ""}
        return {"type": "file-stream", "payload": response}
    return None
