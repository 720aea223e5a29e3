import json
from typing import Annotated, Literal

import attrs
from hypothesis import strategies as st
from twisted.trial.unittest import SynchronousTestCase

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.wire.schema import Hex64, Items, Name, OrNull, Text, Whole, clip, structure, unstructure, utf16_length
from tests.wire.properties import for_all, json_values

any_text = st.text(st.characters() | st.sampled_from("\ud800\udfff\U0001f600"), max_size=12)


@attrs.frozen
class Inner:
    secret_key: Hex64


@attrs.frozen
class Sample:
    from_: Name
    count: Annotated[int, Whole(1, 9)]
    amount: float
    flag: bool
    version: Literal[1]
    words: Annotated[list[Annotated[str, Text(1, 3)]], Items(0, 2)]
    reply_to: OrNull[int]
    inner: Inner | None = None


VALID = {"from": "a", "count": 1, "amount": 0.5, "flag": True, "version": 1, "words": ["a"], "replyTo": None}


def is_number(value):
    return type(value) in (int, float)


# Each field's rule, said a second way.
FITS = {
    "count": lambda value: is_number(value) and value in range(1, 10),
    "amount": lambda value: is_number(value) and value >= 0,
    "flag": lambda value: value is True or value is False,
    "version": lambda value: is_number(value) and value == 1,
    "words": lambda value: (
        type(value) is list and len(value) < 3 and all(type(w) is str and 0 < len(w) < 4 for w in value)
    ),
    "replyTo": lambda value: value is None or (is_number(value) and value == int(value) and 0 <= value < 2**53),
    "inner": lambda value: False,
}


class ConverterTests(SynchronousTestCase):
    def refusal(self, document):
        return str(self.assertRaises(InvalidInput, structure, document, Sample))

    @for_all(json_values | st.sampled_from([0, 1, 1.0, 9, 10, "1", "ab", ["abc"], [""], ["a"] * 3, 2**53 - 1, 2**53]))
    def test_a_value_is_kept_as_it_is_or_refused_by_name(self, value):
        for field, fits in FITS.items():
            document = {**VALID, field: value}
            if not fits(value):
                self.assertRegex(self.refusal(document), rf"^{field}\b")
            elif field != "amount" or value < 2**53:
                self.assertEqual(unstructure(structure(document, Sample)), document)

    @for_all(json_values)
    def test_unknown_keys_are_dropped(self, value):
        self.assertEqual(unstructure(structure({**VALID, "other": value}, Sample)), VALID)

    @for_all(any_text)
    def test_free_text_can_always_be_encoded(self, text):
        mended = structure(text, str).encode().decode()
        self.assertEqual(list(mended), ["\ufffd" if "\ud800" <= each <= "\udfff" else each for each in text])
        self.assertEqual(structure(text, Annotated[str, Text(verbatim=True)]), text)

    @for_all(st.text(st.sampled_from("aé\U0001f600"), max_size=12), st.integers(0, 20))
    def test_clipping_keeps_the_longest_start_that_fits(self, text, units):
        starts = [text[:length] for length in range(len(text) + 1)]
        self.assertEqual(clip(text, units), [each for each in starts if len(each.encode("utf-16-le")) <= 2 * units][-1])
        self.assertEqual(utf16_length(text), len(text) + text.count("\U0001f600"))

    def test_a_field_that_may_be_null_must_still_be_there(self):
        for field in VALID:
            self.assertEqual(self.refusal({key: VALID[key] for key in VALID if key != field}), f"{field} is missing")

    def test_a_refusal_gives_the_path_and_never_the_value(self):
        refusal = self.refusal({**VALID, "inner": {"secretKey": "hush"}})
        self.assertEqual(refusal, "inner.secretKey must be 64 lower-case hex digits")

    def test_a_pattern_does_not_pass_a_trailing_line_break(self):
        self.assertIn("from must be", self.refusal({**VALID, "from": "a\n"}))

    def test_numbers_that_are_not_finite(self):
        for text in ("NaN", "1e999", "-1e999"):
            for field in ("count", "amount"):
                self.assertIn(field, self.refusal({**VALID, field: json.loads(text)}))

    def test_a_huge_amount_becomes_a_float_that_is_safe_to_multiply(self):
        amount = structure(10**400, float)
        self.assertEqual((type(amount), amount), (float, limits.SAFE_INTEGER))
