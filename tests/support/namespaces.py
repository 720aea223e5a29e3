"""Hosts and LANs made of network namespaces, which have no way out to the machine's own network."""

import functools
import itertools
import os
import shutil
import subprocess

from tests.support.means import require, windows_lacks
from tests.support.processes import eventually

_numbers = itertools.count()


def _fresh_name():
    return f"ab-{os.getpid()}-{next(_numbers)}"


@functools.cache
def _can_make_namespaces():
    name = _fresh_name()
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode:
        return False
    subprocess.run(["ip", "netns", "delete", name], check=True)
    return True


class Host:
    """A PC with only loopback until it is plugged in. Put `prefix` before a command to run it there."""

    def __init__(self, case):
        windows_lacks("network namespaces")
        require(_can_make_namespaces(), "network namespaces (Linux, root and iproute2)")
        self.namespace = _fresh_name()
        self.prefix = ["ip", "netns", "exec", self.namespace]
        subprocess.run(["ip", "netns", "add", self.namespace], check=True)
        case.addCleanup(subprocess.run, ["ip", "netns", "delete", self.namespace], check=True)
        self.ip("link set lo up")

    def run(self, *command, **options):
        """The output of a command that must succeed."""
        done = subprocess.run([*self.prefix, *command], capture_output=True, text=True, timeout=60, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ip(self, *commands):
        script = "\n".join(commands)
        return subprocess.check_output(["ip", "-n", self.namespace, "-batch", "-"], input=script, text=True)

    def plug(self, lan, address, interface="eth0"):
        """Join `lan` with an address such as 10.1.0.2/24, and return once the cable carries traffic."""
        socket = f"port{next(_numbers)}"
        self.ip(
            f"link add {interface} type veth peer name {socket} netns {lan.switch.namespace}",
            f"address add {address} dev {interface}",
            f"link set {interface} up",
        )
        lan.switch.ip(f"link set {socket} master switch up")
        eventually(lambda: "state UP" in self.ip(f"link show {interface}"))
        eventually(lambda: "state forwarding" in lan.switch.run("bridge", "link", "show", "dev", socket))
        return self

    def unplug(self, interface):
        self.ip(f"link delete {interface}")


class Lan:
    """A switch, in a namespace of its own."""

    def __init__(self, case):
        self.case = case
        self.switch = Host(case)
        self.switch.ip("link add switch type bridge mcast_snooping 0", "link set switch up")

    def host(self, address):
        return Host(self.case).plug(self, address)
