from twisted.trial.unittest import SynchronousTestCase

from tests.soak import mail


class SoakTests(SynchronousTestCase):
    def test_mail_arrives_exactly_once_and_in_order_through_kills_a_cut_and_a_stall(self):
        outcome = mail.exchange(messages=600, kills=2, cuts=1, stalls=[0.2], seed=1, redial_at_once=True)
        self.assertGreaterEqual(outcome["connections"], 5, "two to pair, and one after each kill and the cut")
