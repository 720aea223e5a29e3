from hypothesis import given, settings, strategies
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import InvalidInput
from agentbridge.wire.addresses import Address, read_address

GOOD = {
    "192.168.1.20": ("192.168.1.20", 48148),
    ' "192.168.1.20 : 65535"\n': ("192.168.1.20", 65535),
    "Desk.local:1": ("desk.local", 1),
    "my_pc.": ("my_pc.", 48148),
    "büro": ("xn--bro-hoa", 48148),
    "[::1]:99": ("::1", 99),
    "[FD00:0::0001]": ("fd00::1", 48148),
    "fd00::1": ("fd00::1", 48148),
    "[fe80::1%eth0]:99": ("fe80::1%eth0", 99),
}
BAD = [
    *("", ":99", "desk:", "desk:0", "desk:65536", "desk:-1", "desk:http", "desk:1:2", "48148"),
    *("192.168.1", "192.168.1.256", "192.168.001.020", "192.168.1.20/24", "192,168,1,20"),
    *("http://desk", "me@desk", "two words", "-desk", "a..b", "a" * 64, "a." * 128 + "a", "desk\0"),
    *("[desk]", "[::1", "[::1]99", "[1.2.3.4]", "::1:48148", "[fe80::1%\x1b]", "[fe80::1%" + "a" * 250 + "]"),
]


class AddressTests(SynchronousTestCase):
    def test_forms(self):
        self.assertEqual({typed: read_address(typed) for typed in GOOD}, GOOD)

    def test_nonsense_is_refused_without_being_quoted(self):
        for typed in BAD:
            with self.assertRaises(InvalidInput) as caught:
                self.fail(f"{typed!r} was read as {read_address(typed)}")
            self.assertEqual(
                str(caught.exception), "That is not an address. Give host, host:port or [v6]:port, as in 192.168.1.20."
            )

    @settings(derandomize=True, database=None, deadline=None, max_examples=100)
    @given(strategies.ip_addresses(), strategies.integers(1, 65535))
    def test_what_is_shown_reads_back(self, host, port):
        self.assertEqual(read_address(str(Address(str(host), port))), (str(host), port))
