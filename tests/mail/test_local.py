"""Mail within one PC: addresses, threads, reading, and looking back."""

from agentbridge import limits
from agentbridge.errors import NotFound
from tests.support.brokers import BrokerCase, later
from tests.support.stranger import Stranger, new_id


class LocalCase(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk = await self.pc("desk")
        self.claude, self.codex = await self.desk.session(), await self.desk.session(agent="codex")


class AddressTests(LocalCase):
    async def test_a_message_arrives_whole(self):
        body = " tabs\t, \0, \x1b[2J, \N{GRINNING FACE} and '); DROP TABLE messages; --\r\n"
        sent = await self.desk.say("codex-app", body, self.claude)
        self.assertEqual((sent["state"], sent["recipients"]), ("delivered", ["codex-app"]))
        (message,) = await self.desk.mail(self.codex)
        route = {"from": {"id": self.claude.id, "name": "claude-app", "agent": "claude"}, "to": "codex-app"}
        thread = {"conversationId": sent["conversationId"], "replyTo": None, "hop": 0}
        rest = {"body": body, "createdAt": self.runtime.now(), "readAt": None, "seq": 1, "quiet": False}
        self.assertEqual(message, {"id": sent["id"], "recipient": "codex-app", **route, **thread, **rest})

    async def test_ways_to_write_a_name(self):
        for address in (" codex-app\n", "CODEX-app", self.codex.id, "desk/codex-app", "Desk / codex-app"):
            self.assertEqual((await self.desk.say(address, "x"))["recipients"], ["codex-app"], address)

    async def test_groups_leave_out_the_sender_console_job_runners_and_other_pcs(self):
        await Stranger(self).dial(self.desk)
        await self.desk.session(cwd="/work/api")
        await self.desk.session(agent="codex", job_of="claude-app")
        everyone = await self.desk.say("*", "all", self.claude)
        self.assertEqual(everyone["recipients"], ["codex-app", "claude-api"])
        self.assertEqual((await self.desk.say("Claude", "kind"))["recipients"], ["claude-app", "claude-api"])
        self.assertEqual((await self.desk.say("codex", "kind"))["recipients"], ["codex-app"])
        await self.refused(self.desk.say("other", "x", self.claude), "of the kind other", kind=NotFound)
        await self.desk.mark_read(self.codex, [everyone["id"]])
        copies = (await self.desk.sent(self.claude, everyone["id"]))["messages"]
        self.assertEqual(
            {each["to"]: each["state"] for each in copies}, {"codex-app": "read", "claude-api": "delivered"}
        )

    async def test_mail_for_an_offline_name_waits_and_says_who_is_online(self):
        self.desk.leave(await self.desk.session("bot", cwd="/work/bot"))
        sent = await self.desk.say("bot", "later")
        self.assertEqual(sent["state"], "stored")
        self.assertEqual(
            sent["note"], "bot is not online, so it waits there. Online now: console, claude-app, codex-app."
        )
        await self.desk.restart()
        self.assertEqual(await self.desk.state(sent["id"]), "stored")
        self.assertEqual(await self.desk.bodies(await self.desk.session("bot")), ["later"])
        self.assertEqual(await self.desk.state(sent["id"]), "delivered")

    async def test_bad_input_is_refused_and_nothing_is_stored(self):
        await Stranger(self).dial(self.desk)
        for to, body, options, words in [
            ("", "x", {}, "not a peer's name"),
            ("node/a/b", "x", {}, "not a peer's name"),
            ("node", "x", {}, "node is a PC"),
            ("tablet/console", "x", {}, "No paired PC is called 'tablet'. The paired PCs are: node"),
            ("agent-bridge", "x", {}, "take no reply"),
            ("console", "", {}, "empty"),
            ("node/console", "x" * 200_001, {}, "200,001 characters"),
            ("node/console", "\N{GRINNING FACE}" * 100_001, {}, "200,002 characters"),
            ("console", "x", {"conversation": "c" * 129}, "at most 128"),
            ("console", "x", {"reply_to": new_id()}, "the id to reply to"),
        ]:
            await self.refused(self.desk.say(to, body, **options), words)
        self.assertEqual(await self.desk.sent(self.desk.console), {"messages": []})


class ThreadTests(LocalCase):
    async def test_replies_inherit_the_conversation_and_count_hops_up_to_the_limit(self):
        self.patch(limits, "HOPS", 2)
        chain = [await self.desk.say("console", "first", conversation="review")]
        for _ in range(3):
            chain.append(await self.desk.say("console", "reply", reply_to=f" {chain[-1]['id'].upper()} "))
        mail = await self.desk.mail()
        self.assertEqual(
            [(each["conversationId"], each["hop"]) for each in mail], [("review", n) for n in (0, 1, 2, 2)]
        )
        self.assertEqual([each["replyTo"] for each in mail], [None, *(each["id"] for each in chain[:-1])])

    async def test_looking_at_conversations_marks_nothing_read(self):
        first = await self.desk.say("codex-app", "question", self.claude)
        await self.desk.say("console", "unrelated")
        await self.desk.say("claude-app", "answer", self.codex, reply_to=first["id"])
        newest, _ = (await self.desk.conversations())["conversations"]
        self.assertEqual(newest["participants"], ["claude-app", "codex-app"])
        self.assertEqual((newest["id"], newest["messages"], newest["preview"]), (first["conversationId"], 2, "answer"))
        thread = (await self.desk.conversation(newest["id"]))["messages"]
        self.assertEqual(
            [(m["body"], m["state"]) for m in thread], [("question", "delivered"), ("answer", "delivered")]
        )
        self.assertEqual(await self.desk.unread(self.codex), {"unread": 1})


class ReadingTests(LocalCase):
    async def test_mail_comes_again_until_its_own_reader_marks_it(self):
        sent = await self.desk.say("codex-app", "once")
        await self.desk.mail(self.codex)
        await self.desk.mark_read(self.claude, [sent["id"]])
        await self.desk.restart()
        codex = await self.desk.session(agent="codex")
        self.assertEqual(await self.desk.bodies(codex), ["once"])
        await self.desk.mark_read(codex, [sent["id"], sent["id"], "unknown"])
        self.assertEqual((await self.desk.bodies(codex), await self.desk.state(sent["id"])), ([], "read"))

    async def test_filters_and_pages(self):
        asked = await self.desk.say("console", "a", self.claude)
        await self.desk.say("console", "b", self.codex, reply_to=asked["id"])
        await self.desk.say("console", "c", self.codex)
        for filters, expected in [
            ({"sender": "codex"}, "bc"),
            ({"sender": "Claude-App"}, "a"),
            ({"reply_to": asked["id"]}, "b"),
            ({"conversation": asked["conversationId"]}, "ab"),
            ({"id": asked["id"]}, "a"),
            ({"limit": 1, "after": 1}, "b"),
        ]:
            self.assertEqual("".join(each["body"] for each in await self.desk.mail(**filters)), expected, filters)
        self.patch(limits, "INBOX_PAGE_CHARACTERS", 2)
        self.assertEqual(await self.desk.bodies(), ["a", "b"])

    async def test_a_wait_ends_on_mail_that_matches_and_is_not_quiet(self):
        waiting = later(self.desk.inbox(self.codex, wait=60, sender="claude"))
        await self.desk.say("codex-app", "another sender")
        for conversation in ("x:ack", "files-progress-x", "siblings-x:note"):
            await self.desk.say("codex-app", "quiet", self.claude, conversation=conversation)
        self.assertEqual(await self.desk.unread(self.codex), {"unread": 1})
        self.assertNoResult(waiting)
        await self.desk.say("codex-app", "loud", self.claude, conversation="x:note")
        self.assertEqual([each["body"] for each in (await waiting)["messages"]], ["quiet"] * 3 + ["loud"])

    async def test_a_wait_runs_out(self):
        waiting = later(self.desk.inbox(self.codex, wait=60))
        self.clock.advance(60)
        self.assertEqual(await waiting, {"messages": []})

    async def test_a_session_sees_what_it_sent_and_console_sees_all(self):
        mine, theirs = await self.desk.say("x", "1", self.claude), await self.desk.say("x", "2", self.codex)

        async def ids(caller, **options):
            return [each["id"] for each in (await self.desk.sent(caller, **options))["messages"]]

        self.assertEqual(await ids(self.claude), [mine["id"]])
        self.assertEqual(await ids(self.desk.console), [mine["id"], theirs["id"]])
        self.assertEqual(await ids(self.desk.console, limit=1), [theirs["id"]])
        await self.refused(ids(self.claude, id=theirs["id"]), "No sent message", kind=NotFound)
