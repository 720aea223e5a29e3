import contextlib
import os

from twisted.trial.unittest import SynchronousTestCase

from agentbridge import limits
from agentbridge.errors import NotRunning
from tests.support.processes import PATIENCE_SECONDS, BrokerProcess


class ServiceTests(SynchronousTestCase):
    def test_a_full_house_fits_in_few_descriptors_and_may_all_ask_it_to_stop(self):
        """macOS starts a process with a limit of 256."""
        limited = ["sh", "-c", 'ulimit -S -n 256 && exec "$@"', "sh"] if os.name == "posix" else []
        desk = BrokerProcess(self, "desk", prefix=limited).start()
        sessions = [desk.client(f"agent-{number}") for number in range(limits.SNAPSHOT_PEERS - 1)]
        self.assertEqual(len(sessions[0].peers()), limits.SNAPSHOT_PEERS)
        for session in sessions[:8]:
            with contextlib.suppress(NotRunning):
                session.submit("stop")
        self.assertEqual(desk.process.wait(PATIENCE_SECONDS), 0)
        self.assertNotIn("Traceback", (desk.home / "agentbridge.log").read_text())

    def test_a_broker_that_cannot_start_says_why_and_exits_1(self):
        for obstacle in ("agentbridge.endpoint", "agentbridge.stopped"):
            desk = BrokerProcess(self, "desk")
            (desk.home / obstacle).mkdir()
            done = desk.run("run")
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stderr, f"^The broker could not start.*{obstacle}")
