"""An HTTP client for the dashboard of a broker in this process."""

import http.client
import json
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from agentbridge.dashboard.server import Dashboard
from tests.support.brokers import BrokerCase, later
from tests.support.processes import PATIENCE_SECONDS

UNKNOWN_ID = "11111111-1111-4111-8111-111111111111"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Visitor:
    def __init__(self, runtime, url):
        self._runtime = runtime
        parts = urlsplit(url)
        self.port = parts.port
        (self.secret,) = parse_qs(parts.query)["t"]
        (self.key,) = parse_qs(parts.fragment)["key"]

    def request(self, method, path, body=None, **changes):
        """Send all that the page would. A keyword changes a header, or with None leaves it out."""
        headers = {"cookie": f"ab_ui={self.secret}", "x_agent_bridge": "1", "x_agent_bridge_key": self.key, **changes}
        headers = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
        body = json.dumps(body) if isinstance(body, dict | list) else body

        def exchange():
            connection = self.connect()
            try:
                connection.request(method, path, body, headers)
                response = connection.getresponse()
                return Answer(response.status, response.headers, response.read())
            finally:
                connection.close()

        return self._runtime.in_thread(exchange)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)

    async def get(self, path):
        return self._succeeded(await self.request("GET", path))

    async def post(self, path, **fields):
        return self._succeeded(await self.request("POST", path, fields))

    def _succeeded(self, answer):
        assert answer.status == 200, answer
        return answer.json


class DashboardCase(BrokerCase):
    def visit(self, pc):
        self.dashboard = dashboard = Dashboard(pc.broker)
        self.addCleanup(lambda: later(dashboard.stop()))
        return Visitor(self.runtime, dashboard.start())

    async def assert_error(self, asking, status, words=""):
        answer = await asking
        self.assertEqual(answer.status, status, answer.body)
        self.assertEqual(list(answer.json), ["error"])
        self.assertIn(words, answer.json["error"])
