"""The parsers that need no broker. Whatever one takes must also be safe to use."""

import base64
import ntpath
import posixpath

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import InvalidInput, ProtocolError, Refusal
from agentbridge.wire import announcement, codes, framing, pieces
from agentbridge.wire.addresses import read_address
from agentbridge.wire.files import decode_base64
from agentbridge.wire.manifest import FOLDER, STREAM_BOUNDS, Manifest
from agentbridge.wire.names import name_from
from agentbridge.wire.pieces import Piece
from agentbridge.wire.records import Identity
from agentbridge.wire.schema import NAME, unstructure
from tests.fuzz.campaign import Campaign
from tests.fuzz.mutation import ODD_TEXTS, mutate_bytes, mutate_json, mutate_text

PC = Identity("3f2b8c1e-7a4d-4e9b-9c55-0d1e2f3a4b5c", "desk", "ab" * 32)
PIECES = [Piece(0, 0, b"first", b"m" * 32, None), Piece(3, 2**18, b"second", b"s" * 32, b"s" * 32)]


class WireFuzz(SynchronousTestCase):
    def fuzz(self, make, check, refusal=()):
        """`check` returns whether it took the input, or raises `refusal`."""
        campaign = Campaign(self, 400)
        for random in campaign:
            given = make(random)
            with campaign.trying(given):
                try:
                    campaign.note("taken" if check(given) else "refused")
                except refusal:
                    campaign.note("refused")

    def test_framing(self):
        record = {"type": "echo", "list": [1, {"text": "é"}]}
        frame = b"".join(framing.encode(record, [b"attached\n\0"]))

        def make(random):
            return mutate_json(random, record) + b"\n" + mutate_bytes(random, frame) + frame

        def check(stream):
            deframer = framing.Deframer(20_000)
            deframer.binary = True
            deframer.feed(stream)
            frames = list(iter(deframer.next, None))
            self.assertLessEqual(sum(each.size for each in frames), len(stream))
            self.assertLessEqual({type(each.record) for each in frames}, {dict})
            return frames

        self.fuzz(make, check, ProtocolError)

    def test_bulk_pieces(self):
        packed = b"".join(pieces.pack(PIECES))

        def check(given):
            count, attachment = given
            found = pieces.unpack(count, memoryview(attachment))
            self.assertEqual(len(found), count)
            self.assertEqual(len(b"".join(pieces.pack(found))), len(attachment))
            return True

        self.fuzz(
            lambda random: (random.choice([1, 2, 2, 3, 1024]), mutate_bytes(random, packed)), check, ProtocolError
        )

    def test_base64(self):
        def make(random):
            return mutate_text(random, base64.b64encode(random.randbytes(random.randrange(9))).decode())

        def check(text):
            data = decode_base64(text)
            if data is not None:
                self.assertEqual(base64.b64encode(data).decode(), text)
            return data is not None

        self.fuzz(make, check)

    def test_datagrams(self):
        valid = {"service": "agent-bridge", "v": 1, **unstructure(PC), "port": 48148}

        def check(datagram):
            if heard := announcement.decode(datagram):
                again = announcement.encode(
                    id=heard.id, name=heard.name, fingerprint=heard.fingerprint, port=heard.port
                )
                self.assertEqual(announcement.decode(again), heard)
            return heard

        self.fuzz(lambda random: mutate_json(random, valid), check)

    def test_codes(self):
        key = "5e" * 32
        valid = [codes.long_code(PC, key), "0000-0000-0000-0000-0000"]

        def make(random):
            if random.random() < 0.5:
                return mutate_text(random, random.choice(valid))
            return base64.urlsafe_b64encode(mutate_json(random, {"v": 1, **unstructure(PC), "key": key})).decode()

        def check(typed):
            try:
                self.assertEqual(len(bytes.fromhex(codes.read_code(typed).key)), 32)
            except InvalidInput as error:
                self.assertNotIn(key[:16], str(error))
                raise
            return True

        self.fuzz(make, check, InvalidInput)

    def test_addresses(self):
        valid = ["127.0.0.1", "127.0.0.1:80", "desk.example:48148", "[::1]:1", "fe80::1%eth0", "bücher.example"]

        def check(typed):
            address = read_address(typed)
            self.assertEqual(read_address(str(address)), address)
            # It must fit in keys.json, and be something that a resolver can be asked about.
            self.assertRegex(address.host, r"\A[!-~]{1,255}\Z")
            return True

        self.fuzz(lambda random: mutate_text(random, random.choice(valid)), check, InvalidInput)

    def test_names(self):
        def check(text):
            if name := name_from(text):
                self.assertEqual(NAME.apply(name), name)
            return name

        self.fuzz(lambda random: mutate_text(random, random.choice(["Zoë's PC.local", *ODD_TEXTS])), check)

    def test_manifests(self):
        def make(random):
            paths = ["top", "top/sub", "top/sub/a.txt", "top/b", "c"]
            victim = random.choice(paths)
            changed = (
                random.choice([mutate_text(random, victim), random.choice(ODD_TEXTS), random.choice(paths)]) or "x"
            )
            return Manifest(
                [changed + path[len(victim) :] if path.startswith(victim) else path for path in paths], sizes
            )

        def check(manifest):
            manifest.check(STREAM_BOUNDS)
            for system, inbox in ((posixpath, "/inbox/"), (ntpath, "C:\\inbox\\")):
                places = {system.normcase(system.normpath(system.join(inbox, path))) for path in manifest.paths}
                expected = {system.normcase(inbox + path.encode().decode()) for path in manifest.paths}
                self.assertEqual((places, len(places)), (expected, len(sizes)))
            return True

        sizes = [FOLDER, FOLDER, 1, 0, 5]
        self.fuzz(make, check, Refusal)
