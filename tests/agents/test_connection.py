"""The server's life between a client and a broker, either of which may go at any moment."""

import contextlib
import os
import select
import socket
import sys

import psutil
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.client import Client
from agentbridge.errors import NotRunning
from agentbridge.home import Home
from agentbridge.launch import is_locked
from tests.agents.sessions import BareSession
from tests.support.means import require, windows_lacks
from tests.support.processes import BrokerProcess, eventually

ANOTHER_VERSION = [
    sys.executable,
    "-c",
    "import agentbridge; agentbridge.__version__ = '9.9'; import agentbridge.__main__",
]


class BrokerLifeTests(SynchronousTestCase):
    def test_starting_crashing_and_stopping(self):
        broker = BrokerProcess(self, "desk")
        self.addCleanup(self.stop, broker)
        os.environ["AGENT_TEST_KEY"] = "secret"
        self.addCleanup(os.environ.pop, "AGENT_TEST_KEY")
        sessions = [BareSession(self, broker.home, "--name", "twin") for _ in range(2)]
        job = BareSession(self, broker.home, "--agent", "codex", "--job-of", "twin", command=ANOTHER_VERSION)
        names = [session.call("peers").split()[2].rstrip(".") for session in [*sessions, job]]
        self.assertEqual(sorted(names[:2]), ["twin", "twin-2"])
        self.assertRegex(sessions[0].call("peers"), r'- codex-job-\w{8}: codex, job of "twin"')
        first = psutil.Process(broker.call("status")["pid"])
        self.assertNotIn("AGENT_TEST_KEY", first.environ())
        self.assertRegex(job.call("inbox"), r"server is 9\.9.*`agent-bridge restart`")
        self.assertEqual(job.die(), 0)

        waiting = sessions[1].ask("wait_for_message")
        first.kill()
        eventually(lambda: self.online(broker) == {"console", "twin", "twin-2"})
        broker.call("send", to=names[1], body="Still there?")
        self.assertIn("Still there?", sessions[1].answer(waiting))

        self.stop(broker)
        for session in sessions:
            eventually(lambda session=session: "The user stopped the broker" in session.call("peers"))
        self.assertFalse(is_locked(Home(broker.home)))
        broker.start()
        eventually(lambda: self.online(broker) == {"console", "twin", "twin-2"})

    def test_bad_name(self):
        done = BrokerProcess(self, "desk").run("mcp", "--name", "my agent")
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("--name must be 1 to 64 letters", done.stderr)

    def online(self, broker):
        with contextlib.suppress(NotRunning):
            return {peer["name"] for peer in broker.call("peers")["peers"]}

    def stop(self, broker):
        with contextlib.suppress(NotRunning), Client(broker.home) as client:
            client.call("stop")
        eventually(lambda: not is_locked(Home(broker.home)))


class HandoverTests(SynchronousTestCase):
    def test_mail_is_read_only_once_the_client_has_it(self):
        windows_lacks("a count of the bytes unread in a pipe")
        require(sys.platform == "linux", "Linux, which tells how much of a pipe has been read")
        broker = BrokerProcess(self, "desk").start()
        console = broker.client()

        def state(sent):
            return console.sent(sent["id"])[0]["state"]

        def die_with_the_answer_unread(session):
            session.call("peers")
            session.ask("inbox")
            select.select([session.reader], [], [])
            session.die()
            eventually(lambda: len(console.peers()) == 1)

        first = console.send("reader", "First")
        die_with_the_answer_unread(BareSession(self, broker.home, "--name", "reader"))
        self.assertEqual(state(first), "stored")

        # Node and Bun give their children sockets, not pipes.
        ours, theirs = socket.socketpair()
        with ours, theirs:
            session = BareSession(self, broker.home, "--name", "reader", stdout=theirs, reader=ours.makefile("rb"))
        die_with_the_answer_unread(session)
        self.assertEqual(state(first), "stored")

        session = BareSession(self, broker.home, "--name", "reader")
        answered = session.ask("inbox")
        self.assertIn("First", session.answer(answered))
        # As opencode does after every call.
        session.cancel(answered)
        eventually(lambda: state(first) == "read")

        session.cancel(session.ask("wait_for_message"))
        session.call("peers")
        last = console.send("reader", "Last")
        self.assertIn("1 unread message", session.call("peers"))
        self.assertIn("Last", session.call("inbox"))
        session.die()
        self.assertEqual(state(last), "read")
