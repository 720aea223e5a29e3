"""A fault at the receiver that passes loses no mail and changes no order."""

import itertools

from agentbridge import limits
from agentbridge.mail import holds
from agentbridge.wire import refusals
from agentbridge.wire.records import MAIL
from tests.mail.disks import fill, locked, mount_small_disk
from tests.mail.test_outbox import AwayCase
from tests.support.brokers import BrokerCase, later
from tests.support.stranger import Stranger, new_id


class BetweenOursTests(AwayCase):
    async def queue(self, to, bodies):
        return [await sending for sending in [later(self.laptop.say(to, body)) for body in bodies]]

    async def reconnect(self):
        self.proxy.accepting = True
        await self.reconnected(self.laptop, self.desk)

    async def fate(self, sent):
        return (await self.laptop.sent(self.laptop.console, sent["id"]))["messages"][0]

    async def step_until(self, probe):
        """Time passes only once all that was sent has been answered, so that nothing times out."""

        async def settled_probe():
            await self.laptop.unread(self.laptop.console)
            await self.laptop.verify("desk")
            return await probe()

        return await self.until(settled_probe, step=0.5)

    async def is_held(self, sent):
        return "error" in await self.fate(sent)

    async def arrives(self, sent):
        async def has_left():
            return (await self.fate(sent))["state"] != "queued"

        await self.step_until(has_left)

    async def assert_held_by(self, words, sent):
        await self.until(lambda: self.desk._database.fault)
        (problem,) = (await self.desk.status())["problems"]
        self.assertIn(words, problem)
        receipt = await self.laptop.say("desk/console", "behind them")
        self.assertEqual(receipt["state"], "queued")
        self.assertIn("desk cannot store mail just now. The message is held here", receipt["note"])
        self.assertEqual((await self.fate(sent[-1]))["state"], "queued")
        self.assertEqual((await self.fate(receipt)).get("error"), "desk cannot store mail just now")
        return receipt

    async def assert_all_came(self, bodies, last):
        await self.arrives(last)
        self.assertEqual(await self.desk.bodies(), [*bodies, "behind them"])
        self.assertEqual((await self.laptop.mail(), (await self.desk.status())["problems"]), ([], []))

    async def test_a_locked_database(self):
        bodies = [f"m{number}" for number in range(200)]
        sent = await self.queue("desk/console", bodies)
        with locked(self, self.desk):
            await self.reconnect()
            last = await self.assert_held_by("Close the program", sent)
            self.assertEqual(await self.desk.bodies(), [])
        await self.assert_all_came(bodies, last)

    async def test_a_full_disk(self):
        await self.desk.stop()
        mount_small_disk(self, self.desk.home.path, 16)
        await self.desk.start()
        # A small one would fit where a large one did not.
        bodies = [f"m{number}" + "x" * size for number, size in zip(range(200), itertools.cycle([20_000, 0]))]
        sent = await self.queue("desk/console", bodies)
        hog = fill(self.desk.home.path)
        await self.reconnect()
        last = await self.assert_held_by("disk is full", sent)
        hog.unlink()
        await self.assert_all_came(bodies, last)

    async def test_a_full_mailbox_holds_only_its_own_mail_and_takes_it_in_order_as_it_is_read(self):
        self.patch(limits, "WAITING_PER_RECIPIENT", 1000)
        reader, bodies = await self.desk.session("slow"), [str(number) for number in range(150)]
        sent = await self.queue("desk/slow", bodies)
        (other,) = await self.queue("desk/console", ["not held up"])
        self.patch(limits, "WAITING_PER_RECIPIENT", 40)
        await self.reconnect()

        async def other_is_answered():
            return await self.laptop.state(other["id"]) == "delivered"

        # Answers come in order, so the refusals have been heard by then.
        await self.until(other_is_answered)
        self.assertEqual((await self.fate(sent[40]))["error"], "desk/slow has too much unread mail")
        self.assertIn("mailbox of slow is full, so laptop is holding", (await self.desk.status())["problems"][0])
        self.assertTrue((await self.laptop.cancel(sent[40]["id"]))["cancelled"])
        read = []

        async def read_on():
            mail = await self.desk.mail(reader)
            await self.desk.mark_read(reader, [each["id"] for each in mail])
            read.extend(each["body"] for each in mail)
            return len(read) >= 149

        await self.step_until(read_on)
        self.assertEqual(read, bodies[:40] + bodies[41:])

    async def test_a_pc_that_unlinks_this_one_ends_what_was_held_and_takes_no_more(self):
        await self.reconnect()
        self.patch(limits, "WAITING_PER_RECIPIENT", 1)
        _, held = [await self.laptop.say("desk/console", body) for body in "ab"]
        await self.desk.unlink("laptop")
        (notice,) = await self.until(self.laptop.mail)
        self.assertEqual((notice["replyTo"], await self.laptop.state(held["id"])), (held["id"], "failed"))
        await self.refused(self.laptop.say("desk/console", "more"), "unlinked")

    async def test_a_departed_name_is_shown_and_its_mail_can_be_discarded(self):
        await self.reconnect()
        self.patch(limits, "WAITING_PER_RECIPIENT", 2)
        *_, held = [await self.laptop.say("desk/gone", body) for body in ("one", "two", "three")]
        self.assertIn("desk/gone has too much unread mail", held["note"])
        status = await self.desk.status()
        self.assertEqual(status["leftMail"], [{"name": "gone", "count": 2, "bytes": 6}])
        self.assertIn("agent-bridge clean --mailbox gone", status["problems"][0])
        await self.refused(self.desk.clean(mailbox="Console", apply=True), "console is online")
        self.assertEqual(await self.desk.clean(mailbox="Gone", apply=True), {"messages": {"count": 2, "bytes": 6}})
        await self.arrives(held)
        self.assertEqual(await self.desk.bodies(await self.desk.session("gone")), ["three"])


class WireTests(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.node = await self.pc("desk"), Stranger(self)

    def send(self, wire, message):
        wire.send({"type": "send", "rid": (rid := new_id()), "message": message})
        return rid

    async def test_a_message_cannot_overtake_the_one_that_it_names(self):
        wire = await self.node.dial(self.desk, capabilities=[MAIL, "agentbridge-with:hold"])
        first, second = self.node.message("first"), self.node.message("second")
        early = {"type": "send", "message": second, "after": first["id"]}
        await wire.ask({"type": "send", "message": first | {"recipient": "another"}})
        self.assertEqual((await wire.ask(early))["error"], holds.BEHIND)
        for record in ({"type": "send", "message": first}, early):
            await wire.ask(record)
        self.assertEqual(await self.desk.bodies(), ["first", "second"])

    async def test_a_sender_that_takes_refusals_as_final_gets_none_and_keeps_its_order(self):
        wire = await self.node.dial(self.desk, capabilities=[MAIL])
        messages = [self.node.message(str(number)) for number in range(6)]
        with locked(self, self.desk):
            for message in messages[:3]:
                self.send(wire, message)
            await wire.sync()
            await self.desk.unread(self.desk.console)
        # It repeats what timed out, but only after more has come.
        rids = [self.send(wire, message) for message in [*messages[3:], *messages[:3]]]
        await self.until(lambda: set(rids) <= {each["rid"] for each in wire.got("result")}, step=0.1)
        self.assertEqual({each.get("error") for each in wire.got("result") if each["rid"] in rids}, {None})
        self.assertEqual(await self.desk.bodies(), list("012345"))

    async def test_what_waits_for_the_disk_ends_with_its_link(self):
        wire = await self.node.dial(self.desk, capabilities=[MAIL])
        with locked(self, self.desk):
            self.send(wire, self.node.message())
            await wire.sync()
            await self.desk.unread(self.desk.console)
            await self.desk.unlink("node")
        self.clock.advance(5)
        self.assertEqual(await self.desk.bodies(), [])

    async def test_another_brokers_passing_refusal_is_tried_again_one_message_at_a_time(self):
        wire = await self.node.dial(self.desk)
        for refusal in (refusals.CANNOT_STORE, "database is locked", "Too much unread mail is waiting for x."):
            sendings = [later(self.desk.say("node/codex-app", body)) for body in "ab"]
            for record in [await wire.next("send") for _ in sendings]:
                wire.answer(record, error=refusal)
            self.assertEqual([(await sending)["state"] for sending in sendings], ["queued"] * 2)
            await wire.sync()
            self.clock.advance(limits.TICK_SECONDS + 1)
            for body in "ab":
                record = await wire.next("send")
                await wire.sync()
                self.assertEqual((record["message"]["body"], wire.got("send")[-1]), (body, record))
                wire.answer(record, delivered=True)
            await wire.sync()
        self.assertEqual(await self.desk.mail(), [])

    async def test_a_broker_of_ours_that_cannot_keep_order_gets_one_message_at_a_time(self):
        wire = await self.node.dial(self.desk, capabilities=[MAIL])
        sendings = [later(self.desk.say("node/codex-app", body)) for body in "ab"]
        for count, sending in enumerate(sendings, 1):
            record = await wire.next("send")
            await self.desk.unread(self.desk.console)
            await wire.sync()
            self.assertEqual(len(wire.got("send")), count)
            wire.answer(record, delivered=True)
            await sending

    async def test_with_no_outbox_nothing_is_held(self):
        await self.desk.configure({"outboxSeconds": 0})
        wire = await self.node.dial(self.desk)
        sending = later(self.desk.say("node/codex-app", "now or never"))
        wire.answer(await wire.next("send"), error=refusals.CANNOT_STORE)
        await self.refused(sending, "cannot store")
