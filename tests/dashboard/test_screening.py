from twisted.trial.unittest import SynchronousTestCase

from agentbridge.dashboard.screening import ERROR_CHARACTERS, WITHHELD, screened
from agentbridge.wire.codes import long_code
from agentbridge.wire.records import Identity
from tests.dashboard.visitor import UNKNOWN_ID


class ScreeningTests(SynchronousTestCase):
    def test_a_code_is_withheld_however_it_was_typed(self):
        short, key = "574H-AENR-8SB3-X8SB-8A7T", "0123456789abcdef" * 4
        long = long_code(Identity(id=UNKNOWN_ID, name="desk", fingerprint=key), key)
        for code in (
            short,
            short.replace("-", ""),
            short.replace("-", " ").lower(),
            short.replace("-", " -\n"),
            short[:-1] + "U",
            key,
            long,
            long.lower(),
            long[9:],
            f"{long[:40]}\n {long[40:80]}\n {long[80:]}",
        ):
            for text in ("{}", "Cannot find the host {}.", "'{}:48148' is wrong"):
                self.assertEqual(screened(text.format(code)), text.format(WITHHELD), code)

    def test_long_text_is_cut(self):
        self.assertEqual(screened("a " * ERROR_CHARACTERS), "a " * (ERROR_CHARACTERS // 2))

    def test_names_ids_and_words_pass(self):
        for text in (
            "Alexandras-MacBook-Pro-2 is already paired.",
            "Cannot find a host called AlexandrasMacBookPro.",
            f"No transfer has the id {UNKNOWN_ID}.",
            "Make sure that this code came from that host.",
        ):
            self.assertEqual(screened(text), text)
