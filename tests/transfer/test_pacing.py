"""Compression, and how much is put on links of different speeds."""

from twisted.internet.task import Clock
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import ProtocolError
from agentbridge.limits import CHUNK_BYTES, MIB
from agentbridge.transfer.dialects.outlet import Parcel
from agentbridge.transfer.dialects.pacing import TimedWindow
from agentbridge.wire import compression, pieces
from agentbridge.wire.files import Answer
from agentbridge.wire.pieces import Piece
from tests.transfer.support import ProxiedCase, noise, write_tree


class ModelLink:
    """Carries one thing after another at `rate` bytes a second, to a disk that takes 20 ms."""

    def __init__(self, rate, round_trip):
        self.rate, self.round_trip = rate, round_trip
        # How long answers queue on the way back.
        self.backlog = 0
        self.clock = Clock()
        self.window = TimedWindow(self.clock)
        self.free_at = self.carried = self.longest_wait = 0

    def run(self, seconds):
        self.carried = self.longest_wait = 0
        end = self.clock.seconds() + seconds
        while self.clock.seconds() < end:
            self._fill()
            self.clock.advance(min(call.getTime() for call in self.clock.getDelayedCalls()) - self.clock.seconds())
        return self.carried / seconds / self.rate

    def _fill(self):
        size, now = self.window.slice_bytes or self.window.appetite, self.clock.seconds()
        while release := self.window.admit(Parcel("data", None, [range(size)], size)):
            self.free_at = max(self.free_at, now) + size / self.rate
            self.longest_wait = max(self.longest_wait, self.free_at - now)
            self.carried += size
            arrival = self.free_at + self.round_trip / 2
            answer = Answer(held_ms=20, arrived_ms=1000 * (arrival + 12345))
            self.clock.callLater(arrival - now + 0.02 + self.round_trip / 2 + self.backlog, release, answer)


class WindowTests(SynchronousTestCase):
    def test_each_link_is_filled_without_keeping_mail_waiting(self):
        for megabits, round_trip, level in [
            (0.25, 0.1, 9),
            (1, 0.03, 9),
            (10, 0.2, 9),
            (100, 0.03, 3),
            (1000, 0.001, 1),
            (4000, 0.0001, None),
        ]:
            link = ModelLink(megabits * 1e6 / 8, round_trip)
            link.run(3)
            self.assertGreater(link.run(5), 0.95, megabits)
            self.assertLess(link.longest_wait + round_trip, 1, megabits)
            self.assertEqual(link.window.level, level, megabits)

    def test_a_link_that_slows_down_is_followed(self):
        link = ModelLink(12.5e6, 0.03)
        link.run(3)
        link.rate = 125e3
        link.run(60)
        self.assertGreater(link.run(10), 0.9)
        self.assertLess(link.longest_wait, 1)

    def test_a_way_that_becomes_longer_or_is_busy_in_the_other_direction_is_filled_again(self):
        for change in {"round_trip": 0.15}, {"round_trip": 0.4}, {"backlog": 0.15}:
            link = ModelLink(5e6, 0.002)
            link.run(3)
            vars(link).update(change)
            link.run(10)
            self.assertGreater(link.run(5), 0.9, change)
            self.assertLess(link.longest_wait, 0.5, change)


class FrameTests(SynchronousTestCase):
    def frame(self, lengths, content):
        table = pieces.pack([Piece(0, 0, bytes(length), bytes(32), None) for length in lengths])[0][: 49 * len(lengths)]
        return len(lengths), memoryview(table + content)

    def test_a_frame_expands_to_what_its_table_says_or_not_at_all(self):
        right = compression.compress(b"a" * 100, 3)
        self.assertEqual(pieces.unpack_compressed(*self.frame([100], right))[0].data, b"a" * 100)
        for content in [compression.compress(b"a" * size, 3) for size in (99, 101, 64 * MIB)] + [right[:-1], right * 2]:
            self.assertIsNone(pieces.unpack_compressed(*self.frame([100], content)))
        self.assertRaises(ProtocolError, pieces.outline, *self.frame([CHUNK_BYTES] * 9, right))

    def test_what_does_not_compress_goes_as_it_is(self):
        self.assertIsNone(pieces.pack_compressed([Piece(0, 0, noise(CHUNK_BYTES), bytes(32), None)], 3))


class CompressionTests(ProxiedCase):
    async def test_text_and_its_manifest_travel_compressed(self):
        self.patch(TimedWindow, "level", 3)
        tree = {"text": None} | {f"text/a-long-name-{n}.txt": b"line %d\n" % n * 500 for n in range(200)}
        write_tree(self.source, tree)
        before = self.proxy.passed()
        await self.arrives(await self.send("text"), tree)
        self.assertLess(self.proxy.passed() - before, 20_000)
