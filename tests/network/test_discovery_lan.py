"""Real multicast and broadcast, between hosts in network namespaces."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from twisted.trial.unittest import SynchronousTestCase

from tests.support.means import require
from tests.support.namespaces import Host, Lan
from tests.support.processes import eventually

ANNOUNCER = str(Path(__file__).with_name("announcer.py"))


def converse(case, host, *arguments):
    """A Python process on `host` that ends when its stdin does."""
    command = [*host.prefix, sys.executable, "-P", *arguments]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    case.addCleanup(lambda: process.stdin.closed or process.communicate(timeout=30))
    return process


class Announcer:
    def __init__(self, case, host, name, bind="0.0.0.0"):
        self.process = converse(case, host, ANNOUNCER, name, bind)

    def after(self, seconds):
        print(seconds, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def heard(self):
        return {hint["name"]: hint["host"] for hint in self.after(0)["discovered"]}


def start(*announcers):
    """Once everybody listens, have everybody announce."""
    for seconds in (0, 5):
        for announcer in announcers:
            announcer.after(seconds)


def drop(host, hook, match):
    require(shutil.which("nft"), "nftables")
    host.run("nft", f"table ip test {{ chain on_{hook} {{ type filter hook {hook} priority 0; {match} drop; }}; }}")


class LanTests(SynchronousTestCase):
    def assert_hears(self, announcer, **expected):
        eventually(lambda: announcer.heard().items() >= expected.items())
        self.assertEqual(announcer.heard(), expected)

    def test_a_host_on_two_lans_is_heard_on_each_at_its_address_there(self):
        """One LAN passes only multicast, and the other only broadcast."""
        left, right = Lan(self), Lan(self)
        both = left.host("10.1.0.1/24").plug(right, "10.2.0.1/24", "eth1")
        west, east = left.host("10.1.0.2/24"), right.host("10.2.0.2/24")
        drop(west, "output", "ip daddr 10.1.0.255")
        drop(west, "input", "ip daddr 10.1.0.255")
        drop(east, "input", "ip daddr 239.255.48.49")
        hub, a, b = Announcer(self, both, "hub"), Announcer(self, west, "west"), Announcer(self, east, "east")
        start(hub, a, b)
        self.assert_hears(hub, west="10.1.0.2", east="10.2.0.2")
        self.assert_hears(a, hub="10.1.0.1")
        self.assert_hears(b, hub="10.2.0.1")

    def test_announces_only_the_address_that_the_listener_is_bound_to(self):
        lan = Lan(self)
        desk = lan.host("10.1.0.1/24")
        desk.ip("address add 10.1.0.9/24 dev eth0 label eth0:1")
        bound = Announcer(self, desk, "bound", bind="10.1.0.9")
        neighbour = Announcer(self, desk, "neighbour", bind="10.1.0.1")
        dialler = Announcer(self, lan.host("10.1.0.2/24"), "dialler", bind="127.0.0.1")
        start(dialler, bound, neighbour)
        self.assert_hears(dialler, bound="10.1.0.9", neighbour="10.1.0.1")
        self.assert_hears(bound, neighbour="10.1.0.1")
        self.assertEqual(
            bound.after(0)["interfaces"],
            [
                {"name": "eth0", "address": "10.1.0.1", "announcing": False},
                {"name": "eth0", "address": "10.1.0.9", "announcing": True},
            ],
        )

    def test_follows_interfaces_and_outlasts_one_that_fails(self):
        lan, roamer = Lan(self), Host(self)
        fixed = lan.host("10.1.0.1/24")
        drop(roamer, "input", "ip daddr 10.1.0.255")
        drop(roamer, "output", "oifname broken")
        laptop, desk = Announcer(self, roamer, "laptop"), Announcer(self, fixed, "desk")
        start(laptop, desk)
        self.assertEqual(laptop.after(0), {"discovered": [], "listening": True, "interfaces": []})
        roamer.plug(Lan(self), "10.2.0.2/24", "broken")
        # More moves than the 20 memberships that Linux allows a socket.
        for address in (f"10.1.0.{number}" for number in range(2, 25)):
            roamer.plug(lan, f"{address}/24")
            self.assertEqual(laptop.after(20)["discovered"], [])
            desk.after(5)
            self.assert_hears(laptop, desk="10.1.0.1")
            self.assert_hears(desk, laptop=address)
            roamer.unplug("eth0")
        (report,) = laptop.after(5)["interfaces"]
        self.assertIn("Cannot send to 239.255.48.49: Operation not permitted.", report["error"])

    def test_announces_while_the_port_is_taken_and_listens_once_it_is_free(self):
        lan = Lan(self)
        crowded = lan.host("10.1.0.1/24")
        script = "from socket import *; s = socket(type=SOCK_DGRAM); s.bind(('', 48149)); print(flush=True); input()"
        squatter = converse(self, crowded, "-c", script)
        squatter.stdout.readline()
        desk, laptop = Announcer(self, crowded, "desk"), Announcer(self, lan.host("10.1.0.2/24"), "laptop")
        start(desk, laptop)
        self.assertEqual(desk.after(0)["error"], "Cannot listen on UDP port 48149: Address already in use.")
        self.assert_hears(laptop, desk="10.1.0.1")
        squatter.communicate("\n")
        self.assertNotIn("error", desk.after(5))
        laptop.after(5)
        self.assert_hears(desk, laptop="10.1.0.2")
