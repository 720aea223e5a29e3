import random

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.limits import CHUNK_BYTES
from agentbridge.wire.pieces import Piece, pack_compressed, unpack_compressed


class LargeFrameTests(SynchronousTestCase):
    def setUp(self):
        chance = random.Random(1)
        self.noise = [Piece(entry, 0, chance.randbytes(CHUNK_BYTES), bytes(32), None) for entry in range(3)]

    def test_noise_goes_as_it_is(self):
        self.assertIsNone(pack_compressed(self.noise, 3))

    def test_text_is_found_wherever_it_lies_among_noise(self):
        text = Piece(3, 0, b"".join(b"line %d\n" % number for number in range(10_000)), bytes(32), None)
        for place in range(4):
            pieces = [*self.noise[:place], text, *self.noise[place:]]
            frame = memoryview(b"".join(pack_compressed(pieces, 3)))
            self.assertEqual(unpack_compressed(len(pieces), frame), pieces)
