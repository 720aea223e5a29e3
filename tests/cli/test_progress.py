from twisted.trial.unittest import SynchronousTestCase

from agentbridge.cli import progress
from agentbridge.cli.common import Failure, Invocation
from agentbridge.errors import NotRunning
from agentbridge.home import Home
from tests.support.processes import scratch_folder


class Gone:
    def transfer(self, id, wait):
        raise NotRunning


class FollowTests(SynchronousTestCase):
    def test_giving_up_on_a_broker_says_how_to_go_on(self):
        self.patch(progress, "_RESTART_SECONDS", -1)
        cli = Invocation(Home(scratch_folder(self)), as_json=False)
        failure = self.assertRaises(Failure, progress.follow, cli, Gone(), {"id": "1", "status": "queued"})
        self.assertIn("carries on after `agent-bridge start`", str(failure))
        self.assertEqual(failure.document["id"], "1")
