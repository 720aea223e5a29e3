"""A small version of the soak's run through kill -9."""

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.limits import MIB
from tests.soak import kills


class KillTests(SynchronousTestCase):
    def test_a_file_arrives_whole_though_each_broker_is_killed(self):
        self.assertEqual(set(kills.run(size=96 * MIB, kills=2, seed=1)), {"desk", "laptop"})
