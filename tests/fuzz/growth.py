"""No parser's work grows faster than its input. This measures time, so `make fuzz` runs it and `make test` does not."""

import contextlib
import gc
import time

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import BridgeError, ProtocolError
from agentbridge.text import one_line
from agentbridge.wire import framing
from agentbridge.wire.addresses import read_address
from agentbridge.wire.codes import read_code
from agentbridge.wire.files import decode_base64
from agentbridge.wire.manifest import BULK_BOUNDS, Manifest
from agentbridge.wire.names import name_from
from agentbridge.wire.schema import Text, structure

# Sixteen times the input takes 16 times as long if the work is linear, and 256 times if it is quadratic.
FACTOR, ALLOWED = 16, 64
# Quicker than this is noise, and harmless.
FLOOR_SECONDS = 0.0005
PATTERNS = ["a", "a.", "a-", " ", ":", "[", "/", "a/", "0", "é", "\ud800", "\u0301\u0316", "con ", "\r\n"]


def cost(parser, given):
    """Processor time, at its best, so that other programs count for little."""
    times = []
    for _ in range(3):
        gc.disable()
        started = time.process_time()
        with contextlib.suppress(BridgeError, ProtocolError):
            parser(given)
        times.append(time.process_time() - started)
        gc.enable()
    return max(min(times), FLOOR_SECONDS)


def deframe(reads):
    deframer = framing.Deframer()
    deframer.binary = True
    for data in reads:
        deframer.feed(data)
        while deframer.next():
            pass


def check_paths(paths):
    Manifest(paths, [0] * len(paths)).check(BULK_BOUNDS)


class Growth(SynchronousTestCase):
    def assert_linear(self, parser, make, size):
        small, large = make(size // FACTOR), make(size)
        self.assertLess(cost(parser, large) / cost(parser, small), ALLOWED, f"{parser.__name__} of {small!a:.60}")

    def test_trickled_records(self):
        self.assert_linear(deframe, lambda size: [b"a" * 16] * size, 2**16)
        self.assert_linear(deframe, lambda size: [b"\0\0\0\0\2\0\x1f\0\0{}", *[b"a" * 16] * size], 2**16)

    def test_many_records_in_one_read(self):
        for record in (b"{}\n", b"".join(framing.encode({}, [b"a"]))):
            self.assert_linear(deframe, lambda size, record=record: [record * size], 2**16)

    def test_json(self):
        for item in (b"[],", b'{"a":0},', b"1e9,", b"9", b"[", b'"\\ud800",', b" "):
            self.assert_linear(framing.parse, lambda size, item=item: b'{"a":[' + item * size + b"0]}", 2**17)

    def test_lists(self):
        def numbers(items):
            structure(items, list[int])

        for item in (1, "wrong"):
            self.assert_linear(numbers, lambda size, item=item: [item] * size, 2**17)

    def test_text(self):
        for parser in (read_address, read_code, decode_base64, one_line, Text().apply):
            for pattern in PATTERNS:
                self.assert_linear(parser, lambda size, pattern=pattern: pattern * size + "!", 2**16)

    def test_names(self):
        for pattern in PATTERNS:
            self.assert_linear(name_from, lambda size, pattern=pattern: (pattern * size)[:size], 4096)

    def test_manifests(self):
        self.assert_linear(check_paths, lambda size: [f"é{number}" for number in range(size)], 2**16)
        for pattern in PATTERNS:
            self.assert_linear(check_paths, lambda size, pattern=pattern: [(pattern * size)[:size]] * 100, 1024)
