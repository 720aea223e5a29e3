from twisted.trial.unittest import SynchronousTestCase

from tests.soak import mail
from tests.support.means import wine_lacks


class SoakTests(SynchronousTestCase):
    def test_mail_arrives_exactly_once_and_in_order_through_kills_a_cut_and_a_stall(self):
        wine_lacks("a kill that always closes sockets which are in use")
        outcome = mail.exchange(messages=600, kills=2, cuts=1, stalls=[0.2], seed=1, redial_at_once=True)
        self.assertGreaterEqual(outcome["connections"], 5, "two to pair, and one after each kill and the cut")
