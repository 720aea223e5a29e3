"""A taste of each flood. `make soak` runs them at full size."""

from twisted.trial.unittest import SynchronousTestCase

from tests.hardening import pests, strangers
from tests.hardening.siege import Siege
from tests.support.namespaces import Host


class FloodTests(SynchronousTestCase):
    def test_from_strangers_and_from_a_paired_pc(self):
        siege = Siege(self)
        for flood in [*strangers.FLOODS, *pests.FLOODS]:
            siege.withstand(flood, 1)
        self.assertEqual(siege.desk.json("status")["problems"], [])

    def test_of_datagrams(self):
        siege = Siege(self, Host(self))
        siege.withstand(strangers.datagrams, 1)
        self.assertTrue(siege.desk.call("network")["discoveryDiagnostics"]["listening"])
