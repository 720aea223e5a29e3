import json
import socket
from concurrent.futures import ThreadPoolExecutor

from twisted.trial.unittest import SynchronousTestCase

from agentbridge import limits
from agentbridge.client import Client
from agentbridge.errors import InvalidInput, NotFound, NotRunning
from agentbridge.home import Home
from tests.cli.shared import PairedCase
from tests.support.processes import PATIENCE_SECONDS, eventually, scratch_folder


class ClientTests(PairedCase):
    def names(self):
        return [peer["name"] for peer in self.desk.call("peers")["peers"]]

    def test_presence_is_the_open_connection(self):
        client = self.desk.client("visitor")
        self.assertIn("visitor", self.names())
        client.close()
        eventually(lambda: "visitor" not in self.names())

    def test_a_message_that_was_not_dealt_with_comes_again(self):
        for body in ("first", "second"):
            self.laptop.client().send("desk/clumsy", body)
        with self.desk.client("clumsy") as client:
            mail = client.messages()
            self.assertEqual([next(mail)["body"], next(mail)["body"]], ["first", "second"])
        eventually(lambda: "clumsy" not in self.names())
        self.assertEqual([message["body"] for message in self.desk.client("clumsy").inbox()], ["second"])

    def test_threads_each_get_their_own_answer(self):
        client, topics = self.desk.client("busy"), [f"topic-{number}" for number in range(8)]
        with ThreadPoolExecutor(len(topics)) as threads:
            waits = [threads.submit(client.inbox, wait=PATIENCE_SECONDS, conversation=topic) for topic in topics]
            for topic in reversed(topics):
                self.laptop.client().send("desk/busy", topic, conversation=topic)
        self.assertEqual([wait.result()[0]["body"] for wait in waits], topics)

    def test_a_wait_can_be_abandoned(self):
        wait = self.desk.client("impatient").submit("inbox", wait=3600)
        wait.abandon()
        self.assertEqual(wait.result(), {"messages": []})

    def test_closing_ends_another_threads_wait(self):
        client = self.desk.client("leaving")
        with ThreadPoolExecutor() as threads:
            wait = threads.submit(client.submit("inbox", wait=3600).result)
            client.close()
        self.assertIsInstance(wait.exception(), NotRunning)

    def test_refusals_keep_their_kind_and_the_connection(self):
        client = self.desk.client()
        self.assertRaises(NotFound, client.call, "unlink", pc="nowhere")
        self.assertRaises(InvalidInput, client.inbox, limit="all")
        self.assertRaises(InvalidInput, client.inbox, wait=float("nan"))
        self.assertRaises(InvalidInput, client.send, "console", "x" * limits.LOCAL_LINE_BYTES)
        self.assertTrue(client.call("status")["running"])

    def test_an_empty_path_is_explained(self):
        client = self.desk.client()
        for request in (client.send_files, client.fetch_files):
            for paths in ("", [], ["note", ""]):
                self.assertIn("Name a file", str(self.assertRaises(InvalidInput, request, "laptop/console", paths)))

    def test_one_path_need_not_be_in_a_list(self):
        (self.folder / "note").write_text("hello")
        self.desk.client("receiver")
        self.assertEqual(self.desk.client("owner", cwd=self.folder).send_files("receiver", "note")["bytes"], 5)


class UnreachableTests(SynchronousTestCase):
    def setUp(self):
        self.home = Home(scratch_folder(self))

    def listen(self):
        server = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(server.close)
        endpoint = {"family": server.family, "address": server.getsockname(), "token": "hush"}
        self.home.endpoint.write_text(json.dumps(endpoint))
        return server

    def test_a_damaged_endpoint_file_means_no_broker(self):
        for content in ("", "[]", "{}", '{"address": 1, "token": 2, "family": "x"}'):
            self.home.endpoint.write_text(content)
            self.assertIn("agent-bridge start", str(self.assertRaises(NotRunning, Client, self.home)))

    def test_a_silent_broker_is_told_from_a_missing_one(self):
        self.listen()
        self.assertIn("does not answer", str(self.assertRaises(NotRunning, Client, self.home, timeout=0.01)))

    def test_a_stranger_at_the_address_is_told_nothing(self):
        server = self.listen()
        with ThreadPoolExecutor() as threads:
            attempt = threads.submit(Client, self.home)
            with server.accept()[0] as connection, connection.makefile("rb") as heard:
                connection.sendall(b'{"proof": "guess", "challenge": "x", "version": "1"}\n')
                self.assertEqual([list(json.loads(line)) for line in heard], [["challenge"]])
        self.assertIsInstance(attempt.exception(), NotRunning)
