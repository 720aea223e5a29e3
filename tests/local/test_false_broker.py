"""Over TCP, any account can take the port of a broker that has crashed. The client must not be fooled, or fall over."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

from twisted.trial.unittest import SynchronousTestCase

from agentbridge import handshake
from agentbridge.client import Client
from agentbridge.errors import NotRunning
from agentbridge.home import Home
from tests.support.processes import scratch_folder

TOKEN = "hush" * 16


def greeting(proof):
    return json.dumps({"proof": proof, "challenge": "theirs", "version": "1"}).encode() + b"\n"


class FalseBrokerTests(SynchronousTestCase):
    def assert_refused(self, words):
        """The client, greeted with `words`, says nothing after its challenge."""
        home, heard = Home(scratch_folder(self)), []
        with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as threads:
            home.endpoint.write_text(
                json.dumps({"family": server.family, "address": server.getsockname(), "token": TOKEN})
            )
            attempt = threads.submit(Client, home)
            with server.accept()[0] as connection, connection.makefile("rb") as lines, contextlib.suppress(OSError):
                heard.append(lines.readline())
                connection.sendall(words)
                connection.shutdown(socket.SHUT_WR)
                heard += lines
        self.assertIsInstance(attempt.exception(), NotRunning, repr(words[:40]))
        self.assertEqual([list(json.loads(line)) for line in heard], [["challenge"]])

    def test_a_greeting_that_was_overheard(self):
        self.assert_refused(greeting(handshake.proof(TOKEN, "broker", "an earlier challenge")))

    def test_proofs_of_other_types(self):
        for proof in (None, True, [], "", "é", "\ud800"):
            self.assert_refused(greeting(proof))

    def test_what_is_no_greeting(self):
        for words in (b"", b"HTTP/1.1 400 Bad Request\r\n\r\n", b"\xff\n", b"[]\n", b"1\n", b"{}\n", b"a" * 10_000):
            self.assert_refused(words)

    def test_deep_json(self):
        self.assert_refused(b"[" * 4000 + b"\n")
