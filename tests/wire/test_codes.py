import base64
import itertools
import json
import textwrap

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from hypothesis import given, settings, strategies
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import InvalidInput
from agentbridge.wire import codes
from agentbridge.wire.records import Identity

CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
SHORT = "01AB-K7M9-Q2X0-VZ41-HT8Y"
DESK = Identity("7b1f0c3e-2a44-4d0b-9c55-0e6f3a8d1b27", "desk", "5e" * 32)
KEY = "c4" * 32
FIELDS = {"v": 1, "id": DESK.id, "name": DESK.name, "fingerprint": DESK.fingerprint, "key": KEY}
LONG = codes.long_code(DESK, KEY)


def encoded(fields):
    return base64.urlsafe_b64encode(json.dumps(fields).encode()).decode().rstrip("=")


class CodeCase(SynchronousTestCase):
    def refusal(self, typed):
        return str(self.assertRaises(InvalidInput, codes.read_code, typed))


class ShortCodeTests(CodeCase):
    def test_is_five_groups_of_four_and_checks_out(self):
        for _ in range(200):
            code = codes.new_short_code()
            self.assertRegex(code, f"^[{CROCKFORD}]{{4}}(-[{CROCKFORD}]{{4}}){{4}}$")
            self.assertIsNone(codes.read_code(code).inviter)

    def test_every_place_takes_every_symbol(self):
        """By chance this fails less than once in 10^24 runs."""
        drawn = [codes.new_short_code().replace("-", "") for _ in range(2000)]
        self.assertEqual([set(place) for place in zip(*drawn, strict=True)], [set(CROCKFORD)] * 20)

    def test_key_is_hkdf_of_the_symbols(self):
        derivation = HKDF(SHA256(), 32, salt=None, info=b"agent-bridge short pairing code v1")
        self.assertEqual(codes.read_code(SHORT).key, derivation.derive(SHORT.replace("-", "").encode()).hex())

    def test_forgives_how_it_is_typed(self):
        for typed in [
            SHORT.lower(),
            SHORT.replace("-", ""),
            SHORT.replace("-", " "),
            SHORT.replace("-", "\N{EN DASH}"),
            SHORT.replace("-", "\N{NO-BREAK SPACE}"),
            SHORT.replace("0", "O").replace("1", "I"),
            SHORT.replace("0", "o").replace("1", "l"),
            f'  "{SHORT}".\r\n',
            f"\ufeff`{SHORT}`",
        ]:
            self.assertEqual(codes.read_code(typed), codes.read_code(SHORT), typed)

    def test_any_one_wrong_symbol_is_a_typo(self):
        bare = SHORT.replace("-", "")
        for place, symbol in itertools.product(range(20), CROCKFORD + "U!é"):
            if symbol != bare[place]:
                self.assertIn("typo", self.refusal(bare[:place] + symbol + bare[place + 1 :]))

    def test_any_two_swapped_symbols_are_a_typo(self):
        for one, other in itertools.combinations(range(20), 2):
            symbols = list(SHORT.replace("-", ""))
            if symbols[one] != symbols[other]:
                symbols[one], symbols[other] = symbols[other], symbols[one]
                self.assertIn("typo", self.refusal("".join(symbols)))

    def test_a_wrong_length_is_counted(self):
        self.assertIn("it has 19", self.refusal(SHORT[:-1]))
        self.assertIn("it has 21", self.refusal(SHORT + "0"))
        self.assertIn("it has 0", self.refusal(" "))


class LongCodeTests(CodeCase):
    def test_is_unpadded_base64url_of_five_fields(self):
        self.assertRegex(LONG, "^[A-Za-z0-9_-]+$")
        self.assertEqual(json.loads(base64.urlsafe_b64decode(LONG + "==")), FIELDS)

    def test_survives_being_pasted(self):
        lines = textwrap.wrap(LONG, 70, break_on_hyphens=False)
        for typed in [
            "\r\n".join(lines) + "\r\n",
            " \\\n  ".join(lines),
            "> " + "\n> ".join(lines),
            f"'{LONG}'",
            f"\N{LEFT DOUBLE QUOTATION MARK}{LONG}\N{RIGHT DOUBLE QUOTATION MARK}",
            "\N{ZERO WIDTH SPACE}".join(lines),
            LONG + "==",
            encoded({"later": True, **FIELDS}),
        ]:
            self.assertEqual(codes.read_code(typed), codes.Code(KEY, DESK), typed)

    def test_a_damaged_one_is_refused_without_being_quoted(self):
        changes = [{"v": 2}, {"key": KEY.upper()}, {"name": "a/b"}, {"id": None}, {"padding": "x" * 600}]
        for typed in [LONG[:-5], LONG[3:], LONG + LONG, LONG + "!", *(encoded(FIELDS | each) for each in changes)]:
            self.assertEqual(
                self.refusal(typed), "That is not a whole pairing code. Copy all of it again, or use the short code."
            )

    def test_a_pasted_page_is_refused(self):
        self.assertIn("too long", self.refusal("x" * 20_000))

    def test_repr_hides_the_key(self):
        self.assertNotIn(KEY, repr(codes.read_code(LONG)))

    @settings(derandomize=True, database=None, deadline=None, max_examples=150)
    @given(strategies.integers(0, len(LONG)), strategies.integers(0, len(LONG)), strategies.text(max_size=30))
    def test_any_mangling_gives_a_key_or_a_refusal(self, start, end, filling):
        try:
            self.assertRegex(codes.read_code(LONG[:start] + filling + LONG[end:]).key, "^[0-9a-f]{64}$")
        except InvalidInput as refusal:
            self.assertIn("code", str(refusal))
