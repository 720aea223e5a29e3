from twisted.logger import formatEvent, globalLogPublisher

from agentbridge.dashboard.api import Api
from agentbridge.dashboard.bodies import BODY_BYTES, BODY_CHARACTERS
from agentbridge.dashboard.mail import MailApi
from tests.dashboard.visitor import UNKNOWN_ID, DashboardCase


def routes(*apis):
    """Read from the routers, so that a new route is tested without being listed."""
    rules = [rule for api in apis for rule in api.app.url_map.iter_rules()]
    return [("POST" if "POST" in rule.methods else "GET", rule.rule.replace("<id>", UNKNOWN_ID)) for rule in rules]


STRANGER = {"cookie": None, "x_agent_bridge_key": None}


class GuardTests(DashboardCase):
    async def setUp(self):
        super().setUp()
        self.desk = await self.pc("desk")
        self.visitor = self.visit(self.desk)

    async def test_signing_in_sets_the_cookie(self):
        answer = await self.visitor.request("GET", f"/?t={self.visitor.secret}", **STRANGER)
        self.assertRegex(self.visitor.secret, "^[0-9a-f]{48}$")
        self.assertEqual((answer.status, answer.headers["Location"]), (302, "/"))
        self.assertEqual(
            answer.headers["Set-Cookie"], f"ab_ui={self.visitor.secret}; HttpOnly; SameSite=Strict; Path=/"
        )

    async def test_only_this_launchs_secret_signs_in(self):
        other_launch = self.visit(self.desk)
        for secret in ("", "%ff", self.visitor.secret[:-1], self.visitor.key, other_launch.secret):
            answer = await self.visitor.request("GET", f"/?t={secret}", **STRANGER)
            self.assertEqual((answer.status, answer.headers["Set-Cookie"]), (403, None))
            self.assertIn(b"agent-bridge dashboard", answer.body)

    async def test_everything_needs_the_cookie_or_the_key(self):
        for method, path in [
            *routes(Api, MailApi),
            ("GET", "/main.js"),
            ("GET", "/nothing"),
            ("OPTIONS", "/api/peers"),
        ]:
            for cookie in (None, "ab_ui=", f"ab_ui={self.visitor.key}", "ab_ui=\xe9"):
                asking = self.visitor.request(method, path, cookie=cookie, x_agent_bridge_key="wrong")
                await self.assert_error(asking, 403, "not signed in")

    async def test_a_browser_gets_the_page_but_no_cookie_and_no_answers(self):
        for sign in ({"sec_fetch_site": "none"}, {"sec_fetch_dest": "document"}, {"upgrade_insecure_requests": "1"}):
            answer = await self.visitor.request("GET", f"/?t={self.visitor.secret}", **STRANGER, **sign)
            self.assertEqual((answer.status, answer.headers["Set-Cookie"]), (200, None))
            for method, path in [*routes(Api, MailApi), ("GET", "/%61pi/peers")]:
                await self.assert_error(self.visitor.request(method, path, **STRANGER, **sign), 403, "not signed in")

    async def test_a_node_script_is_not_taken_for_a_browser(self):
        answer = await self.visitor.request("GET", f"/?t={self.visitor.secret}", **STRANGER, sec_fetch_mode="cors")
        self.assertIn(self.visitor.secret, answer.headers["Set-Cookie"])

    async def test_everything_needs_a_local_host_name(self):
        for method, path in [*routes(Api, MailApi), ("GET", f"/?t={self.visitor.secret}")]:
            await self.assert_error(self.visitor.request(method, path, host="example.test"), 403, "localhost")
        for host in ("", "localhost.example.test", "127.0.0.1.example.test:80", "localhost:1@example.test", "[::1]"):
            await self.assert_error(self.visitor.request("GET", "/", host=host), 403)
        for host in ("localhost", "localhost:9", "127.0.0.1"):
            self.assertEqual((await self.visitor.request("GET", "/api/peers", host=host)).status, 200)

    async def test_every_post_needs_the_header(self):
        for path in [path for method, path in routes(Api, MailApi) if method == "POST"]:
            for value in (None, "0"):
                await self.assert_error(self.visitor.request("POST", path, x_agent_bridge=value), 403, "x-agent-bridge")

    async def test_mail_needs_the_key(self):
        spellings = ["/api/%6dail/conversations", "/%61pi/mail/conversations"]
        for method, path in [*routes(MailApi), *(("GET", path) for path in spellings)]:
            for key in (None, self.visitor.secret):
                await self.assert_error(self.visitor.request(method, path, x_agent_bridge_key=key), 403, "key")
        for path in ("/api//mail/conversations", "/api/mail%2Fconversations", "/api/x/../mail/conversations"):
            await self.assert_error(self.visitor.request("GET", path, x_agent_bridge_key=None), 404)

    async def test_the_cookie_cannot_fetch_the_key(self):
        for method, path in [*routes(Api, MailApi), ("GET", "/"), ("GET", f"/?t={self.visitor.secret}")]:
            answer = await self.visitor.request(method, path, x_agent_bridge_key=None)
            self.assertNotIn(self.visitor.key, f"{answer.headers}{answer.body}")

    async def test_unknown_paths_and_methods(self):
        for method, path in [
            ("GET", "/api/nothing"),
            ("GET", "/api/mail/nothing"),
            ("GET", "/api/network/pair"),
            ("DELETE", "/api/network"),
            ("POST", "/"),
            ("GET", "/../server.py"),
        ]:
            await self.assert_error(self.visitor.request(method, path), 404)

    async def test_the_page_comes_with_a_strict_policy(self):
        headers = (await self.visitor.request("GET", "/")).headers
        self.assertEqual(headers["Content-Type"], "text/html; charset=utf-8")
        self.assertEqual(headers["Cache-Control"], "no-store")
        self.assertIn("default-src 'none'", headers["Content-Security-Policy"])
        self.assertNotIn("unsafe", headers["Content-Security-Policy"])

    async def test_a_body_is_limited_in_characters(self):
        def padded(characters):
            return ('{"x":"' + "\U0001f600" * (characters - 8) + '"}').encode()

        self.assertEqual((await self.visitor.request("POST", "/api/network/pair", padded(BODY_CHARACTERS))).status, 200)
        for characters in (BODY_CHARACTERS + 1, 4 * BODY_CHARACTERS):
            await self.assert_error(self.visitor.request("POST", "/api/network/pair", padded(characters)), 413)

    async def test_a_long_body_is_refused_before_it_ends(self):
        promised = self.visitor.request("POST", "/api/network/pair", content_length=str(2**40), cookie=None)
        await self.assert_error(promised, 413)
        unfinished = b"%x\r\n%s\r\n" % (BODY_BYTES + 1, b" " * (BODY_BYTES + 1))
        await self.assert_error(
            self.visitor.request("POST", "/api/network/pair", unfinished, transfer_encoding="chunked"), 413
        )

    async def test_no_secret_reaches_the_log(self):
        events = []
        globalLogPublisher.addObserver(events.append)
        self.addCleanup(globalLogPublisher.removeObserver, events.append)
        visitor = self.visit(self.desk)
        await visitor.request("GET", f"/?t={visitor.secret}")
        await visitor.get("/api/mail/conversations")
        codes = await visitor.post("/api/network/pair")
        await visitor.request("POST", "/api/network/link", {"address": self.desk.address, "code": codes["code"]})
        logged = "\n".join(map(formatEvent, events))
        self.assertIn(str(visitor.port), logged)
        for secret in (visitor.secret, visitor.key, codes["code"], codes["shortCode"]):
            self.assertNotIn(secret, logged)
