"""Mail over a link that is up: routing, the sender rule, repeats, receipts and lateness."""

from tests.support.brokers import BrokerCase, later
from tests.support.stranger import Stranger, new_id, peer


class BetweenOursTests(BrokerCase):
    async def test_a_thread_crosses_both_ways_and_is_seen_to_be_read(self):
        desk, laptop = await self.paired()
        reader, writer = await desk.session(agent="codex"), await laptop.session()
        sent = await laptop.say("desk/codex-app", "question", writer)
        self.assertEqual(sent["state"], "delivered")
        (question,) = await desk.mail(reader)
        laptop_id = laptop.keys()["identity"]["id"]
        sender = {"id": f"{laptop_id}/{writer.id}", "name": "laptop/claude-app", "agent": "claude"}
        self.assertEqual((question["id"], question["from"], question["to"]), (sent["id"], sender, "desk/codex-app"))

        await desk.say(sender["id"], "answer", reader, reply_to=question["id"])
        (answer,) = await laptop.mail(writer, sender="desk/codex-app")
        self.assertEqual(
            (answer["conversationId"], answer["replyTo"], answer["hop"]), (sent["conversationId"], sent["id"], 1)
        )

        self.assertEqual(await laptop.state(sent["id"]), "delivered")
        await desk.mark_read(reader, [sent["id"]])
        self.assertEqual(await laptop.state(sent["id"]), "read")
        await desk.stop()
        await laptop.restart()
        self.assertEqual(await laptop.state(sent["id"]), "read")

    async def test_an_offline_name_there_is_said_to_be_so(self):
        desk, laptop = await self.paired()
        desk.leave(await desk.session("bot"))
        await desk.verify("laptop")
        sent = await laptop.say("desk/bot", "later")
        self.assertEqual(sent["note"], "desk/bot is not online, so it waits there. Online now: desk/console.")
        self.assertEqual((sent["state"], await laptop.state(sent["id"])), ("stored", "stored"))
        self.assertEqual(await desk.bodies(await desk.session("bot")), ["later"])
        await self.until(lambda: laptop.sees("desk/bot"))
        self.assertEqual(await laptop.state(sent["id"]), "delivered")

    async def test_the_largest_bodies_arrive_whole(self):
        desk, laptop = await self.paired()
        bodies = ["\x01" * 200_000, "\N{GRINNING FACE}" * 100_000, "语" * 200_000]
        for sending in [later(laptop.say("desk/console", body)) for body in bodies]:
            await sending
        self.assertEqual(await desk.bodies(), bodies)


class NodeCase(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.node = await self.pc("desk"), Stranger(self)
        self.wire = await self.node.dial(self.desk, capabilities=["recipient-receipts-v1"])

    async def send(self, message, **fields):
        result = await self.wire.ask({"type": "send", "message": message, **fields})
        return result.get("error") or result["delivered"]


class ReceivingTests(NodeCase):
    async def test_the_sender_must_be_in_the_latest_snapshot(self):
        for change in ({"id": "other"}, {"name": "other"}, {"agent": "claude"}):
            message = self.node.message(**{"from": self.node.sender | change})
            self.assertEqual(await self.send(message), "sender not advertised by paired instance")
        self.wire.send({"type": "peers", "peers": [peer("runner", "other", jobAgent="claude")]})
        self.assertEqual(await self.send(self.node.message()), "sender not advertised by paired instance")
        runner = {"id": "id-of-runner", "name": "runner", "agent": "claude"}
        self.assertIs(await self.send(self.node.message("job done", **{"from": runner})), True)
        self.assertEqual(await self.desk.bodies(), ["job done"])

    async def test_a_repeat_is_stored_once_even_after_reading_and_a_restart(self):
        message = self.node.message()
        for repeat in [later(self.send(message)) for _ in range(2)]:
            self.assertIs(await repeat, True)
        self.assertEqual(await self.desk.bodies(), ["hello"])
        await self.desk.mark_read(self.desk.console, [message["id"]])
        await self.desk.restart()
        self.wire = await self.node.dial(self.desk)
        self.assertIs(await self.send(message), True)
        self.assertEqual(await self.desk.bodies(), [])

    async def test_an_id_serves_one_message_but_many_recipients(self):
        message = self.node.message(to="*")
        await self.send(message)
        for change in ({"body": "other"}, {"conversationId": "other"}, {"replyTo": "other"}, {"hop": 1}):
            self.assertEqual(await self.send(message | change), "message id already used")
        third = await Stranger(self, "third").dial(self.desk)
        self.assertEqual((await third.ask({"type": "send", "message": message}))["error"], "message id already used")
        self.assertIs(await self.send(message | {"recipient": "bot"}), False)
        self.assertEqual(
            await self.desk.bodies() + await self.desk.bodies(await self.desk.session("bot")), ["hello"] * 2
        )

    async def test_nothing_is_passed_on_to_a_third_pc(self):
        third = await Stranger(self, "third").dial(self.desk)
        self.assertIs(await self.send(self.node.message(recipient="codex-app", to="third/codex-app")), False)
        await third.sync()
        self.assertEqual(third.got("send"), [])

    async def test_a_receipt_is_for_the_sender_alone(self):
        message = self.node.message()
        await self.send(message)
        await self.send(message | {"recipient": "bot"})
        asking = {"type": "receipt", "id": message["id"], "sender": self.node.sender["id"], "recipient": "console"}
        self.assertIsNone((await self.wire.ask(asking))["readAt"])
        await self.desk.mark_read(self.desk.console, [message["id"]])
        self.assertEqual((await self.wire.ask(asking))["readAt"], self.runtime.now())
        self.assertIsNone((await self.wire.ask(asking | {"recipient": "bot"}))["readAt"])
        third = await Stranger(self, "third").dial(self.desk)
        for wire, change in [(self.wire, {"sender": "other"}), (self.wire, {"id": new_id()}), (third, {})]:
            self.assertEqual((await wire.ask(asking | change))["error"], "receipt is only available to the sender")

    async def test_lateness_goes_by_the_wait_so_clocks_need_not_agree(self):
        now = self.runtime.now()
        await self.send(self.node.message(createdAt=1), waitedMs=600_000)
        await self.send(self.node.message(createdAt=2 * now), waitedMs=600_001)
        await self.send(self.node.message(createdAt=now - 700_000))
        await self.send(self.node.message(createdAt=1e300))
        self.assertEqual([each.get("lateMs") for each in await self.desk.mail()], [None, 600_001, 700_000, None])


class SendingTests(NodeCase):
    async def answered(self, to="node/codex-app", **fields):
        sending = later(self.desk.say(to, "hello"))
        self.wire.answer(await self.wire.next("send"), **fields)
        return await sending

    async def test_a_node_broker_gets_no_field_of_ours(self):
        sent = await self.answered(delivered=True)
        (record,) = self.wire.got("send")
        route = {"from": {"id": "console", "name": "console", "agent": "other"}, "to": "node/codex-app"}
        thread = {"conversationId": sent["conversationId"], "replyTo": None, "hop": 0}
        rest = {"recipient": "codex-app", "body": "hello", "createdAt": self.runtime.now(), "readAt": None}
        self.assertEqual(
            record, {"type": "send", "rid": record["rid"], "message": {"id": sent["id"], **route, **thread, **rest}}
        )

    async def test_a_project_address_means_its_main_session(self):
        members = [peer(name, projectAddress="project:app", projectMain=name == "main") for name in ("old", "main")]
        self.wire.send({"type": "peers", "peers": members})
        await self.wire.sync()
        self.assertEqual((await self.answered("node/project:app", delivered=True))["recipients"], ["node/main"])

    async def test_a_refusal_is_an_error_a_notice_and_final(self):
        await self.refused(self.answered(error="no, thanks"), "node refused the message: no, thanks")
        await self.refused(self.answered(error=""), "gave no word")
        await self.desk.restart()
        failed, _ = (await self.desk.sent(self.desk.console))["messages"]
        self.assertEqual((failed["state"], failed["error"]), ("failed", "node refused the message: no, thanks"))
        notice, _ = await self.desk.mail()
        self.assertEqual((notice["replyTo"], notice["from"]["name"]), (failed["id"], "agent-bridge"))

    async def test_sent_answers_though_receipts_do_not_come(self):
        for _ in range(20):
            await self.answered(delivered=True)
        looking = later(self.desk.sent(self.desk.console))
        await self.wire.next("receipt")
        self.clock.advance(5)
        self.assertEqual([each["state"] for each in (await looking)["messages"]], ["delivered"] * 20)

    async def test_a_refused_receipt_does_not_hide_the_others(self):
        ids = [(await self.answered(delivered=True))["id"] for _ in range(20)]
        looking = later(self.desk.sent(self.desk.console))
        for _ in ids:
            asked = await self.wire.next("receipt")
            self.assertEqual((asked["sender"], asked["recipient"]), ("console", "codex-app"))
            self.wire.answer(asked, **({"readAt": 5} if asked["id"] == ids[10] else {"error": "forgotten"}))
        self.assertEqual([each["id"] for each in (await looking)["messages"] if each["state"] == "read"], [ids[10]])
