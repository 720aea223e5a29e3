import json

from hypothesis import given, strategies
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.wire import announcement

FACTS = {"id": "7b1f0c3e-2a44-4d0b-9c55-0e6f3a8d1b27", "name": "desk", "fingerprint": "5e" * 32, "port": 48148}
FIELDS = {"service": "agent-bridge", "v": 1, **FACTS}


def decode(**changes):
    return announcement.decode(json.dumps(FIELDS | changes).encode())


class AnnouncementTests(SynchronousTestCase):
    def test_holds_only_public_fields_on_one_line(self):
        self.assertEqual(announcement.encode(**FACTS), json.dumps(FIELDS, separators=(",", ":")).encode())

    def test_unknown_fields_are_dropped(self):
        self.assertEqual(decode(host="10.0.0.1"), announcement.Announcement(**FIELDS))

    def test_wrong_values(self):
        wrong = {
            "service": ["other", None],
            "v": [2, True, "1", [1]],
            "id": ["desk", 7],
            "name": ["", "a/b", "desk\n", "\x1b[2J", "x" * 65],
            "fingerprint": ["5E" * 32, "5e"],
            "port": [0, 65536, "80", 1.5, True],
        }
        for field, values in wrong.items():
            for value in values:
                self.assertIsNone(decode(**{field: value}), (field, value))

    def test_every_field_is_required(self):
        for field in FIELDS:
            rest = {name: value for name, value in FIELDS.items() if name != field}
            self.assertIsNone(announcement.decode(json.dumps(rest).encode()), field)

    def test_size_limit(self):
        datagram = announcement.encode(**FACTS)
        self.assertIsNotNone(announcement.decode(datagram.ljust(1024)))
        self.assertIsNone(announcement.decode(datagram.ljust(1025)))

    def test_other_json(self):
        for datagram in (b"", b"null", b"[]", b'"agent-bridge"', b"[" * 512 + b"]" * 512):
            self.assertIsNone(announcement.decode(datagram))

    @given(strategies.binary())
    def test_noise(self, datagram):
        self.assertIsNone(announcement.decode(datagram))
