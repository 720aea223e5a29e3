"""Random ids for messages, requests and transfers."""

import os
from collections.abc import Iterator


def _ids() -> Iterator[str]:
    """A message takes three. `uuid.uuid4` makes a system call for each, and gives up the interpreter to do so."""
    while True:
        digits = os.urandom(16 * 256).hex()
        for start in range(0, len(digits), 32):
            d = digits[start : start + 32]
            yield f"{d[:8]}-{d[8:12]}-4{d[13:16]}-{'89ab'[int(d[16], 16) % 4]}{d[17:20]}-{d[20:]}"


# Gives a version 4 UUID. It is for the reactor's thread alone.
new_id = _ids().__next__
