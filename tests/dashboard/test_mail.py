from tests.dashboard.visitor import UNKNOWN_ID, DashboardCase


class MailTests(DashboardCase):
    async def test_an_agents_mail_stays_unread_whatever_the_page_does(self):
        desk = await self.pc("desk")
        visitor = self.visit(desk)
        claude, codex = await desk.session("claude-app"), await desk.session("codex-api", "codex")
        sent = await desk.say("codex-api", "Review this", claude, conversation="a/b é")

        (summary,) = (await visitor.get("/api/mail/conversations"))["conversations"]
        self.assertEqual((summary["id"], summary["participants"]), ("a/b é", ["claude-app", "codex-api"]))
        (message,) = (await visitor.get("/api/mail/conversation?id=a%2Fb+%C3%A9"))["messages"]
        self.assertEqual((message["body"], message["state"]), ("Review this", "delivered"))
        await visitor.post("/api/mail/read", ids=[sent["id"]])
        self.assertEqual(await desk.bodies(codex), ["Review this"])

    async def test_console_replies_and_marks_its_own_mail_read(self):
        desk, laptop = await self.paired()
        visitor = self.visit(desk)
        claude = await laptop.session("claude-app")
        asked = await laptop.say("desk/console", "May I ship?", claude)
        answered = await visitor.post("/api/mail/send", to="laptop/claude-app", body="Yes", replyTo=asked["id"])
        self.assertEqual((answered["state"], answered["conversationId"]), ("delivered", asked["conversationId"]))
        (reply,) = await laptop.mail(claude)
        self.assertEqual((reply["from"]["name"], reply["body"]), ("desk/console", "Yes"))

        await visitor.get(f"/api/mail/conversation?id={asked['conversationId']}")
        self.assertEqual(await visitor.get("/api/mail/unread"), {"unread": 1})
        (summary,) = (await visitor.get("/api/mail/conversations"))["conversations"]
        self.assertEqual((summary["messages"], summary["unread"]), (2, 1))
        await visitor.post("/api/mail/read", ids=[asked["id"]])
        self.assertEqual(await visitor.get("/api/mail/unread"), {"unread": 0})

    async def test_pages_say_what_lies_on_either_side(self):
        desk = await self.pc("desk")
        visitor = self.visit(desk)
        claude = await desk.session("claude-app")
        for body in ("one", "two", "true"):
            await desk.say("console", body, claude, conversation="7")

        async def page(cursor):
            answer = await visitor.get(f"/api/mail/conversation?id=7&limit=1&{cursor}")
            return answer["earlier"], [message["body"] for message in answer["messages"]], answer["later"]

        (found,) = (await visitor.get("/api/mail/search?text=true"))["messages"]
        last = found["seq"]
        self.assertEqual(await page(""), (True, ["true"], False))
        self.assertEqual(await page(f"before={last + 1}"), (True, ["true"], False))
        self.assertEqual(await page(f"before={last}"), (True, ["two"], True))
        self.assertEqual(await page("after=0"), (False, ["one"], True))
        self.assertEqual(await page(f"after={last - 1}"), (True, ["true"], False))
        self.assertEqual(await page(f"after={last}"), (False, [], False))
        self.assertEqual(await visitor.post("/api/mail/read-all", conversationId="7", through=last - 1), {"marked": 2})
        self.assertEqual(await desk.bodies(), ["true"])

    async def test_queued_mail_can_be_withdrawn(self):
        desk, _ = await self.paired()
        await desk.configure({"enabled": False})
        visitor = self.visit(desk)
        sent = await visitor.post("/api/mail/send", to="laptop/console", body="Never mind")
        self.assertEqual(sent["state"], "queued")
        self.assertEqual(await visitor.post(f"/api/mail/{sent['id']}/cancel"), {"id": sent["id"], "cancelled": True})
        self.assertEqual(await desk.state(sent["id"]), "cancelled")

    async def test_bad_requests(self):
        visitor = self.visit(await self.pc("desk"))
        for path, body, status, words in [
            ("send", b"{", 400, "not valid JSON"),
            ("send", {"to": "claude-app", "body": ""}, 400, "body"),
            ("send", {"to": "claude-app", "body": "x" * 200_001}, 400, "200,000"),
            ("send", {"to": "nowhere/claude-app", "body": "Hello"}, 409, "nowhere"),
            ("read", {"ids": ["1"]}, 400, "UUID"),
            (f"{UNKNOWN_ID}/cancel", None, 404, ""),
        ]:
            await self.assert_error(visitor.request("POST", f"/api/mail/{path}", body), status, words)
        for path, words in [
            ("conversation", "id"),
            ("conversation?id=a&before=x", "before"),
            ("conversations?unread=1", "unread"),
            (f"conversations?limit={'9' * 5000}", "limit"),
            ("search?text=%22%2A", "words"),
        ]:
            await self.assert_error(visitor.request("GET", f"/api/mail/{path}"), 400, words)
