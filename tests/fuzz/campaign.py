"""How long a target is fuzzed and from which seed. Under `make test` both are fixed, so every run is the same."""

import contextlib
import faulthandler
import itertools
import os
import random
import sys
import time
import traceback
from collections import Counter

SEED = os.environ.get("FUZZ_SEED", "quick")
SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))

_HANG_SECONDS = 120


class Campaign:
    """Iterate for a source of randomness per round, and run each input inside `trying`."""

    def __init__(self, case, quick_rounds):
        self._case = case
        self._name = case.id().removeprefix("tests.fuzz.")
        self._quick_rounds = quick_rounds
        self._round = 0
        self.outcomes = Counter()

    def __iter__(self):
        deadline = time.monotonic() + SECONDS
        for self._round in itertools.count():
            if self._round >= self._quick_rounds and time.monotonic() >= deadline:
                break
            yield random.Random(f"{SEED} {self._name} {self._round}")
        if SECONDS:
            print(f"\n  {self._round:,} rounds: {dict(self.outcomes.most_common())}", file=sys.__stdout__, flush=True)
        # Inputs that are all refused, or all taken, say nothing about the checks in between.
        self._case.assertGreater(len(self.outcomes), 1, self.outcomes)

    @contextlib.contextmanager
    def trying(self, given):
        """Fail, showing `given`, if the block raises, logs a traceback or hangs."""
        if SECONDS:
            faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True, file=sys.__stderr__)
        try:
            yield
            for failure in self._case.flushLoggedErrors():
                raise AssertionError(f"logged {failure.getTraceback()[-3000:]}")
        except Exception as error:
            where = f"round {self._round} of seed {SEED}"
            raise AssertionError(f"{traceback.format_exc()[-4000:]}in {where}, given {given!a:.3000}") from error
        finally:
            faulthandler.cancel_dump_traceback_later()

    def note(self, outcome):
        self.outcomes[outcome] += 1
