"""Hypothesis under trial."""

import functools

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

_scalars = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False)
json_values = st.recursive(
    _scalars | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)

# The same examples every time, and no judging of their speed.
_steady = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def for_all(*strategies):
    def decorate(test):
        checked = _steady(given(*strategies)(test))

        @functools.wraps(test)
        def run(case):
            try:
                checked(case)
            except Exception as error:
                # The example is in the notes, which trial does not show.
                raise AssertionError("\n".join([repr(error), *getattr(error, "__notes__", [])])) from error

        return run

    return decorate
