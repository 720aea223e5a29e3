"""Mail for a PC that is away, slow or forgetful."""

from agentbridge import limits
from agentbridge.errors import NotFound
from agentbridge.mail import outbox
from tests.mail.disks import locked
from tests.support.brokers import BrokerCase, later
from tests.support.proxy import DOWN
from tests.support.stranger import Stranger, new_id

WEEK = 7 * 24 * 3600


class AwayCase(BrokerCase):
    """`desk` and `laptop` are paired, and cannot reach each other until `come_back`."""

    async def setUp(self):
        super().setUp()
        self.desk, self.laptop, self.proxy = await self.paired_through_proxy()
        await self.part()

    async def part(self):
        self.proxy.accepting = False
        self.proxy.cut()
        await self.parted(self.desk, self.laptop)

    async def stay_awake(self, seconds):
        """The brokers take one leap of the clock for a sleep, so the end of it passes tick by tick."""
        self.clock.advance(seconds - outbox.WAKING_SECONDS)
        self.clock.pump([limits.TICK_SECONDS] * (outbox.WAKING_SECONDS // limits.TICK_SECONDS))

    async def come_back(self):
        """Return once all that was queued has been answered."""
        self.proxy.accepting = True
        await self.reconnected(self.laptop, self.desk)
        await self.laptop.say("desk/marker", "behind the rest")


class QueueTests(AwayCase):
    async def test_goes_out_in_order_after_a_restart_though_its_senders_have_gone(self):
        bodies = [str(number) for number in range(120)]
        for some in (bodies[:60], bodies[60:]):
            writer = await self.laptop.session()
            for sending in [later(self.laptop.say("desk/console", body, writer)) for body in some]:
                sent = await sending
            self.laptop.leave(writer)
        self.assertEqual(sent["state"], "queued")
        self.assertEqual(sent["note"], "desk is not connected. The message goes out when it reconnects.")
        await self.laptop.restart()
        await self.come_back()
        mail = await self.desk.mail()
        self.assertEqual([each["body"] for each in mail], bodies)
        self.assertEqual(mail[-1]["from"]["id"].split("/")[1], writer.id)
        self.assertEqual(await self.laptop.state(sent["id"]), "delivered")

    async def test_the_listening_side_queues_too_and_finds_console_in_any_case(self):
        self.assertEqual((await self.desk.say("Laptop/Console", "waited"))["state"], "queued")
        await self.come_back()
        self.assertEqual(await self.until(self.laptop.bodies), ["waited"])

    async def test_a_lost_acknowledgement_stores_nothing_twice_and_cannot_be_withdrawn(self):
        await self.come_back()
        self.proxy.stall(DOWN)
        sending = later(self.laptop.say("desk/console", "once"))
        await self.until(self.desk.bodies)
        await self.part()
        sent = await sending
        self.assertEqual(sent["state"], "queued")
        self.assertFalse((await self.laptop.cancel(sent["id"]))["cancelled"])
        self.proxy.resume()
        await self.come_back()
        self.assertEqual((await self.desk.bodies(), await self.laptop.state(sent["id"])), (["once"], "delivered"))

    async def test_withdrawn_mail_never_leaves(self):
        regretted, kept = [await self.laptop.say("desk/console", body) for body in ("regretted", "kept")]
        for _ in range(2):
            self.assertTrue((await self.laptop.cancel(regretted["id"].upper()))["cancelled"])
        await self.come_back()
        self.assertEqual((await self.desk.bodies(), await self.laptop.state(regretted["id"])), (["kept"], "cancelled"))
        self.assertFalse((await self.laptop.cancel(kept["id"]))["cancelled"])
        await self.refused(self.laptop.cancel(new_id()), "No transfer or sent message", kind=NotFound)

    async def test_late_mail_shows_its_age(self):
        reader = await self.desk.session()
        await self.laptop.say("desk/claude-app", "late")
        self.clock.advance(3600)
        await self.come_back()
        (message,) = await self.desk.mail(reader)
        self.assertEqual(message["lateMs"], self.runtime.now() - message["createdAt"])


class EndingTests(AwayCase):
    async def test_after_a_week_it_expires_with_a_notice(self):
        writer = await self.laptop.session()
        old = await self.laptop.say("desk/console", "old", writer)
        await self.stay_awake(WEEK - 1)
        await self.laptop.say("desk/console", "young", writer)
        self.assertEqual(await self.laptop.state(old["id"]), "queued")
        self.clock.advance(3)
        (notice,) = await self.until(lambda: self.laptop.mail(writer), step=2)
        self.assertIn(f"{old['id']} to desk/console was not delivered (expired)", notice["body"])
        self.assertEqual((notice["replyTo"], notice["conversationId"]), (old["id"], old["conversationId"]))
        await self.come_back()
        self.assertEqual((await self.desk.bodies(), await self.laptop.state(old["id"])), (["young"], "expired"))

    async def test_a_sender_that_slept_has_time_to_find_the_other_pc(self):
        await self.laptop.say("desk/console", "old")
        self.clock.advance(2 * WEEK)
        await self.laptop.unread(self.laptop.console)
        await self.come_back()
        self.assertEqual(await self.desk.bodies(), ["old"])

    async def test_nothing_expires_while_the_settings_cannot_be_read(self):
        await self.laptop.configure({"outboxSeconds": 4 * WEEK})
        sent = await self.laptop.say("desk/console", "old")
        await self.laptop.stop()
        sound = self.laptop.home.config.read_bytes()
        self.laptop.home.config.write_bytes(sound.rstrip()[:-1] + b",}")
        self.clock.advance(2 * WEEK)
        await self.laptop.start()
        await self.stay_awake(2 * outbox.WAKING_SECONDS)
        await self.stay_awake(outbox.WAKING_SECONDS)
        self.assertEqual(await self.laptop.state(sent["id"]), "queued")
        self.laptop.home.config.write_bytes(sound)
        await self.laptop.configure({})
        await self.come_back()
        self.assertEqual(await self.desk.bodies(), ["old"])

    async def start_after_two_weeks(self):
        sent = await self.laptop.say("desk/console", "old")
        await self.laptop.stop()
        self.clock.advance(2 * WEEK)
        await self.laptop.start()
        self.clock.advance(limits.TICK_SECONDS)
        return sent["id"]

    async def test_a_sender_that_was_switched_off_has_time_to_find_the_other_pc(self):
        await self.start_after_two_weeks()
        await self.come_back()
        self.assertEqual(await self.desk.bodies(), ["old"])

    async def test_the_time_that_it_was_off_counts_if_it_finds_none(self):
        id = await self.start_after_two_weeks()
        await self.until(self.laptop.bodies, step=limits.TICK_SECONDS)
        self.assertEqual(await self.laptop.state(id), "expired")

    async def test_what_left_unanswered_is_unconfirmed_until_a_receipt_settles_it(self):
        await self.come_back()
        self.proxy.stall(DOWN)
        sending = later(self.laptop.say("desk/console", "arrived"))
        await self.until(self.desk.bodies)
        await self.part()
        id = (await sending)["id"]
        await self.stay_awake(WEEK + 1)
        (notice,) = await self.until(self.laptop.bodies, step=2)
        self.assertIn("may not have arrived (unconfirmed)", notice)
        self.assertEqual(await self.laptop.state(id), "unconfirmed")
        self.proxy.resume()
        await self.come_back()
        self.assertEqual(await self.laptop.state(id), "delivered")

    async def test_unlink_fails_it_with_a_notice(self):
        sent = await self.laptop.say("desk/console", "never")
        await self.laptop.unlink("desk")
        (notice,) = await self.until(self.laptop.bodies)
        self.assertIn("(failed): desk was unlinked", notice)
        self.assertEqual(await self.laptop.state(sent["id"]), "failed")

    async def test_unlink_does_not_promise_to_send_what_is_on_its_way(self):
        await self.come_back()
        self.proxy.stall(DOWN)
        sending = later(self.laptop.say("desk/console", "on its way"))
        await self.until(self.desk.bodies)
        await self.laptop.unlink("desk")
        self.assertEqual((await sending)["state"], "unconfirmed")

    async def test_with_no_outbox_it_is_refused_at_once(self):
        await self.laptop.configure({"outboxSeconds": 0})
        await self.refused(self.laptop.say("desk/console", "never"), "desk is not connected")
        await self.come_back()
        self.assertEqual((await self.laptop.say("desk/console", "now"))["state"], "delivered")
        self.proxy.stall(DOWN)
        sending = later(self.laptop.say("desk/console", "unanswered"))
        await self.until(lambda: self.desk.mail(after=2))
        self.clock.advance(5)
        self.assertEqual((await sending)["state"], "unconfirmed")
        self.assertEqual(await self.desk.bodies(), ["now", "unanswered"])


class BoundTests(AwayCase):
    async def test_a_full_queue_refuses_new_mail_and_blocks_no_other_name(self):
        self.patch(limits, "WAITING_PER_RECIPIENT", 2)
        self.patch(limits, "WAITING_PER_PC", 3)
        first, _ = [await self.laptop.say("desk/dead", body) for body in "ab"]
        await self.refused(self.laptop.say("desk/dead", "c"), "Too much mail is queued for desk/dead")
        await self.laptop.say("desk/console", "d")
        await self.refused(self.laptop.say("desk/console", "e"), "Too much mail is queued for desk in all")
        self.assertEqual((await self.laptop.say("console", "local"))["state"], "delivered")
        await self.laptop.cancel(first["id"])
        self.assertEqual((await self.laptop.say("desk/dead", "f"))["state"], "queued")

    async def test_a_group_message_passes_over_a_full_mailbox(self):
        self.patch(limits, "WAITING_PER_RECIPIENT", 1)
        await self.desk.session("full")
        await self.desk.session("free")
        await self.desk.say("full", "first")
        sent = await self.desk.say("*", "second")
        self.assertEqual(sent["recipients"], ["free"])
        self.assertIn("It did not reach full: Too much unread mail", sent["note"])


class RetryTests(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.node = await self.pc("desk"), Stranger(self)
        self.wire = await self.node.dial(self.desk)

    async def pass_time(self, seconds):
        """In steps, each of which the broker has finished acting on."""
        for _ in range(seconds):
            self.clock.advance(1)
            await self.desk.unread(self.desk.console)
            await self.wire.sync()

    async def test_an_unanswered_message_goes_again_unchanged(self):
        sending = later(self.desk.say("node/codex-app", "hello"))
        first = await self.wire.next("send")
        await self.pass_time(7)
        self.assertIn("has not answered yet", (await sending)["note"])
        again = await self.wire.next("send")
        self.assertEqual(again["message"], first["message"])
        self.assertNotEqual(again["rid"], first["rid"])

    async def test_an_answer_that_could_not_be_recorded_is_asked_for_again(self):
        for answer in ({"delivered": True}, {"error": "no"}):
            sending = later(self.desk.say("node/codex-app", "hello"))
            first = await self.wire.next("send")
            with locked(self, self.desk):
                await self.desk.unread(self.desk.console)
                self.wire.answer(first, **answer)
                await self.wire.sync()
                await self.desk.unread(self.desk.console)
            await self.pass_time(limits.TICK_SECONDS)
            self.wire.answer(await self.wire.next("send"), **answer)
            await self.wire.sync()
            self.assertNotIn("queued", await self.desk.status())
            await (self.refused(sending, "refused") if "error" in answer else sending)

    async def test_each_sender_waits_its_own_few_seconds(self):
        sendings = []
        for _ in range(2):
            sendings.append(later(self.desk.say("node/codex-app", "hello")))
            await self.wire.next("send")
            await self.pass_time(3)
        self.assertEqual(self.successResultOf(sendings[0])["state"], "queued")
        self.assertNoResult(sendings[1])
        await self.pass_time(2)
        self.assertEqual(self.successResultOf(sendings[1])["state"], "queued")

    async def test_a_link_slower_than_the_timeout_gets_its_mail_through(self):
        later(self.desk.say("node/codex-app", "hello"))
        for _too_late_then_in_time in range(2):
            record = await self.wire.next("send")
            await self.pass_time(7)
            self.wire.answer(record, delivered=True)
            await self.wire.sync()
        await self.pass_time(12)
        self.assertEqual(len(self.wire.got("send")), 2)

    async def test_a_sender_that_has_gone_is_listed_in_place_of_its_namesake_until_the_result(self):
        self.wire.hang_up()
        await self.last_error(self.desk, "node", "ended")
        gone = await self.desk.session()
        await self.desk.say("node/codex-app", "from the one that left", gone)
        self.desk.leave(gone)
        namesake = await self.desk.session()
        wire = await self.node.dial(self.desk)

        record = await wire.next("send")
        sending = later(self.desk.say("node/codex-app", "from its namesake", namesake))
        await self.desk.unread(namesake)
        await wire.sync()
        self.assertEqual(record["message"]["from"], {"id": gone.id, "name": "claude-app", "agent": "claude"})
        self.assertEqual((wire.peers["claude-app"]["id"], wire.peers["claude-app"]["unavailable"]), (gone.id, True))
        self.assertEqual(len(wire.got("send")), 1)

        wire.answer(record, delivered=True)
        record = await wire.next("send")
        listed = wire.peers["claude-app"]
        self.assertEqual((listed["id"], listed.get("unavailable")), (namesake.id, None))
        wire.answer(record, delivered=True)
        self.assertEqual((await sending)["state"], "delivered")
