from twisted.trial.unittest import SynchronousTestCase

from agentbridge.dashboard.replies import ERROR_CHARACTERS, WITHHELD, screened
from agentbridge.network import advice


class ScreeningTests(SynchronousTestCase):
    def test_whatever_may_hold_a_code_is_withheld(self):
        for code in (
            "eyJ2IjoxLCJpZCI6I_-xMTEx",
            "7K3M-Q9XD-2ABC-0Z1Y-HJ5N",
            "7K3MQ9XD2ABC0Z1YHJ5N",
            "7k3m q9xd 2abc oziy hj5n",
            "7K3M - Q9XD\n2ABC0Z1Y  HJ5N",
        ):
            for text in (code, f"Cannot resolve {code}.", f"'{code}:48148' is wrong", f"code_{code}"):
                self.assertEqual(screened(text), WITHHELD, text)

    def test_long_text_is_withheld(self):
        self.assertEqual(screened("a " * ERROR_CHARACTERS), WITHHELD)

    def test_ordinary_refusals_pass(self):
        for text in (
            advice.WRONG_CODE,
            advice.nothing_listening("192.168.100.200:48148"),
            advice.refused_there("duplicate", "mac-studio", "work-laptop"),
        ):
            self.assertEqual(screened(text), text)
