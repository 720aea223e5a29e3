from agentbridge.mail.notices import notice
from tests.support.brokers import BrokerCase, later


class WakeCase(BrokerCase):
    @property
    def waker(self):
        return self.desk._mail.waker

    async def begin(self, activity="idle", **settings):
        self.desk = await self.pc("desk", {"wake": settings})
        self.agent = await self.join("agent", activity)

    async def join(self, name, activity="idle", **details):
        session = await self.desk.session(name, session_id=name, **details)
        await self.desk.describe(session, wake_available=True, activity=activity)
        return session

    async def woken(self, after=0):
        """The count in the wake that is due `after` seconds from now, or 0."""
        self.clock.advance(after)
        return (await self.desk.await_wake(self.agent, 0))["unread"]

    async def hook(self, activity):
        if unread := await self.unfinished_hook(activity):
            await self.desk.announced("claude", session_id="agent")
        return unread

    async def unfinished_hook(self, activity):
        return (await self.desk.hook("claude", activity, session_id="agent"))["unread"]

    async def read(self):
        await self.desk.mark_read(self.agent, [message["id"] for message in await self.desk.mail(self.agent)])

    async def shown_as_wakeable(self):
        return next(peer["wakeAvailable"] for peer in (await self.desk.peers())["peers"] if peer["name"] == "agent")

    async def settled(self):
        """Jobs finish in order, so after this every look at the mail that was under way has ended."""
        await self.desk.unread(self.agent)


class WakeTests(WakeCase):
    async def test_mail_ends_the_wait_and_stays_unread(self):
        await self.begin()
        waiting = later(self.desk.await_wake(self.agent, 3600))
        await self.desk.say("agent", "Hello")
        self.assertEqual(await waiting, {"unread": 1})
        self.assertEqual(await self.desk.bodies(self.agent), ["Hello"])

    async def test_wait_runs_out(self):
        await self.begin()
        waiting = later(self.desk.await_wake(self.agent, 30))
        await self.settled()
        self.clock.advance(30)
        self.assertEqual(await waiting, {"unread": 0})

    async def test_abandoned_wait_takes_no_later_wake(self):
        await self.begin()
        await self.desk.say("agent", "Hello")
        await self.woken()
        waiting = later(self.desk.await_wake(self.agent, 3600))
        await self.settled()
        waiting.cancel()
        self.assertEqual(await waiting, {"unread": 0})
        self.assertEqual(await self.woken(after=60), 1)

    async def test_one_pending_wake(self):
        await self.begin()
        await self.desk.say("agent", "One")
        self.assertEqual(await self.woken(), 1)
        await self.desk.say("agent", "Two")
        self.assertEqual((await self.woken(), await self.hook("idle")), (0, 0))
        await self.read()
        await self.desk.say("agent", "Three")
        self.assertEqual(await self.woken(), 1)

    async def test_unanswered_wake_is_retried_twice(self):
        await self.begin()
        await self.desk.say("agent", "Hello")
        self.assertEqual([await self.woken(after) for after in (0, 59, 2, 59, 2, 61, 61)], [1, 0, 1, 0, 1, 0, 0])
        await self.desk.say("agent", "Again")
        self.assertEqual(await self.woken(), 2)

    async def test_lapse_ends_a_wait(self):
        await self.begin()
        await self.desk.say("agent", "Hello")
        await self.woken()
        waiting = later(self.desk.await_wake(self.agent, 3600))
        await self.settled()
        self.assertNoResult(waiting)
        self.clock.advance(61)
        self.assertEqual(await waiting, {"unread": 1})

    async def test_reading_some_answers_the_wake(self):
        await self.begin()
        first = await self.desk.say("agent", "One")
        await self.desk.say("agent", "Two")
        await self.woken()
        await self.desk.mark_read(self.agent, [first["id"]])
        self.assertEqual(await self.woken(after=61), 0)

    async def test_chain_of_replies_runs_dry(self):
        await self.begin(perHour=100)
        sent, wakes = {"id": None}, []
        for _ in range(22):
            sent = await self.desk.say("agent", "And another thing", reply_to=sent["id"])
            wakes.append(await self.woken())
            await self.read()
        self.assertEqual(wakes, [1] * 20 + [0, 0])

    async def test_mail_that_is_not_meant_to_wake(self):
        await self.begin()
        await self.desk.say("agent", "No hurry", wake=False)
        await self.desk.say("agent", "Got it", conversation="c:ack")
        self.assertEqual((await self.woken(), await self.hook("idle"), await self.hook("busy")), (0, 0, 1))

    async def test_no_wake_crosses_the_link(self):
        self.desk, laptop = await self.paired()
        self.agent = await self.join("agent")
        await laptop.say("desk/agent", "No hurry", wake=False)
        self.assertEqual(await self.woken(), 0)
        await laptop.say("desk/agent", "Now")
        self.assertEqual(await self.woken(), 2)

    async def test_mail_wakes_however_long_it_travelled(self):
        """Also a session that is a moment slower than the link to come back after a restart."""
        self.desk, laptop = await self.paired()
        await self.desk.stop()
        await self.until(lambda: laptop.idle)
        sent = await laptop.say("desk/agent", "Hello")
        self.clock.advance(3600)
        await self.desk.start()
        await self.reconnected(laptop, self.desk)

        async def has_arrived():
            return await laptop.state(sent["id"]) == "stored"

        await self.until(has_arrived)
        self.agent = await self.join("agent")
        self.assertEqual(await self.woken(), 1)

    async def test_mail_that_had_long_been_waiting_when_the_session_began(self):
        await self.begin()
        await self.desk.say("absent", "Hello")
        self.clock.advance(601)
        self.agent = await self.join("absent")
        self.assertEqual(await self.woken(), 0)

    async def test_mail_from_just_before_the_session_began(self):
        await self.begin()
        await self.desk.say("absent", "Hello")
        self.clock.advance(599)
        self.agent = await self.join("absent")
        self.assertEqual(await self.woken(), 1)

    async def test_session_without_a_path_until_later(self):
        await self.begin()
        await self.desk.describe(self.agent, wake_available=False)
        waiting = later(self.desk.await_wake(self.agent, 3600))
        await self.desk.say("agent", "Hello")
        await self.settled()
        self.assertNoResult(waiting)
        await self.desk.describe(self.agent, wake_available=True)
        self.assertEqual(await waiting, {"unread": 1})

    async def test_session_without_hooks_may_be_reading_already(self):
        await self.begin(activity=None)
        await self.desk.say("agent", "Hello")
        self.assertEqual([await self.woken(), await self.woken(after=1)], [0, 1])


class SettingTests(WakeCase):
    async def spend(self, wakes, sender=None):
        for _ in range(wakes):
            await self.desk.say("agent", "Hello", sender)
            self.assertEqual(await self.woken(after=1), 1)
            await self.read()

    async def test_twenty_an_hour(self):
        await self.begin()
        await self.spend(20)
        self.assertEqual((await self.desk.say("agent", "Over"))["state"], "delivered")
        self.assertEqual((await self.woken(), await self.hook("idle"), await self.shown_as_wakeable()), (0, 0, False))
        waiting = later(self.desk.await_wake(self.agent, 7200))
        self.clock.advance(3500)
        await self.desk.say("agent", "Still over")
        await self.settled()
        self.assertNoResult(waiting)
        self.clock.advance(100)
        self.assertEqual(await waiting, {"unread": 2})
        self.assertTrue(await self.shown_as_wakeable())

    async def test_runaway_exchange_leaves_wakes_for_a_console(self):
        self.desk, laptop = await self.paired()
        self.agent, chatterer = await self.join("agent"), await self.desk.session("chatterer")
        await self.spend(20, chatterer)
        self.assertEqual(self.waker.exhausted(), ["agent"])
        for pc, address in [(self.desk, "agent"), (laptop, "desk/agent")]:
            await self.desk.say("agent", "More", chatterer)
            self.assertEqual(await self.woken(), 0)
            await pc.say(address, "Stop that")
            await self.desk.say("agent", "Yet more", chatterer)
            self.assertEqual(await self.woken(), 3)
            await self.read()
        self.clock.advance(3600)
        self.assertEqual(self.waker.exhausted(), [])

    async def test_why_mail_wakes_nobody(self):
        await self.begin(perHour=1)
        letter = notice("undelivered", "id", "agent", "conversation", "Hello", 0)
        why_not = self.waker.why_not
        self.assertEqual([why_not(letter._replace(hop=hop)) for hop in (19, 20)], [None, "hops"])
        await self.desk.approval("claude", True, session_id="agent")
        self.assertEqual(why_not(letter), "approval")
        await self.desk.describe(self.agent, wake_available=False)
        await self.hook("busy")
        self.assertIsNone(why_not(letter))
        await self.hook("idle")
        self.assertEqual([why_not(letter), why_not(letter._replace(wake=False))], ["no-path", None])
        await self.desk.describe(self.agent, wake_available=True)
        await self.spend(1, await self.desk.session("chatterer"))
        self.assertEqual([why_not(letter), why_not(letter._replace(sender_name="console"))], ["budget", None])
        await self.turn_off()
        self.assertEqual((why_not(letter), self.waker.exhausted()), ("off", []))

    async def test_turned_off_with_a_wake_pending(self):
        await self.begin()
        await self.desk.say("agent", "Hello")
        await self.woken()
        waiting = later(self.desk.await_wake(self.agent, 100))
        await self.turn_off()
        self.clock.advance(61)
        await self.settled()
        self.assertNoResult(waiting)
        self.assertEqual((await self.hook("idle"), await self.shown_as_wakeable()), (0, False))
        waiting.cancel()

    async def turn_off(self):
        self.desk.home.config.write_text('{"wake": {"enabled": false}}')
        await self.desk.configure({})

    async def test_budget_is_per_recipient_and_outlasts_the_session(self):
        await self.begin(perHour=2)
        await self.spend(2)
        self.desk.leave(self.agent)
        for name, expected in [("agent", 0), ("another", 1)]:
            self.agent = await self.join(name)
            await self.desk.say(name, "Hello")
            self.assertEqual(await self.woken(), expected)

    async def test_retries_and_prolonged_turns_are_on_the_budget(self):
        await self.begin(activity="busy", perHour=2)
        await self.desk.say("agent", "Hello")
        self.assertEqual([await self.hook("idle"), await self.hook("idle")], [1, 0])
        self.assertEqual([await self.woken(after=61), await self.woken(after=61)], [1, 0])

    async def test_off(self):
        for settings in ({"enabled": False}, {"perHour": 0}):
            await self.begin(**settings)
            await self.desk.say("agent", "Hello")
            self.assertEqual((await self.woken(), await self.hook("idle"), await self.hook("busy")), (0, 0, 1))
            self.assertFalse(await self.shown_as_wakeable())

    async def test_turned_on_while_running(self):
        await self.begin(enabled=False)
        waiting = later(self.desk.await_wake(self.agent, 3600))
        self.desk.home.config.write_text("{}")
        await self.desk.configure({})
        self.assertTrue(await self.shown_as_wakeable())
        await self.desk.say("agent", "Hello")
        self.assertEqual(await waiting, {"unread": 1})


class HookTests(WakeCase):
    async def test_busy_session_is_told_once_and_not_woken(self):
        await self.begin(activity="busy")
        await self.desk.say("agent", "One")
        self.assertEqual([await self.woken(), await self.hook("busy"), await self.hook("busy")], [0, 1, 0])
        self.assertEqual(await self.woken(after=120), 0)
        await self.desk.say("agent", "Two")
        self.assertEqual(await self.hook("busy"), 2)

    async def test_turn_is_prolonged_instead_of_a_push(self):
        await self.begin(activity="busy")
        waiting = later(self.desk.await_wake(self.agent, 3600))
        await self.desk.say("agent", "Hello")
        self.assertEqual([await self.hook("idle"), await self.hook("idle")], [1, 0])
        await self.settled()
        self.assertNoResult(waiting)
        waiting.cancel()

    async def test_hook_that_times_out_has_told_nobody(self):
        await self.begin(activity="busy", perHour=1)
        await self.desk.say("agent", "Hello")
        self.assertEqual([await self.unfinished_hook(activity) for activity in ("busy", "busy", "idle")], [1, 1, 1])
        self.assertEqual((self.agent.activity, await self.woken(), await self.woken(after=1)), ("idle", 0, 1))

    async def test_interrupted_session_is_pushed_once(self):
        """No hook says that it has stopped. It may as well be in a long step, where retries would pile up."""
        await self.begin(activity="busy")
        await self.desk.say("agent", "Hello")
        self.assertEqual([await self.woken(after) for after in (0, 59, 2, 61, 61)], [0, 0, 1, 0, 0])

    async def test_stopped_turn_is_started_again_only_by_new_mail(self):
        await self.begin(activity="busy")
        await self.desk.say("agent", "One")
        await self.hook("busy")
        await self.desk.interrupted("claude", session_id="agent")
        self.assertEqual(await self.woken(after=61), 0)
        await self.desk.say("agent", "Two")
        self.assertEqual(await self.woken(), 2)

    async def test_interrupted_codex_takes_no_push_until_its_next_turn(self):
        await self.begin()
        self.desk.leave(self.agent)
        self.agent = await self.join("agent", "busy", agent="codex")
        await self.desk.interrupted("codex", session_id="agent")
        await self.desk.say("agent", "Hello")
        self.assertEqual((await self.woken(), await self.shown_as_wakeable()), (0, False))
        await self.desk.hook("codex", "busy", session_id="agent")
        self.assertTrue(await self.shown_as_wakeable())

    async def test_finds_its_own_session(self):
        await self.begin()
        for name, pid in [("one", 101), ("two", 102)]:
            await self.desk.session(name, session_id="resumed", agent_pid=pid)
        await self.desk.say("one", "Hello")
        for agent, pid, unread in [("claude", 102, 0), ("codex", 101, 0), ("claude", 101, 1)]:
            self.assertEqual(await self.desk.hook(agent, "busy", pid, "resumed"), {"unread": unread})
        self.assertEqual(await self.desk.hook("claude", "busy"), {"unread": 0})
