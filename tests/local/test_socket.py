import json

from agentbridge import handshake, limits
from agentbridge.client import Client
from agentbridge.local import protocol, server
from tests.local.caller import LocalCase


class GreetingTests(LocalCase):
    async def test_the_real_client_gets_in_over_loopback_tcp(self):
        def converse():
            with Client(self.desk.home) as client:
                client.join("app")
                client.send("app", "to myself")
                return client.inbox()[0]["body"]

        self.assertEqual(self.address[0], "127.0.0.1")
        self.assertEqual(await self.runtime.in_thread(converse), "to myself")

    async def test_the_broker_proves_itself_without_showing_the_token(self):
        _, greeting = await self.challenged()
        self.assertTrue(handshake.proves(greeting["proof"], self.token, "broker", "ours"))
        self.assertNotIn(self.token, json.dumps(greeting))

    async def test_a_request_behind_a_wrong_proof_is_not_carried_out(self):
        caller, _ = await self.challenged()
        caller.say(b'{"proof": "guess"}\n{"id": 1, "op": "send", "args": {"to": "console", "body": "in"}}')
        self.assertIsNone(await caller.hear())
        self.assertEqual(await self.desk.bodies(), [])

    async def test_the_broker_cannot_be_made_to_answer_its_own_challenge(self):
        caller, greeting = await self.challenged()
        accomplice = await self.connect()
        accomplice.say({"challenge": greeting["challenge"]})
        caller.say({"proof": (await accomplice.hear())["proof"]})
        self.assertIsNone(await caller.call("status"))

    async def test_a_proof_is_good_for_one_connection(self):
        (_, overheard), (caller, _) = await self.challenged(), await self.challenged()
        caller.say({"proof": handshake.proof(self.token, "client", overheard["challenge"])})
        self.assertIsNone(await caller.call("status"))

    async def test_only_those_who_have_not_proved_themselves_time_out(self):
        (stranger, _), known = await self.challenged(), await self.caller()
        await known.call("status")
        self.clock.advance(limits.HANDSHAKE_SECONDS)
        self.assertIsNone(await stranger.hear())
        self.assertIn("result", await known.call("status"))

    async def test_a_crowd_of_strangers_pushes_out_its_own_oldest(self):
        known = await self.caller()
        await known.call("status")
        oldest, _ = await self.challenged()
        self.server._most = server._DOORSTEP + 2
        for _ in range(self.server._most):
            await self.challenged()
        self.assertIsNone(await oldest.hear())
        self.assertIn("result", await known.call("status"))
        self.assertIn("result", await (await self.caller()).call("status"))

    async def test_one_client_too_many_is_told_so_and_may_still_stop_the_broker(self):
        self.server._most = server._DOORSTEP + 1
        first = await self.caller()
        await first.call("status")
        second = await self.caller()
        self.assertIn("as many connections", (await second.call("status"))["error"])
        self.assertFalse((await second.call("stop"))["result"]["running"])
        await first.hang_up()
        await self.until(lambda: not self.server._greeted)
        self.assertIn("result", await (await self.caller()).call("status"))


class RequestTests(LocalCase):
    async def joined(self):
        caller = await self.caller()
        await caller.call("join", name="app", cwd="/work/app", pid=1)
        return caller

    async def app_has_left(self):
        return not await self.desk.sees("app")

    async def test_a_client_with_every_wait_open_is_still_heard(self):
        caller = await self.joined()
        numbers = [caller.submit("inbox", wait=60) for _ in range(limits.LOCAL_OPEN_REQUESTS + 1)]
        refusal = await caller.hear()
        self.assertEqual((refusal["id"], "Abandon some" in refusal["error"]), (numbers[-1], True))
        caller.say({"abandon": numbers[0]})
        self.assertEqual(await caller.hear(), {"id": numbers[0], "result": {"messages": []}})
        await caller.hang_up()
        await self.until(self.app_has_left)

    async def test_the_id_of_a_wait_cannot_be_used_again(self):
        caller = await self.caller()
        for _ in range(2):
            caller.say({"id": 1, "op": "inbox", "args": {"wait": 60}})
        self.assertIsNone(await caller.hear())

    async def test_more_requests_than_may_be_open_are_all_done_in_order(self):
        caller = await self.caller()
        numbers = [caller.submit("send", to="app", body="x" * 100) for _ in range(3 * limits.LOCAL_OPEN_REQUESTS)]
        answers = [await caller.hear() for _ in numbers]
        self.assertEqual([answer["id"] for answer in answers if "result" in answer], numbers)

    async def test_a_client_that_never_reads_is_dropped(self):
        self.patch(protocol, "_UNREAD_BYTES", 2 * limits.MIB)
        caller = await self.joined()
        await self.desk.say("app", "a" * limits.BODY_CHARACTERS)
        caller.transport.pauseProducing()
        for _ in range(200):
            caller.submit("inbox")
        await self.until(self.app_has_left)

    async def test_a_client_that_reads_may_be_sent_any_amount(self):
        self.patch(protocol, "_UNREAD_BYTES", 2 * limits.MIB)
        caller = await self.caller()
        await self.desk.say("console", "a" * limits.BODY_CHARACTERS)
        for _ in range(8):
            for _ in range(5):
                caller.submit("inbox")
            self.assertEqual([list(await caller.hear()) for _ in range(5)], [["id", "result"]] * 5)

    async def test_an_answer_may_hold_a_path_that_is_not_unicode(self):
        self.desk.broker.dashboard_problem = "in /home/\udcff"
        answer = await (await self.caller()).call("status")
        self.assertEqual(answer["result"]["problems"], ["in /home/\udcff"])

    async def test_a_huge_age_cleans_nothing(self):
        await self.desk.say("console", "kept")
        answer = await (await self.caller()).call("clean", older_than_days=2**64)
        self.assertEqual(answer["result"]["messages"]["count"], 0)

    async def test_stopping_hangs_up_and_withdraws_the_token(self):
        caller = await self.joined()
        await self.server.stop()
        self.assertIsNone(await caller.hear())
        self.assertFalse(self.desk.home.endpoint.exists())
