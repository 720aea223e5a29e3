import http.client
import http.server
import json
import os
import shutil
import subprocess
import sysconfig
import textwrap
import threading
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect
from twisted.trial.unittest import SynchronousTestCase

from tests.dashboard.browser import BrowserTestCase, card, open_tab
from tests.support.means import require, windows_lacks
from tests.support.processes import BrokerProcess, scratch_folder


def another_server(case):
    """The address of a server on another port, and the headers of each request that it gets."""
    heard = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(dict(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Set-Cookie", "ab_ui=its-own; Path=/")
            self.end_headers()

        def log_message(self, *parts):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    case.addCleanup(server.server_close)
    case.addCleanup(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}/", heard


def status_of(port, method, path, headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request(method, path, headers={**headers, "x-agent-bridge": "1"})
        return connection.getresponse().status
    finally:
        connection.close()


class BrowserTests(BrowserTestCase):
    def test_one_browser_with_two_brokers_and_another_server(self):
        desk, spare = BrokerProcess(self, "desk").start(), BrokerProcess(self, "spare").start()
        self.launch()
        page, second = self.sign_in(desk), self.sign_in(spare)
        link = desk.call("dashboard")["url"]
        port = urlsplit(link).port
        self.assertEqual(page.url, f"http://127.0.0.1:{port}/")

        address, heard = another_server(self)
        with page.expect_navigation():
            page.evaluate("address => { location = address }", address)
        self.assertEqual(page.evaluate("Object.keys(localStorage)"), [])
        self.assertNotIn("Cookie", heard[0])
        for headers in heard:
            for method, path in [("GET", "/api/network"), ("POST", "/api/network/pair"), ("GET", "/api/mail/unread")]:
                self.assertEqual(status_of(port, method, path, headers), 403)

        page.goto(f"http://127.0.0.1:{port}/?t=stale#key=stale")
        second.reload()
        for each, name in [(page, "desk"), (second, "spare")]:
            open_tab(each, "Messages")
            expect(card(each, "Online")).to_contain_text(f"{name} (this PC)")

        page.evaluate("localStorage.clear()")
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text(f"Run agent-bridge dashboard --home {desk.home} to sign in")
        page.goto(link.partition("#")[0])
        expect(card(page, "Paired PCs")).to_be_visible()
        open_tab(page, "Messages")
        expect(page.get_by_role("alert")).to_contain_text("Mail needs the key")

        spare.kill()
        expect(second.get_by_role("alert")).to_contain_text(
            f"answering. Run agent-bridge dashboard --home {spare.home}"
        )


class ScriptTests(SynchronousTestCase):
    def test_the_curl_recipe_in_the_docs(self):
        windows_lacks("a POSIX shell")
        require(shutil.which("curl"), "curl")
        manual = (Path(__file__).parents[2] / "docs" / "http-api.rst").read_text(encoding="utf-8")
        recipe = textwrap.dedent(manual.split(".. code:: sh\n\n")[1].split("\n\n")[0])
        desk = BrokerProcess(self, "desk").start()
        path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
        output = subprocess.check_output(
            ["sh", "-e", "-c", recipe.replace("laptop/claude-app", "console")],
            cwd=scratch_folder(self),
            env={**desk.environment, "PATH": path, "no_proxy": "*"},
            text=True,
        )
        network, end = json.JSONDecoder().raw_decode(output, output.index("{"))
        self.assertEqual((network["identity"]["name"], json.loads(output[end:])["state"]), ("desk", "delivered"))
